//! One `codex app-server` process, and the calls made to it before a turn.

use std::time::Duration;

use codex_appserver_proto::types::{ClientInfo, InitializeCapabilities, InitializeParams};
use codex_appserver_proto::{
    ClientMethod, ClientNotification, Frame, RequestId, decode_response, encode,
};
use subagent_core::child::{Child, Command, error_chain};
use subagent_core::{CancellationToken, Diagnostic, FailureClass, Workspace, category};

use crate::config::{Config, Program};
use crate::failure::Stage;
use crate::home;
use crate::permission::{Denial, StderrDenials};
use crate::replies::{Question, encoded};

/// Notifications that no run reads, and that are no sign of progress either.
const UNHEARD: [&str; 6] = [
    "mcpServer/startupStatus/updated",
    "remoteControl/status/changed",
    "serverRequest/resolved",
    "thread/started",
    "thread/status/changed",
    "turn/diff/updated",
];

/// Notifications of partial text. They come in floods, and matter only to events and to the idle limit.
const DELTAS: [&str; 6] = [
    "item/agentMessage/delta",
    "item/commandExecution/outputDelta",
    "item/fileChange/outputDelta",
    "item/plan/delta",
    "item/reasoning/summaryTextDelta",
    "item/reasoning/textDelta",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Listening {
    ToDeltas,
    ToItemsOnly,
}

/// The last words of a Codex that lost a race. App-servers that start together on a new `CODEX_HOME` race to create its database, and the
/// losers exit with this. Nothing was asked of them yet, so starting again is safe.
const LOST_START_RACE: &str = "failed to initialize sqlite state runtime";
const START_ATTEMPTS: u64 = 12;

/// Numbers our requests. Codex numbers its own apart, so the two may collide.
#[derive(Debug, Clone, Default)]
pub(crate) struct Calls(i64);

impl Calls {
    pub(crate) fn encode(&mut self, params: &impl ClientMethod) -> (RequestId, Vec<u8>) {
        self.0 += 1;
        let id = RequestId::Integer(self.0);
        let line = encoded(encode::request(&id, params));
        (id, line)
    }
}

#[derive(Debug)]
pub(crate) struct Connection {
    pub(crate) child: Child,
    pub(crate) calls: Calls,
    pub(crate) stderr_denials: StderrDenials,
    /// The latest request that was refused during a call.
    pub(crate) denial: Option<Denial>,
    /// How Codex introduced itself.
    pub(crate) user_agent: String,
    listening: Listening,
}

impl Connection {
    /// Starts nothing yet.
    pub(crate) fn new(config: &Config, listening: Listening) -> Self {
        Self {
            child: Child::new(home::anchored(&config.child)),
            calls: Calls::default(),
            stderr_denials: StderrDenials::default(),
            denial: None,
            user_agent: String::new(),
            listening,
        }
    }

    /// Starts Codex and shakes hands.
    pub(crate) async fn open(
        &mut self,
        config: &Config,
        workspace: &Workspace,
    ) -> Result<(), Diagnostic> {
        let mut attempt = 1;
        loop {
            self.spawn(config, workspace).await?;
            match self.initialize().await {
                Err(failure) if attempt < START_ATTEMPTS && self.lost_start_race(&failure) => {
                    tracing::debug!(attempt, "lost the race for a new CODEX_HOME");
                    let pause = Duration::from_millis(fastrand::u64(10..60 * attempt));
                    tokio::time::sleep(pause).await;
                    attempt += 1;
                }
                outcome => return outcome,
            }
        }
    }

    fn lost_start_race(&self, failure: &Diagnostic) -> bool {
        // A very short key is masked within these words too.
        let words = self.child.settings().mask(LOST_START_RACE);
        failure.exit_code().is_some()
            && failure.operator_cause().is_some_and(|cause| cause.contains(&words))
    }

    async fn spawn(&mut self, config: &Config, workspace: &Workspace) -> Result<(), Diagnostic> {
        let Program { path, script } = config.program()?;
        let mut command = Command::new(path);
        command.args(script);
        command.args(["app-server", "--stdio"]).inspect_stderr(self.stderr_denials.scanner());
        // As the `cwd` parameter of a request, the workspace would become a trusted project.
        let spawned = self.child.spawn(command, workspace).await;
        spawned.map_err(|error| {
            Stage::Initialize.unknown(error_chain(&error)).with_class(FailureClass::Config)
        })
    }

    async fn initialize(&mut self) -> Result<(), Diagnostic> {
        let mut capabilities = InitializeCapabilities::default();
        let deltas = DELTAS.into_iter().filter(|_| self.listening == Listening::ToItemsOnly);
        let unheard = UNHEARD.into_iter().chain(deltas).map(str::to_owned);
        capabilities.opt_out_notification_methods = Some(unheard.collect());
        let client = ClientInfo::new("subagent".to_owned(), env!("CARGO_PKG_VERSION").to_owned());
        let mut params = InitializeParams::new(client);
        params.capabilities = Some(capabilities);
        self.user_agent = self.call(Stage::Initialize, &params).await?.user_agent;
        self.child.send(&encoded(encode::notification(&ClientNotification::Initialized)));
        Ok(())
    }

    /// Sends a request and waits for its reply, refusing whatever Codex asks meanwhile.
    pub(crate) async fn call<M: ClientMethod>(
        &mut self,
        stage: Stage,
        params: &M,
    ) -> Result<M::Response, Diagnostic> {
        let (ours, line) = self.calls.encode(params);
        self.child.send(&line);
        let cause = loop {
            let line = match self.child.recv().await {
                Ok(line) => line,
                Err(broken) => {
                    let diagnostic = stage.diagnostic(category::UNKNOWN);
                    return Err(self.child.explain(broken, diagnostic).await);
                }
            };
            match Frame::parse(line) {
                Ok(Frame::Response { id, result }) if id == ours => {
                    match decode_response::<M>(result) {
                        Ok(response) => return Ok(response),
                        Err(error) => break error_chain(&error),
                    }
                }
                // Before a turn, all that Codex can refuse is its settings or our options.
                Ok(Frame::Error { id, error }) if id == ours => {
                    let cause = self.child.settings().mask(&error.message);
                    return Err(stage.unknown(cause).with_class(FailureClass::Config));
                }
                Ok(Frame::Request { id, method, params }) => {
                    match Question::decode(id, &method, params).and_then(Question::refuse) {
                        Ok((reply, denial)) => {
                            self.child.send(&reply);
                            self.denial = Some(denial);
                        }
                        Err(unanswerable) => {
                            self.child.send(&unanswerable.line);
                            break unanswerable.cause;
                        }
                    }
                }
                Ok(_) => {}
                Err(_) => tracing::warn!(bytes = line.len(), "skipped a line that is no frame"),
            }
        };
        Err(stage.unknown(self.child.settings().mask(&cause)))
    }

    pub(crate) async fn close(&mut self, hurry: &CancellationToken) -> Result<(), Diagnostic> {
        self.child.stop(hurry).await.map_err(|error| Stage::Teardown.unknown(error_chain(&error)))
    }
}
