//! The server's settings, and the loop that routes its one client's messages.

use std::fmt;
use std::process::Command;
use std::sync::Arc;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::{
    AgentCapabilities, CancelNotification, Implementation, InitializeRequest, InitializeResponse,
    PromptCapabilities, SessionCapabilities, SessionCloseCapabilities, SessionResumeCapabilities,
};
use agent_client_protocol::{Error, RawJsonRpcMessage, RawJsonRpcParams, RawJsonRpcRequest};
use serde_json::{Value, json};
use subagent_core::CancellationToken;
use subagent_host::Host;
use subagent_rpc::{Peer, Received};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::JoinSet;

use crate::client::{Client, Outgoing};
use crate::errors::parse;
use crate::session::Sessions;

/// An ACP agent whose prompts are the jobs of one [`Host`].
#[must_use]
pub struct Server {
    pub(crate) host: Host,
    pub(crate) provider: Option<String>,
    pub(crate) tool: Option<String>,
    pub(crate) owner: Option<Box<dyn Fn() -> Command + Send + Sync>>,
}

/// All that the handlers of requests share.
pub(crate) struct Agent {
    pub(crate) server: Server,
    pub(crate) client: Client,
    pub(crate) sessions: Sessions,
    /// Cancelled once the client has gone.
    pub(crate) gone: CancellationToken,
}

impl Server {
    /// A server whose sessions can choose among the providers of the host's profile.
    pub fn new(host: Host) -> Self {
        Self { host, provider: None, tool: None, owner: None }
    }

    /// Sets the provider of a session that chooses none, in place of the profile's default.
    pub fn with_provider(self, name: impl Into<String>) -> Self {
        Self { provider: Some(name.into()), ..self }
    }

    /// Makes each session one of this tool of the profile, whose rights the client can only narrow.
    pub fn with_tool(self, name: impl Into<String>) -> Self {
        Self { tool: Some(name.into()), ..self }
    }

    /// Lets a prompt be detached. `owner` gives the command for [`Host::detach`].
    pub fn with_owner(self, owner: impl Fn() -> Command + Send + Sync + 'static) -> Self {
        Self { owner: Some(Box::new(owner)), ..self }
    }

    /// Serves one client until `input` ends or `stop` is cancelled. It then shuts the host down, and
    /// returns once every run is gone but for detached ones.
    pub async fn serve(
        self,
        input: impl AsyncRead + Unpin,
        output: impl AsyncWrite + Send + Unpin + 'static,
        stop: CancellationToken,
    ) {
        let (gone, (client, mut outgoing)) = (stop.child_token(), Client::new());
        let mut peer = Peer::new(input, output, gone.clone());
        let agent = Arc::new(Agent { server: self, client, sessions: Sessions::default(), gone });
        let mut handlers = JoinSet::new();
        let mut is_reading = true;
        let routing = async {
            // Each handler ends once the client has gone, so that one which has only closed its input
            // still gets its replies.
            while is_reading || !handlers.is_empty() || !outgoing.is_empty() {
                tokio::select! {
                    biased;
                    () = stop.cancelled() => break,
                    Some(message) = outgoing.recv(), if !peer.is_behind() || !is_reading => match message {
                        Outgoing::Reply(id, reply) => peer.reply(id, &reply),
                        Outgoing::Other(_) if peer.is_behind() => {}
                        Outgoing::Other(message) => peer.send(&message),
                    },
                    Some(_) = handlers.join_next() => {}
                    received = peer.receive(), if is_reading => match received {
                        Received::Message(message, bytes) => agent.route(message, bytes, &mut peer, &mut handlers),
                        Received::CaughtUp => {}
                        Received::End => is_reading = false,
                    },
                }
            }
            peer.flushed().await;
        };
        let closing = async {
            agent.gone.cancelled().await;
            agent.server.host.shutdown().await;
        };
        tokio::join!(routing, closing);
    }
}

impl Agent {
    fn route(
        self: &Arc<Self>,
        message: RawJsonRpcMessage,
        bytes: usize,
        peer: &mut Peer<impl AsyncRead + Unpin>,
        handlers: &mut JoinSet<()>,
    ) {
        let value = |params: Option<RawJsonRpcParams>| {
            params.map_or(json!({}), RawJsonRpcParams::into_value)
        };
        match message {
            RawJsonRpcMessage::Response(response) => self.client.deliver(response),
            RawJsonRpcMessage::Notification(message) if &*message.method == "session/cancel" => {
                if let Ok(CancelNotification { session_id, .. }) = parse(value(message.params)) {
                    self.sessions.cancel(&session_id);
                }
            }
            RawJsonRpcMessage::Notification(_) => {}
            RawJsonRpcMessage::Request(RawJsonRpcRequest { id, method, params }) => {
                if !peer.admit(json!(id), bytes) {
                    return;
                }
                let (agent, params) = (Arc::clone(self), value(params));
                // A prompt takes its session here, so that a cancel right behind it finds it.
                let prompt =
                    (&*method == "session/prompt").then(|| self.sessions.begin_prompt(&params));
                handlers.spawn(async move {
                    let result = match prompt {
                        Some(Ok(turn)) => Box::pin(agent.prompt(turn, params)).await,
                        Some(Err(refusal)) => Err(refusal),
                        None => Box::pin(agent.handle(&method, params)).await,
                    };
                    agent.client.reply(id, result).await;
                });
            }
        }
    }

    async fn handle(&self, method: &str, mut params: Value) -> Result<Value, Error> {
        // Any request may have this key, and ours refuse those that they do not know.
        if let Some(keys) = params.as_object_mut().filter(|_| method.starts_with("_subagent/")) {
            keys.remove("_meta");
        }
        Ok(match method {
            "initialize" => json!(self.initialize(&parse(params)?)),
            "session/new" => json!(self.new_session(parse(params)?)?),
            "session/load" => json!(self.load_session(parse(params)?).await?),
            "session/resume" => json!(self.resume_session(parse(params)?)?),
            "session/close" => json!(self.close_session(&parse(params)?)),
            "session/set_config_option" => json!(self.choose_provider(parse(params)?)?),
            "_session/steering" => self.steer(parse(params)?).await?,
            "_subagent/list" => json!(self.list(parse(params)?)?),
            "_subagent/diff" => json!(self.diff(parse(params)?).await?),
            "_subagent/check" => json!(self.check(parse(params)?).await?),
            "_subagent/apply" => json!(self.apply(parse(params)?).await?),
            "_subagent/undo" => json!(self.undo(parse(params)?).await?),
            "_subagent/review" => json!(self.review(parse(params)?).await?),
            _ => return Err(Error::method_not_found()),
        })
    }

    fn initialize(&self, hello: &InitializeRequest) -> InitializeResponse {
        let session = hello.client_capabilities.session.as_ref();
        self.client.set_takes_notices(session.is_some_and(|offered| offered.notices.is_some()));
        let sessions = SessionCapabilities::new()
            .resume(SessionResumeCapabilities::new())
            .close(SessionCloseCapabilities::new());
        let capabilities = AgentCapabilities::new()
            .load_session(true)
            .prompt_capabilities(PromptCapabilities::new().image(true).embedded_context(true))
            .session_capabilities(sessions);
        InitializeResponse::new(ProtocolVersion::V1)
            .agent_info(Implementation::new("subagent", env!("CARGO_PKG_VERSION")))
            .agent_capabilities(capabilities)
            .meta(json!({"steering": {"supported": true}}).as_object().cloned())
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, provider, tool, owner: _ } = self;
        f.debug_tuple("Server").field(host).field(provider).field(tool).finish()
    }
}
