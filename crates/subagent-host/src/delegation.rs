//! A delegation that is put together by hand. A [`Host`](crate::Host) does that from an order.

use std::fmt;
use std::num::NonZeroU8;
use std::sync::Arc;

use futures_util::future::join_all;
use subagent_core::{CancellationToken, Provider, Request, RequestError, Usage};

use crate::choice::choose;
use crate::course::{Course, Fallback, Isolation, Leg, Race, Terms, Watch};
use crate::ending::{Ending, total_usage};
use crate::outcome::{DelegationError, Outcome, Progress};
use crate::records::Recording;
use crate::review::Change;

/// One task for one provider, and what is to become of its edits.
///
/// Events and cancellation are the request's: call `subscribe` and `with_cancel` on that.
#[must_use = "a delegation does nothing until it is run"]
pub struct Delegation {
    pub(crate) course: Course,
    /// Why it cannot be run, if its [`Delegator`](crate::Delegator) knew that.
    pub(crate) refusal: Option<DelegationError>,
    /// Whether its set-up is that of a review, so that it must not run without a change.
    pub(crate) needs_change: bool,
    watch: Watch,
}

impl Delegation {
    /// A delegation in the request's own workspace.
    pub fn new(provider: Arc<dyn Provider>, request: Request) -> Self {
        let first = Leg::new(provider, request);
        Self::of(Course { first, fallback: None, terms: Terms::default() })
    }

    pub(crate) fn of(course: Course) -> Self {
        Self { course, refusal: None, needs_change: false, watch: Watch::new() }
    }

    /// Has the agent work in a copy of the checkout.
    pub fn in_copy(mut self, isolation: Isolation) -> Self {
        self.course.terms.isolation = Some(isolation);
        self
    }

    /// Gives the task to `provider`, once, after a failure of the class `limit`, `transient` or
    /// `auth`, if the first agent can have changed nothing or worked in a copy. One time limit and
    /// one budget cover both. Its request has no model or effort but those that `shape` gives it.
    pub fn with_fallback(
        mut self,
        provider: Arc<dyn Provider>,
        shape: impl FnOnce(Request) -> Request + Send + 'static,
    ) -> Self {
        self.course.first.request = self.course.first.request.with_shared_budget();
        let request = shape(self.course.first.request.clone().with_default_model());
        let name = provider.name().to_owned();
        self.course.fallback = Some(Fallback { name, leg: Ok(Leg::new(provider, request)) });
        self
    }

    /// Makes it a review of `change`, whose [task](Change::task) the request has. That is always
    /// read-only, and the findings are in [`RunResult::review`](subagent_core::RunResult::review).
    pub fn reviewing(mut self, change: Change) -> Self {
        self.course.terms.review = Some(change);
        self
    }

    /// Records each step, and lets another process stop it through the record.
    pub fn recorded(mut self, recording: Recording) -> Self {
        self.watch.recording = Some(Arc::new(recording));
        self
    }

    /// Kills the agent without any grace once `token` is cancelled, as for a second Ctrl-C.
    pub fn with_force_kill(mut self, token: CancellationToken) -> Self {
        self.watch.force_kill = token;
        self
    }

    /// Tells `observer` of each step. It must not block.
    pub fn on_progress(mut self, observer: impl FnMut(Progress<'_>) + Send + 'static) -> Self {
        self.watch.observer = Box::new(observer);
        self
    }

    /// Carries it out, and returns once the agent is gone. Dropping the future kills the agent,
    /// and leaves its copy for a later delegation to collect.
    ///
    /// # Errors
    ///
    /// If it is refused before anything starts.
    pub async fn run(mut self) -> Result<Outcome, DelegationError> {
        if let Some(refusal) = self.refusal {
            return Err(refusal);
        }
        if self.needs_change && self.course.terms.review.is_none() {
            return Err(RequestError::Invalid("a review needs a change; see `find_change`").into());
        }
        let outcome = self.course.run(&mut self.watch, CancellationToken::new()).await;
        if let Some(recording) = &self.watch.recording {
            recording.tidy(CancellationToken::new()).await;
        }
        outcome
    }
}

impl fmt::Debug for Delegation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delegation")
            .field("provider", &self.course.first.provider)
            .field("request", &self.course.first.request)
            .field("isolation", &self.course.terms.isolation)
            .finish_non_exhaustive()
    }
}

/// What came of [`run_attempts`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Attempts {
    /// The outcome of each, in the order in which they were made.
    pub outcomes: Vec<Outcome>,
    /// The index of the one to report: the first to pass the check, or else the best of the rest.
    pub chosen: usize,
    /// The tokens of them all.
    pub usage: Option<Usage>,
}

/// Runs `count` delegations side by side, which `make` builds from clones of `request`. They begin
/// together, so one time limit covers them, and they share the token budget.
///
/// With a check, the first to pass is the only one that may be applied, and the others are stopped.
/// Without one, all finish and none is applied. Dropping the future kills them all.
///
/// # Errors
///
/// If they are refused before anything starts.
pub async fn run_attempts(
    request: Request,
    count: NonZeroU8,
    mut make: impl FnMut(Request) -> Delegation,
) -> Result<Attempts, DelegationError> {
    let request = request.with_shared_budget();
    let race = Race::new(count.get().into(), request.cancellation());
    let mut running = Vec::new();
    for index in 0..count.get().into() {
        let mut delegation = make(request.clone().with_cancel(race.stop(index)));
        delegation.course.terms.entrant = Some(race.entrant(index));
        running.push(delegation.run());
    }
    drop(request);

    let outcomes = join_all(running).await.into_iter().collect::<Result<Vec<_>, _>>()?;
    let endings: Vec<_> = outcomes.iter().map(Ending::from).collect();
    Ok(Attempts {
        chosen: choose(&endings, race.winner()),
        usage: total_usage(endings.iter().map(|ending| ending.result.usage)),
        outcomes,
    })
}
