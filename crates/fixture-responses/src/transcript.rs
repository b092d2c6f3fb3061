//! What the server needs from an API in order to stream a reply.

use futures_util::stream::BoxStream;
use serde_json::Value;

use crate::reply::Part;

pub(crate) type Events = BoxStream<'static, Value>;

/// One response under way, which turns the parts of a reply into its API's events.
pub(crate) trait Transcript: Send {
    /// The events before the first part.
    fn open(&self) -> Events;

    /// The events of one part. Usage and endings have none, and are kept for the close.
    fn push(&mut self, part: Part) -> Events;

    /// The events after the last part. They never end if the reply holds.
    fn close(self: Box<Self>) -> Events;

    /// How to write an event, given its position in the stream.
    fn frame(&self) -> fn(usize, Value) -> String {
        |_, event| server_sent(&event)
    }
}

/// Frames `event` as a server-sent event that is named after its type.
pub(crate) fn server_sent(event: &Value) -> String {
    format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap_or_default())
}
