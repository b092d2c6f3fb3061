#![doc = include_str!("../README.md")]

mod arguments;
mod call;
mod catalog;
mod handler;
mod hosts;
mod reply;
mod server;
mod tool;

pub use server::{ServeError, Server, ToolNameError};
#[cfg(feature = "worktree")]
pub use subagent_worktree::Store;
pub use tool::Tool;
