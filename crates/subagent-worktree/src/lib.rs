#![doc = include_str!("../README.md")]

mod apply;
mod changes;
mod checkout;
mod collect;
mod copies;
mod copy;
mod diff;
mod error;
#[cfg(feature = "fault-injection")]
mod fault;
mod files;
mod folder;
mod git;
mod lock;
mod saved;
#[doc(hidden)]
pub mod stage;
mod standing;
mod store;
mod worktree;

pub use changes::{ChangeKind, Changes, FileChange};
pub use diff::{Diff, Target};
pub use error::{Error, ErrorKind};
pub use standing::Standing;
pub use store::{Outcome, Store};
pub use worktree::Worktree;
