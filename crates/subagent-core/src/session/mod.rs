//! The provider's side of a run.
//!
//! A [`Session`] only talks to its agent. The core calls [`open`](Session::open), then
//! [`turn`](Session::turn) once for each turn, then always [`close`](Session::close). On a cancel
//! or a deadline it drops the future of `open` or `turn`, so keep the agent in `self`, where
//! `close` finds it. Dropping a session must kill its agent.

mod reporter;

use std::future::poll_fn;
use std::sync::{Arc, Mutex, PoisonError};

pub use async_trait::async_trait;
use tokio::sync::mpsc;

pub use self::reporter::Reporter;
pub(crate) use self::reporter::Spending;
use crate::run::Ack;
use crate::{
    CancellationToken, Capabilities, ControlError, ConversationId, Diagnostic, Notice, Sandbox,
};

/// One agent, from start to teardown.
#[async_trait]
pub trait Session: Send {
    /// Starts the agent, and returns once it is ready for a task.
    ///
    /// # Errors
    ///
    /// If it does not get ready. `close` is called next. An agent that turns out to lack what the request
    /// needs gives [`Diagnostic::refused`], and the start is then refused.
    async fn open(&mut self) -> Result<Ready, Diagnostic>;

    /// Runs one turn, telling [`Turn::reporter`] of the answer and all else on the way.
    async fn turn(&mut self, turn: Turn) -> Ending;

    /// Attends to the agent between turns. The future is dropped when the next turn begins or the
    /// run ends, and resolves only if the agent is lost. The default does nothing.
    async fn idle(&mut self, reporter: &Reporter) -> Diagnostic {
        _ = reporter;
        std::future::pending().await
    }

    /// Ends the agent within a bounded time, without any grace once `hurry` is cancelled.
    ///
    /// # Errors
    ///
    /// If some of it may be left.
    async fn close(&mut self, hurry: &CancellationToken) -> Result<(), Diagnostic>;

    /// A failure of `category` at the session's present stage, for endings that the core decides.
    fn diagnostic(&self, category: &'static str) -> Diagnostic;
}

/// What is known of an agent once it is ready.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Ready {
    /// The id of the agent's main process, if it has one.
    pub process_id: Option<u32>,
    /// What holds its processes.
    #[cfg(feature = "child")]
    pub containment: Option<crate::child::Containment>,
    /// Whether its sandbox is known to be read-only. An approval can still let it write.
    pub read_only: bool,
    /// The sandbox that is in force, if the agent says.
    pub sandbox: Option<Sandbox>,
    /// What is wrong from the start. Every turn's result has these.
    pub notices: Vec<Notice>,
    /// The id to resume, if the conversation is kept.
    pub conversation: Option<ConversationId>,
    /// Whether the agent cannot write, unasked, in the folder that it is [kept out of](crate::Request::kept_out_of).
    pub is_kept_out: bool,
    /// Those of its provider's capabilities that this agent has turned out to lack.
    pub lacks: Capabilities,
    /// The models that it offers, if it lists them.
    pub models: Vec<String>,
}

/// How the agent ended a turn.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// It finished. Without an answer that is an `error`.
    Completed,
    /// It stopped early. That is `aborted` if the host interrupted it, and otherwise an `error`.
    Interrupted,
    /// The turn failed, and another may follow.
    Failed(Diagnostic),
    /// The turn failed, and the agent cannot take another.
    Lost(Diagnostic),
    /// The model ran out of tokens.
    MaxTokens(Diagnostic),
    /// The model refused.
    Refusal(Diagnostic),
}

/// One turn to run. A session that wraps others can clone it, to try the turn again.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Turn {
    /// The text blocks to send.
    pub input: Vec<String>,
    /// Where to report what happens.
    pub reporter: Reporter,
    /// What the host asks for meanwhile.
    pub controls: Controls,
}

/// Steering and interrupt requests for the running turn. Clones share one queue, so only one of
/// them should wait at a time.
#[derive(Debug, Clone)]
pub struct Controls(Arc<Mutex<mpsc::Receiver<Control>>>);

impl Controls {
    pub(crate) fn new(queue: mpsc::Receiver<Control>) -> Self {
        Self(Arc::new(Mutex::new(queue)))
    }

    /// Waits for the next one, for ever if none comes. Cancel-safe.
    pub async fn next(&mut self) -> Control {
        let queue = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match poll_fn(|context| queue().poll_recv(context)).await {
            Some(control) => control,
            None => std::future::pending().await,
        }
    }
}

/// A steering or interrupt request. A session gets only those whose capability its provider declares.
#[derive(Debug)]
#[non_exhaustive]
pub enum Control {
    /// Add this text to the turn.
    Steer(String, Receipt),
    /// Stop the turn, and end it as [`Ending::Interrupted`].
    Interrupt,
}

/// Tells the host that the agent took a steering message or, by being dropped, that it did not.
#[derive(Debug)]
pub struct Receipt(pub(crate) Option<Ack>);

impl Receipt {
    /// The agent took the message.
    pub fn taken(mut self) {
        self.settle(Ok(()));
    }

    pub(crate) fn settle(&mut self, outcome: Result<(), ControlError>) {
        if let Some(ack) = self.0.take() {
            _ = ack.send(outcome);
        }
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        self.settle(Err(ControlError::NotTaken));
    }
}
