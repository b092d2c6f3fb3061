#![doc = include_str!("../README.md")]

mod apply;
mod changes;
mod checkout;
mod copy;
mod error;
mod folder;
mod git;
mod index;
mod snapshot;
mod store;
mod undo;
mod worktree;

pub use changes::{ChangeKind, Changes, FileChange};
pub use error::{Error, ErrorKind};
pub use store::{Outcome, Store};
pub use worktree::Worktree;
