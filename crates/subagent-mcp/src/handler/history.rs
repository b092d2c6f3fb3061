//! The jobs that the parent model may see: those made through MCP in its workspace.

use std::path::Path;

use rmcp::model::JsonObject;
use serde_json::Value;
use subagent_core::Workspace;
use subagent_core::jobs::JobError;
use subagent_host::{Ending, HostError, Job, RecordError};

use super::background::{Entry, is_over};
use super::{CallError, Handler, logged};
use crate::reply::{Finished, job_name};

/// How many of the workspace's latest runs are looked through for a list.
const MAX_SEARCHED_RUNS: usize = 1000;
pub(super) const UNREADABLE: &str = "that job's record cannot be read";

impl Handler {
    fn is_visible(&self, job: &Job) -> bool {
        job.summary().tool.is_some() && self.place_of(job).is_some()
    }

    /// The workspace of `job`, if this session has been there.
    pub(super) fn place_of(&self, job: &Job) -> Option<Workspace> {
        let folder = Path::new(&job.summary().workspace);
        self.places.all().into_iter().find(|place| place.path() == folder)
    }

    /// The workspace of the job that the arguments of a call name, if they name one.
    pub(super) fn place_named_in(&self, input: &JsonObject) -> Option<Workspace> {
        let mut names = ["job_id", "continue_job"].iter().filter_map(|key| input.get(*key));
        // Models also give a job as a number.
        let find = |name: &Value| self.find(name.as_str().unwrap_or(&name.to_string())).ok();
        self.place_of(&names.find_map(find)?.1.job)
    }

    /// The job named `job-7` or `7`. One that the parent may not see is like one that does not exist.
    pub(super) fn find(&self, name: &str) -> Result<(u64, Entry), JobError> {
        let number =
            name.trim().trim_start_matches("job-").parse().map_err(|_| JobError::Unknown)?;
        let in_background = self.background().get(number);
        if in_background.is_ok() || !self.server.host.profile().records_runs() {
            return Ok((number, in_background?));
        }
        match self.server.host.job(number) {
            Ok(job) if self.is_visible(&job) => Ok((number, Entry::of_earlier(job))),
            Ok(_) | Err(HostError::Record(RecordError::NotFound(_))) => Err(JobError::Unknown),
            Err(error) => {
                tracing::warn!(%error, "{UNREADABLE}");
                Err(JobError::Unknown)
            }
        }
    }

    /// The latest calls, newest first in each workspace.
    pub(super) fn history(&self) -> impl Iterator<Item = Job> {
        self.places.all().into_iter().flat_map(|place| {
            let all = self.server.host.list(Some(&place)).take(MAX_SEARCHED_RUNS).flatten();
            all.filter(move |job| {
                job.summary().tool.is_some() && Path::new(&job.summary().workspace) == place.path()
            })
        })
    }

    /// The runs of the tools that outlive their host, of this server or another, that are at work.
    pub(super) fn running_detached(&self) -> impl Iterator<Item = Job> {
        let outlives = |job: &Job| self.tool_of(job).is_some_and(|tool| tool.owner.is_some());
        let is_needed = self.server.tools.iter().any(|tool| tool.owner.is_some());
        let history = is_needed.then(|| self.history()).into_iter().flatten();
        history.filter(move |job| outlives(job) && !is_over(job))
    }

    pub(super) fn tool_of(&self, job: &Job) -> Option<&crate::Tool> {
        self.tool(job.summary().tool.as_ref()?)
    }

    /// Waits until there is all that the parent is told of `job`. Without a copy, that is its answer.
    pub(super) async fn finished(&self, job: &Job) -> Result<Finished, CallError> {
        let setup = job.setup().map_err(logged(UNREADABLE))?;
        let ending = if setup.worktree {
            job.ending().await.map_err(logged(UNREADABLE))?
        } else {
            Ending::of(job.answer().await.map_err(logged(UNREADABLE))?)
        };
        let run = ending.run.or(job.number());
        // The first number stands for the chosen attempt, so it names no other.
        let others = ending.attempts.iter().skip(1).filter_map(|attempt| attempt.run);
        Ok(Finished {
            job: run.map(job_name),
            in_copy: setup.worktree,
            // Both the run's own set-up and today's tool must allow it.
            is_proposal: run.is_some()
                && !setup.apply
                && self.tool_of(job).is_some_and(crate::Tool::proposes),
            other_attempts: others.filter(|&other| Some(other) != run).map(job_name).collect(),
            ending,
        })
    }
}
