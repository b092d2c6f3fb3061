//! Getting an agent ready, and refusing what it turns out to lack before it is sent a task.

use std::time::Duration;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::{
    self as acp, AuthenticateRequest, ContentBlock, EnvVariable, ImageContent, Implementation,
    InitializeRequest, InitializeResponse, LoadSessionRequest, McpServerStdio, NewSessionRequest,
    ResumeSessionRequest, SessionId,
};
use agent_client_protocol::{JsonRpcRequest, JsonRpcResponse};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;
use subagent_core::child::{Command, error_chain};
use subagent_core::session::{Ready, Session};
use subagent_core::{
    Capabilities, Capability, ConversationId, Diagnostic, FailureClass, Image, McpServer, Request,
    RequestError, Workspace,
};
use tokio::time::{Instant, timeout_at};

use super::AcpSession;
use crate::auth;
use crate::connection::{Incoming, Stage};
use crate::models::Models;

/// Users store these ids, so a new layout needs a new prefix beside this one.
const CONVERSATION_PREFIX: &str = "acp1-";
/// A program that writes this many other lines before a reply at start-up is no agent.
const MAX_STRAY_LINES: usize = 1000;
/// The most bytes of all images. In base64 they must fit what may wait for a child to read.
const MAX_IMAGE_BYTES: u64 = 8 << 20;
/// How long a new session must be silent before it is sent its task. Nothing else in the protocol
/// tells a banner, or the end of a replayed history, from the start of an answer.
const SILENCE: Duration = Duration::from_millis(50);

/// What a request asks of the session.
pub(super) struct Wanted {
    workspace: Workspace,
    /// What it needs among all that an agent may lack.
    needs: Vec<Capability>,
    resume: Option<SessionId>,
    model: Option<String>,
    images: Vec<Image>,
    servers: Vec<acp::McpServer>,
}

impl Wanted {
    pub(super) fn by(request: &Request) -> Result<Self, RequestError> {
        if request.workspace().path().to_str().is_none() {
            return Err(RequestError::Invalid("ACP cannot name a workspace that is not UTF-8"));
        }
        let sizes = request.images().iter().filter_map(|image| image.path().metadata().ok());
        if sizes.map(|file| file.len()).sum::<u64>() > MAX_IMAGE_BYTES {
            return Err(RequestError::Invalid("an ACP agent takes at most 8 MiB of images"));
        }
        let optional = [Capability::Resume, Capability::Images, Capability::Model];
        Ok(Self {
            workspace: request.workspace().clone(),
            needs: optional.into_iter().filter(|&it| request.needs(it)).collect(),
            resume: request.resumes().map(session_id).transpose()?,
            model: request.model().map(str::to_owned),
            images: request.images().to_vec(),
            servers: request.mcp_servers().iter().map(server).collect(),
        })
    }

    fn refuse_without(&self, lacking: &[Capability]) -> Result<(), Diagnostic> {
        match lacking.iter().find(|lack| self.needs.contains(lack)) {
            Some(&lack) => Err(Diagnostic::refused(RequestError::Unsupported(lack))),
            None => Ok(()),
        }
    }
}

fn session_id(conversation: &ConversationId) -> Result<SessionId, RequestError> {
    let id = conversation.as_str().trim().strip_prefix(CONVERSATION_PREFIX);
    let id =
        id.ok_or(RequestError::Invalid("that is not the id of an ACP agent's conversation"))?;
    Ok(SessionId::new(id))
}

fn server(McpServer { name, command, args, env, .. }: &McpServer) -> acp::McpServer {
    let env = env.iter().map(|(name, value)| EnvVariable::new(name, value)).collect();
    acp::McpServer::Stdio(McpServerStdio::new(name, command).args(args.clone()).env(env))
}

