//! The connection to the host, as a transport for rmcp.
//!
//! rmcp's own transport passes over what it cannot parse, and takes requests without limit from a
//! host that reads no replies.

use std::io;

use rmcp::RoleServer;
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ClientRequest, JsonRpcMessage, ServerJsonRpcMessage,
};
use rmcp::transport::Transport;
use serde_json::json;
use subagent_core::CancellationToken;
use subagent_rpc::{Peer, Received};
use tokio::io::{AsyncRead, AsyncWrite};

/// The connection to one host.
pub(crate) struct Watched<R> {
    peer: Peer<R>,
    /// Whether the latest request was `initialize`.
    is_initializing: bool,
}

impl<R: AsyncRead + Unpin> Watched<R> {
    /// `gone` tells of the end of input at once. rmcp would first wait for the calls, which wait for runs.
    pub(crate) fn new(
        input: R,
        output: impl AsyncWrite + Send + Unpin + 'static,
        gone: CancellationToken,
    ) -> Self {
        Self { peer: Peer::new(input, output, gone), is_initializing: false }
    }

    /// Keeps count of the open requests, and says whether `message` is for rmcp.
    fn admit(&mut self, message: &ClientJsonRpcMessage, bytes: usize) -> bool {
        match message {
            JsonRpcMessage::Request(request) => {
                if !self.peer.admit(json!(request.id), bytes) {
                    return false;
                }
                self.is_initializing =
                    matches!(request.request, ClientRequest::InitializeRequest(_));
            }
            JsonRpcMessage::Notification(message) => {
                // A cancelled request gets no reply.
                if let ClientNotification::CancelledNotification(cancelled) = &message.notification
                {
                    self.peer.forget(&json!(cancelled.params.request_id));
                }
            }
            JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_) => {}
        }
        true
    }

    fn queue(&mut self, message: &ServerJsonRpcMessage) {
        let answered = match message {
            JsonRpcMessage::Response(response) => Some(&response.id),
            JsonRpcMessage::Error(error) => error.id.as_ref(),
            // Only progress is dropped here, which the host can do without.
            JsonRpcMessage::Notification(_) if self.peer.is_behind() => return,
            JsonRpcMessage::Notification(_) | JsonRpcMessage::Request(_) => None,
        };
        match answered {
            Some(id) => self.peer.reply(json!(id), message),
            None => self.peer.send(message),
        }
    }
}

impl<R: AsyncRead + Send + Unpin + 'static> Transport<RoleServer> for Watched<R> {
    type Error = io::Error;

    /// Only queues the message. During the handshake rmcp reads nothing while a send waits, and so
    /// would miss the end of input.
    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        // After a failed handshake, rmcp drops the transport without closing it.
        let is_last = self.is_initializing && matches!(message, JsonRpcMessage::Error(_));
        self.queue(&message);
        let flushed = is_last.then(|| self.peer.flushed());
        async move {
            if let Some(flushed) = flushed {
                flushed.await;
            }
            Ok(())
        }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            match self.peer.receive().await {
                Received::Message(message, bytes) if self.admit(&message, bytes) => {
                    return Some(message);
                }
                Received::Message(..) | Received::CaughtUp => {}
                Received::End => return None,
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.peer.flushed().await;
        Ok(())
    }
}
