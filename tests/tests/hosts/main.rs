//! The `hosts` tier: real MCP hosts with scripted parent models, set up as `subagent init` prints.

mod child;
mod claude_code;
mod every_host;
mod fixture;
mod parent;
mod plugin;
mod project;
mod session;
mod time_outs;