/// What an agent that has answered `initialize` so does not offer.
fn lacking(hello: &InitializeResponse) -> Vec<Capability> {
    let offered = &hello.agent_capabilities;
    let steering = hello.meta.as_ref().and_then(|meta| meta.get("steering"));
    let offers = [
        (Capability::Resume, offered.load_session || offered.session_capabilities.resume.is_some()),
        (Capability::Images, offered.prompt_capabilities.image),
        (Capability::Steer, steering.is_some_and(|steering| steering["supported"] == true)),
    ];
    offers.into_iter().filter(|(_, is_offered)| !is_offered).map(|(lack, _)| lack).collect()
}

impl AcpSession {
    pub(super) async fn get_ready(&mut self) -> Result<Ready, Diagnostic> {
        let mut command = Command::new(&self.config.command);
        command.args(&self.config.args);
        let spawned = self.agent.child.spawn(command, &self.wanted.workspace).await;
        spawned.map_err(|error| self.misconfigured(error_chain(&error)))?;
        let hello = self.initialize().await?;
        let mut lacks = lacking(&hello);
        self.wanted.refuse_without(&lacks)?;
        self.read_images()?;

        self.stage = Stage::SessionStart;
        self.authenticate().await?;
        let (id, models) = self.open_session(&hello).await?;
        lacks.extend(models.is_none().then_some(Capability::Model));
        self.wanted.refuse_without(&lacks)?;
        if let Some(models) = &models {
            self.model = Some(self.choose_model(&id, models).await?);
        }
        self.await_silence().await?;
        tracing::debug!(session = %id, "the session is ready");

        let mut ready = self.agent.child.ready();
        let keeps = self.wanted.needs.contains(&Capability::Resume);
        ready.conversation =
            keeps.then(|| ConversationId::new(format!("{CONVERSATION_PREFIX}{id}")));
        ready.lacks = Capabilities::from_iter(lacks);
        ready.models = models.map(|models| models.names).unwrap_or_default();
        (self.id, self.stage) = (Some(id), Stage::Turn);
        Ok(ready)
    }

    fn misconfigured(&self, cause: String) -> Diagnostic {
        self.unknown(cause).with_class(FailureClass::Config)
    }

    async fn call<R: JsonRpcRequest>(&mut self, request: R) -> Result<R::Response, Diagnostic> {
        let result = self.call_untyped(&request).await?;
        self.typed(request.method(), result)
    }

    fn typed<R: JsonRpcResponse>(&self, method: &str, result: Value) -> Result<R, Diagnostic> {
        let reply = R::from_json(method, result);
        reply.map_err(|error| self.unknown(format!("the reply to {method} is malformed: {error}")))
    }

    async fn call_untyped(&mut self, request: &impl JsonRpcRequest) -> Result<Value, Diagnostic> {
        let (call, mut stray_lines) = (self.agent.request(request), 0);
        while stray_lines < MAX_STRAY_LINES {
            match self.agent.next_outside_a_turn().await {
                Ok(Incoming::Reply(id, reply)) if id == call => {
                    let explain = |error| self.agent.failure(self.stage, request.method(), error);
                    return reply.map_err(|error| self.advise(explain(error)));
                }
                Ok(Incoming::Malformed(cause)) => return Err(self.unknown(cause)),
                Ok(Incoming::Other | Incoming::Reply(..)) => stray_lines += 1,
                Ok(_) => {}
                Err(broken) => return Err(self.explain(broken).await),
            }
        }
        Err(self.unknown(format!("it wrote {MAX_STRAY_LINES} lines that are no ACP")))
    }

    async fn initialize(&mut self) -> Result<InitializeResponse, Diagnostic> {
        let client = Implementation::new("subagent", env!("CARGO_PKG_VERSION"));
        // Otherwise an agent puts its warnings into its messages.
        let notices = acp::ClientSessionCapabilities::new().notices(acp::NoticeCapabilities::new());
        let offered = acp::ClientCapabilities::new().session(notices);
        let hello = InitializeRequest::new(ProtocolVersion::V1)
            .client_info(client)
            .client_capabilities(offered);
        let reply = self.call(hello).await.map_err(|failure| {
            let (command, cause) = (self.config.command.display(), failure.operator_cause());
            let cause =
                format!("{command} did not answer as an ACP agent: {}", cause.unwrap_or(""));
            failure.with_cause(cause)
        })?;
        self.auth_methods = auth::AuthMethods::new(reply.auth_methods.clone());
        self.program = reply.agent_info.as_ref().map(|it| it.name.clone()).unwrap_or_default();
        match reply.protocol_version {
            ProtocolVersion::V1 => Ok(reply),
            other => Err(self.unknown(format!("the agent speaks version {other} of ACP, not 1"))),
        }
    }

