//! What an agent is doing, for the host. Events are never for the parent model.

mod label;
mod queue;

use serde::{Deserialize, Serialize};

use self::label::Label;
pub(crate) use self::queue::EventSink;
pub use self::queue::{Emitter, Events};
use crate::{StopReason, Usage};

/// Something that happened during a run.
///
/// Events hold the agent's own text: commands, paths, and whatever it read. A text is cut at
/// 4,096 bytes and a list at 64 entries; a longer message delta is split, not cut.
///
/// The model, usage, the end of a message, a compaction, a command's output and a permission's subject
/// are details: only a subscriber that asks for them gets them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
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
        /// The last 4,096 bytes of its output, if it had any.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        output: Option<String>,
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
        /// The command, the files or the call, if the agent named them.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        subject: Option<String>,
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
    /// A message is whole, so the next piece begins another. Not every agent says so.
    #[non_exhaustive]
    MessageEnded {},
    /// A host began a run. This is its first event.
    #[non_exhaustive]
    RunStarted {
        /// Its number, if it is recorded.
        run: Option<u64>,
        /// The name of its provider.
        provider: String,
    },
    /// The agent said which model it works with.
    #[non_exhaustive]
    Model {
        /// The model's name.
        name: String,
    },
    /// More tokens were counted.
    #[non_exhaustive]
    Usage {
        /// All that this agent has used so far.
        usage: Usage,
    },
    /// The agent took a text into its running turn.
    #[non_exhaustive]
    Steered {
        /// The text.
        text: String,
    },
    /// A request for permission waits for an answer from another process.
    #[non_exhaustive]
    ApprovalWaiting {
        /// Its number within the run, from 1.
        number: u32,
        /// The command, the files or the call.
        subject: String,
    },
    /// The model's context was full, so the agent replaced what came before with a summary.
    #[non_exhaustive]
    Compacted {},
}

/// How far a command, change, call or step is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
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
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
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
        Self::CommandFinished { id, status, exit_code, output: None }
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
        Self::Permission { request, allowed, subject: None }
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

    /// An [`Event::MessageEnded`].
    pub fn message_ended() -> Self {
        Self::MessageEnded {}
    }

    /// An [`Event::Compacted`].
    pub fn compacted() -> Self {
        Self::Compacted {}
    }

    /// An [`Event::RunStarted`].
    pub fn run_started(run: Option<u64>, provider: String) -> Self {
        Self::RunStarted { run, provider }
    }

    /// An [`Event::Model`].
    pub fn model(name: String) -> Self {
        Self::Model { name }
    }

    /// An [`Event::Steered`].
    pub fn steered(text: String) -> Self {
        Self::Steered { text }.clipped()
    }

    /// An [`Event::ApprovalWaiting`].
    pub fn approval_waiting(number: u32, subject: String) -> Self {
        Self::ApprovalWaiting { number, subject }.clipped()
    }

    /// Gives a command that has ended its output, or a permission its subject. Other events have no
    /// place for one, and an empty `text` is none.
    #[must_use]
    pub fn with_detail(mut self, text: impl Into<String>) -> Self {
        if let Self::CommandFinished { output: detail, .. }
        | Self::Permission { subject: detail, .. } = &mut self
        {
            *detail = Some(text.into()).filter(|text| !text.is_empty());
        }
        self.clipped()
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
            Self::RunStarted { .. } => "starting",
            Self::ApprovalWaiting { .. } => "waiting for the user's approval",
            Self::CheckFinished { .. }
            | Self::Compacted { .. }
            | Self::MessageEnded { .. }
            | Self::Model { .. }
            | Self::Usage { .. }
            | Self::Steered { .. }
            | Self::CommandFinished { .. }
            | Self::Permission { .. }
            | Self::Warning { .. }
            | Self::TurnEnded { .. }
            | Self::Missed { .. } => "working",
        }
    }
}
