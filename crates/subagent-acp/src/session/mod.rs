//! One agent, from `initialize` to its last prompt.

use std::sync::Arc;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::{
    AuthenticateRequest, CancelNotification, Implementation, InitializeRequest, NewSessionRequest,
    PromptRequest, PromptResponse, SessionId, StopReason,
};
use agent_client_protocol::{JsonRpcMessage, JsonRpcRequest};
use subagent_core::child::{Broken, Command, error_chain};
use subagent_core::session::{Control, Ending, Ready, Reporter, Session, Turn, async_trait};
use subagent_core::{
    CancellationToken, Diagnostic, Event, FailureClass, Notice, NoticeKind, Origin, PermissionFact,
    Remedy, Request, Workspace, category,
};

use crate::auth::{self, AuthMethods};
use crate::config::Config;
use crate::connection::{Connection, Incoming, Stage};
use crate::transcript::Transcript;

/// A program that writes this many other lines before a reply at start-up is no agent.
const MAX_STRAY_LINES: usize = 1000;

pub(crate) struct AcpSession {
    config: Arc<Config>,
    workspace: Workspace,
    /// What the agent is told before its first task.
    note: Option<String>,
    agent: Connection,
    auth_methods: AuthMethods,
    stage: Stage,
    id: Option<SessionId>,
    in_turn: bool,
    denial: Option<PermissionFact>,
}

impl AcpSession {
    pub(crate) fn new(config: Arc<Config>, request: &Request) -> Self {
        let (workspace, note) = (request.workspace().clone(), request.origin().map(Origin::note));
        let mut agent = Connection::new(config.child.clone(), config.permission);
        agent.child.set_origin(request.origin().cloned());
        let stage = Stage::Initialize;
        Self {
            config,
            workspace,
            note,
            agent,
            auth_methods: AuthMethods::default(),
            stage,
            id: None,
            in_turn: false,
            denial: None,
        }
    }

    async fn call<R: JsonRpcRequest>(&mut self, request: R) -> Result<R::Response, Diagnostic> {
        self.agent.request(&request);
        let mut stray_lines = 0;
        while stray_lines < MAX_STRAY_LINES {
            match self.agent.next().await {
                Ok(Incoming::Reply(reply)) => {
                    let reply = self.agent.decode(self.stage, request.method(), reply);
                    return reply.map_err(|failure| self.advise(failure));
                }
                Ok(Incoming::Malformed(cause)) => return Err(self.unknown(cause)),
                Ok(Incoming::Other) => stray_lines += 1,
                Ok(_) => {}
                Err(broken) => return Err(self.explain(broken).await),
            }
        }
        Err(self.unknown(format!("it wrote {MAX_STRAY_LINES} lines that are no ACP")))
    }