    /// Sends `authenticate`, if a method was chosen.
    async fn authenticate(&mut self) -> Result<(), Diagnostic> {
        let Some(id) = self.config.auth_method.clone() else {
            return Ok(());
        };
        if !self.auth_methods.contains(&id) {
            let cause = format!("the agent does not offer the method {id:?}");
            let failure = self.diagnostic(auth::REQUIRED).with_class(FailureClass::Config);
            return Err(self.advise(failure.with_cause(cause)));
        }
        self.call(AuthenticateRequest::new(id)).await.map(drop)
    }

    fn read_images(&mut self) -> Result<(), Diagnostic> {
        for image in std::mem::take(&mut self.wanted.images) {
            let unreadable = |error| format!("cannot read {}: {error}", image.path().display());
            let bytes =
                std::fs::read(image.path()).map_err(|it| self.misconfigured(unreadable(it)))?;
            let content = ImageContent::new(STANDARD.encode(bytes), image.media_type());
            self.preface.push(ContentBlock::Image(content));
        }
        Ok(())
    }

    /// A new session or the kept one, with the models that it offers. Loading replays the history,
    /// which is passed over.
    async fn open_session(
        &mut self,
        hello: &InitializeResponse,
    ) -> Result<(SessionId, Option<Models>), Diagnostic> {
        let (folder, servers) =
            (self.wanted.workspace.path().to_owned(), self.wanted.servers.clone());
        let Some(id) = self.wanted.resume.clone() else {
            let request = NewSessionRequest::new(folder).mcp_servers(servers);
            let reply = self.call_untyped(&request).await?;
            let models = Models::of(&reply);
            let reply: acp::NewSessionResponse = self.typed("session/new", reply)?;
            return Ok((reply.session_id, models));
        };
        let reply = if hello.agent_capabilities.session_capabilities.resume.is_some() {
            self.call_untyped(&ResumeSessionRequest::new(id.clone(), folder).mcp_servers(servers))
                .await?
        } else {
            self.call_untyped(&LoadSessionRequest::new(id.clone(), folder).mcp_servers(servers))
                .await?
        };
        Ok((id, Models::of(&reply)))
    }

    /// Picks the model that was asked for, if any, and gives the name of the session's model.
    async fn choose_model(
        &mut self,
        id: &SessionId,
        models: &Models,
    ) -> Result<String, Diagnostic> {
        let Some(wanted) = &self.wanted.model else { return Ok(models.current.clone()) };
        let unknown =
            RequestError::Invalid("the agent offers no model of that name; its checkup lists them");
        let name = models.find(wanted).ok_or(Diagnostic::refused(unknown))?;
        let reply = self.call_untyped(&models.choosing(id, &name)).await?;
        match Models::of(&reply) {
            Some(now) if now.current != name => Err(self.misconfigured(format!(
                "the agent took the model {:?}, not {name:?}",
                now.current
            ))),
            _ => Ok(name),
        }
    }

    /// Passes over what the agent says unasked. The start-up limit bounds this.
    async fn await_silence(&mut self) -> Result<(), Diagnostic> {
        let mut deadline = Instant::now() + SILENCE;
        while let Ok(incoming) = timeout_at(deadline, self.agent.next_outside_a_turn()).await {
            match incoming {
                Ok(Incoming::Notification { params, .. })
                    if params["update"].get("content").is_some() =>
                {
                    deadline = Instant::now() + SILENCE;
                }
                Ok(_) => {}
                Err(broken) => return Err(self.explain(broken).await),
            }
        }
        Ok(())
    }
}
