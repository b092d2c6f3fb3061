#![doc = include_str!("../README.md")]

mod arguments;
mod catalog;
mod handler;
mod hosts;
mod reply;
mod server;
mod tool;
mod transport;

pub use server::{ServeError, Server, ToolNameError};
#[cfg(feature = "worktree")]
pub use subagent_worktree::Store;
pub use tool::Tool;
