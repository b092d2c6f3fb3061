#![doc = include_str!("../README.md")]

mod agent;
mod assemble;
mod caveat;
mod checks;
mod checkup;
mod choice;
mod course;
mod delegation;
mod delegator;
mod detach;
mod ending;
mod error;
mod handover;
mod host;
mod inputs;
mod job;
mod kinds;
mod options;
mod order;
mod outcome;
mod plan;
mod profile;
mod records;
mod report;
mod review;
mod rights;
mod secrets;
mod setup;
mod text;
mod values;

pub use agent::Agent;
pub use caveat::Caveat;
pub use checks::{CheckRound, Checks};
pub use checkup::{Check, Verdict};
pub use course::Isolation;
pub use delegation::{Attempts, Delegation, run_attempts};
pub use delegator::Delegator;
pub use detach::{detach, own_detached};
pub use ending::{ApplyFailure, ChangesReport, EditsReport, Ending, FileReport, IgnoredReport};
pub use error::{DetachError, HostError};
pub use host::{Host, Recheck};
pub use inputs::{Attachment, ImageFile};
pub use job::{Job, JobEvent, JobEvents};
#[cfg(feature = "codex")]
pub use kinds::codex::CodexSettings;
pub use kinds::{AgentError, Overrides};
#[doc(hidden)]
pub use options::EveryOption;
pub use options::Options;
pub use order::Order;
pub use outcome::{DelegationError, Edits, Fate, Hold, Outcome, Progress};
pub use plan::Plan;
pub use profile::{Profile, ProfileError, ProfileErrorKind, ServerSettings, ToolSettings};
pub use records::{
    Footprint, NotTaken, Record, RecordError, Recording, Records, Retention, RunState, Summary,
    UsageTotal, Waiting,
};
pub use report::Report;
pub use review::{Change, Gate, sarif};
pub use setup::Setup;
pub use text::{TextError, read_text};
pub use values::{Grace, Limit, Schema, ValueError};

/// The settings of this crate's property tests, which give the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};

    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
