//! Delegations that run on while the host does something else.
//!
//! ```
//! # use std::sync::Arc;
//! # use subagent_core::{Provider, Request, jobs::{JobError, Jobs}};
//! # async fn example(provider: Arc<dyn Provider>, request: Request) -> Result<(), JobError> {
//! let jobs = Jobs::default();
//! let id = jobs.detach(jobs.start(provider, request)?, "review");
//! // ... later ...
//! println!("{}", jobs.wait(id).await?);
//! jobs.shutdown().await;
//! # Ok(())
//! # }
//! ```

mod handle;
mod link;
mod table;

use std::future::pending;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::{Notify, Semaphore};
use tokio_util::task::TaskTracker;

pub use self::handle::{JobHandle, JobStatus, Worker};
pub(crate) use self::link::JobLink;
use self::table::Table;
pub use self::table::{JobId, JobInfo};
use crate::lifecycle::{Hooks, run_to_end};
use crate::{CancellationToken, Diagnostic, Provider, Request, RequestError, RunResult};

/// How much a [`Jobs`] holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct JobLimits {
    /// How many run at once; at least one does. The default is 16.
    pub running: u16,
    /// How many more may wait for their turn. The default is 64.
    pub queued: u16,
    /// How many finished jobs are kept when another is detached. Those that were read go first,
    /// and the oldest among equals. The default is 100.
    pub finished: u16,
}

impl Default for JobLimits {
    fn default() -> Self {
        Self { running: 16, queued: 64, finished: 100 }
    }
}

/// Why a job was not started or not found. Safe to show to a parent model.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum JobError {
    /// The provider would not take the request.
    #[error(transparent)]
    Refused(#[from] RequestError),
    /// The queue is full.
    #[error(
        "the limit of {} running and {} waiting delegations is reached; try again when one has ended",
        .0.running, .0.queued
    )]
    Full(JobLimits),
    /// No job ever had that id.
    #[error("there is no such job")]
    Unknown,
    /// The job finished, and its result has made room for later ones.
    #[error("that job's result is no longer kept")]
    Expired,
}

/// Runs delegations under a cap, and keeps those that were detached by id.
///
/// Dropping it kills them all, as soon as their runtime runs again; [`shutdown`](Self::shutdown) lets
/// them end in good order. A teardown that fails is only logged.
#[derive(Debug)]
pub struct Jobs {
    limits: JobLimits,
    /// One permit for each job that runs or waits.
    places: Arc<Semaphore>,
    slots: Arc<Semaphore>,
    tasks: TaskTracker,
    closing: CancellationToken,
    dropped: CancellationToken,
    finished: Arc<Notify>,
    table: Mutex<Table>,
}

impl Default for Jobs {
    fn default() -> Self {
        Self::new(JobLimits::default())
    }
}

impl Drop for Jobs {
    fn drop(&mut self) {
        self.dropped.cancel();
    }
}

impl Jobs {
    /// No jobs yet.
    pub fn new(limits: JobLimits) -> Self {
        let limits = JobLimits { running: limits.running.max(1), ..limits };
        let (running, queued) = (usize::from(limits.running), usize::from(limits.queued));
        Self {
            limits,
            places: Arc::new(Semaphore::new(running + queued)),
            slots: Arc::new(Semaphore::new(running)),
            tasks: TaskTracker::new(),
            closing: CancellationToken::new(),
            dropped: CancellationToken::new(),
            finished: Arc::default(),
            table: Mutex::default(),
        }
    }

