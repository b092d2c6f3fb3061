//! One `codex app-server` process, and the calls made to it before a turn.

use std::time::Duration;

use codex_appserver_proto::types::{ClientInfo, InitializeCapabilities, InitializeParams};
use codex_appserver_proto::{
    ClientMethod, ClientNotification, Frame, RequestId, decode_response, encode,
};
use subagent_core::child::{Broken, Child, Command, error_chain};
use subagent_core::json::shortened;
use subagent_core::{CancellationToken, Diagnostic, FailureClass, Workspace, category};

use crate::config::{Config, Program};
use crate::failure::{self, Stage};
use crate::index_lock::IndexLock;
use crate::notices::Startup;
use crate::permission::{Denial, LOG_VARIABLE, StderrDenials, log_filter};
use crate::replies::{Question, encoded};
use crate::snapshots::Snapshots;
use crate::turn::RAW_RESPONSE;
use crate::{home, login, teardown};

const CLIENT_NAME: &str = "subagent";

/// Notifications that no run reads, and that are no sign of progress either.
const UNHEARD: [&str; 5] = [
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
    /// To deltas, and to the usage of each response.
    ForAReview,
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
    user_agent: String,
    pub(crate) startup: Startup,
    pub(crate) snapshots: Snapshots,
    listening: Listening,
    index_lock: IndexLock,
}

impl Connection {
    /// Starts nothing yet.
    pub(crate) fn new(config: &Config, listening: Listening) -> Self {
        let mut settings = home::anchored(&config.child);
        settings.set_env(LOG_VARIABLE, log_filter(&config.child));
        let snapshots = Snapshots::marking(&mut settings);
        Self {
            child: Child::new(settings),
            calls: Calls::default(),
            stderr_denials: StderrDenials::default(),
            denial: None,
            user_agent: String::new(),
            startup: Startup::default(),
            snapshots,
            listening,
            index_lock: IndexLock::default(),
        }
    }

    /// Starts Codex and shakes hands. One that needs the key that was passed is started again, so
    /// that it can take the key without storing it.
    pub(crate) async fn open(
        &mut self,
        config: &Config,
        workspace: &Workspace,
    ) -> Result<(), Diagnostic> {
        self.start(config, workspace, None).await?;
        let Some(key) = login::needed_key(self).await? else { return Ok(()) };
        self.close(&CancellationToken::new()).await?;
        self.start(config, workspace, Some(login::IN_MEMORY)).await?;
        login::with_key(self, key).await
    }

