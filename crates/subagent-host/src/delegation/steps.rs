//! The steps of a delegation, in order.

use subagent_core::lifecycle::{Ended, Hooks, run_to_end};
use subagent_core::{Capability, Provider, Request, RunResult, StartError};
use subagent_worktree::{ErrorKind, Worktree};
use tokio::time::Instant;

use super::repair::Repairing;
use super::watch::Watch;
use super::{DelegationError, Isolation, Outcome, Progress};
use crate::checks::{CheckRound, Checks, Runner};

pub(super) async fn carry_out(
    provider: &dyn Provider,
    mut request: Request,
    mut isolation: Option<Isolation>,
    watch: &mut Watch,
) -> Result<Outcome, DelegationError> {
    if let Some(change) = &watch.review {
        // A review writes nothing, so it needs no copy.
        isolation = None;
        request = match change.ask(provider, request).await {
            Ok(request) => request,
            Err(error) => return never_started(error.into(), watch),
        };
    }
    let Some(mut isolation) = isolation else {
        (watch.observer)(Progress::Starting);
        return Ok(outcome(run_to_end(provider, request, watch).await?));
    };
    let cancel = request.cancellation().clone();
    let (mut worktree, request) = match isolation.enter(provider, request).await {
        Ok(entered) => entered,
        Err(error) if error.kind() == ErrorKind::NotInRepository => {
            return Err(DelegationError::NotInRepository(error));
        }
        Err(error) => {
            tracing::warn!(%error, "no copy was made");
            return never_started(error.into(), watch);
        }
    };
    watch.entered(&worktree);
    (watch.observer)(Progress::Starting);

    let (ended, rounds) = match &isolation.checks {
        None => (run_to_end(provider, request, watch).await?, Vec::new()),
        Some(checks) => {
            let is_new = isolation.copy.is_none();
            let runner = match prepare(checks, &request, &mut worktree, is_new).await {
                Ok(runner) => runner,
                Err(error) => {
                    // No agent has worked in a new copy yet, so it holds nobody's work.
                    if is_new {
                        worktree.discard().await;
                    }
                    return never_started(error, watch);
                }
            };
            run_checked(provider, request, runner, &worktree, watch).await?
        }
    };
    isolation.apply &= watch.may_apply(rounds.last().is_some_and(|round| round.passed));
    let edits = Some(isolation.settle(worktree, &ended, &cancel).await);
    Ok(Outcome { edits, checks: rounds, ..outcome(ended) })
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

async fn run_checked(
    provider: &dyn Provider,
    mut request: Request,
    mut runner: Runner<'_>,
    worktree: &Worktree,
    watch: &mut Watch,
) -> Result<(Ended, Vec<CheckRound>), DelegationError> {
    if let Some(deadline) = runner.deadline {
        request = request.with_timeout(deadline.saturating_duration_since(Instant::now()));
    }
    let checks = runner.checks;
    let Some(check) = &checks.check else {
        return Ok((run_to_end(provider, request, watch).await?, Vec::new()));
    };
    let repairs =
        if provider.capabilities().contains(Capability::FollowUp) { checks.repairs } else { 0 };
    if repairs > 0 {
        request = request.with_follow_ups();
    }
    let emitter = request.emitter();
    let mut hooks = Repairing { watch, runner: &mut runner, worktree, check, repairs, emitter };
    let ended = run_to_end(provider, request, &mut hooks).await?;
    Ok((ended, runner.rounds))
}

fn outcome(ended: Ended) -> Outcome {
    let read_only = ended.ready.is_some_and(|ready| ready.read_only);
    Outcome {
        result: ended.result,
        teardown: ended.teardown,
        read_only,
        edits: None,
        checks: Vec::new(),
    }
}

/// The end of a delegation that did not get as far as its agent.
fn never_started(error: StartError, watch: &mut Watch) -> Result<Outcome, DelegationError> {
    let result = RunResult::try_from(error)?;
    watch.on_result(&result);
    Ok(Outcome { result, teardown: Ok(()), read_only: false, edits: None, checks: Vec::new() })
}
