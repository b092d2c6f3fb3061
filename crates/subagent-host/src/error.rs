//! Why a host or a job did not do what it was asked.

use subagent_core::jobs::JobError;
use subagent_core::{ControlError, RequestError};

use crate::kinds::AgentError;
use crate::profile::ProfileError;
use crate::records::{NotTaken, RecordError};

/// Why an order was not begun, or a job was not found or acted on. A run that fails is no error,
/// but an [`Ending`](crate::Ending).
///
/// `Refused`, `NeedsCopy`, `Full`, `Control` and `NotTaken` are fixed texts, safe to show to a parent model. The
/// others can name paths, and are for the operator.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum HostError {
    /// What was asked does not go together, or the provider cannot do it.
    #[error(transparent)]
    Refused(#[from] RequestError),
    /// What was asked has a meaning only in a copy of the checkout.
    #[error("{0}")]
    NeedsCopy(&'static str),
    /// Too many jobs run and wait.
    #[error(transparent)]
    Full(#[from] JobError),
    /// The run did not take a text or a decision.
    #[error(transparent)]
    NotTaken(#[from] NotTaken),
    /// The agent did not take an interrupt.
    #[error(transparent)]
    Control(#[from] ControlError),
    /// The profile has no such provider or tool.
    #[error(transparent)]
    Profile(#[from] ProfileError),
    /// A provider cannot be built with these settings.
    #[error(transparent)]
    Provider(#[from] AgentError),
    /// There is no such checkout or revision, or edits cannot be read, applied or undone.
    #[error(transparent)]
    Checkout(#[from] subagent_worktree::Error),
    /// A record cannot be written, read or replied to.
    #[error(transparent)]
    Record(#[from] RecordError),
    /// The run was not handed to an owner.
    #[error(transparent)]
    Detach(#[from] DetachError),
    /// A review has no finding of that number.
    #[error("there is no finding {number}; that review has {count}")]
    #[non_exhaustive]
    NoSuchFinding {
        /// The number that was asked for.
        number: u32,
        /// How many findings there are.
        count: usize,
    },
}

/// A refusal with a fixed text.
pub(crate) fn refuse<T>(reason: &'static str) -> Result<T, HostError> {
    Err(RequestError::Invalid(reason).into())
}

/// Why a run was not detached. It can name paths, so it is for the operator.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DetachError {
    /// The owner would not begin the run, for this reason.
    #[error("{0}")]
    Refused(String),
    /// The owner could not be started, or ended without a word.
    #[error("cannot start a process for the run: {0}")]
    Io(#[from] std::io::Error),
}
