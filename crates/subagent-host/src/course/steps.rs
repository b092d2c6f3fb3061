//! The steps of one provider at a task, in order.

use std::sync::Arc;

use subagent_core::lifecycle::{Ended, run_to_end};
use subagent_core::{
    CancellationToken, Capability, Provider, Request, RequestError, RunResult, StartError,
};
use subagent_worktree::{ErrorKind, Worktree};
use tokio::time::Instant;

use super::conversation::{Conversation, Relay};
use super::edits::Isolation;
use super::race::Entrant;
use super::repair::Repairs;
use crate::checks::{CheckRound, Checks, Runner};
use crate::outcome::{DelegationError, Outcome, Progress};
use crate::review::Change;

/// One provider, and what it is asked.
pub(crate) struct Leg {
    pub(crate) provider: Arc<dyn Provider>,
    pub(crate) request: Request,
}

/// What holds for an attempt, whichever provider is at work.
#[derive(Default)]
pub(crate) struct Terms {
    pub(crate) isolation: Option<Isolation>,
    pub(crate) review: Option<Change>,
    /// Its place among other attempts, if there are any.
    pub(crate) entrant: Option<Entrant>,
}

impl Leg {
    /// The refusal that its start would meet, if any. This starts no agent.
    pub(crate) async fn check(&self, terms: &Terms) -> Result<(), RequestError> {
        let Some(change) = &terms.review else { return self.provider.check(&self.request) };
        match change.ask(&*self.provider, self.request.clone()).await {
            Ok(request) => self.provider.check(&request),
            // That is a failure of the run, which will meet it again.
            Err(_) => Ok(()),
        }
    }

    /// Gives its request a token that can be cancelled without cancelling the caller's.
    pub(super) fn own_token(&mut self) -> CancellationToken {
        let token = self.request.cancellation().child_token();
        self.request = self.request.clone().with_cancel(token.clone());
        token
    }
}

pub(super) async fn carry_out(
    Leg { provider, mut request }: Leg,
    terms: &Terms,
    mut relay: Relay<'_>,
) -> Result<Outcome, DelegationError> {
    if relay.events.is_none()
        && relay.watch.wants_events()
        && provider.capabilities().contains(Capability::Events)
    {
        relay.events = Some(request.subscribe());
    }
    let outcome = match (&terms.review, &terms.isolation) {
        // A review writes nothing, so it needs no copy.
        (Some(change), _) => match change.ask(&*provider, request).await {
            Ok(request) => in_place(&*provider, request, Some(change), &mut relay).await,
            Err(error) => never_started(error.into(), &mut relay),
        },
        (None, Some(isolation)) => {
            in_copy(&*provider, request, isolation, terms.entrant.as_ref(), &mut relay).await
        }
        (None, None) => in_place(&*provider, request, None, &mut relay).await,
    };
    relay.catch_up();
    outcome
}

async fn in_place(
    provider: &dyn Provider,
    request: Request,
    review: Option<&Change>,
    relay: &mut Relay<'_>,
) -> Result<Outcome, DelegationError> {
    relay.watch.tell(Progress::Starting);
    let mut conversation = Conversation { relay, repairs: None, review };
    Ok(outcome(run_to_end(provider, request, &mut conversation).await?))
}

async fn in_copy(
    provider: &dyn Provider,
    request: Request,
    isolation: &Isolation,
    entrant: Option<&Entrant>,
    relay: &mut Relay<'_>,
) -> Result<Outcome, DelegationError> {
    let cancel = request.cancellation().clone();
    let (mut worktree, request) = match isolation.enter(provider, request).await {
        Ok(entered) => entered,
        Err(error) if error.kind() == ErrorKind::NotInRepository => {
            return Err(DelegationError::NotInRepository(error));
        }
        Err(error) => {
            tracing::warn!(%error, "no copy was made");
            return never_started(error.into(), relay);
        }
    };
    let kept_copy = worktree.kept_as();
    relay.watch.update(|summary| {
        summary.edits = Some(worktree.id());
        summary.copy = kept_copy.clone();
    });
    for warning in worktree.warnings() {
        relay.watch.pass_on(warning);
    }
    relay.watch.tell(Progress::Starting);

    let is_new = isolation.copy.is_none();
    let runner = match &isolation.checks {
        None => None,
        Some(checks) => match prepare(checks, &request, &mut worktree, is_new).await {
            Ok(runner) => Some(runner),
            Err(error) => {
                // No agent has worked in a new copy yet, so it holds nobody's work.
                if is_new {
                    worktree.discard().await;
                }
                return never_started(error, relay);
            }
        },
    };
    let (ended, rounds) = converse(provider, request, runner, &worktree, relay).await?;

    let mut isolation = isolation.clone();
    if let Some(entrant) = entrant {
        // Among attempts, only the first to pass may apply its edits.
        let has_won = rounds.last().is_some_and(|round| round.passed) && entrant.claim();
        relay.watch.update(|summary| summary.has_won = has_won);
        isolation.apply &= has_won;
    }
    let edits = Some(isolation.settle(worktree, &ended, &cancel).await);
    Ok(Outcome { edits, checks: rounds, kept_copy, ..outcome(ended) })
}

/// Gets the sandbox and the copy ready. The time limit begins after any download.
async fn prepare<'a>(
    checks: &'a Checks,
    request: &Request,
    worktree: &mut Worktree,
    is_new: bool,
) -> Result<Runner<'a>, StartError> {
    let cancel = request.cancellation().clone();
    let sandbox =
        cancel.run_until_cancelled(checks.sandbox()).await.ok_or(StartError::Cancelled)??;
    let deadline = request.timeout().and_then(|limit| Instant::now().checked_add(limit));
    let runner = Runner { checks, sandbox, cancel, deadline, rounds: Vec::new() };
    runner.prepare(worktree, is_new).await?;
    Ok(runner)
}

/// Runs the agent in its copy, with any check and its repairs.
async fn converse(
    provider: &dyn Provider,
    mut request: Request,
    runner: Option<Runner<'_>>,
    worktree: &Worktree,
    relay: &mut Relay<'_>,
) -> Result<(Ended, Vec<CheckRound>), DelegationError> {
    let mut repairs = None;
    if let Some(runner) = runner {
        if let Some(deadline) = runner.deadline {
            request = request.with_timeout(deadline.saturating_duration_since(Instant::now()));
        }
        if let Some(check) = &runner.checks.check {
            let can_repair = provider.capabilities().contains(Capability::FollowUp);
            let allowed = if can_repair { runner.checks.repairs } else { 0 };
            if allowed > 0 {
                request = request.with_follow_ups();
            }
            let emitter = request.emitter();
            repairs = Some(Repairs { runner, worktree, check, allowed, emitter });
        }
    }
    let mut conversation = Conversation { relay, repairs, review: None };
    let ended = run_to_end(provider, request, &mut conversation).await?;
    Ok((ended, conversation.repairs.map(|repairs| repairs.runner.rounds).unwrap_or_default()))
}

fn outcome(ended: Ended) -> Outcome {
    let read_only = ended.ready.is_some_and(|ready| ready.read_only);
    Outcome { teardown: ended.teardown, read_only, ..Outcome::of(ended.result) }
}

/// The end of a delegation that did not get as far as its agent.
fn never_started(error: StartError, relay: &mut Relay<'_>) -> Result<Outcome, DelegationError> {
    let result = RunResult::try_from(error)?;
    relay.answer(&result);
    Ok(Outcome::of(result))
}
