//! The `hosts` tier: real MCP hosts with scripted parent models, set up as `subagent init` prints.

mod fixture;
