//! What an agent is doing, for the host. Events are never for the parent model.

mod label;
mod queue;

use serde::{Deserialize, Serialize};

use self::label::Label;
pub(crate) use self::queue::EventSink;
pub use self::queue::{Emitter, Events};
use crate::StopReason;

/// Something that happened during a run.
///
/// Events hold the agent's own text: commands, paths, and whatever it read. A text is cut at
/// 4,096 bytes and a list at 64 entries; a longer message delta is split, not cut.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case", rename_all_fields = "camelCase")]
#[non_exhaustive]
pub enum Event {
    /// A piece of a message, which may or may not become the answer.
    #[non_exhaustive]
    MessageDelta {
        /// The piece.
        text: String,
    },
    /// A command began.
    #[non_exhaustive]
    CommandStarted {
        /// Pairs it with its end.
        id: String,
        /// The command line.
        command: String,
    },
    /// A command ended.
    #[non_exhaustive]
    CommandFinished {
        /// Pairs it with its start.
        id: String,
        /// How it ended.
        status: Status,
        /// Its exit code, if the agent reported one.
        exit_code: Option<i32>,
    },
    /// The agent changed files, or tried to.
    #[non_exhaustive]
    FileChange {
        /// The files.
        paths: Vec<String>,
        /// How it ended.
        status: Status,
    },
    /// A call of any other tool began or ended.
    #[non_exhaustive]
    ToolCall {
        /// The same for all events of one call.
        id: String,
        /// The tool.
        name: String,
        /// How far it is.
        status: Status,
    },
    /// The agent's plan, whole.
    #[non_exhaustive]
    Plan {
        /// Its steps, in order.
        steps: Vec<PlanStep>,
    },
    /// A request for permission was decided.
    #[non_exhaustive]
    Permission {
        /// What was asked for, such as `command execution`.
        #[serde(deserialize_with = "label::deserialize")]
        request: Label,
        /// Whether it may go ahead.
        allowed: bool,
    },
    /// The agent met an error and will try again. This does not count as progress.
    #[non_exhaustive]
    Retry {
        /// The agent's words, with forwarded credentials masked.
        message: String,
    },
    /// The agent warned of something. This does not count as progress.
    #[non_exhaustive]
    Warning {
        /// The agent's words, with forwarded credentials masked.
        message: String,
    },
    /// A turn of a run [with follow-ups](crate::Request::with_follow_ups) has its result. The events
    /// of any other run just end.
    #[non_exhaustive]
    TurnEnded {
        /// Why it ended.
        stop_reason: StopReason,
    },
    /// The consumer fell behind, and events were dropped here.
    #[non_exhaustive]
    Missed {
        /// How many.
        count: u64,
    },
    /// The host began to check the agent's edits.
    #[non_exhaustive]
    CheckStarted {
        /// Its number, from 1.
        round: u32,
    },
    /// That check ended.
    #[non_exhaustive]
    CheckFinished {
        /// Its number.
        round: u32,
        /// Whether the edits passed.
        passed: bool,
        /// Its exit code, if it exited.
        exit_code: Option<i32>,
    },
}

/// How far a command, change, call or step is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Status {
    /// Not begun.
    Pending,
    /// Under way.
    Running,
    /// Done.
    Completed,
    /// It went wrong, or ended in a way that is not known to be success.
    Failed,
    /// It was not permitted.
    Declined,
}

/// One step of an [`Event::Plan`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PlanStep {
    /// What is to be done.
    pub text: String,
    /// How far it is.
    pub status: Status,
}

impl PlanStep {
    /// A step.
    pub fn new(text: String, status: Status) -> Self {
        Self { text, status }
    }
}

/// Building, for providers.
impl Event {
    /// An [`Event::MessageDelta`].
    pub fn message_delta(text: String) -> Self {
        Self::MessageDelta { text }
    }

    /// An [`Event::CommandStarted`].
    pub fn command_started(id: String, command: String) -> Self {
        Self::CommandStarted { id, command }
    }

    /// An [`Event::CommandFinished`].
    pub fn command_finished(id: String, status: Status, exit_code: Option<i32>) -> Self {
        Self::CommandFinished { id, status, exit_code }
    }

    /// An [`Event::FileChange`].
    pub fn file_change(paths: Vec<String>, status: Status) -> Self {
        Self::FileChange { paths, status }
    }

    /// An [`Event::ToolCall`].
    pub fn tool_call(id: String, name: String, status: Status) -> Self {
        Self::ToolCall { id, name, status }
    }

    /// An [`Event::Plan`].
    pub fn plan(steps: Vec<PlanStep>) -> Self {
        Self::Plan { steps }
    }

    /// An [`Event::Permission`].
    pub fn permission(request: &'static str, allowed: bool) -> Self {
        Self::Permission { request, allowed }
    }

    /// An [`Event::Retry`].
    pub fn retry(message: String) -> Self {
        Self::Retry { message }
    }

    /// An [`Event::CheckStarted`].
    pub fn check_started(round: u32) -> Self {
        Self::CheckStarted { round }
    }

    /// An [`Event::CheckFinished`].
    pub fn check_finished(round: u32, passed: bool, exit_code: Option<i32>) -> Self {
        Self::CheckFinished { round, passed, exit_code }
    }

    /// An [`Event::Missed`].
    pub fn missed(count: u64) -> Self {
        Self::Missed { count }
    }

    /// An [`Event::Warning`].
    pub fn warning(message: String) -> Self {
        Self::Warning { message }
    }
}

/// Reading.
impl Event {
    /// A fixed word or two for the kind of activity, with none of its content.
    pub fn activity(&self) -> &'static str {
        match self {
            Self::MessageDelta { .. } => "writing",
            Self::CommandStarted { .. } => "running a command",
            Self::FileChange { .. } => "editing files",
            Self::ToolCall { .. } => "using a tool",
            Self::Plan { .. } => "planning",
            Self::Retry { .. } => "retrying",
            Self::CheckStarted { .. } => "running the check",
            Self::CheckFinished { .. }
            | Self::CommandFinished { .. }
            | Self::Permission { .. }
            | Self::Warning { .. }
            | Self::TurnEnded { .. }
            | Self::Missed { .. } => "working",
        }
    }
}
