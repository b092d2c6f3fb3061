//! `job_output`, `job_kill` and `job_list`, for jobs in this process and for recorded ones.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use subagent_core::jobs::{JobError, JobId, JobInfo, JobStatus};
use subagent_host::{Record, RunState};
use tokio::time::timeout;

use super::history::{UNREADABLE, number};
use super::{CallError, Handler, logged};
use crate::arguments::{JobList, JobOutput, OneJob};
use crate::call::{Call, job_name};
use crate::hosts::SHORT_LIMIT;
use crate::reply::Reply;

/// How many earlier calls a list shows.
const LISTED_CALLS: usize = 100;
/// How much of its task names a call that has no description.
const TITLE_CHARACTERS: usize = 60;

/// Where a job is.
enum Found {
    Here(JobId, Arc<Call>),
    Recorded(Box<Record>),
}

impl Handler {
    fn find(&self, job: &str) -> Result<Found, JobError> {
        let id = job_name(number(job)?).parse()?;
        let call = self
            .jobs
            .info(id)
            .and_then(|_| self.background().calls.get(&id).cloned().ok_or(JobError::Unknown));
        match call {
            Ok(call) => Ok(Found::Here(id, call)),
            Err(_) if self.server.records.is_some() => {
                Ok(Found::Recorded(self.recorded(job)?.into()))
            }
            Err(error) => Err(error),
        }
    }

    pub(super) async fn job_output(&self, arguments: JobOutput) -> Result<Reply, CallError> {
        let record = match self.find(&arguments.job_id)? {
            Found::Here(id, call) => {
                return Ok(match timeout(arguments.patience(), self.jobs.wait(id)).await {
                    Ok(result) => {
                        call.finished(&result?, Some(id.to_string())).reply(arguments.page)
                    }
                    Err(_) => Reply::text(self.line(&self.jobs.info(id)?)).about(&id.to_string()),
                });
            }
            Found::Recorded(record) => self.settled(*record).await?,
        };
        let run = record.summary().run;
        let Ok(ended) = timeout(arguments.patience(), record.clone().wait()).await else {
            return Ok(Reply::text(recorded_line(&record)).about(&job_name(run)));
        };
        let finished = self.finished(&ended.map_err(logged(UNREADABLE))?).await?;
        self.mark_heard(run);
        Ok(finished.reply(arguments.page))
    }

    pub(super) async fn job_kill(&self, OneJob { job_id }: OneJob) -> Result<Reply, CallError> {
        // A teardown that takes longer than the limit goes on by itself.
        Ok(Reply::text(match self.find(&job_id)? {
            Found::Here(id, _) => {
                timeout(SHORT_LIMIT, self.jobs.cancel(id)).await.ok().transpose()?;
                self.line(&self.jobs.info(id)?)
            }
            Found::Recorded(record) => {
                self.mark_heard(record.summary().run);
                let stopped =
                    timeout(SHORT_LIMIT, record.clone().stop()).await.unwrap_or(Ok(*record));
                recorded_line(&stopped.map_err(logged("that job could not be stopped"))?)
            }
        }))
    }

    pub(super) fn job_list(&self, JobList { all }: JobList) -> Reply {
        let detached: Vec<_> = self.background().detached.keys().copied().collect();
        let mut records: Vec<_> = self.running_detached().collect();
        records.extend(detached.into_iter().filter_map(|run| self.recorded(&job_name(run)).ok()));
        if all == Some(true) {
            records.extend(self.history().take(LISTED_CALLS));
        }
        let mut lines: BTreeMap<_, _> =
            records.iter().map(|record| (record.summary().run, recorded_line(record))).collect();
        for job in self.jobs.list() {
            lines.insert(number(&job.id.to_string()).unwrap_or_default(), self.line(&job));
        }
        if lines.is_empty() {
            return Reply::text("There are no jobs.");
        }
        Reply::text(lines.into_values().collect::<Vec<_>>().join("\n"))
    }

    /// A line for each background job that has finished unread. Each is given once.
    pub(super) fn newly_finished(&self) -> Vec<String> {
        let mut lines: Vec<_> = self.jobs.take_notices().iter().map(|job| self.line(job)).collect();
        let detached = &mut self.background().detached;
        for (&run, is_heard) in detached.iter_mut().filter(|(_, is_heard)| !**is_heard) {
            let record = self.recorded(&job_name(run)).ok();
            *is_heard = record.as_ref().is_none_or(|record| record.state() != RunState::Running);
            lines.extend(record.filter(|_| *is_heard).as_ref().map(recorded_line));
        }
        let mut surplus = detached.len().saturating_sub(self.server.job_limits.finished.into());
        detached.retain(|_, is_heard| {
            let goes = *is_heard && surplus > 0;
            surplus -= usize::from(goes);
            !goes
        });
        lines
    }

    fn mark_heard(&self, run: u64) {
        self.background().detached.entry(run).and_modify(|is_heard| *is_heard = true);
    }

    fn line(&self, job: &JobInfo) -> String {
        let call = self.background().calls.get(&job.id).cloned();
        let activity =
            call.filter(|_| job.status == JobStatus::Running).map(|call| call.activity());
        line(&job.id.to_string(), job.status, &job.label, activity)
    }
}

fn recorded_line(record: &Record) -> String {
    let summary = record.summary();
    let title = || {
        let title: String = summary.title.chars().take(TITLE_CHARACTERS).collect();
        format!("{}: {title}", summary.tool.as_deref().unwrap_or_default())
    };
    let activity = (record.state() == RunState::Running).then(|| {
        let age =
            (UNIX_EPOCH + Duration::from_millis(summary.started_at)).elapsed().unwrap_or_default();
        (age, record.events(&mut 0).last().map_or("starting", |event| event.activity()))
    });
    line(
        &job_name(summary.run),
        record.state(),
        &summary.label.clone().unwrap_or_else(title),
        activity,
    )
}

fn line(
    job: &str,
    status: impl std::fmt::Display,
    label: &str,
    activity: Option<(Duration, &str)>,
) -> String {
    let line = format!("{job}: {status} ({})", label.replace(char::is_control, " "));
    match activity {
        Some((age, activity)) => format!("{line}, for {} s; {activity}", age.as_secs()),
        None => line,
    }
}
