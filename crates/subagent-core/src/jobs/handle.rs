//! The two ends of one job.

use std::fmt;
use std::sync::Arc;

use tokio::sync::{Notify, watch};
use tokio_util::sync::DropGuard;

use crate::{CancellationToken, Diagnostic, RunResult, StopReason, category};

/// How far a job is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum JobStatus {
    /// It waits for a free slot.
    Queued,
    /// It is starting or at work.
    Running,
    /// It has a result.
    Finished(StopReason),
}

impl fmt::Display for JobStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Queued => f.write_str("queued"),
            Self::Running => f.write_str("running"),
            Self::Finished(reason) => reason.fmt(f),
        }
    }
}

#[derive(Debug, Default)]
struct Progress {
    begun: bool,
    result: Option<RunResult>,
}

/// A job that somebody waits for. Dropping this cancels it, unless it was
/// [detached](super::Jobs::detach).
#[derive(Debug)]
#[must_use = "dropping the handle cancels the job"]
pub struct JobHandle {
    progress: watch::Receiver<Progress>,
    cancel: CancellationToken,
    /// Cancelled when the work has returned, which is after its teardown.
    ended: CancellationToken,
    _cancel_on_drop: DropGuard,
}

impl JobHandle {
    /// How far the job is.
    pub fn status(&self) -> JobStatus {
        match &*self.progress.borrow() {
            Progress { result: Some(result), .. } => JobStatus::Finished(result.stop_reason()),
            Progress { begun: true, .. } => JobStatus::Running,
            _ => JobStatus::Queued,
        }
    }

    /// Waits for the result, but not for the teardown. Cancel-safe.
    pub async fn result(&self) -> RunResult {
        let mut progress = self.progress.clone();
        let progress = progress.wait_for(|progress| progress.result.is_some()).await;
        progress.ok().and_then(|progress| progress.result.clone()).unwrap_or_else(lost)
    }

    /// Cancels the job, and returns once its processes are gone.
    pub async fn cancel(&self) {
        self.cancel.cancel();
        self.ended.cancelled().await;
    }

    /// Notes the end of `work`, however that comes.
    pub(super) fn track<F: Future>(&self, work: F) -> impl Future<Output = ()> + use<F> {
        let ended = self.ended.clone().drop_guard();
        async move {
            let _ended = ended;
            work.await;
        }
    }
}

/// Where a job's work leaves its result. If it is dropped unused, the job is an `error`.
#[derive(Debug)]
pub struct Worker {
    progress: watch::Sender<Progress>,
    finished: Arc<Notify>,
}

impl Worker {
    pub(super) fn new(cancel: CancellationToken, finished: Arc<Notify>) -> (Self, JobHandle) {
        let (progress, watcher) = watch::channel(Progress::default());
        let handle = JobHandle {
            progress: watcher,
            _cancel_on_drop: cancel.clone().drop_guard(),
            cancel,
            ended: CancellationToken::new(),
        };
        (Self { progress, finished }, handle)
    }

    pub(super) fn begin(&self) {
        self.progress.send_modify(|progress| progress.begun = true);
    }

    /// Hands the result over. The work may go on to clean up.
    pub fn finish(self, result: RunResult) {
        self.progress.send_modify(|progress| progress.result = Some(result));
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.progress.send_modify(|progress| _ = progress.result.get_or_insert_with(lost));
        self.finished.notify_waiters();
    }
}

fn lost() -> RunResult {
    let diagnostic = Diagnostic::new("The job", "job", category::UNKNOWN);
    diagnostic.with_cause("its work panicked, was dropped, or gave no result").into()
}
