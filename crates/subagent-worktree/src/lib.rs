#![doc = include_str!("../README.md")]

mod apply;
mod branch;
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
mod lost;
mod reply;
mod saved;
mod sections;
mod selection;
#[doc(hidden)]
pub mod stage;
mod standing;
mod store;
mod worktree;

pub use branch::Commit;
pub use changes::{ChangeKind, Changes, FileChange, IgnoredFate};
pub use collect::Preview;
pub use diff::{Diff, Target};
pub use error::{Error, ErrorKind};
pub use sections::LineCount;
pub use standing::Standing;
pub use store::{Outcome, Store};
pub use worktree::Worktree;
