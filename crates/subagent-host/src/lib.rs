#![doc = include_str!("../README.md")]

mod agent;
mod checks;
mod checkup;
mod delegation;
mod delegator;
mod detach;
mod inputs;
mod kinds;
mod options;
mod profile;
mod records;
mod review;
mod setup;
mod text;
mod values;

pub use agent::Agent;
pub use checks::{CheckRound, Checks};
pub use checkup::{Check, Verdict};
pub use delegation::{
    ApplyFailure, Attempts, ChangesReport, Delegation, DelegationError, Edits, EditsReport, Ending,
    Fate, FileReport, Hold, Isolation, Outcome, Progress, run_attempts,
};
pub use delegator::Delegator;
pub use detach::{DetachError, detach, own_detached};
pub use inputs::{Attachment, ImageFile};
#[cfg(feature = "codex")]
pub use kinds::codex::CodexSettings;
pub use kinds::{AgentError, Overrides};
pub use options::Options;
pub use profile::{Profile, ProfileError, ProfileErrorKind, ServerSettings, ToolSettings};
pub use records::{
    Footprint, Record, RecordError, Recording, Records, Retention, RunState, Summary,
};
pub use review::Change;
pub use setup::Setup;
pub use text::{TextError, read_text};
pub use values::{Grace, Limit, Schema, ValueError};
