//! One call that runs in this process, as a job.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use subagent_core::jobs::{JobError, JobHandle, Jobs, Worker};
use subagent_core::{Capability, Events, Request, RunResult, StoredResult};
use subagent_host::{
    Delegation, DelegationError, Delegator, Edits, Ending, Fate, Outcome, Progress, Recording,
    Records, run_attempts,
};
use tokio::sync::{broadcast, oneshot};

use crate::reply::Finished;

/// How many changes of activity wait for the host. Older ones are dropped.
const ACTIVITY_QUEUE_LENGTH: usize = 16;

/// What is known of a call beside its job's status and result.
pub(crate) struct Call {
    began: Instant,
    /// Each new kind of activity.
    pub(crate) activities: broadcast::Sender<&'static str>,
    state: Mutex<State>,
    in_copy: bool,
    is_proposal: bool,
}

struct State {
    activity: &'static str,
    /// The number of each attempt that has begun, if it is recorded.
    runs: Vec<Option<u64>>,
    /// The attempt that is reported.
    chosen: usize,
    /// It is set before the job's result, if there is more to say than that.
    ending: Option<Ending>,
}

impl Call {
    /// Starts or queues a call. `first` is the record of its first attempt.
    pub(crate) fn start(
        jobs: &Jobs,
        delegator: Delegator,
        request: Request,
        records: Option<Records>,
        mut first: Option<Recording>,
    ) -> Result<(JobHandle, Arc<Self>), JobError> {
        let setup = delegator.setup();
        let state = State { activity: "starting", runs: Vec::new(), chosen: 0, ending: None };
        let call = Arc::new(Self {
            began: Instant::now(),
            activities: broadcast::Sender::new(ACTIVITY_QUEUE_LENGTH),
            state: Mutex::new(state),
            in_copy: setup.worktree,
            is_proposal: !setup.apply,
        });
        let (attempts, this) = (setup.options.several_attempts(), Arc::clone(&call));
        let job = jobs.spawn(request, async move |request: Request, worker: Worker| {
            let mut make = |mut request: Request| {
                let recording = match this.state().runs.len() {
                    0 => first.take(),
                    _ => records
                        .as_ref()
                        .and_then(|records| delegator.record(records, &request).ok()),
                };
                this.state().runs.push(recording.as_ref().map(Recording::run));
                if delegator.provider().capabilities().contains(Capability::Events) {
                    tokio::spawn(Arc::clone(&this).follow(request.subscribe()));
                }
                delegator.delegation(request, recording)
            };
            let outcome = match attempts {
                _ if !this.in_copy => return answer_early(make(request), worker).await,
                None => make(request).run().await,
                Some(count) => run_attempts(request, count, make).await.map(|mut all| {
                    this.state().chosen = all.chosen;
                    let mut outcome = all.outcomes.swap_remove(all.chosen);
                    if let Some(usage) = all.usage {
                        outcome.result = outcome.result.with_usage(usage);
                    }
                    outcome
                }),
            };
            worker.finish(this.conclude(outcome));
        })?;
        Ok((job, call))
    }

    /// Its age and its latest kind of activity.
    pub(crate) fn activity(&self) -> (Duration, &'static str) {
        (self.began.elapsed(), self.state().activity)
    }

    /// The call whose job has `result`. `job` names it, unless one of its attempts has a record.
    pub(crate) fn finished(&self, result: &RunResult, job: Option<String>) -> Finished {
        let state = self.state();
        let mut names: Vec<_> = state.runs.iter().map(|run| run.map(job_name)).collect();
        let own = names.get_mut(state.chosen).and_then(Option::take);
        Finished {
            ending: state.ending.clone().unwrap_or_else(|| Ending::of(StoredResult::from(result))),
            is_proposal: self.is_proposal && own.is_some(),
            job: own.or(job),
            in_copy: self.in_copy,
            other_attempts: names.into_iter().flatten().collect(),
        }
    }

    async fn follow(self: Arc<Self>, mut events: Events) {
        while let Some(event) = events.next().await {
            let activity = event.activity();
            if std::mem::replace(&mut self.state().activity, activity) != activity {
                _ = self.activities.send(activity);
            }
        }
    }

    fn conclude(&self, outcome: Result<Outcome, DelegationError>) -> RunResult {
        let mut outcome = match outcome {
            Ok(outcome) => outcome,
            Err(error) => {
                tracing::warn!(%error, "no copy was made");
                return error.into();
            }
        };
        match &mut outcome.edits {
            Some(Ok(edits)) => tell_operator(edits, outcome.read_only),
            Some(Err(error)) => tracing::warn!(%error, "the edits could not be collected"),
            None => {}
        }
        self.state().ending = Some(Ending::from(&outcome));
        outcome.result
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The name of a recorded run.
pub(crate) fn job_name(run: u64) -> String {
    format!("job-{run}")
}

/// Logs what the parent model is not told of the edits.
fn tell_operator(Edits { changes, fate, .. }: &mut Edits, read_only: bool) {
    if let [first, ..] = changes.skipped() {
        tracing::warn!(?first, count = changes.skipped().len(), "no patch can hold these files");
    }
    if let Some(folder) = changes.leftovers() {
        tracing::warn!(?folder, "the agent left work that is no edit");
    }
    let patch = changes.patch().map(|path| tracing::field::debug(path.to_owned()));
    match fate {
        Fate::Unchanged | Fate::Applied => {
            if changes.files().is_empty() && read_only {
                tracing::warn!(
                    "the sandbox was read-only; give the provider a mode that can write"
                );
            }
            _ = changes.file_away();
        }
        Fate::Kept => tracing::info!(patch, "the edits were proposed"),
        Fate::Failed(error) => tracing::warn!(patch, %error, "the edits were not applied"),
        reason => tracing::warn!(patch, ?reason, "the edits were saved but not applied"),
    }
}

/// Runs a delegation without edits, whose answer need not wait for its teardown.
async fn answer_early(delegation: Delegation, worker: Worker) {
    let (answer, answered) = oneshot::channel();
    let mut answer = Some(answer);
    let delegation = delegation.on_progress(move |progress| {
        if let Progress::Answered(result) = progress
            && let Some(answer) = answer.take()
        {
            _ = answer.send(result.clone());
        }
    });
    let handing_over = async {
        match answered.await {
            Ok(result) => worker.finish(result),
            Err(_) => return Some(worker),
        }
        None
    };
    if let (Err(refusal), Some(worker)) = tokio::join!(delegation.run(), handing_over) {
        worker.finish(refusal.into());
    }
}
