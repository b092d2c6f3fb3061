//! From an order to a plan. Every rule about who may do what is in this module, and none does I/O.
//!
//! `resolve` lays an order over the profile, and `attempt` settles the rights of one provider and of
//! its fallback. A plan holds all that its job needs, so nobody reads the profile again.

mod attempt;
mod bound;
mod resolve;
#[cfg(test)]
#[cfg(all(feature = "acp", feature = "claude", feature = "codex"))]
mod tests;

use subagent_core::{Capabilities, Sandbox, Workspace};
use subagent_worktree::Store;

pub(crate) use self::attempt::{Attempt, Candidate, Fallback};
pub(crate) use self::resolve::resolve;
use crate::order::Shape;
use crate::setup::Setup;

/// What an [`Order`](crate::Order) comes to under a profile, from [`Host::plan`](crate::Host::plan).
#[derive(Debug, Clone)]
pub struct Plan {
    pub(crate) task: String,
    pub(crate) workspace: Workspace,
    /// They work side by side. There is at least one.
    pub(crate) attempts: Vec<Attempt>,
    pub(crate) recorded: Recorded,
    /// Where copies are made, if not beside the host's records.
    pub(crate) store: Option<Store>,
    pub(crate) shape: Option<Shape>,
    /// What the operator should know before it starts, such as an option that has no effect.
    pub(crate) warnings: Vec<String>,
}

/// Whether a job has a record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Recorded {
    No,
    /// A record that cannot be written costs only a warning.
    IfPossible,
    /// Nothing else would be left of the job, or would hold its copy.
    Necessarily,
}

impl Plan {
    /// Logs a warning, and keeps it for the job.
    pub(crate) fn warn(&mut self, warning: &str) {
        tracing::warn!("{warning}");
        self.warnings.push(warning.to_owned());
    }

    /// The options and the isolation of its first provider, with those of the profile.
    pub fn setup(&self) -> &Setup {
        &self.attempts[0].first.setup
    }

    /// What its first provider can do.
    pub fn capabilities(&self) -> Capabilities {
        self.attempts[0].first.agent.capabilities
    }

    /// The most characters of a task that its first provider takes.
    pub fn task_limit(&self) -> usize {
        self.attempts[0].first.agent.task_limit
    }

    /// The most that any of its agents can do, fallbacks included, if that is certain.
    pub fn sandbox(&self) -> Option<Sandbox> {
        attempt::widest_sandbox(self.attempts.iter().flat_map(Attempt::candidates))
    }
}
