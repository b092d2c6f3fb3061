//! From a plan to a job: all that can refuse it comes first, then its records, and then its task.

use std::sync::Arc;

use subagent_core::{CancellationToken, Request, ReviewVerdict, RunResult, Workspace};
use subagent_worktree::{ErrorKind, Store};
use tokio::sync::watch;

use super::Host;
use super::drive::{LostIfDropped, conclude, drive};
use crate::course::{Course, Remote, Watch};
use crate::ending::Ending;
use crate::error::{HostError, refuse};
use crate::job::{Job, Live, State};
use crate::outcome::Outcome;
use crate::plan::{Plan, Recorded};
use crate::records::{NewRun, Recording, Records, Summary};
use crate::review::Change;

/// A plan that nothing stands in the way of. Nothing is started or stored yet.
pub(crate) struct Prepared {
    pub(crate) plan: Plan,
    /// One for each attempt.
    courses: Vec<Course>,
    /// Where its copies are made, if it has any.
    store: Option<Store>,
    cancel: CancellationToken,
}

/// What a plan has to review.
pub(crate) enum Subject {
    NoReview,
    /// There is nothing to ask a reviewer, so this is the result.
    Settled(Box<RunResult>),
    Change(Change),
}

impl Subject {
    pub(crate) async fn of(plan: &Plan) -> Result<Self, HostError> {
        let Some(target) = plan.setup().review.clone() else { return Ok(Self::NoReview) };
        let found = Change::find_among(&plan.workspace, target, &plan.setup().review_paths).await?;
        let Some(change) = found else {
            return Ok(Self::Settled(Change::nothing_to_review().into()));
        };
        Ok(change
            .unreviewable()
            .map_or(Self::Change(change), |result| Self::Settled(result.into())))
    }
}

impl Host {
    /// Builds the requests of `plan`, and meets any refusal of theirs now, before a number is given.
    pub(crate) async fn prepare(
        &self,
        plan: Plan,
        change: Option<Change>,
    ) -> Result<Prepared, HostError> {
        let mut store = None;
        if plan.setup().worktree && change.is_none() {
            match Store::can_copy(&plan.workspace).await {
                Err(error) if error.kind() == ErrorKind::NotInRepository => {
                    return Err(error.into());
                }
                // Anything else, such as a missing git, is a failure of the run, which will meet it again.
                _ => {}
            }
            store = Some(plan.store.clone().map_or_else(|| self.store(), Ok)?);
        }
        let cancel = self.shared.closing.child_token();
        let plain = Request::new(&plan.task, plan.workspace.clone());
        let plain = plain.with_cancel(cancel.clone()).with_shared_budget();

        let mut courses = Vec::new();
        for attempt in &plan.attempts {
            let mut request = attempt.first.setup.apply_to(plain.clone());
            if let Some(shape) = &plan.shape {
                request = (shape.0)(request);
            }
            let course = attempt.course(request, store.as_ref(), change.clone())?;
            course.first.check(&course.terms)?;
            courses.push(course);
        }
        Ok(Prepared { plan, courses, store, cancel })
    }

    /// `request` for an agent that is kept out of this host's records. A sandbox would put a file in
    /// the place of a missing folder, so that is not named.
    pub(super) fn kept_from_the_records(&self, request: Request) -> Request {
        let folder = self.records.as_ref().and_then(Records::real_folder);
        folder.into_iter().fold(request, Request::kept_out_of)
    }

    /// Ends any apply around `workspace` that a killed host has left half done, and says what it did.
    pub(super) async fn recover(&self, workspace: &Workspace) -> Vec<String> {
        let Ok(store) = self.store() else { return Vec::new() };
        let recovered = store.recover(workspace, &self.shared.closing).await;
        recovered.unwrap_or_else(|error| vec![format!("error: {error}")])
    }

