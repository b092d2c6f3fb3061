//! Providers of the kind `acp`: any agent that speaks the Agent Client Protocol.

use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use subagent_acp::AcpProvider;
use subagent_core::session::async_trait;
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
}

fn refuse_a_mode(overrides: &Overrides) -> Result<(), AgentError> {
    if overrides.permission_mode.is_some() {
        let key = "permissionMode".to_owned();
        return Err(AgentError::ForeignKey { key, owner: "codex or claude", kind: "acp" });
    }
    Ok(())
}

#[async_trait]
impl Kind for AcpSettings {
    fn build(&self, launch: &Launch<'_>) -> Result<Arc<dyn Provider>, AgentError> {
        let Self { command, args, permission, auth_method } = self;
        refuse_a_mode(launch.overrides)?;
        let mut builder = AcpProvider::builder(command)
            .name(launch.name)
            .args(args)
            .envs(launch.env.clone())
            .stderr(launch.overrides.stderr.clone())
            .permission(match permission {
                Some(Permission::Allow) => subagent_acp::Permission::Allow,
                Some(Permission::Reject) | None => subagent_acp::Permission::Reject,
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

    /// Nothing makes such an agent ask before it writes.
    fn rights(&self, overrides: &Overrides, _: &RowEnv) -> Result<Rights, AgentError> {
        refuse_a_mode(overrides)?;
        let approvals = match self.permission {
            Some(Permission::Allow) => Approvals::Automatic,
            Some(Permission::Reject) | None => Approvals::Nobody,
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
        checks.push(Check::of("agent", ready.map(|_| "opens a session".to_owned()), advice));
        Ok(checks)
    }
}
