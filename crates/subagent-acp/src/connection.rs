//! JSON-RPC with one agent process.
//!
//! The messages are the protocol crate's. Its connection is not used: its queues have no bounds,
//! and it cannot see that a process has exited while a descendant holds the pipe.

use agent_client_protocol::v1::schema::RequestPermissionRequest;
use agent_client_protocol::{
    Error, ErrorCode, JsonRpcMessage, JsonRpcNotification, JsonRpcRequest, JsonRpcResponse,
    RawJsonRpcError, RawJsonRpcId, RawJsonRpcMessage, RawJsonRpcParams, RawJsonRpcRequest,
    RawJsonRpcResponse,
};
use serde_json::Value;
use subagent_core::child::{Broken, Child, Settings};
use subagent_core::{Diagnostic, FailureClass, category};

use crate::decode::{Line, decode};
use crate::permission::Ruling;
use crate::{Permission, auth};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    Initialize,
    SessionStart,
    Turn,
    Process,
    Teardown,
}

impl Stage {
    pub(crate) fn diagnostic(self, category: &'static str) -> Diagnostic {
        let label = match self {
            Self::Initialize => "initialize",
            Self::SessionStart => "session-start",
            Self::Turn => "turn",
            Self::Process => "process",
            Self::Teardown => "teardown",
        };
        Diagnostic::new("ACP agent", label, category)
    }
}

/// One line from the agent.
pub(crate) enum Incoming {
    /// To our latest request.
    Reply(Result<Value, RawJsonRpcError>),
    Notification {
        method: std::sync::Arc<str>,
        params: Value,
    },
    /// A request for permission, which has been answered.
    Ruled(Ruling),
    /// Meant as a message, and not one, for this reason.
    Malformed(String),
    /// A stale reply, a request that was refused, or no message at all.
    Other,
}

pub(crate) struct Connection {
    pub(crate) child: Child,
    permission: Permission,
    /// The protocol wants every request for permission cancelled once the turn is.
    pub(crate) interrupted: bool,
    last_id: i64,
}

impl Connection {
    pub(crate) fn new(settings: Settings, permission: Permission) -> Self {
        Self { child: Child::new(settings), permission, interrupted: false, last_id: 0 }
    }

    pub(crate) fn request(&mut self, request: &impl JsonRpcRequest) {
        self.last_id += 1;
        let message = request.to_untyped_message();
        self.send(
            message.and_then(|m| RawJsonRpcMessage::request(m.method, m.params, self.last_id)),
        );
    }

    pub(crate) fn notify(&mut self, notification: &impl JsonRpcNotification) {
        let message = notification.to_untyped_message();
        self.send(message.and_then(|m| RawJsonRpcMessage::notification(m.method, m.params)));
    }

    fn send(&mut self, message: Result<RawJsonRpcMessage, Error>) {
        let line = message.ok().and_then(|message| serde_json::to_vec(&message).ok());
        self.child.send(&line.expect("our messages hold only text, and a path that is UTF-8"));
    }

    /// Cancel-safe.
    pub(crate) async fn next(&mut self) -> Result<Incoming, Broken> {
        let line = self.child.recv().await?;
        let ours = RawJsonRpcId::Number(self.last_id);
        Ok(match decode(line) {
            Line::Message(RawJsonRpcMessage::Response(response)) => match response {
                RawJsonRpcResponse::Result { id, result } if id == ours => {
                    Incoming::Reply(Ok(result))
                }
                // An agent that could not read a request cannot name it.
                RawJsonRpcResponse::Error { id, error }
                    if id == ours || id == RawJsonRpcId::Null =>
                {
                    Incoming::Reply(Err(*error))
                }
                _ => Incoming::Other,
            },
            Line::Message(RawJsonRpcMessage::Notification(notification)) => {
                Incoming::Notification {
                    method: notification.method,
                    params: value(notification.params),
                }
            }
            Line::Message(RawJsonRpcMessage::Request(request)) => self.answer(request),
            Line::Malformed(why) => Incoming::Malformed(format!("a message is malformed: {why}")),
            Line::Noise => {
                tracing::warn!(bytes = line.len(), "skipped a line that is no message");
                Incoming::Other
            }
        })
    }

    /// We offer no file system and no terminal, so permission is all that may be asked for.
    fn answer(&mut self, RawJsonRpcRequest { id, method, params }: RawJsonRpcRequest) -> Incoming {
        let (response, incoming) =
            match RequestPermissionRequest::parse_message(&method, &value(params)) {
                Ok(request) => {
                    let (response, ruling) = self.permission.answer(&request, self.interrupted);
                    (response.into_json(&method), Incoming::Ruled(ruling))
                }
                Err(error) => (Err(error), Incoming::Other),
            };
        self.send(Ok(RawJsonRpcMessage::response(id, response)));
        incoming
    }

    /// The typed reply, or why there is none.
    pub(crate) fn decode<R: JsonRpcResponse>(
        &self,
        stage: Stage,
        method: &str,
        reply: Result<Value, RawJsonRpcError>,
    ) -> Result<R, Diagnostic> {
        let failure = |category, cause: String| {
            stage.diagnostic(category).with_cause(self.child.settings().mask(&cause))
        };
        let result = reply.map_err(|error| {
            let data = error.data.value().map(|data| format!(" ({data})")).unwrap_or_default();
            let (category, class) = classify(error.code.into());
            failure(category, format!("{method}: {}{data}", error.message)).with_class(class)
        })?;
        R::from_json(method, result).map_err(|error| {
            failure(category::UNKNOWN, format!("the reply to {method} is malformed: {error}"))
        })
    }
}

fn value(params: Option<RawJsonRpcParams>) -> Value {
    params.map(RawJsonRpcParams::into_value).unwrap_or_default()
}

/// An internal error can be anything from a spent quota to a bug, so its class is unknown.
fn classify(code: ErrorCode) -> (&'static str, FailureClass) {
    match code {
        ErrorCode::AUTH_REQUIRED => (auth::REQUIRED, FailureClass::Auth),
        ErrorCode::INTERNAL_ERROR => ("internal-error", FailureClass::Unknown),
        _ => (category::UNKNOWN, FailureClass::Unknown),
    }
}
