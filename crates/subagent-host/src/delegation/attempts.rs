//! Several delegations of one task at once, each in a copy of its own.

use std::num::NonZeroU8;
use std::sync::{Arc, OnceLock};

use subagent_core::{CancellationToken, Request, StopReason, Usage, category};
use tokio::task::JoinSet;

use super::{Delegation, DelegationError, Outcome};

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

/// One attempt's place among the others.
#[derive(Clone)]
pub(super) struct Entrant {
    index: usize,
    winner: Arc<OnceLock<usize>>,
    tokens: Arc<[CancellationToken]>,
}

impl Entrant {
    /// Says whether this is the first to pass, and if so stops the others.
    pub(super) fn claim(&self) -> bool {
        if self.winner.set(self.index).is_err() {
            return false;
        }
        for (_, token) in self.tokens.iter().enumerate().filter(|(index, _)| *index != self.index) {
            token.cancel();
        }
        true
    }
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
    let tokens: Arc<[_]> = (0..count.get()).map(|_| request.cancellation().child_token()).collect();
    let (winner, mut running) = (Arc::new(OnceLock::new()), JoinSet::new());
    for (index, token) in tokens.iter().enumerate() {
        let mut delegation = make(request.clone().with_cancel(token.clone()));
        delegation.watch.entrant =
            Some(Entrant { index, winner: Arc::clone(&winner), tokens: Arc::clone(&tokens) });
        running.spawn(async move { (index, delegation.run().await) });
    }
    drop(request);

    let mut ended = running.join_all().await;
    ended.sort_by_key(|(index, _)| *index);
    let outcomes = ended.into_iter().map(|(_, outcome)| outcome).collect::<Result<Vec<_>, _>>()?;
    let rank = |Outcome { result, .. }: &Outcome| match result.stop_reason() {
        StopReason::Completed => 0,
        // This has cut the others short too.
        _ if result.diagnostic().is_some_and(|why| why.category() == category::TOKEN_BUDGET) => 1,
        StopReason::Aborted => 3,
        _ => 2,
    };
    let best = (0..outcomes.len()).min_by_key(|&index| rank(&outcomes[index])).unwrap_or_default();
    let mut usage = None;
    for more in outcomes.iter().filter_map(|outcome| outcome.result.usage()) {
        *usage.get_or_insert_default() += more;
    }
    Ok(Attempts { chosen: winner.get().copied().unwrap_or(best), outcomes, usage })
}
