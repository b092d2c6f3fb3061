//! What a profile says about its MCP server.

use std::fmt::Display;
use std::time::Duration;

use subagent_core::jobs::JobLimits;

use super::error::{Place, Problem, ProfileError};
use crate::{Options, Setup};

/// The keys of a profile that concern the whole server. `None` leaves the server's default.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ServerSettings {
    /// How deep delegations may nest.
    pub max_depth: Option<u32>,
    /// After this long, a foreground call becomes a job.
    pub foreground_limit: Option<Duration>,
    /// How many calls run and wait, and how many results are kept.
    pub job_limits: JobLimits,
}

/// The checked settings of one `[[tool]]`.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ToolSettings {
    /// Its unique name.
    pub name: String,
    /// What the parent model is told about it.
    pub description: Option<String>,
    /// The set-up of its calls, with its own options over those of its provider.
    pub setup: Setup,
    /// Whether its background jobs are detached.
    pub outlives_host: bool,
    /// The options of its own row, for when another provider takes its place.
    pub(crate) own_options: Options,
    pub(super) disabled: bool,
    pub(super) place: Option<Place>,
}

impl ToolSettings {
    /// Whether it cannot work without records.
    pub fn needs_records(&self) -> bool {
        self.outlives_host || self.setup.keep || (self.setup.worktree && !self.setup.apply)
    }

    /// An error at the line of its name, for what only the server can check.
    pub fn error(&self, problem: impl Display) -> ProfileError {
        ProfileError { place: self.place.clone(), problem: Problem::Invalid(problem.to_string()) }
    }
}
