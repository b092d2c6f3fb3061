//! The exit codes, which are API.

use std::fmt::Display;
use std::process::ExitCode;

use subagent_core::{StopReason, StoredResult, category};

use crate::terminal::tell;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Exit {
    Completed = 0,
    Failed = 1,
    Usage = 2,
    /// A review has a finding that `--fail-on` names.
    Findings = 3,
    TimedOut = 124,
    Cancelled = 130,
}

impl Exit {
    pub(crate) fn of(result: &StoredResult) -> Self {
        match (result.stop_reason, result.failure.as_ref().map(|failure| &*failure.category)) {
            (StopReason::Completed, _) => Self::Completed,
            (StopReason::Aborted, _) => Self::Cancelled,
            (_, Some(category::TIMEOUT | category::IDLE_TIMEOUT)) => Self::TimedOut,
            (_, Some(category::REFUSED)) => Self::Usage,
            _ => Self::Failed,
        }
    }

    /// Tells the user of an error that is not theirs.
    pub(crate) fn after_telling(error: impl Display) -> Self {
        tell(format_args!("error: {error:#}"));
        Self::Failed
    }

    /// This code if it is a failure, and otherwise `later`. The first failure says the most.
    pub(crate) fn or(self, later: Self) -> Self {
        if self == Self::Completed { later } else { self }
    }

    /// Notes that something beside the run went wrong.
    pub(crate) fn mark_failed(&mut self) {
        *self = self.or(Self::Failed);
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}
