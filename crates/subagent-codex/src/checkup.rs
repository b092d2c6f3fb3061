//! Finding out, without a model, whether a run could work.

use std::sync::Arc;
use std::time::Duration;

use codex_appserver_proto::types::{CommandExecParams, GetAccountParams, SandboxPolicy};
use subagent_core::child::Containment;
use subagent_core::{
    CancellationToken, Diagnostic, Notice, Remedy, Request, Sandbox, Workspace, category,
};
use tokio::time::timeout;

use crate::CodexProvider;
use crate::config::Config;
use crate::connection::{Connection, Listening};
use crate::failure::Stage;
use crate::thread::{OpenThread, ThreadPlan};
use crate::user_config::{UserConfig, is_in_dotenv, withheld_variables};

const LIMIT: Duration = Duration::from_secs(60);
const UNCHECKED: &str = "not checked, since the settings do not load";
const HARMLESS_COMMAND: [&str; 3] =
    if cfg!(windows) { ["cmd", "/c", "exit"] } else { ["/bin/sh", "-c", "exit"] };

/// A few words on what was found, or a failure with its cause and remedy. Both are for the operator.
pub type Finding = Result<String, Diagnostic>;

/// What [`CodexProvider::checkup`] found.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Checkup {
    /// The version that Codex reports.
    pub version: String,
    /// What held its processes.
    pub containment: Option<Containment>,
    /// Whether its own settings load, and the model that they choose.
    pub config: Finding,
    /// Whether it is logged in, if it has to be.
    pub account: Finding,
    /// Whether the key that its model provider names reaches it.
    pub key: Finding,
    /// Whether its read-only sandbox can run a command.
    pub sandbox: Finding,
    /// What the provider's mode lets it do in this workspace.
    pub permissions: Finding,
    /// The notices that a run would start with.
    pub notices: Vec<Notice>,
    /// The names of the host's variables that the scrub keeps from it.
    pub withheld: Vec<String>,
}

impl CodexProvider {
    /// Starts Codex and examines its set-up, within a minute. Its MCP servers are started, but no
    /// model is called, and so no credential is tried. Dropping the future kills Codex.
    ///
    /// # Errors
    ///
    /// If Codex does not start, answer or stop.
    pub async fn checkup(&self, workspace: &Workspace) -> Result<Checkup, Diagnostic> {
        let mut codex = Connection::new(&self.config, Listening::ToItemsOnly);
        let examining = timeout(LIMIT, async {
            codex.open(&self.config, workspace).await?;
            Ok(examine(&mut codex, &self.config, workspace).await)
        });
        let checkup = examining.await.unwrap_or_else(|_| {
            let late = Stage::Initialize.diagnostic(category::TIMEOUT);
            Err(late.with_cause(format!("no answer within {LIMIT:?}")))
        });
        let closed = codex.close(&CancellationToken::new()).await;
        checkup.and_then(|checkup| closed.map(|()| checkup))
    }
}

async fn examine(codex: &mut Connection, config: &Arc<Config>, workspace: &Workspace) -> Checkup {
    let user = UserConfig::read(codex, config, Stage::Initialize).await;
    let mut checkup = Checkup {
        version: codex.version().to_owned(),
        containment: codex.child.ready().containment,
        config: user.as_ref().map_err(Clone::clone).map(|user| {
            match user.get(&["model"]).as_str() {
                Some(model) => format!("loads, with the model {model}"),
                None => "loads, with Codex's default model".to_owned(),
            }
        }),
        account: Ok(UNCHECKED.to_owned()),
        key: Ok(UNCHECKED.to_owned()),
        sandbox: sandbox(codex).await,
        permissions: Ok(UNCHECKED.to_owned()),
        notices: Vec::new(),
        withheld: withheld_variables(config),
    };
    // With settings that do not load, Codex answers from its defaults, which would mislead.
    let Ok(user) = user else { return checkup };
    checkup.key = key(config, &user);
    checkup.account = account(codex).await;
    match open_thread(codex, config, workspace).await {
        Ok(thread) => {
            checkup.permissions = Ok(permissions(config, &thread));
            checkup.notices = thread.notices;
        }
        Err(failure) => checkup.permissions = Err(failure),
    }
    checkup
}

async fn open_thread(
    codex: &mut Connection,
    config: &Arc<Config>,
    workspace: &Workspace,
) -> Result<OpenThread, Diagnostic> {
    let plan = ThreadPlan::new(Arc::clone(config), &Request::new("Unsent.", workspace.clone()));
    plan.map_err(Diagnostic::refused)?.open(codex).await
}

fn permissions(config: &Config, thread: &OpenThread) -> String {
    let (mode, sandbox) = (config.mode, thread.sandbox);
    let writing = match sandbox {
        Sandbox::ReadOnly => "cannot write",
        Sandbox::WorkspaceWrite => "can write in this workspace",
        _ => "can write anywhere",
    };
    let network = if thread.confinement.network { "no network" } else { "with the network" };
    let mut words = format!("mode {mode}, sandbox {sandbox}: commands {writing}, {network}");
    if !mode.is_strict() && sandbox != Sandbox::FullAccess {
        words += "; one that a saved rule allows has no sandbox";
    }
    words
}

fn key(config: &Config, user: &UserConfig) -> Finding {
    match user.model_provider()["env_key"].as_str() {
        None => Ok("the settings name none".to_owned()),
        Some(name) if config.child.var(name).is_some_and(|key| !key.is_empty()) => {
            Ok(format!("{name} is passed"))
        }
        Some(name) if is_in_dotenv(config, name) => Ok(format!("{name} is in Codex's .env")),
        Some(name) => Err(failure(&format!("{name} does not reach Codex"))
            .with_remedy(Some(Remedy::PassEnv(name.to_owned())))),
    }
}

async fn account(codex: &mut Connection) -> Finding {
    let reply = codex.call(Stage::Initialize, &GetAccountParams::default()).await?;
    match reply.account {
        Some(account) => Ok(format!("logged in ({})", account.tag().unwrap_or("another way"))),
        None if !reply.requires_openai_auth => Ok("the model provider needs no login".to_owned()),
        None => Err(failure("not logged in").with_remedy(Some(Remedy::LogIn))),
    }
}

pub(crate) async fn sandbox(codex: &mut Connection) -> Finding {
    let mut params = CommandExecParams::new(HARMLESS_COMMAND.map(str::to_owned).into());
    params.sandbox_policy = Some(SandboxPolicy::ReadOnly(Default::default()));
    let reply = codex.call(Stage::Initialize, &params).await?;
    match reply.exit_code {
        0 => Ok("runs a command".to_owned()),
        code => Err(failure(
            &codex.child.settings().mask(&format!("exit code {code}: {}", reply.stderr.trim())),
        )),
    }
}

fn failure(cause: &str) -> Diagnostic {
    Stage::Initialize.unknown(cause)
}