    async fn initialize(&mut self) -> Result<(), Diagnostic> {
        let client = Implementation::new("subagent", env!("CARGO_PKG_VERSION"));
        let hello = InitializeRequest::new(ProtocolVersion::V1).client_info(client);
        let reply = self.call(hello).await.map_err(|failure| {
            let (command, cause) = (self.config.command.display(), failure.operator_cause());
            let cause =
                format!("{command} did not answer as an ACP agent: {}", cause.unwrap_or(""));
            failure.with_cause(cause)
        })?;
        self.auth_methods = AuthMethods::new(reply.auth_methods);
        match reply.protocol_version {
            ProtocolVersion::V1 => Ok(()),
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

    /// Adds the next step to a failure to authenticate. Any other failure stays as it is.
    fn advise(&self, failure: Diagnostic) -> Diagnostic {
        if failure.category() != auth::REQUIRED {
            return failure;
        }
        let cause = self.auth_methods.with_next_step(failure.operator_cause().unwrap_or(""));
        failure.with_cause(self.config.child.mask(&cause))
    }

    fn interrupt(&mut self) {
        if let Some(id) = self.id.clone().filter(|_| self.in_turn) {
            self.agent.interrupted = true;
            self.agent.notify(&CancelNotification::new(id));
        }
    }

    fn ending(&self, reason: StopReason) -> Ending {
        let because = |category| self.diagnostic(category).with_cause("the agent said so");
        match reason {
            StopReason::EndTurn => Ending::Completed,
            StopReason::Cancelled => Ending::Interrupted,
            StopReason::MaxTokens => Ending::MaxTokens(because("max-tokens")),
            StopReason::Refusal => Ending::Refusal(because("refusal")),
            StopReason::MaxTurnRequests => {
                Ending::Failed(because("max-turn-requests").with_class(FailureClass::Task))
            }
            other => Ending::Failed(self.unknown(format!("the turn ended as {other:?}"))),
        }
    }

    async fn explain(&mut self, broken: Broken) -> Diagnostic {
        let diagnostic = match broken {
            Broken::Exited(_) if self.in_turn => {
                Stage::Process.diagnostic(category::PROCESS_EXIT).with_permission(self.denial)
            }
            _ => self.diagnostic(category::UNKNOWN),
        };
        self.agent.child.explain(broken, diagnostic).await
    }

    fn unknown(&self, cause: impl AsRef<str>) -> Diagnostic {
        self.diagnostic(category::UNKNOWN).with_cause(self.config.child.mask(cause.as_ref()))
    }
}

#[async_trait]
impl Session for AcpSession {
    async fn open(&mut self) -> Result<Ready, Diagnostic> {
        let mut command = Command::new(&self.config.command);
        command.args(&self.config.args);
        let spawned = self.agent.child.spawn(command, &self.workspace).await;
        spawned
            .map_err(|error| self.unknown(error_chain(&error)).with_class(FailureClass::Config))?;
        self.initialize().await?;

        self.stage = Stage::SessionStart;
        self.authenticate().await?;
        let id = self.call(NewSessionRequest::new(self.workspace.path())).await?.session_id;
        tracing::debug!(session = %id, "the session is ready");
        (self.id, self.stage) = (Some(id), Stage::Turn);
        Ok(self.agent.child.ready())
    }

    async fn turn(&mut self, Turn { input, reporter, mut controls, .. }: Turn) -> Ending {
        let Some(id) = self.id.clone() else {
            return Ending::Lost(self.unknown("the session was not opened"));
        };
        let prompt = PromptRequest::new(
            id.clone(),
            self.note.take().into_iter().chain(input).map(Into::into).collect(),
        );
        self.agent.request(&prompt);
        (self.in_turn, self.agent.interrupted, self.denial) = (true, false, None);

        let mut transcript = Transcript::new(id, &reporter);
        let reply = loop {
            let incoming = tokio::select! {
                incoming = self.agent.next() => incoming,
                Control::Interrupt = controls.next() => {
                    self.interrupt();
                    continue;
                }
            };
            match incoming {
                Ok(Incoming::Reply(reply)) => break reply,
                Ok(Incoming::Notification { method, params }) => {
                    if let Err(cause) = transcript.read(&method, &params) {
                        return Ending::Lost(self.unknown(cause));
                    }
                }
                Ok(Incoming::Ruled(ruling)) => {
                    let (request, allowed) = (ruling.request, ruling.allowed);
                    reporter.event(Event::permission(request, allowed));
                    if !allowed {
                        let detail = format!("the agent was denied: {request}");
                        let notice = Notice::new(NoticeKind::AgentRefused, detail);
                        reporter.notice(notice.with_remedy(Remedy::AllowMore));
                        transcript.silenced = true;
                        self.denial = Some(self.config.permission.denial(request));
                    }
                }
                Ok(Incoming::Malformed(cause)) => return Ending::Lost(self.unknown(cause)),
                Ok(Incoming::Other) => {}
                Err(broken) => return Ending::Lost(self.explain(broken).await),
            }
        };
        self.in_turn = false;
        match self.agent.decode::<PromptResponse>(Stage::Turn, prompt.method(), reply) {
            // What it said before it was stopped is an announcement, not an answer.
            Ok(response) if response.stop_reason == StopReason::EndTurn && transcript.silenced => {
                Ending::Failed(self.unknown("the agent gave up when a permission was denied"))
            }
            Ok(response) => self.ending(response.stop_reason),
            Err(failure) => Ending::Failed(self.advise(failure).with_permission(self.denial)),
        }
    }

    /// What the agent says between turns is no part of the next answer, and nothing is allowed.
    async fn idle(&mut self, _: &Reporter) -> Diagnostic {
        self.agent.interrupted = true;
        loop {
            if let Err(broken) = self.agent.next().await {
                return self.explain(broken).await;
            }
        }
    }

    async fn close(&mut self, hurry: &CancellationToken) -> Result<(), Diagnostic> {
        self.interrupt();
        let failure = Stage::Teardown.diagnostic(category::UNKNOWN);
        self.agent.child.stop(hurry).await.map_err(|error| failure.with_cause(error_chain(&error)))
    }

    fn diagnostic(&self, category: &'static str) -> Diagnostic {
        self.stage.diagnostic(category).with_permission(self.denial)
    }
}
