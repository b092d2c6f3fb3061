//! `job_output`, `job_steer`, `job_kill` and `job_list`.

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use subagent_host::RunState;
use tokio::time::timeout;

use super::background::{Entry, is_over};
use super::{CallError, Handler, logged};
use crate::arguments::{JobList, JobOutput, JobSteer, OneJob};
use crate::hosts::SHORT_LIMIT;
use crate::reply::{Reply, job_name};

/// How many earlier calls a list shows.
const LISTED_CALLS: usize = 100;

impl Handler {
    pub(super) async fn job_output(&self, arguments: JobOutput) -> Result<Reply, CallError> {
        let (number, entry) = self.find(&arguments.job_id)?;
        // Reading a job that is over can take a moment, as when its edits are yet to be collected.
        let patience = if is_over(&entry.job) { SHORT_LIMIT } else { arguments.patience() };
        let Ok(finished) = timeout(patience, self.finished(&entry.job)).await else {
            return Ok(Reply::text(line(number, &entry)).about(&job_name(number)));
        };
        self.background().mark_read(number);
        Ok(finished?.or_named(number).reply(arguments.page))
    }

    pub(super) async fn job_steer(
        &self,
        JobSteer { job_id, text }: JobSteer,
    ) -> Result<Reply, CallError> {
        let (number, entry) = self.find(&job_id)?;
        if entry.job.state() == RunState::Queued {
            return Err(CallError::Refused(
                "that job has not begun; kill it and start a new one, or try later",
            ));
        }
        let late =
            CallError::Refused("that job's agent is not ready yet, and may still get the text");
        timeout(SHORT_LIMIT, entry.job.steer(text)).await.map_err(|_| late)??;
        Ok(Reply::text(format!("The agent of {} has the text.", job_name(number))))
    }

    pub(super) async fn job_kill(&self, OneJob { job_id }: OneJob) -> Result<Reply, CallError> {
        let (number, entry) = self.find(&job_id)?;
        // A teardown that takes longer than the limit goes on by itself.
        if let Ok(stopped) = timeout(SHORT_LIMIT, entry.job.stop()).await {
            stopped.map_err(logged("that job could not be stopped"))?;
            self.background().mark_read(number);
        }
        Ok(Reply::text(line(number, &entry)))
    }

    pub(super) fn job_list(&self, JobList { all }: JobList) -> Reply {
        let mut earlier: Vec<_> = self.running_detached().collect();
        if all == Some(true) {
            earlier.extend(self.history().take(LISTED_CALLS));
        }
        let earlier = earlier.into_iter().map(|job| (job.summary().run, Entry::of_earlier(job)));
        let jobs: BTreeMap<_, _> = earlier.chain(self.background().all()).collect();
        if jobs.is_empty() {
            return Reply::text("There are no jobs.");
        }
        let lines: Vec<_> = jobs.iter().map(|(&number, entry)| line(number, entry)).collect();
        Reply::text(lines.join("\n"))
    }

    /// A line for each background job that has finished unread. Each is given once.
    pub(super) fn newly_finished(&self) -> Vec<String> {
        let finished = self.background().take_newly_finished();
        finished.iter().map(|(number, entry)| line(*number, entry)).collect()
    }
}

fn line(number: u64, Entry { job, label, .. }: &Entry) -> String {
    let state = job.state();
    let line = format!("{}: {state} ({})", job_name(number), label.replace(char::is_control, " "));
    if state != RunState::Running {
        return line;
    }
    let began = UNIX_EPOCH + Duration::from_millis(job.summary().started_at);
    format!("{line}, for {} s; {}", began.elapsed().unwrap_or_default().as_secs(), job.activity())
}
