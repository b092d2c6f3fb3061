//! The host's handle on a live delegation.

use std::fmt;

use tokio::sync::{mpsc, oneshot, watch};

use crate::owned_task::OwnedTask;
use crate::request::check_text;
use crate::session::Ready;
use crate::{
    CancellationToken, Capabilities, Capability, ControlError, Diagnostic, RequestError, RunResult,
};

/// Our own name for a run. It is in every `tracing` span of the run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct RunId(u64);

impl RunId {
    pub(crate) fn random() -> Self {
        Self(fastrand::u64(..))
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "run-{:016x}", self.0)
    }
}

/// Where the outcome of a [`Command`] goes.
pub(crate) type Ack = oneshot::Sender<Result<(), ControlError>>;

/// What the host asks of a live run.
#[derive(Debug)]
pub(crate) enum Command {
    FollowUp(String),
    Steer(String),
    Interrupt,
}

/// What the supervisor has settled so far.
#[derive(Debug)]
pub(crate) struct Settled {
    /// The latest turn's result. Each turn has its own channel, so a follow-up cannot replace a
    /// result before its waiters have seen it.
    pub(crate) latest_turn: watch::Receiver<Option<RunResult>>,
    pub(crate) teardown: Option<Result<(), Diagnostic>>,
}

/// A delegation whose agent is ready and at work.
///
/// Dropping it kills the agent's processes at once, without waiting; [`dispose`](Self::dispose)
/// lets them end in good order. Nothing that the agent changed is rolled back either way. A command
/// stays in force if the future of `follow_up`, `steer` or `interrupt` is dropped.
#[derive(Debug)]
#[must_use = "dropping a run kills it"]
pub struct Run {
    pub(crate) id: RunId,
    pub(crate) ready: Ready,
    pub(crate) capabilities: Capabilities,
    pub(crate) task_limit: usize,
    pub(crate) cancel: CancellationToken,
    pub(crate) force_kill: CancellationToken,
    pub(crate) commands: mpsc::Sender<(Command, Ack)>,
    pub(crate) settled: watch::Receiver<Settled>,
    /// The result and the teardown outcome if the supervisor ends without giving them.
    pub(crate) lost: Diagnostic,
    pub(crate) _supervisor: OwnedTask,
}

impl Run {
    /// Our own name for this run.
    pub fn id(&self) -> RunId {
        self.id
    }

    /// What the provider knew once the agent was ready.
    pub fn ready(&self) -> &Ready {
        &self.ready
    }

    /// Waits for the result of the turn that is the latest when this is called. It is the same
    /// however often it is asked for, and does not wait for the teardown. Cancel-safe.
    pub fn result(&self) -> impl Future<Output = RunResult> + Send {
        let mut turn = self.settled.borrow().latest_turn.clone();
        async move {
            let settled = turn.wait_for(Option::is_some).await.ok();
            settled.and_then(|result| result.clone()).unwrap_or_else(|| self.lost.clone().into())
        }
    }

    /// Cancels a live turn, and returns once every process of the agent has exited.
    ///
    /// Idempotent. The teardown goes on if this future is dropped.
    ///
    /// # Errors
    ///
    /// If processes may be left. The [`result`](Self::result) is unaffected.
    pub async fn dispose(&self) -> Result<(), Diagnostic> {
        self.cancel.cancel();
        let mut settled = self.settled.clone();
        let settled = settled.wait_for(|settled| settled.teardown.is_some()).await.ok();
        let teardown = settled.and_then(|settled| settled.teardown.clone());
        teardown.unwrap_or_else(|| Err(self.lost.clone()))
    }

    /// Like [`dispose`](Self::dispose) without the grace period, also if that has begun.
    ///
    /// # Errors
    ///
    /// If processes may be left.
    pub async fn kill(&self) -> Result<(), Diagnostic> {
        self.force_kill.cancel();
        self.dispose().await
    }

    /// Begins another turn in the same conversation; [`result`](Self::result) then waits for it.
    ///
    /// # Errors
    ///
    /// If a turn is running or the run is over. It is over after one turn unless the request was
    /// made [`with_follow_ups`](crate::Request::with_follow_ups).
    pub async fn follow_up(&self, text: impl Into<String>) -> Result<(), ControlError> {
        self.send(Capability::FollowUp, Command::FollowUp(self.checked(text.into())?)).await
    }

    /// Adds `text` to the running turn, and returns once the agent has taken it.
    ///
    /// # Errors
    ///
    /// If no turn is running, or it ends before the agent takes the text.
    pub async fn steer(&self, text: impl Into<String>) -> Result<(), ControlError> {
        self.send(Capability::Steer, Command::Steer(self.checked(text.into())?)).await
    }

    /// Ends the running turn as `aborted`, and leaves the conversation open for a follow-up.
    ///
    /// Commands that the agent started may go on until the run is disposed. An agent that has not
    /// stopped after 10 s is disposed.
    ///
    /// # Errors
    ///
    /// If no turn is running.
    pub async fn interrupt(&self) -> Result<(), ControlError> {
        self.send(Capability::Interrupt, Command::Interrupt).await
    }

    fn checked(&self, text: String) -> Result<String, RequestError> {
        check_text(std::slice::from_ref(&text), self.task_limit)?;
        Ok(text)
    }

    async fn send(&self, needs: Capability, command: Command) -> Result<(), ControlError> {
        if !self.capabilities.contains(needs) {
            return Err(RequestError::Unsupported(needs).into());
        }
        let (ack, acked) = oneshot::channel();
        self.commands.try_send((command, ack)).map_err(|error| match error {
            mpsc::error::TrySendError::Full(_) => ControlError::Busy,
            mpsc::error::TrySendError::Closed(_) => ControlError::Ended,
        })?;
        acked.await.unwrap_or(Err(ControlError::Ended))
    }
}
