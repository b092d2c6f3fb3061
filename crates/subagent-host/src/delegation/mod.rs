//! The life of one delegation.
//!
//! ```text
//! copy? ─► set-up? ─► start ─► turn ─► check? ─► dispose ─► collect? ─► apply? ─► outcome
//!                               ▲        │
//!                               └ repair ┘
//! ```

mod attempts;
mod edits;
mod ending;
mod fallback;
mod repair;
mod steps;
mod watch;

use std::fmt;
use std::sync::Arc;

use subagent_core::session::Ready;
use subagent_core::{
    CancellationToken, Capability, Diagnostic, Provider, Request, RequestError, RunResult,
};

pub use self::attempts::{Attempts, run_attempts};
pub use self::edits::{Edits, Fate, Hold, Isolation};
pub use self::ending::{ApplyFailure, ChangesReport, EditsReport, Ending, FileReport};
use self::fallback::{Fallback, carry_out_or_fall_back};
use self::watch::Watch;
use crate::{Change, CheckRound, Recording};

/// One task for one provider, and what is to become of its edits.
///
/// Events and cancellation are the request's: call `subscribe` and `with_cancel` on that.
#[must_use = "a delegation does nothing until it is run"]
pub struct Delegation {
    provider: Arc<dyn Provider>,
    request: Request,
    isolation: Option<Isolation>,
    fallback: Option<Fallback>,
    watch: Watch,
}

/// A step that a delegation has reached.
#[derive(Debug)]
#[non_exhaustive]
pub enum Progress<'a> {
    /// The operator should know this. It can name paths, and was also logged.
    Warning(&'a str),
    /// Any copy is made, and the agent is being started.
    Starting,
    /// The agent is ready, and has its task.
    Ready(&'a Ready),
    /// There is a result. The teardown and the edits are still to come.
    Answered(&'a RunResult),
}

/// A delegation that is over.
#[derive(Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// How the run ended.
    pub result: RunResult,
    /// An error if some of the agent's processes may be left.
    pub teardown: Result<(), Diagnostic>,
    /// Whether the agent's sandbox was known to be read-only.
    pub read_only: bool,
    /// What it changed, if it worked in a copy, or why that could not be collected.
    pub edits: Option<Result<Edits, subagent_worktree::Error>>,
    /// Each run of the check.
    pub checks: Vec<CheckRound>,
}

/// Why a delegation was not begun. Any other failure is an [`Outcome`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DelegationError {
    /// The request cannot be taken.
    #[error(transparent)]
    Refused(#[from] RequestError),
    /// A copy was asked for, and the workspace is in no git checkout. This names paths.
    #[error(transparent)]
    NotInRepository(subagent_worktree::Error),
}

/// The error as a result that is safe to show to a parent model.
impl From<DelegationError> for RunResult {
    fn from(error: DelegationError) -> Self {
        match error {
            DelegationError::Refused(refusal) => Diagnostic::refused(refusal).into(),
            DelegationError::NotInRepository(error) => Diagnostic::from(error).into(),
        }
    }
}

impl Delegation {
    /// A delegation in the request's own workspace.
    pub fn new(provider: Arc<dyn Provider>, request: Request) -> Self {
        let watch = Watch {
            observer: Box::new(|_| {}),
            recording: None,
            entrant: None,
            review: None,
            handover: None,
            was_ready: false,
            kept_copy: None,
            force_kill: CancellationToken::new(),
        };
        Self { provider, request, isolation: None, fallback: None, watch }
    }

    /// Has the agent work in a copy of the checkout.
    pub fn in_copy(self, isolation: Isolation) -> Self {
        Self { isolation: Some(isolation), ..self }
    }

    /// Gives the task to `provider`, once, after a failure of the class `limit`, `transient` or
    /// `auth`, if the first agent can have changed nothing or worked in a copy. One time limit and
    /// one budget cover both. Its request has no model or effort but those that `shape` gives it.
    pub fn with_fallback(
        self,
        provider: Arc<dyn Provider>,
        shape: impl FnOnce(Request) -> Request + Send + 'static,
    ) -> Self {
        Self { fallback: Some(Fallback { provider, shape: Box::new(shape) }), ..self }
    }

    /// Makes it a review of `change`, whose [task](Change::task) the request has. That is always
    /// read-only, and the findings are in [`RunResult::review`].
    pub fn reviewing(mut self, change: Change) -> Self {
        self.watch.review = Some(change);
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
    pub async fn run(self) -> Result<Outcome, DelegationError> {
        // The future is large, and each caller that wrapped it would hold it once more.
        Box::pin(self.run_unboxed()).await
    }

    async fn run_unboxed(self) -> Result<Outcome, DelegationError> {
        let Self { provider, request, isolation, fallback, mut watch } = self;
        let Some(recording) = watch.recording.clone() else {
            return carry_out_or_fall_back(&*provider, fallback, request, isolation, &mut watch)
                .await;
        };
        recording.start();
        let cancel = request.cancellation().child_token();
        let mut request = request.with_cancel(cancel.clone());
        let events =
            provider.capabilities().contains(Capability::Events).then(|| request.subscribe());
        let writing = async {
            if let Some(events) = events {
                recording.write_events(events).await;
            }
        };
        let stopping = async {
            recording.stop_is_asked().await;
            cancel.cancel();
            std::future::pending().await
        };
        let (outcome, ()) = tokio::select! {
            ended = async { tokio::join!(carry_out_or_fall_back(&*provider, fallback, request, isolation, &mut watch), writing) } => ended,
            never = stopping => never,
        };

        let outcome = outcome.inspect_err(|_| recording.discard())?;
        if let Some(error) = recording.finish(&Ending::from(&outcome)) {
            let warning = format!("this run is not wholly recorded: {error}");
            tracing::warn!("{warning}");
            (watch.observer)(Progress::Warning(&warning));
        }
        recording.tidy().await;
        Ok(outcome)
    }
}

impl fmt::Debug for Delegation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delegation")
            .field("provider", &self.provider)
            .field("request", &self.request)
            .field("isolation", &self.isolation)
            .finish_non_exhaustive()
    }
}
