//! What can end a turn.

use std::future::pending;

use tokio::time::{Instant, sleep};

use crate::session::{Ending, Reporter};
use crate::{Request, category};

/// What ended a turn.
pub(super) enum Stop {
    /// The agent did, by itself.
    Agent(Ending),
    /// The agent did, after the host interrupted it.
    Interrupted(Ending),
    Cancelled,
    /// The provider's code panicked.
    Panicked,
    Limit {
        category: &'static str,
        cause: String,
    },
}

impl Stop {
    pub(super) fn leaves_agent_usable(&self) -> bool {
        match self {
            Self::Agent(ending) | Self::Interrupted(ending) => !matches!(ending, Ending::Lost(_)),
            Self::Cancelled | Self::Panicked | Self::Limit { .. } => false,
        }
    }
}

/// Resolves when the turn reaches any limit of its request.
pub(super) async fn first_limit(request: &Request, reporter: &Reporter, began: Instant) -> Stop {
    let overall = async {
        let Some(limit) = request.timeout else { return pending().await };
        sleep(limit.saturating_sub(began.elapsed())).await;
        Stop::Limit { category: category::TIMEOUT, cause: format!("no result within {limit:?}") }
    };
    let idle = async {
        let Some(limit) = request.idle_timeout else { return pending().await };
        reporter.idle_for(limit).await;
        Stop::Limit {
            category: category::IDLE_TIMEOUT,
            cause: format!("no progress for {limit:?}"),
        }
    };
    tokio::select! {
        stop = overall => stop,
        stop = idle => stop,
        () = reporter.over_budget().cancelled() => over_budget(),
    }
}

pub(super) fn over_budget() -> Stop {
    let cause = "the run used more tokens than its budget".to_owned();
    Stop::Limit { category: category::TOKEN_BUDGET, cause }
}
