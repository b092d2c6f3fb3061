//! The recorded calls that the parent model may see: those made through MCP in its workspace.

use std::path::Path;

use subagent_core::jobs::JobError;
use subagent_host::{Record, RecordError, RunState};
use tokio::time::timeout;

use super::{CallError, Handler, logged};
use crate::call::job_name;
use crate::hosts::SHORT_LIMIT;
use crate::reply::Finished;

/// How many of the workspace's latest runs are looked through for a list.
const MAX_SEARCHED_RUNS: usize = 1000;
pub(super) const UNREADABLE: &str = "that job's record cannot be read";

/// The number in `job-7` or `7`.
pub(super) fn number(job: &str) -> Result<u64, JobError> {
    job.trim().trim_start_matches("job-").parse().map_err(|_| JobError::Unknown)
}

impl Handler {
    fn is_visible(&self, record: &Record) -> bool {
        let summary = record.summary();
        summary.tool.is_some() && Path::new(&summary.workspace) == self.workspace().path()
    }

    /// The record of `job`. One that the parent may not see is like one that does not exist.
    pub(super) fn recorded(&self, job: &str) -> Result<Record, JobError> {
        let record = self.server.records.as_ref().ok_or(JobError::Unknown)?.open(number(job)?);
        if let Err(error @ (RecordError::Io { .. } | RecordError::LaterFormat { .. })) = &record {
            tracing::warn!(%error, "{UNREADABLE}");
        }
        record.ok().filter(|record| self.is_visible(record)).ok_or(JobError::Unknown)
    }

    /// The latest calls, newest first.
    pub(super) fn history(&self) -> impl Iterator<Item = Record> {
        let all =
            self.server.records.iter().flat_map(|records| records.list(Some(self.workspace())));
        all.take(MAX_SEARCHED_RUNS).flatten().filter(|record| self.is_visible(record))
    }

    /// The calls that run in other processes, of the tools that outlive their host.
    pub(super) fn running_detached(&self) -> impl Iterator<Item = Record> {
        let outlives = |record: &Record| {
            let tool = record.summary().tool.as_ref().and_then(|name| self.tool(name));
            tool.is_some_and(|tool| tool.owner.is_some())
        };
        let is_needed = self.server.tools.iter().any(|tool| tool.owner.is_some());
        let history = is_needed.then(|| self.history()).into_iter().flatten();
        history.filter(move |record| record.state() == RunState::Running && outlives(record))
    }

    /// Waits out the teardown of a run that has answered, since its caller may have that answer.
    pub(super) async fn settled(&self, record: Record) -> Result<Record, CallError> {
        if !record.has_answered() {
            return Ok(record);
        }
        match timeout(SHORT_LIMIT, record.clone().wait()).await {
            Ok(ended) => ended.map_err(logged(UNREADABLE)),
            Err(_) => Ok(record),
        }
    }

    /// A conversation does not branch, so a follow-up to `record` comes after all later turns in it.
    pub(super) async fn check_later_turns(&self, record: &Record) -> Result<(), CallError> {
        let (run, conversation) = (record.summary().run, &record.summary().conversation);
        let all =
            self.server.records.iter().flat_map(|records| records.list(Some(self.workspace())));
        let later = all.flatten().take_while(|other| other.summary().run > run);
        let later: Vec<_> = later
            .filter(|other| conversation.is_some() && other.summary().conversation == *conversation)
            .collect();
        for turn in later {
            if !self.is_visible(&turn) {
                return Err(CallError::Refused(
                    "the user has taken that conversation over; start a new one",
                ));
            }
            self.settled(turn).await?;
        }
        Ok(())
    }

    /// Whether `job_apply` is meant for the edits of `record`, as it was made and under today's tools.
    pub(super) fn is_proposal(&self, record: &Record) -> bool {
        let tool = record.summary().tool.as_ref().and_then(|name| self.tool(name));
        tool.is_some_and(|tool| tool.proposes()) && record.setup().is_ok_and(|setup| !setup.apply)
    }

    pub(super) async fn finished(&self, record: &Record) -> Result<Finished, CallError> {
        Ok(Finished {
            ending: record.ending().await.map_err(logged(UNREADABLE))?,
            job: Some(job_name(record.summary().run)),
            in_copy: record.summary().edits.is_some(),
            is_proposal: self.is_proposal(record),
            other_attempts: Vec::new(),
        })
    }
}
