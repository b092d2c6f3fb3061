//! The bounded way from a run to whoever watches it.

use std::sync::{Arc, OnceLock};

use tokio::sync::broadcast;

use super::Event;

/// How many events wait for a slow consumer before the oldest is dropped.
const QUEUE_LENGTH: usize = 1024;
/// The most bytes of one text in an event.
const MAX_TEXT_BYTES: usize = 4096;
/// The most steps or paths in one event.
const MAX_LIST_LENGTH: usize = 64;

impl Event {
    /// The same within the limits on texts and lists.
    pub(super) fn clipped(mut self) -> Self {
        match &mut self {
            Self::CommandStarted { id, command: text } | Self::ToolCall { id, name: text, .. } => {
                clip_text(id);
                clip_text(text);
            }
            Self::MessageDelta { text }
            | Self::Model { name: text }
            | Self::Steered { text }
            | Self::ApprovalWaiting { subject: text, .. }
            | Self::RunStarted { provider: text, .. }
            | Self::Retry { message: text }
            | Self::Warning { message: text } => clip_text(text),
            Self::FileChange { paths, .. } => clip_list(paths, clip_text),
            Self::Plan { steps } => clip_list(steps, |step| clip_text(&mut step.text)),
            Self::CommandFinished { id, output, .. } => {
                clip_text(id);
                output.iter_mut().for_each(keep_the_end);
            }
            Self::Permission { subject, .. } => subject.iter_mut().for_each(clip_text),
            Self::Usage { .. }
            | Self::Compacted { .. }
            | Self::MessageEnded { .. }
            | Self::TurnEnded { .. }
            | Self::Missed { .. }
            | Self::CheckStarted { .. }
            | Self::CheckFinished { .. } => {}
        }
        self
    }
}

fn clip_text(text: &mut String) {
    text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
    text.shrink_to(MAX_TEXT_BYTES);
}

fn keep_the_end(text: &mut String) {
    text.drain(..text.ceil_char_boundary(text.len().saturating_sub(MAX_TEXT_BYTES)));
    text.shrink_to(MAX_TEXT_BYTES);
}

fn clip_list<T>(list: &mut Vec<T>, clip: impl Fn(&mut T)) {
    list.truncate(MAX_LIST_LENGTH);
    list.shrink_to(MAX_LIST_LENGTH);
    for item in list {
        clip(item);
    }
}

/// The events of one run, from [`Request::subscribe`](crate::Request::subscribe).
///
/// The run never waits for its consumer. The latest 1,024 events are kept, and a consumer that
/// falls further behind gets an [`Event::Missed`]. Dropping this leaves the run alone.
#[derive(Debug)]
pub struct Events(broadcast::Receiver<Event>);

impl Events {
    /// The next event, or `None` once the run's last turn is over. With follow-ups, that is only
    /// at its disposal, so watch for [`Event::TurnEnded`]. Cancel-safe.
    pub async fn next(&mut self) -> Option<Event> {
        match self.0.recv().await {
            Ok(event) => Some(event),
            Err(broadcast::error::RecvError::Lagged(count)) => Some(Event::Missed { count }),
            Err(broadcast::error::RecvError::Closed) => None,
        }
    }
}

/// Lets a host add events of its own to those of a run. They do not end while it is held.
#[derive(Debug)]
pub struct Emitter(pub(crate) EventSink);

impl Emitter {
    /// Passes `event` to the subscribers.
    pub fn send(&self, event: Event) {
        self.0.send(event);
    }
}

/// The sending end. The events end when its last clone is dropped.
#[derive(Debug, Clone, Default)]
pub(crate) struct EventSink(Arc<Queues>);

/// Each is made for its first subscriber.
#[derive(Debug, Default)]
struct Queues {
    plain: OnceLock<broadcast::Sender<Event>>,
    detailed: OnceLock<broadcast::Sender<Event>>,
}

impl EventSink {
    pub(crate) fn subscribe(&self, in_detail: bool) -> Events {
        let queue = if in_detail { &self.0.detailed } else { &self.0.plain };
        Events(queue.get_or_init(|| broadcast::Sender::new(QUEUE_LENGTH)).subscribe())
    }

    pub(crate) fn send(&self, event: Event) {
        match &event {
            Event::MessageDelta { text } if text.len() > MAX_TEXT_BYTES => {
                let mut rest = text.as_str();
                while !rest.is_empty() {
                    let (piece, tail) = rest.split_at(rest.floor_char_boundary(MAX_TEXT_BYTES));
                    self.queue(Event::MessageDelta { text: piece.to_owned() });
                    rest = tail;
                }
            }
            _ => self.queue(event.clipped()),
        }
    }

    /// Sending fails only when nobody listens any more, which is the consumer's right.
    fn queue(&self, event: Event) {
        if let Some(detailed) = self.0.detailed.get() {
            _ = detailed.send(event.clone());
        }
        let is_a_detail = matches!(
            event,
            Event::Model { .. }
                | Event::Usage { .. }
                | Event::MessageEnded { .. }
                | Event::Compacted { .. }
        );
        if let Some(plain) = self.0.plain.get().filter(|_| !is_a_detail) {
            _ = plain.send(event.with_detail(""));
        }
    }
}
