//! Lines of JSON-RPC with the host: every request is answered, and every buffer has a bound.
//!
//! rmcp's own transport passes over what it cannot parse, and takes requests without limit from a
//! host that reads no replies.

mod decode;
mod input;
mod outline;
mod output;

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ClientRequest, JsonRpcMessage, RequestId,
    ServerJsonRpcMessage,
};
use rmcp::transport::Transport;
use rmcp::{ErrorData, RoleServer};
use subagent_core::CancellationToken;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{sleep, timeout};

use self::decode::{Decoded, decode};
use self::input::Input;
use self::output::Output;

/// The most requests that may wait for their replies.
const MAX_OPEN_REQUESTS: usize = 1024;
/// The most memory that they may hold.
const MAX_OPEN_BYTES: usize = 64 << 20;
/// With this much output unread, no new message is handled and progress is dropped.
const PAUSE_BYTES: usize = 1 << 20;
/// With this much output unread, an error takes the place of a result.
const MAX_UNREAD_BYTES: usize = 64 << 20;
/// How long the host may read nothing once no more can be read from it. It then counts as gone.
const STALL_LIMIT: Duration = Duration::from_secs(5);
/// How long the last replies of a session wait for the host to read them.
const FLUSH_LIMIT: Duration = Duration::from_secs(1);

/// The connection to one host.
pub(crate) struct Watched<R> {
    input: Input<R>,
    output: Output,
    /// The requests that wait for their replies, and the memory that each holds.
    open: HashMap<RequestId, usize>,
    /// Whether the latest request was `initialize`.
    is_initializing: bool,
    /// Tells of the end of input at once. rmcp would first wait for the calls, which wait for runs.
    gone: CancellationToken,
}

impl<R: AsyncRead + Unpin> Watched<R> {
    pub(crate) fn new(
        input: R,
        output: impl AsyncWrite + Send + Unpin + 'static,
        gone: CancellationToken,
    ) -> Self {
        let (input, output) = (Input::new(input), Output::new(output));
        Self { input, output, open: HashMap::new(), is_initializing: false, gone }
    }

    /// The next message for rmcp, or `None` once the host is gone. Cancel-safe.
    async fn next(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            // Earlier requests get to reply first, so that a burst of quick ones is not refused.
            tokio::task::yield_now().await;
            if self.output.unread() < PAUSE_BYTES
                && let Some(frame) = self.input.pop()
            {
                match decode(frame) {
                    Decoded::Message { message, bytes } if self.admit(&message, bytes) => {
                        return Some(*message);
                    }
                    Decoded::Refused(reply) => self.output.push(&reply),
                    Decoded::Message { .. } | Decoded::Ignored => {}
                }
                continue;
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
                    tracing::warn!("the host has stopped reading, so the session ends");
                    return None;
                }
            }
        }
    }

    /// Keeps count of the open requests. One that cannot be taken is answered here.
    fn admit(&mut self, message: &ClientJsonRpcMessage, bytes: usize) -> bool {
        match message {
            JsonRpcMessage::Request(request) => {
                if let Some(error) = self.objection(&request.id, bytes) {
                    self.output.push(&ServerJsonRpcMessage::error(error, Some(request.id.clone())));
                    return false;
                }
                self.open.insert(request.id.clone(), bytes);
                self.is_initializing =
                    matches!(request.request, ClientRequest::InitializeRequest(_));
            }
            JsonRpcMessage::Notification(message) => {
                // A cancelled request gets no reply.
                if let ClientNotification::CancelledNotification(cancelled) = &message.notification
                    && let Some(id) = &cancelled.params.request_id
                {
                    self.open.remove(id);
                }
            }
            JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_) => {}
        }
        true
    }

    fn objection(&self, id: &RequestId, bytes: usize) -> Option<ErrorData> {
        // rmcp would answer only one of the two.
        if self.open.contains_key(id) {
            return Some(ErrorData::invalid_request("a request with this id is still open", None));
        }
        let is_full = self.open.len() >= MAX_OPEN_REQUESTS
            || self.open.values().sum::<usize>() + bytes > MAX_OPEN_BYTES;
        is_full.then(|| ErrorData::internal_error("too many requests are open; try later", None))
    }

    fn queue(&mut self, message: ServerJsonRpcMessage) {
        let unread = self.output.unread();
        let answered = match &message {
            JsonRpcMessage::Response(response) => Some(&response.id),
            JsonRpcMessage::Error(error) => error.id.as_ref(),
            JsonRpcMessage::Notification(_) if unread >= PAUSE_BYTES => return,
            JsonRpcMessage::Notification(_) | JsonRpcMessage::Request(_) => None,
        };
        if let Some(id) = answered {
            self.open.remove(id);
            if unread >= MAX_UNREAD_BYTES {
                let error = ErrorData::internal_error("too many replies are unread", None);
                return self.output.push(&ServerJsonRpcMessage::error(error, Some(id.clone())));
            }
        }
        self.output.push(&message);
    }
}

impl<R: AsyncRead + Send + Unpin> Transport<RoleServer> for Watched<R> {
    type Error = io::Error;

    /// Only queues the message. During the handshake rmcp reads nothing while a send waits, and so
    /// would miss the end of input.
    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        // After a failed handshake, rmcp drops the transport without closing it.
        let is_last = self.is_initializing && matches!(message, JsonRpcMessage::Error(_));
        self.queue(message);
        let flushed = is_last.then(|| self.output.flushed());
        async move {
            if let Some(flushed) = flushed {
                _ = timeout(FLUSH_LIMIT, flushed).await;
            }
            Ok(())
        }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        let message = self.next().await;
        if message.is_none() {
            self.gone.cancel();
        }
        message
    }

    async fn close(&mut self) -> io::Result<()> {
        _ = timeout(FLUSH_LIMIT, self.output.flushed()).await;
        Ok(())
    }
}
