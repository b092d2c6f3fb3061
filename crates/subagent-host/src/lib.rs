#![doc = include_str!("../README.md")]

mod agent;
mod checkup;
mod delegation;
mod inputs;
mod kinds;
mod options;
mod profile;
mod text;
mod values;

pub use agent::Agent;
pub use checkup::{Check, Verdict};
pub use delegation::{
    Delegation, DelegationError, Edits, Fate, Hold, Isolation, Outcome, Progress,
};
pub use inputs::{Attachment, ImageFile};
#[cfg(feature = "codex")]
pub use kinds::codex::CodexSettings;
pub use kinds::{AgentError, Overrides};
pub use options::Options;
pub use profile::{Profile, ProfileError, ProfileErrorKind, ServerSettings, ToolSettings};
pub use text::{TextError, read_text};
pub use values::{Grace, Limit, Schema, ValueError};
