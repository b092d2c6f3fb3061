//! The connection to one client.

use std::collections::HashMap;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use subagent_core::CancellationToken;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{sleep, timeout};

use crate::decode::{Decoded, INTERNAL_ERROR, INVALID_REQUEST, decode, error_reply};
use crate::input::Input;
use crate::output::Output;

/// The most requests that may wait for their replies.
const MAX_OPEN_REQUESTS: usize = 1024;
/// The most memory that they may hold.
const MAX_OPEN_BYTES: usize = 64 << 20;
/// With this much output unread, no new message is handled.
const PAUSE_BYTES: usize = 1 << 20;
/// With this much output unread, an error takes the place of a result.
const MAX_UNREAD_BYTES: usize = 64 << 20;
/// How long the client may read nothing once no more can be read from it. It then counts as gone.
const STALL_LIMIT: Duration = Duration::from_secs(5);
/// How long the last replies of a session wait for the client to read them.
const FLUSH_LIMIT: Duration = Duration::from_secs(1);

/// The connection to one client.
pub struct Peer<R> {
    input: Input<R>,
    output: Output,
    /// The requests that wait for their replies, and the memory that each holds.
    open: HashMap<Value, usize>,
    /// Tells of the end of input at once, while replies may still be written.
    gone: CancellationToken,
    was_behind: bool,
}

/// What has happened on a connection.
#[derive(Debug)]
pub enum Received<M> {
    /// A message has come, which holds about this many bytes. A request is to be [admitted](Peer::admit).
    Message(M, usize),
    /// The client is no longer [behind](Peer::is_behind).
    CaughtUp,
    /// The client has gone.
    End,
}

impl<R: AsyncRead + Unpin> Peer<R> {
    /// A connection that cancels `gone` once its client is.
    pub fn new(
        input: R,
        output: impl AsyncWrite + Send + Unpin + 'static,
        gone: CancellationToken,
    ) -> Self {
        let (input, output) = (Input::new(input), Output::new(output));
        Self { input, output, open: HashMap::new(), gone, was_behind: false }
    }

    /// Waits for the next thing to happen. A line that is no message is answered here. Cancel-safe.
    pub async fn receive<M: DeserializeOwned>(&mut self) -> Received<M> {
        let received = self.next().await.unwrap_or(Received::End);
        if let Received::End = received {
            self.gone.cancel();
        }
        received
    }

    async fn next<M: DeserializeOwned>(&mut self) -> Option<Received<M>> {
        loop {
            // Earlier requests get to reply first, so that a burst of quick ones is not refused.
            let is_behind = self.is_behind();
            self.was_behind |= is_behind;
            tokio::task::yield_now().await;
            if !self.is_behind() {
                if std::mem::take(&mut self.was_behind) {
                    return Some(Received::CaughtUp);
                }
                match self.input.pop().map(decode) {
                    Some(Decoded::Message { message, bytes }) => {
                        return Some(Received::Message(message, bytes));
                    }
                    Some(Decoded::Refused(reply)) => {
                        self.output.push(&reply);
                        continue;
                    }
                    Some(Decoded::Ignored) => continue,
                    None => {}
                }
            }
            if self.input.is_exhausted() {
                self.gone.cancel();
                if self.output.unread() == 0 {
                    return None;
                }
            }
            // Reading goes on during a pause, since the end of input lies behind what was sent.
            let can_read = self.input.can_read();
            tokio::select! {
                () = self.input.read(), if can_read => {}
                written = self.output.progress() => written.ok()?,
                () = sleep(STALL_LIMIT), if !can_read => {
                    tracing::warn!("the client has stopped reading, so the session ends");
                    return None;
                }
            }
        }
    }

    /// Counts the request `id` as open, and says so. One that cannot be taken is answered here.
    pub fn admit(&mut self, id: Value, bytes: usize) -> bool {
        let is_full = self.open.len() >= MAX_OPEN_REQUESTS
            || self.open.values().sum::<usize>() + bytes > MAX_OPEN_BYTES;
        let is_open = self.open.contains_key(&id);
        let (code, why) = if is_open {
            (INVALID_REQUEST, "a request with this id is still open")
        } else if is_full {
            (INTERNAL_ERROR, "too many requests are open; try later")
        } else {
            self.open.insert(id, bytes);
            return true;
        };
        self.output.push(&error_reply(Some(id), code, why));
        false
    }

    /// Closes a request that is to get no reply.
    pub fn forget(&mut self, id: &Value) {
        self.open.remove(id);
    }

    /// Queues `message` as the reply to the request `id`.
    pub fn reply(&mut self, id: Value, message: &impl Serialize) {
        self.forget(&id);
        if self.output.unread() < MAX_UNREAD_BYTES {
            self.output.push(message);
        } else {
            self.output.push(&error_reply(Some(id), INTERNAL_ERROR, "too many replies are unread"));
        }
    }

    /// Queues any other message. Hold back or drop those while the client [is behind](Self::is_behind).
    pub fn send(&mut self, message: &impl Serialize) {
        self.output.push(message);
        self.was_behind |= self.is_behind();
    }

    /// Whether the client has a mebibyte or more to read.
    pub fn is_behind(&self) -> bool {
        self.output.unread() >= PAUSE_BYTES
    }

    /// Waits a moment for the client to read all that is queued now.
    pub fn flushed(&self) -> impl Future<Output = ()> + use<R> {
        let flushed = self.output.flushed();
        async { _ = timeout(FLUSH_LIMIT, flushed).await }
    }
}

impl<R> std::fmt::Debug for Peer<R> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Peer").field("open", &self.open.len()).finish_non_exhaustive()
    }
}
