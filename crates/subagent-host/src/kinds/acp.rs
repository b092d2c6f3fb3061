//! Providers of the kind `acp`: any agent that speaks the Agent Client Protocol.

use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use subagent_acp::AcpProvider;
use subagent_core::session::{Ready, async_trait};
use subagent_core::{CancellationToken, Provider, Request, category};
use tokio::time::timeout;

use super::{AgentError, Kind, Launch, Overrides, RowEnv};
use crate::rights::{Approvals, Rights, Writing};
use crate::{Check, Grace};

/// Any agent that speaks the Agent Client Protocol.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct AcpSettings {
    /// Kind acp, required: the agent's program, as a name on PATH or an absolute path.
    command: PathBuf,
    /// Kind acp: its arguments.
    #[serde(default)]
    args: Vec<String>,
    /// Kind acp: the answer to its requests for permission. The default is reject.
    permission: Option<Permission>,
    /// Kind acp: the id of the method to authenticate with before each session. The default is none.
    auth_method: Option<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Permission {
    Reject,
    Allow,
    Ask,
}

impl AcpSettings {
    /// Of the modes, only `ask` has a meaning for an agent whose sandbox is its own affair.
    fn permission(&self, overrides: &Overrides) -> Result<Permission, AgentError> {
        match overrides.permission_mode.as_deref() {
            None => Ok(self.permission.unwrap_or(Permission::Reject)),
            Some("ask") => Ok(Permission::Ask),
            Some(_) => {
                let key = "permissionMode".to_owned();
                Err(AgentError::ForeignKey { key, owner: "codex or claude", kind: "acp" })
            }
        }
    }
}

#[async_trait]
impl Kind for AcpSettings {
    fn build(&self, launch: &Launch<'_>) -> Result<Arc<dyn Provider>, AgentError> {
        let Self { command, args, permission: _, auth_method } = self;
        let mut builder = AcpProvider::builder(command)
            .name(launch.name)
            .args(args)
            .envs(launch.env.clone())
            .stderr(launch.overrides.stderr.clone())
            .permission(match self.permission(launch.overrides)? {
                Permission::Allow => subagent_acp::Permission::Allow,
                Permission::Ask => subagent_acp::Permission::Ask,
                Permission::Reject => subagent_acp::Permission::Reject,
            });
        if let Some(id) = auth_method {
            builder = builder.auth_method(id);
        }
        if let Some(Grace(grace)) = launch.dispose_grace {
            builder = builder.dispose_grace(grace);
        }
        Ok(Arc::new(builder.build().map_err(|error| AgentError::Settings(error.into()))?))
    }

    fn keys(&self) -> Option<serde_json::Value> {
        serde_json::to_value(self).ok()
    }

    /// The widest rights, since nothing makes an ACP agent ask before it writes.
    fn rights(&self, overrides: &Overrides, _: &RowEnv) -> Result<Rights, AgentError> {
        let approvals = match self.permission(overrides)? {
            Permission::Allow => Approvals::Automatic,
            Permission::Ask => Approvals::Operator,
            Permission::Reject => Approvals::Nobody,
        };
        Ok(Rights::new(Writing::Uncertain, approvals))
    }

    fn arguments(&self, _: &Launch<'_>) -> Vec<String> {
        self.args.clone()
    }

    /// Opens a session and closes it. Without a turn, it never reaches a model.
    async fn check(
        &self,
        launch: &Launch<'_>,
        request: &Request,
    ) -> Result<Vec<Check>, AgentError> {
        let session = self.build(launch)?.session(request);
        let mut session = session.map_err(|error| AgentError::Settings(error.into()))?;
        let ready = timeout(request.startup_timeout(), session.open()).await;
        let ready = ready.unwrap_or_else(|_| Err(session.diagnostic(category::TIMEOUT)));
        let ready = session.close(&CancellationToken::new()).await.and(ready);

        let mut checks = Vec::new();
        if let Ok(ready) = &ready {
            checks.push(Check::of_containment(ready.containment));
        }
        let advice = "check command and args, and log in with the agent's own command";
        checks.push(Check::of("agent", ready.map(in_words), advice));
        Ok(checks)
    }
}

fn in_words(ready: Ready) -> String {
    let mut words = "opens a session".to_owned();
    for (lead, names) in [
        ("it lacks", ready.lacks.iter().map(|lack| lack.to_string()).collect()),
        ("its models are", ready.models),
    ] {
        if !names.is_empty() {
            words += &format!("; {lead} {}", names.join(", "));
        }
    }
    words
}
