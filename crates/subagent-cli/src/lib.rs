//! The subagent command: delegate a task to a coding agent.