    /// Starts a delegation, or queues it. Its deadlines count from when it starts.
    ///
    /// # Errors
    ///
    /// If the request is refused or the queue is full.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn start(
        &self,
        provider: Arc<dyn Provider>,
        request: Request,
    ) -> Result<JobHandle, JobError> {
        provider.check(&request)?;
        self.spawn(request, async move |request, worker| {
            let mut hand_over = HandOver(Some(worker));
            if let Err(refusal) = run_to_end(&*provider, request, &mut hand_over).await {
                hand_over.on_result(&Diagnostic::refused(refusal).into());
            }
        })
    }

    /// Like [`start`](Self::start), for work that is more than one plain run.
    ///
    /// `work` keeps its slot until it returns, and must return soon after its request is
    /// cancelled. If that happens in the queue, it is never called.
    ///
    /// # Errors
    ///
    /// If the queue is full.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn spawn<F: Future<Output = ()> + Send + 'static>(
        &self,
        mut request: Request,
        work: impl FnOnce(Request, Worker) -> F + Send + 'static,
    ) -> Result<JobHandle, JobError> {
        let place = Arc::clone(&self.places).try_acquire_owned();
        let place = place.map_err(|_| JobError::Full(self.limits))?;
        let cancel = request.cancel.child_token();
        request.cancel = cancel.clone();
        request.job = Some(JobLink::new(cancel.clone()));
        let (worker, handle) = Worker::new(cancel.clone(), Arc::clone(&self.finished));

        // Taken here, so that the status is right from the first moment.
        let slots = Arc::clone(&self.slots);
        let mut slot = Arc::clone(&slots).try_acquire_owned().ok();
        if slot.is_some() {
            worker.begin();
        }
        let job = async move {
            let _place = place;
            if slot.is_none() {
                let waited = request.cancel.run_until_cancelled(slots.acquire_owned()).await;
                slot = waited.and_then(Result::ok);
            }
            let Some(_slot) = slot else { return worker.finish(RunResult::aborted()) };
            worker.begin();
            // Unboxed, it would be held several times over in the futures around it.
            Box::pin(work(request, worker)).await;
        };
        let (closing, dropped) = (self.closing.clone(), self.dropped.clone());
        let supervised = handle.track(async move {
            let closed = async {
                closing.cancelled().await;
                cancel.cancel();
                pending().await
            };
            tokio::select! {
                biased;
                () = dropped.cancelled() => {}
                () = closed => {}
                () = job => {}
            }
        });
        self.tasks.spawn(supervised);
        Ok(handle)
    }

    /// Lets a job run on without its handle, under an id. `label` is cut at 200 bytes.
    pub fn detach(&self, handle: JobHandle, label: &str) -> JobId {
        self.detach_as(handle, label, None)
    }

    /// Like [`detach`](Self::detach), under a number of the caller's if one is given and is free.
    pub fn detach_as(&self, handle: JobHandle, label: &str, number: Option<u64>) -> JobId {
        let id = self.table().insert(handle, label, self.limits.finished.into(), number);
        self.finished.notify_waiters();
        id
    }

    /// Every detached job that is still kept, oldest first.
    pub fn list(&self) -> Vec<JobInfo> {
        self.table().list()
    }

    /// How far a job is.
    ///
    /// # Errors
    ///
    /// If there is no such job, or it has expired.
    pub fn info(&self, id: JobId) -> Result<JobInfo, JobError> {
        self.table().info(id)
    }

    /// Waits for a job's result, which then counts as read. It can be read again. Cancel-safe.
    ///
    /// # Errors
    ///
    /// If there is no such job, or it has expired.
    pub async fn wait(&self, id: JobId) -> Result<RunResult, JobError> {
        let job = self.table().handle(id)?;
        let result = job.result().await;
        self.table().mark_read(id);
        Ok(result)
    }

    /// Cancels a job, and returns once its processes are gone. A finished one keeps its result.
    ///
    /// # Errors
    ///
    /// If there is no such job, or it has expired.
    pub async fn cancel(&self, id: JobId) -> Result<RunResult, JobError> {
        let job = self.table().handle(id)?;
        job.cancel().await;
        self.table().mark_read(id);
        Ok(job.result().await)
    }

    /// The jobs that have finished unread since the last notice. Each is given once.
    pub fn take_notices(&self) -> Vec<JobInfo> {
        self.table().take_notices()
    }

    /// Waits until [`take_notices`](Self::take_notices) has something to give. Cancel-safe.
    pub async fn next_notices(&self) -> Vec<JobInfo> {
        loop {
            // Made before the table is read, so that a job which ends in between still wakes us.
            let finished = self.finished.notified();
            match self.take_notices() {
                notices if notices.is_empty() => finished.await,
                notices => return notices,
            }
        }
    }

    /// Cancels every job, later ones too, and returns once their processes are gone.
    pub async fn shutdown(&self) {
        self.closing.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Gives a job its result as soon as there is one, without waiting for the teardown.
struct HandOver(Option<Worker>);

impl Hooks for HandOver {
    fn on_result(&mut self, result: &RunResult) {
        if let Some(worker) = self.0.take() {
            worker.finish(result.clone());
        }
    }
}
