//! The steps of one provider at a task, in order.

use std::sync::Arc;

use subagent_core::lifecycle::{Ended, run_to_end};
use subagent_core::{
    CancellationToken, Capability, Provider, Request, RequestError, RunResult, StartError,
    Workspace,
};
use subagent_worktree::{ErrorKind, Worktree};
use tokio::time::Instant;

use super::conversation::{Conversation, Relay};
use super::edits::Isolation;
use super::race::Entrant;
use super::repair::Repairs;
use crate::checks::{Checker, Shell, set_up_copy};
use crate::outcome::{DelegationError, Outcome, Progress};
use crate::review::Change;

/// One provider, and what it is asked.
pub(crate) struct Leg {
    pub(crate) provider: Arc<dyn Provider>,
    pub(crate) request: Request,
    /// Whether an approval may let its agent do more than its sandbox allows.
    pub(crate) can_ask: bool,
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
    /// A leg that has no plan, so that its rights are only what its provider and its request say.
    pub(crate) fn new(provider: Arc<dyn Provider>, request: Request) -> Self {
        let can_ask = provider.sandbox().is_none() && !request.needs(Capability::ReadOnly);
        Self { provider, request, can_ask }
    }

    /// The refusal that its start would meet, if any. This starts no agent.
    pub(crate) fn check(&self, terms: &Terms) -> Result<(), RequestError> {
        let Some(change) = &terms.review else { return self.provider.check(&self.request) };
        if !self.provider.capabilities().contains(Capability::ReadOnly) {
            return Err(RequestError::Unsupported(Capability::ReadOnly));
        }
        self.provider.check(&change.ask(&*self.provider, self.request.clone()))
    }

    /// Gives its request a token that can be cancelled without cancelling the caller's.
    pub(super) fn own_token(&mut self) -> CancellationToken {
        let token = self.request.cancellation().child_token();
        self.request = self.request.clone().with_cancel(token.clone());
        token
    }
}

pub(super) async fn carry_out(
    Leg { provider, mut request, can_ask }: Leg,
    terms: &Terms,
    mut relay: Relay<'_>,
) -> Result<Outcome, DelegationError> {
    if relay.events.is_none()
        && (relay.watch.wants_events() || terms.review.is_some())
        && provider.capabilities().contains(Capability::Events)
    {
        relay.events = Some(request.subscribe_in_detail());
    }
    let outcome = match (&terms.review, &terms.isolation) {
        // A review writes nothing, so it needs no copy.
        (Some(change), _) => {
            in_place(&*provider, change.ask(&*provider, request), Some(change), &mut relay).await
        }
        (None, Some(isolation)) => {
            in_copy(
                Leg { provider, request, can_ask },
                isolation,
                terms.entrant.as_ref(),
                &mut relay,
            )
            .await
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
    let mut conversation = Conversation { relay, repairs: None, review, notices: Vec::new() };
    Ok(outcome(run_to_end(provider, request, &mut conversation).await?))
}

async fn in_copy(
    Leg { provider, request, can_ask }: Leg,
    isolation: &Isolation,
    entrant: Option<&Entrant>,
    relay: &mut Relay<'_>,
) -> Result<Outcome, DelegationError> {
    let (cancel, in_checkout) = (request.cancellation().clone(), request.workspace().clone());
    let (mut worktree, mut request) = match isolation.enter(&*provider, request).await {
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
    let told = worktree.warnings().len();
    for warning in worktree.warnings() {
        relay.watch.pass_on(warning);
    }
    relay.watch.tell(Progress::Starting);

    let mut checker = match prepare(isolation, &mut request, &in_checkout, &mut worktree).await {
        Ok(checker) => checker,
        Err(error) => {
            // No agent has worked in a new copy yet, so it holds nobody's work.
            if isolation.copy.is_none() {
                worktree.discard().await;
            }
            return never_started(error, relay);
        }
    };
    for warning in &worktree.warnings()[told..] {
        relay.watch.pass_on(warning);
    }
    for warning in checker.iter().flat_map(|checker| &checker.warnings) {
        relay.watch.warn(warning);
    }
    let leg = Leg { provider, request, can_ask };
    let mut ended = converse(leg, checker.as_mut(), &worktree, relay).await?;

    let mut isolation = isolation.clone();
    if let Some(entrant) = entrant {
        // Among attempts, only the first to pass may apply its edits. One that has changed nothing
        // stops no other: it passes wherever the check passed before.
        let passed =
            checker.as_ref().filter(|it| it.has_passed()).and_then(|it| it.latest.as_ref());
        let has_won = passed.is_some_and(|scene| !scene.is_unedited()) && entrant.claim();
        relay.watch.update(|summary| summary.has_won = has_won);
        isolation.apply &= has_won;
    }
    let edits = Some(isolation.settle(worktree, &mut ended, checker.as_mut(), &cancel).await);
    let checks = match checker {
        Some(checker) => checker.finish().await,
        None => Vec::new(),
    };
    Ok(Outcome { edits, checks, kept_copy, ..outcome(ended) })
}

/// Sets up a new copy and the place of any check, which counts towards the request's time limit. A
/// reply's copy gets the earlier edits only then, so the set-up never runs the agent's code.
async fn prepare(
    isolation: &Isolation,
    request: &mut Request,
    in_checkout: &Workspace,
    worktree: &mut Worktree,
) -> Result<Option<Checker>, StartError> {
    let Some(checks) = &isolation.checks else {
        *request = worktree.carry_on(request.clone()).await?;
        return Ok(None);
    };
    let shell = Shell::new(checks, request.cancellation(), request.timeout()).await?;
    if worktree.needs_setup() {
        set_up_copy(&shell, &isolation.store, worktree).await?;
    }
    *request = worktree.carry_on(request.clone()).await?;
    let (deadline, mut checker) = (shell.deadline, None);
    if checks.judges() {
        checker = Some(Checker::prepare(shell, &isolation.store, in_checkout).await?);
    }
    if let Some(deadline) = deadline {
        *request = request.clone().with_timeout(deadline.saturating_duration_since(Instant::now()));
    }
    Ok(checker)
}

/// Runs the agent in its copy, with any check and its repairs.
async fn converse(
    Leg { provider, mut request, can_ask }: Leg,
    checker: Option<&mut Checker>,
    worktree: &Worktree,
    relay: &mut Relay<'_>,
) -> Result<Ended, RequestError> {
    let mut repairs = None;
    if let Some(checker) = checker {
        let can_repair = provider.capabilities().contains(Capability::FollowUp);
        let allowed = if can_repair { checker.shell.checks.repairs } else { 0 };
        if allowed > 0 {
            request = request.with_follow_ups();
        }
        repairs = Some(Repairs { checker, worktree, allowed, can_ask, emitter: request.emitter() });
    }
    let notices = worktree.notices().to_vec();
    run_to_end(&provider, request, &mut Conversation { relay, repairs, review: None, notices })
        .await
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
