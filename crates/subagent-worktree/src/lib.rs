#![doc = include_str!("../README.md")]

mod changes;
mod checkout;
mod copy;
mod error;
mod folder;
mod git;
mod snapshot;
mod store;
mod undo;
mod worktree;

pub use changes::{ChangeKind, Changes, FileChange};
pub use error::Error;
pub use store::{Outcome, Store};
pub use worktree::Worktree;
