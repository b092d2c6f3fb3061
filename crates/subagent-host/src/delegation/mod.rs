//! The life of one delegation.
//!
//! ```text
//! check ─► copy? ─► start ─► turn ─► dispose ─► collect? ─► apply? ─► outcome
//! ```

mod edits;

use std::fmt;
use std::sync::Arc;

use subagent_core::lifecycle::{Hooks, run_to_end};
use subagent_core::session::{Ready, async_trait};
use subagent_core::{
    CancellationToken, Diagnostic, Provider, Request, RequestError, Run, RunResult, StartError,
};
use subagent_worktree::ErrorKind;

pub use self::edits::{Edits, Fate, Hold, Isolation};

type Observer = dyn FnMut(Progress<'_>) + Send;

/// One task for one provider, and what is to become of its edits.
///
/// Events and cancellation are the request's: call `subscribe` and `with_cancel` on that.
#[must_use = "a delegation does nothing until it is run"]
pub struct Delegation {
    provider: Arc<dyn Provider>,
    request: Request,
    isolation: Option<Isolation>,
    watch: Watch,
}

/// A step that a delegation has reached.
#[derive(Debug)]
#[non_exhaustive]
pub enum Progress<'a> {
    /// The operator should know this. It can name paths, and was also logged.
    Warning(&'a str),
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
        let watch = Watch { observer: Box::new(|_| {}), force_kill: CancellationToken::new() };
        Self { provider, request, isolation: None, watch }
    }

    /// Has the agent work in a copy of the checkout.
    pub fn in_copy(self, isolation: Isolation) -> Self {
        Self { isolation: Some(isolation), ..self }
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
        let Self { provider, mut request, isolation, mut watch } = self;
        let cancel = request.cancellation().clone();
        let mut copy = None;
        if let Some(isolation) = isolation {
            match isolation.store.isolate_for(&*provider, request).await {
                Ok((mut worktree, moved)) => {
                    worktree.keep_if_dropped();
                    for warning in worktree.warnings() {
                        (watch.observer)(Progress::Warning(warning));
                    }
                    copy = Some((isolation, worktree));
                    request = moved;
                }
                Err(error) => return without_a_copy(error, &mut watch),
            }
        }

        let ended = run_to_end(&*provider, request, &mut watch).await?;
        let edits = match copy {
            Some((isolation, worktree)) => Some(isolation.settle(worktree, &ended, &cancel).await),
            None => None,
        };
        let read_only = ended.ready.is_some_and(|ready| ready.read_only);
        Ok(Outcome { result: ended.result, teardown: ended.teardown, read_only, edits })
    }
}

/// The end of a delegation whose copy could not be made.
fn without_a_copy(
    error: subagent_worktree::Error,
    watch: &mut Watch,
) -> Result<Outcome, DelegationError> {
    if error.kind() == ErrorKind::NotInRepository {
        return Err(DelegationError::NotInRepository(error));
    }
    tracing::warn!(%error, "no copy was made");
    let result = RunResult::try_from(StartError::from(error))?;
    watch.on_result(&result);
    Ok(Outcome { result, teardown: Ok(()), read_only: false, edits: None })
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

/// The caller's view of the run, and its hand on the teardown.
struct Watch {
    observer: Box<Observer>,
    force_kill: CancellationToken,
}

#[async_trait]
impl Hooks for Watch {
    async fn converse(&mut self, run: &Run) -> RunResult {
        (self.observer)(Progress::Ready(run.ready()));
        run.result().await
    }

    fn on_result(&mut self, result: &RunResult) {
        (self.observer)(Progress::Answered(result));
    }

    fn force_kill(&self) -> CancellationToken {
        self.force_kill.clone()
    }
}