    async fn start(
        &mut self,
        config: &Config,
        workspace: &Workspace,
        last_override: Option<&str>,
    ) -> Result<(), Diagnostic> {
        let mut attempt = 1;
        loop {
            self.spawn(config, workspace, last_override).await?;
            let (lock, settings) = (self.index_lock.clone(), self.child.settings().clone());
            match lock.guard(settings, self.initialize()).await {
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

    async fn spawn(
        &mut self,
        config: &Config,
        workspace: &Workspace,
        last_override: Option<&str>,
    ) -> Result<(), Diagnostic> {
        let Program { path, script } = config.program()?;
        let mut command = Command::new(path);
        command.args(script);
        let scanner = self.index_lock.scanner(self.stderr_denials.scanner());
        command.args(["app-server", "--stdio"]).inspect_stderr(scanner);
        for pair in config.overrides.0.iter().map(String::as_str).chain(last_override) {
            command.arg(format!("--config={pair}"));
        }
        // As the `cwd` parameter of a request, the workspace would become a trusted project.
        let spawned = self.child.spawn(command, workspace).await;
        spawned.map_err(|error| {
            Stage::Initialize.unknown(error_chain(&error)).with_class(FailureClass::Config)
        })
    }

    async fn initialize(&mut self) -> Result<(), Diagnostic> {
        let mut capabilities = InitializeCapabilities::default();
        let deltas = DELTAS.into_iter().filter(|_| self.listening == Listening::ToItemsOnly);
        let responses = (self.listening != Listening::ForAReview).then_some(RAW_RESPONSE);
        let unheard = responses.into_iter().chain(UNHEARD).chain(deltas).map(str::to_owned);
        capabilities.opt_out_notification_methods = Some(unheard.collect());
        capabilities.experimental_api = Some(true);
        let client = ClientInfo::new(CLIENT_NAME.to_owned(), env!("CARGO_PKG_VERSION").to_owned());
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
        loop {
            let line = match self.child.recv().await {
                Ok(line) => shortened(line),
                Err(broken) => return Err(self.explain(stage, broken).await),
            };
            match Frame::parse(&line) {
                Ok(Frame::Response { id, result }) if id == ours => {
                    let response = decode_response::<M>(result);
                    return response.map_err(|error| self.unknown(stage, &error_chain(&error)));
                }
                Ok(Frame::Error { id, error }) if id == ours => {
                    let cause = self.child.settings().mask(&error.message);
                    return Err(failure::of_refused_call(stage, &cause, self.version()));
                }
                _ => {
                    let line = line.to_vec();
                    self.overhear(stage, &line)?;
                }
            }
        }
    }

    /// Handles one line while no call is open. Cancel-safe.
    pub(crate) async fn listen(&mut self, stage: Stage) -> Result<(), Diagnostic> {
        match self.child.recv().await.map(<[u8]>::to_vec) {
            Ok(line) => self.overhear(stage, &line),
            Err(broken) => Err(self.explain(stage, broken).await),
        }
    }

    /// Handles a line that is no reply of ours: a request is refused, and a notification noted.
    fn overhear(&mut self, stage: Stage, line: &[u8]) -> Result<(), Diagnostic> {
        match Frame::parse(&shortened(line)) {
            Ok(Frame::Request { id, method, params }) => {
                match Question::decode(id, &method, params).and_then(Question::refuse) {
                    Ok((reply, denial)) => {
                        self.child.send(&reply);
                        self.denial = Some(denial);
                    }
                    Err(unanswerable) => {
                        self.child.send(&unanswerable.line);
                        return Err(self.unknown(stage, &unanswerable.cause));
                    }
                }
            }
            Ok(Frame::Notification { method, params }) => {
                self.startup.hear(&method, params, self.child.settings());
            }
            Ok(_) => {}
            Err(_) => tracing::warn!(bytes = line.len(), "skipped a line that is no frame"),
        }
        Ok(())
    }

    async fn explain(&mut self, stage: Stage, broken: Broken) -> Diagnostic {
        self.child.explain(broken, stage.diagnostic(category::UNKNOWN)).await
    }

    fn unknown(&self, stage: Stage, cause: &str) -> Diagnostic {
        stage.unknown(self.child.settings().mask(cause))
    }

    /// The version that Codex gave in its user agent, which reads `CLIENT/VERSION (platform) ...`.
    pub(crate) fn version(&self) -> &str {
        self.user_agent.split(['/', ' ']).nth(1).unwrap_or("of unknown version")
    }

    /// Whether to ask for experimental fields: only Codex itself has them, and it shows itself by
    /// taking our name for its user agent.
    pub(crate) fn offers_raw_events(&self) -> bool {
        self.user_agent.starts_with(CLIENT_NAME)
    }

    pub(crate) async fn close(&mut self, hurry: &CancellationToken) -> Result<(), Diagnostic> {
        // A Codex that waits for the index is not the one that builds it.
        let step = if self.user_agent.is_empty() && !self.index_lock.is_awaited() {
            teardown::when_starting(self.child.settings())
        } else {
            teardown::WHEN_READY
        };
        let stopped = self.child.stop_after(step, hurry).await;
        self.snapshots.remove();
        stopped.map_err(|error| Stage::Teardown.unknown(error_chain(&error)))
    }
}
