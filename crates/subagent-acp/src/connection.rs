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
use subagent_core::{Decision, Diagnostic, FailureClass, category};

use crate::auth;
use crate::decode::{Line, decode};
use crate::permission::Question;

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
    /// To our request of that id.
    Reply(i64, Result<Value, RawJsonRpcError>),
    Notification {
        method: std::sync::Arc<str>,
        params: Value,
    },
    /// A request for permission, which is to be [answered](Connection::answer).
    Question(Box<Question>),
    /// Meant as a message, and not one, for this reason.
    Malformed(String),
    /// A stray reply, a request that was refused, or no message at all.
    Other,
}

pub(crate) struct Connection {
    pub(crate) child: Child,
    last_id: i64,
}

impl Connection {
    pub(crate) fn new(settings: Settings) -> Self {
        Self { child: Child::new(settings), last_id: 0 }
    }

    /// Sends `request`, and gives its id.
    pub(crate) fn request(&mut self, request: &impl JsonRpcRequest) -> i64 {
        self.last_id += 1;
        let message = request.to_untyped_message();
        self.send(
            message.and_then(|m| RawJsonRpcMessage::request(m.method, m.params, self.last_id)),
        );
        self.last_id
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
        Ok(match decode(line) {
            Line::Message(RawJsonRpcMessage::Response(response)) => match response {
                RawJsonRpcResponse::Result { id: RawJsonRpcId::Number(id), result } => {
                    Incoming::Reply(id, Ok(result))
                }
                RawJsonRpcResponse::Error { id: RawJsonRpcId::Number(id), error } => {
                    Incoming::Reply(id, Err(*error))
                }
                // An agent that could not read a request cannot name it.
                RawJsonRpcResponse::Error { id: RawJsonRpcId::Null, error } => {
                    Incoming::Reply(self.last_id, Err(*error))
                }
                _ => Incoming::Other,
            },
            Line::Message(RawJsonRpcMessage::Notification(notification)) => {
                Incoming::Notification {
                    method: notification.method,
                    params: value(notification.params),
                }
            }
            Line::Message(RawJsonRpcMessage::Request(request)) => self.question(request),
            Line::Malformed(why) => Incoming::Malformed(format!("a message is malformed: {why}")),
            Line::Noise => {
                tracing::warn!(bytes = line.len(), "skipped a line that is no message");
                Incoming::Other
            }
        })
    }

    /// Like [`next`](Self::next), where nothing can be allowed.
    pub(crate) async fn next_outside_a_turn(&mut self) -> Result<Incoming, Broken> {
        Ok(match self.next().await? {
            Incoming::Question(question) => {
                self.answer(*question, None);
                Incoming::Other
            }
            incoming => incoming,
        })
    }

    /// We offer no file system and no terminal, so permission is all that may be asked for.
    fn question(
        &mut self,
        RawJsonRpcRequest { id, method, params }: RawJsonRpcRequest,
    ) -> Incoming {
        match RequestPermissionRequest::parse_message(&method, &value(params)) {
            Ok(request) => Incoming::Question(Box::new(Question { id, request })),
            Err(error) => {
                self.send(Ok(RawJsonRpcMessage::response(id, Err(error))));
                Incoming::Other
            }
        }
    }

    /// Gives the agent `decision`, or cancels without one, and says whether that allows it.
    pub(crate) fn answer(&mut self, question: Question, decision: Option<Decision>) -> bool {
        let (reply, allowed) = question.reply(decision);
        let reply = reply.into_json(question.request.method());
        self.send(Ok(RawJsonRpcMessage::response(question.id, reply)));
        allowed
    }

    /// The agent's `error` in reply to `method`.
    pub(crate) fn failure(&self, stage: Stage, method: &str, error: RawJsonRpcError) -> Diagnostic {
        let data = error.data.value().map(|data| format!(" ({data})")).unwrap_or_default();
        let (category, class) = classify(error.code.into());
        let cause = self.child.settings().mask(&format!("{method}: {}{data}", error.message));
        stage.diagnostic(category).with_cause(cause).with_class(class)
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
