//! Why a call was refused or a run never began. All of these are safe to show to a parent model.

use crate::{Capability, Diagnostic};

/// A request that was refused before its task was sent.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RequestError {
    /// The task has no block, or only white space.
    #[error("the task is empty")]
    BlankTask,
    /// The task is longer than the provider accepts.
    #[error("the task is longer than the limit of {limit} characters")]
    TaskTooLong {
        /// The most characters that the provider accepts, summed over all blocks.
        limit: usize,
    },
    /// The provider lacks a capability that the request needs.
    #[error("this provider does not support {0}")]
    Unsupported(Capability),
    /// Something else about the request is wrong, as the fixed text says.
    #[error("{0}")]
    Invalid(&'static str),
}

/// Why no run was published. Whatever had been started is gone.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// The task was not sent. At most, the agent was started to find out what it lacks.
    #[error(transparent)]
    Refused(#[from] RequestError),
    /// The request was cancelled before the agent was ready.
    #[error("the run was cancelled before it started")]
    Cancelled,
    /// The agent did not get ready.
    #[error(transparent)]
    Failed(#[from] Diagnostic),
}

/// Why a live run did not take a follow-up, a steering message or an interruption.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ControlError {
    /// The text or the call itself is not acceptable.
    #[error(transparent)]
    Refused(#[from] RequestError),
    /// A follow-up came while a turn was running, or too many controls are waiting.
    #[error("the run is busy")]
    Busy,
    /// No turn is running, or the agent would not change the one that is.
    #[error("no turn took the message")]
    NotTaken,
    /// The run is over.
    #[error("the run has ended")]
    Ended,
}
