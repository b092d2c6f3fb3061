//! What a profile says about its MCP server.

use std::fmt::Display;
use std::time::Duration;

use subagent_core::jobs::JobLimits;

use super::error::{Place, Problem, ProfileError};
use crate::Options;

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
    /// The name of the agent that it delegates to.
    pub provider: String,
    /// What the parent model is told about it.
    pub description: Option<String>,
    /// Whether its runs work in a copy of the checkout.
    pub in_copy: bool,
    /// Its own options over those of its provider.
    pub options: Options,
    pub(super) disabled: bool,
    pub(super) place: Option<Place>,
}

impl ToolSettings {
    /// An error at the line of its name, for what only the server can check.
    pub fn error(&self, problem: impl Display) -> ProfileError {
        ProfileError { place: self.place.clone(), problem: Problem::Invalid(problem.to_string()) }
    }
}
