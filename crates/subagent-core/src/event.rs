//! What an agent is doing, for the host. Events are never for the parent model.

use serde::Serialize;
use tokio::sync::broadcast;

/// How many events wait for a slow consumer before the oldest is dropped.
const QUEUE_LENGTH: usize = 1024;
/// The most bytes of one text in an event.
const MAX_TEXT_BYTES: usize = 4096;
/// The most steps or paths in one event.
const MAX_LIST_LENGTH: usize = 64;

/// Something that happened during a run.
///
/// Events hold the agent's own text: commands, paths, and whatever it read. A text is cut at
/// 4,096 bytes and a list at 64 entries; a longer message delta is split, not cut.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "type", rename_all = "kebab-case", rename_all_fields = "camelCase")]
#[non_exhaustive]
pub enum Event {
    /// A piece of a message, which may or may not become the answer.
    MessageDelta {
        /// The piece.
        text: String,
    },
    /// A command began.
    CommandStarted {
        /// Pairs it with its end.
        id: String,
        /// The command line.
        command: String,
    },
    /// A command ended.
    CommandFinished {
        /// Pairs it with its start.
        id: String,
        /// How it ended.
        status: Status,
        /// Its exit code, if the agent reported one.
        exit_code: Option<i32>,
    },
    /// The agent changed files, or tried to.
    FileChange {
        /// The files.
        paths: Vec<String>,
        /// How it ended.
        status: Status,
    },
    /// A call of any other tool began or ended.
    ToolCall {
        /// The same for all events of one call.
        id: String,
        /// The tool.
        name: String,
        /// How far it is.
        status: Status,
    },
    /// The agent's plan, whole.
    Plan {
        /// Its steps, in order.
        steps: Vec<PlanStep>,
    },
    /// A request for permission was decided.
    Permission {
        /// What was asked for, such as `command execution`.
        request: &'static str,
        /// Whether it may go ahead.
        allowed: bool,
    },
    /// The agent met an error and will try again. This does not count as progress.
    Retry {
        /// The agent's words, with forwarded credentials masked.
        message: String,
    },
    /// The agent warned of something. This does not count as progress.
    Warning {
        /// The agent's words, with forwarded credentials masked.
        message: String,
    },
    /// The consumer fell behind, and events were dropped here.
    Missed {
        /// How many.
        count: u64,
    },
}

/// How far a command, change, call or step is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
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
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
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
            Self::CommandFinished { .. }
            | Self::Permission { .. }
            | Self::Warning { .. }
            | Self::Missed { .. } => "working",
        }
    }

    fn clip(&mut self) {
        match self {
            Self::CommandStarted { id, command: text } | Self::ToolCall { id, name: text, .. } => {
                clip_text(id);
                clip_text(text);
            }
            Self::MessageDelta { text }
            | Self::CommandFinished { id: text, .. }
            | Self::Retry { message: text }
            | Self::Warning { message: text } => clip_text(text),
            Self::FileChange { paths, .. } => clip_list(paths, clip_text),
            Self::Plan { steps } => clip_list(steps, |step| clip_text(&mut step.text)),
            Self::Permission { .. } | Self::Missed { .. } => {}
        }
    }
}

fn clip_text(text: &mut String) {
    text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
    text.shrink_to(MAX_TEXT_BYTES);
}

fn clip_list<T>(list: &mut Vec<T>, clip: impl Fn(&mut T)) {
    list.truncate(MAX_LIST_LENGTH);
    list.shrink_to(MAX_LIST_LENGTH);
    list.iter_mut().for_each(clip);
}

/// The events of one run, from [`Request::subscribe`](crate::Request::subscribe).
///
/// The run never waits for its consumer. The latest 1,024 events are kept, and a consumer that
/// falls further behind gets an [`Event::Missed`]. Dropping this leaves the run alone.
#[derive(Debug)]
pub struct Events(broadcast::Receiver<Event>);

impl Events {
    /// The next event, or `None` once the run's last turn is over. Cancel-safe.
    pub async fn next(&mut self) -> Option<Event> {
        match self.0.recv().await {
            Ok(event) => Some(event),
            Err(broadcast::error::RecvError::Lagged(count)) => Some(Event::Missed { count }),
            Err(broadcast::error::RecvError::Closed) => None,
        }
    }
}

#[derive(Debug)]
pub(crate) struct EventSink(broadcast::Sender<Event>);

impl EventSink {
    pub(crate) fn new() -> Self {
        Self(broadcast::Sender::new(QUEUE_LENGTH))
    }

    pub(crate) fn subscribe(&self) -> Events {
        Events(self.0.subscribe())
    }

    /// Sending fails only when nobody listens any more, which is the consumer's right.
    pub(crate) fn send(&self, mut event: Event) {
        match &event {
            Event::MessageDelta { text } if text.len() > MAX_TEXT_BYTES => {
                let mut rest = text.as_str();
                while !rest.is_empty() {
                    let (piece, tail) = rest.split_at(rest.floor_char_boundary(MAX_TEXT_BYTES));
                    _ = self.0.send(Event::MessageDelta { text: piece.to_owned() });
                    rest = tail;
                }
            }
            _ => {
                event.clip();
                _ = self.0.send(event);
            }
        }
    }
}