    /// Queues the job, records it, and starts its task.
    pub(crate) async fn launch(&self, prepared: Prepared) -> Result<Job, HostError> {
        let Prepared { mut plan, mut courses, store, cancel } = prepared;
        let ticket = self.queue.enter()?;
        let new_runs = plan.attempts.iter().zip(&courses);
        let new_runs = new_runs.map(|(attempt, course)| attempt.new_run(&course.first.request));
        let new_runs: Vec<_> = new_runs.collect();
        let mut summary = Summary::new(&new_runs[0]);
        let mut recordings = self.begin_records(new_runs, &mut plan).await?.into_iter();

        let (mut watches, mut remotes, mut runs) = (Vec::new(), Vec::new(), Vec::new());
        for _ in &courses {
            let mut watch = Watch::new();
            watch.recording = recordings.next().map(Arc::new);
            runs.push(watch.recording.as_ref().map(|recording| recording.run()));
            remotes.push(watch.remote.clone());
            watches.push(watch);
        }
        summary.run = runs[0].unwrap_or_default();
        if runs.len() > 1 {
            summary.attempts = runs.iter().flatten().copied().collect();
        }
        let live = Arc::new(Live { cancel, store, ..new_live(plan, summary, runs, remotes) });
        live.state.send_modify(|state| state.is_queued = ticket.is_waiting());
        self.shared.remember(&live);
        for (index, (course, watch)) in courses.iter_mut().zip(&watches).enumerate() {
            self.connect(course, &live, index, watch.recording.as_ref());
        }

        let recordings = watches.iter().filter_map(|watch| watch.recording.as_ref());
        let tidyings: Vec<_> = recordings.map(|it| it.tidy(self.shared.closing.clone())).collect();
        let (shared, guard) = (Arc::clone(&self.shared), LostIfDropped(Arc::clone(&live)));
        let task = async move {
            let live = &guard.0;
            let (outcomes, winner) = drive(live, ticket, courses, watches).await;
            shared.note_kept_copies(live, &outcomes);
            let end = conclude(live, &outcomes, winner);
            live.state.send_modify(|state| state.end(end));
            for tidying in tidyings {
                tidying.await;
            }
        };
        self.shared.tasks.spawn(self.dropped.clone().run_until_cancelled_owned(Box::pin(task)));
        Ok(self.job_of(live))
    }

    /// The record of each attempt, or of none.
    async fn begin_records(
        &self,
        new_runs: Vec<NewRun>,
        plan: &mut Plan,
    ) -> Result<Vec<Recording>, HostError> {
        let records = match (plan.recorded, self.records.clone()) {
            (Recorded::No, records) => {
                if let (Some(records), Some(conversation)) = (records, &plan.setup().resume) {
                    records.take_over(conversation)?;
                }
                return Ok(Vec::new());
            }
            (_, Some(records)) => records,
            (Recorded::Necessarily, None) => return refuse("this host has no place for a record"),
            (Recorded::IfPossible, None) => {
                plan.warn("warning: this run is not recorded: there is no state directory");
                return Ok(Vec::new());
            }
        };
        // Another process may hold the lock on the numbers, and other jobs must not wait for that.
        let beginning = tokio::task::spawn_blocking(move || records.begin_attempts(new_runs));
        match beginning.await {
            Ok(Ok(recordings)) => Ok(recordings),
            Ok(Err(error)) if plan.recorded == Recorded::IfPossible => {
                plan.warn(&format!("warning: this run is not recorded: {error}"));
                Ok(Vec::new())
            }
            Ok(Err(error)) => Err(error.into()),
            Err(_) => refuse("this host is shutting down"),
        }
    }

    /// A review that is over with `result` before it began. Unless that only says that nothing has
    /// changed, it is recorded, or an earlier review's pass would be taken for the latest word.
    pub(super) async fn job_that_is_over(
        &self,
        mut plan: Plan,
        result: RunResult,
    ) -> Result<Job, HostError> {
        let request = Request::new(&plan.task, plan.workspace.clone());
        let new_run = plan.attempts[0].new_run(&request);
        let (mut summary, mut run) = (Summary::new(&new_run), None);
        let is_empty = result.review().is_some_and(|it| it.verdict == ReviewVerdict::NoChanges);
        let outcome = Outcome::of(result);
        if !is_empty
            && let Some(recording) = self.begin_records(vec![new_run], &mut plan).await?.pop()
        {
            recording.start();
            if let Some(error) = recording.finish(&Ending::from(&outcome)) {
                plan.warn(&format!("this run is not wholly recorded: {error}"));
            }
            summary.run = recording.run();
            run = Some(recording.run());
        }
        let live = new_live(plan, summary, vec![run], Vec::new());
        let end = conclude(&live, &[outcome], None);
        live.state.send_modify(|state| state.end(end));
        Ok(self.job_of(Arc::new(live)))
    }
}

fn new_live(plan: Plan, summary: Summary, runs: Vec<Option<u64>>, remotes: Vec<Remote>) -> Live {
    let mut state = State::default();
    for warning in &plan.warnings {
        state.warn(warning);
    }
    Live {
        runs,
        attempts: plan.attempts,
        summary,
        store: None,
        remotes,
        cancel: CancellationToken::new(),
        force_kill: CancellationToken::new(),
        state: watch::Sender::new(state),
    }
}
