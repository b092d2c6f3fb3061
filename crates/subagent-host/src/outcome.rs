//! What comes of a delegation, on the way and at its end.

use serde::{Deserialize, Serialize};
use subagent_core::session::Ready;
use subagent_core::{Diagnostic, RequestError, RunResult};
use subagent_worktree::{Changes, Error};

use crate::checks::CheckRound;

/// A step that a delegation has reached.
#[derive(Debug)]
#[non_exhaustive]
pub enum Progress<'a> {
    /// The operator should know this. It can name paths, and was also logged.
    Warning(&'a str),
    /// Any copy is made, and the agent is being started.
    Starting,
    /// The agent is ready, and has its task.
    Ready(&'a Ready),
    /// There is a result. The teardown and the edits are still to come.
    Answered(&'a RunResult),
}

/// A delegation that is over.
#[derive(Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// How the run ended.
    pub result: RunResult,
    /// An error if some of the agent's processes may be left.
    pub teardown: Result<(), Diagnostic>,
    /// Whether the agent's sandbox was known to be read-only.
    pub read_only: bool,
    /// What it changed, if it worked in a copy, or why that could not be collected.
    pub edits: Option<Result<Edits, Error>>,
    /// Each run of the check.
    pub checks: Vec<CheckRound>,
    /// The id of its copy, if that is kept.
    pub(crate) kept_copy: Option<String>,
}

impl Outcome {
    /// The outcome of a delegation that has nothing but its result.
    pub(crate) fn of(result: RunResult) -> Self {
        Self {
            result,
            teardown: Ok(()),
            read_only: false,
            edits: None,
            checks: Vec::new(),
            kept_copy: None,
        }
    }
}

/// Why a delegation was not begun. Any other failure is an [`Outcome`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DelegationError {
    /// The request cannot be taken.
    #[error(transparent)]
    Refused(#[from] RequestError),
    /// A copy was asked for, and the workspace is in no git checkout. This names paths.
    #[error(transparent)]
    NotInRepository(Error),
    /// Its set-up asks for what cannot be done, for this reason. It can name paths.
    #[error("{0}")]
    Unusable(String),
}

impl DelegationError {
    /// The error as a result, for a record or for a parent model.
    pub(crate) fn to_result(&self) -> RunResult {
        let failure = match self {
            Self::Refused(refusal) => Diagnostic::refused(refusal.clone()),
            Self::NotInRepository(error) => Diagnostic::from(error),
            Self::Unusable(reason) => {
                Diagnostic::refused(RequestError::Invalid("its set-up cannot be used"))
                    .with_cause(reason)
            }
        };
        failure.into()
    }
}

/// The error as a result that is safe to show to a parent model.
impl From<DelegationError> for RunResult {
    fn from(error: DelegationError) -> Self {
        error.to_result()
    }
}

/// The edits of a run in a copy.
#[derive(Debug)]
#[non_exhaustive]
pub struct Edits {
    /// The files, and the means to apply them later.
    pub changes: Changes,
    /// An error if the patch could not be saved where it was asked for. It is then in the store.
    pub saved: Result<(), Error>,
    /// Whether the checkout has them.
    pub fate: Fate,
}

/// Whether a checkout has a run's edits, and why not.
#[derive(Debug)]
#[non_exhaustive]
pub enum Fate {
    /// No file changed.
    Unchanged,
    /// Nobody asked to apply them.
    Kept,
    /// They were to be applied, and were held back.
    Held(Hold),
    /// The checkout has them.
    Applied,
    /// Applying them failed.
    Failed(Error),
}

/// A reason not to apply edits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Hold {
    /// The run did not complete, so they may be half of a change.
    Incomplete,
    /// The teardown failed, so the agent may have been writing while they were collected.
    AgentNotGone,
    /// The patch could not be saved where it was asked for.
    PatchNotSaved,
    /// The agent left a stash, which may hold uncommitted work that the edits would delete.
    Stash,
    /// The checkout is on another branch than when the run began.
    OtherBranch,
}
