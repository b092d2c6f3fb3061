//! One run from its start to its teardown, for code that wraps a provider from outside.
//!
//! [`Provider::run`], jobs, worktrees and hosts all go through [`run_to_end`], so they agree on what
//! a failed start is, and none can forget the teardown.

use async_trait::async_trait;

use crate::session::Ready;
use crate::{
    CancellationToken, Diagnostic, Provider, Request, RequestError, Run, RunResult, StartError,
};

/// What a caller does between the steps of [`run_to_end`]. `()` does nothing.
#[async_trait]
pub trait Hooks: Send {
    /// Takes the live run to its last result. The default waits for the first turn's.
    async fn converse(&mut self, run: &Run) -> RunResult {
        run.result().await
    }

    /// Gets the result before the teardown, also that of a failed start.
    fn on_result(&mut self, result: &RunResult) {
        _ = result;
    }

    /// A token that cuts the start and the grace of the teardown short.
    fn force_kill(&self) -> CancellationToken {
        CancellationToken::new()
    }
}

impl Hooks for () {}

/// A run whose teardown is over.
#[derive(Debug)]
#[non_exhaustive]
pub struct Ended {
    /// How it ended.
    pub result: RunResult,
    /// What was known of the agent, if it got ready.
    pub ready: Option<Ready>,
    /// An error if some of the agent's processes may be left, and so may still write.
    pub teardown: Result<(), Diagnostic>,
}

/// Starts a run, waits for its result and disposes of it. Dropping the future kills the agent.
///
/// # Errors
///
/// If the request is refused before anything starts.
pub async fn run_to_end<P: Provider + ?Sized>(
    provider: &P,
    request: Request,
    hooks: &mut impl Hooks,
) -> Result<Ended, RequestError> {
    let force_kill = hooks.force_kill();
    // Dropping the start kills what its rollback would have waited for.
    let started = force_kill.run_until_cancelled(provider.start(request)).await;
    let run = match started.unwrap_or(Err(StartError::Cancelled)) {
        Ok(run) => run,
        Err(error) => {
            let result = RunResult::try_from(error)?;
            hooks.on_result(&result);
            let rollback = result.diagnostic().and_then(Diagnostic::rollback).cloned();
            return Ok(Ended { result, ready: None, teardown: rollback.map_or(Ok(()), Err) });
        }
    };
    let result = hooks.converse(&run).await;
    hooks.on_result(&result);
    let teardown = match force_kill.run_until_cancelled(run.dispose()).await {
        Some(teardown) => teardown,
        None => run.kill().await,
    };
    Ok(Ended { result, ready: Some(run.ready().clone()), teardown })
}
