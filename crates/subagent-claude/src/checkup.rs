//! Finding out, without a model, whether a run could work.

use std::sync::Arc;
use std::time::Duration;

use subagent_core::child::{Containment, FirstStep, Settings};
use subagent_core::{
    CancellationToken, Diagnostic, FailureClass, Notice, Request, Workspace, category,
};
use tokio::time::timeout;

use crate::ClaudeProvider;
use crate::connection::{Connection, Opened};
use crate::failure::{Stage, login_remedy};
use crate::plan::Plan;
use crate::wire::Account;

const LIMIT: Duration = Duration::from_secs(60);

/// What [`ClaudeProvider::checkup`] found. All of it is for the operator.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Checkup {
    /// The version that Claude Code reports.
    pub version: String,
    /// What held its processes.
    pub containment: Option<Containment>,
    /// Where its credential comes from, or that it has none.
    pub account: Result<String, Diagnostic>,
    /// The mode, and the tools that it has in this workspace.
    pub permissions: String,
    /// The notices that a run would start with.
    pub notices: Vec<Notice>,
}

impl ClaudeProvider {
    /// Starts Claude Code as a run would and examines its set-up, within a minute. No model is
    /// called, and so no credential is tried. Dropping the future kills it.
    ///
    /// # Errors
    ///
    /// If it does not start, answer or stop, is too old, or would not keep the mode.
    pub async fn checkup(&self, workspace: &Workspace) -> Result<Checkup, Diagnostic> {
        let request = Request::new("Unsent.", workspace.clone());
        let mut plan = Plan::new(Arc::clone(&self.0), &request).map_err(Diagnostic::refused)?;
        let mut claude = Connection::new(&plan);
        let opened = timeout(LIMIT, claude.open(&mut plan)).await.unwrap_or_else(|_| {
            let late = Stage::Initialize.diagnostic(category::TIMEOUT);
            Err(late.with_cause(format!("no answer within {LIMIT:?}")))
        });
        let containment = claude.child.ready().containment;
        let closed = claude.close(FirstStep::None, &CancellationToken::new()).await;
        let Opened { hello, notices } = opened?;
        closed?;
        Ok(Checkup {
            version: hello.claude_code_version,
            containment,
            account: account(hello.account, &self.0.child),
            permissions: format!("mode {}, with the tools {}", plan.mode, plan.tools().join(", ")),
            notices,
        })
    }
}

fn account(account: Account, settings: &Settings) -> Result<String, Diagnostic> {
    let Account { token_source, api_key_source, subscription_type, api_provider } = account;
    let cloud = api_provider.filter(|provider| provider != "firstParty");
    let mut sources =
        [cloud, api_key_source, token_source, subscription_type].into_iter().flatten();
    match sources.find(|source| source != "none") {
        Some(source) => Ok(format!("has a credential ({source})")),
        None => Err(Stage::Initialize
            .unknown("not logged in")
            .with_class(FailureClass::Auth)
            .with_remedy(Some(login_remedy(settings)))),
    }
}
