//! Finding out, without a model, whether a run could work.

use std::time::Duration;

use codex_appserver_proto::types::{
    CommandExecParams, ConfigReadParams, GetAccountParams, SandboxPolicy,
};
use subagent_core::child::{Containment, Settings};
use subagent_core::{CancellationToken, Diagnostic, Remedy, Workspace, category};
use tokio::time::timeout;

use crate::connection::{Connection, Listening};
use crate::failure::Stage;
use crate::{CodexProvider, home};

const LIMIT: Duration = Duration::from_secs(60);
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
}

impl CodexProvider {
    /// Starts Codex and examines its set-up, within a minute. No thread is started, no model is
    /// called, and so no credential is tried. Dropping the future kills Codex.
    ///
    /// # Errors
    ///
    /// If Codex does not start, answer or stop.
    pub async fn checkup(&self, workspace: &Workspace) -> Result<Checkup, Diagnostic> {
        let mut codex = Connection::new(&self.config, Listening::ToItemsOnly);
        let examining = timeout(LIMIT, async {
            codex.open(&self.config, workspace).await?;
            Ok(examine(&mut codex).await)
        });
        let checkup = examining.await.unwrap_or_else(|_| {
            let late = Stage::Initialize.diagnostic(category::TIMEOUT);
            Err(late.with_cause(format!("no answer within {LIMIT:?}")))
        });
        let closed = codex.close(&CancellationToken::new()).await;
        checkup.and_then(|checkup| closed.map(|()| checkup))
    }
}

async fn examine(codex: &mut Connection) -> Checkup {
    let config = codex.call(Stage::Initialize, &ConfigReadParams::default()).await;
    let config = config.map(|reply| reply.config);
    let key_name = config.as_ref().ok().and_then(|config| {
        let provider = config.extra.get("model_providers")?.get(config.model_provider.as_ref()?)?;
        provider.get("env_key")?.as_str()
    });
    let key = match key_name {
        None => Ok("the settings name none".to_owned()),
        Some(name) if codex.child.settings().var(name).is_some_and(|key| !key.is_empty()) => {
            Ok(format!("{name} is passed"))
        }
        Some(name) if is_in_dotenv(codex.child.settings(), name) => {
            Ok(format!("{name} is in Codex's .env"))
        }
        Some(name) => Err(failure(&format!("{name} does not reach Codex"))
            .with_remedy(Some(Remedy::PassEnv(name.to_owned())))),
    };
    // The user agent reads `CLIENT/VERSION (platform) ...`.
    let version = codex.user_agent.split(['/', ' ']).nth(1).unwrap_or("of unknown version");
    Checkup {
        version: version.to_owned(),
        containment: codex.child.ready().containment,
        key,
        config: config.map(|config| match config.model {
            Some(model) => format!("loads, with the model {model}"),
            None => "loads, with Codex's default model".to_owned(),
        }),
        account: account(codex).await,
        sandbox: sandbox(codex).await,
    }
}

fn is_in_dotenv(settings: &Settings, name: &str) -> bool {
    let file =
        home::codex_home(settings).and_then(|home| std::fs::read_to_string(home.join(".env")).ok());
    file.unwrap_or_default()
        .lines()
        .filter_map(|line| line.split_once('='))
        .any(|(key, _)| key.split_whitespace().filter(|&word| word != "export").eq([name]))
}

async fn account(codex: &mut Connection) -> Finding {
    let reply = codex.call(Stage::Initialize, &GetAccountParams::default()).await?;
    match reply.account {
        Some(account) => Ok(format!("logged in ({})", account.tag().unwrap_or("another way"))),
        None if !reply.requires_openai_auth => Ok("the model provider needs no login".to_owned()),
        None => Err(failure("not logged in").with_remedy(Some(Remedy::LogIn))),
    }
}

async fn sandbox(codex: &mut Connection) -> Finding {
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
