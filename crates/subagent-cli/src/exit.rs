//! The exit codes, which are API.

use std::process::ExitCode;

use subagent_core::{Diagnostic, RunResult, StopReason, category};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Exit {
    Completed = 0,
    Failed = 1,
    Usage = 2,
    TimedOut = 124,
    Cancelled = 130,
}

impl Exit {
    pub(crate) fn of(result: &RunResult) -> Self {
        match (result.stop_reason(), result.diagnostic().map(Diagnostic::category)) {
            (StopReason::Completed, _) => Self::Completed,
            (StopReason::Aborted, _) => Self::Cancelled,
            (_, Some(category::TIMEOUT | category::IDLE_TIMEOUT)) => Self::TimedOut,
            _ => Self::Failed,
        }
    }

    /// The first failure says the most, and stays.
    pub(crate) fn or(self, later: Self) -> Self {
        if self == Self::Completed { later } else { self }
    }

    /// Something beside the run went wrong.
    pub(crate) fn spoil(&mut self) {
        *self = self.or(Self::Failed);
    }

    pub(crate) fn spoil_unless(&mut self, went_well: bool) {
        if !went_well {
            self.spoil();
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}
