//! Providers of the kind `claude`.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use subagent_claude::{ClaudeProvider, InstallError, PermissionMode, Runtime};
use subagent_core::session::async_trait;
use subagent_core::{Provider, Request};

use super::install_first::InstallFirst;
use super::{AgentError, Announce, Kind, Launch, Overrides, RowEnv, absolute_path, joined};
use crate::rights::{Approvals, Rights, Writing};
use crate::{Check, Grace};

/// Anthropic's Claude Code.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct ClaudeSettings {
    /// Kind claude: read-only (the default), workspace-write, ask or the bypass.
    #[serde(default, deserialize_with = "mode", serialize_with = "mode_name")]
    #[schemars(schema_with = "mode_names", !default)]
    permission_mode: PermissionMode,
    /// Kind claude: the absolute path of a claude, no older than the pinned one, in its place.
    #[serde(default, deserialize_with = "absolute_path", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    claude_path: Option<PathBuf>,
    /// Kind claude: more folders that it may write in.
    #[serde(default)]
    add_dirs: Vec<PathBuf>,
    /// Kind claude: with true, commands may use the network.
    #[serde(default)]
    network: bool,
}

fn mode<'de, D: Deserializer<'de>>(name: D) -> Result<PermissionMode, D::Error> {
    String::deserialize(name)?.parse().map_err(D::Error::custom)
}

fn mode_name<S: Serializer>(mode: &PermissionMode, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(mode.as_str())
}

fn mode_names(_: &mut SchemaGenerator) -> Schema {
    let names: Vec<_> = PermissionMode::ALL.iter().map(|mode| mode.as_str()).collect();
    json_schema!({"type": "string", "enum": names})
}

impl ClaudeSettings {
    /// These keys with the folders and the network of `overrides`.
    fn overridden(&self, overrides: &Overrides) -> Self {
        let (folders, network) = overrides.additions();
        Self {
            add_dirs: joined(&self.add_dirs, folders),
            network: network || self.network,
            ..self.clone()
        }
    }

    fn provider(&self, launch: &Launch<'_>) -> Result<ClaudeProvider, AgentError> {
        let Self { permission_mode, claude_path, add_dirs, network } =
            &self.overridden(launch.overrides);
        let mut builder = ClaudeProvider::builder()
            .name(launch.name)
            .envs(launch.env.clone())
            .stderr(launch.overrides.stderr.clone())
            .permission_mode(launch.overrides.mode()?.unwrap_or(*permission_mode));
        if let Some(Grace(grace)) = launch.dispose_grace {
            builder = builder.dispose_grace(grace);
        }
        if let Some(path) = claude_path {
            builder = builder.claude_path(path);
        }
        for folder in add_dirs {
            builder =
                builder.add_dir(std::path::absolute(folder).unwrap_or_else(|_| folder.clone()));
        }
        if *network {
            builder = builder.network();
        }
        builder.build().map_err(|error| AgentError::Settings(error.into()))
    }
}

#[async_trait]
impl Kind for ClaudeSettings {
    fn build(&self, launch: &Launch<'_>) -> Result<Arc<dyn Provider>, AgentError> {
        let provider = self.provider(launch)?;
        if self.claude_path.is_some() {
            return Ok(Arc::new(provider));
        }
        Ok(Arc::new(InstallFirst {
            provider,
            announce: Arc::clone(&launch.overrides.on_install),
            version: None,
            install: |_, announce| {
                Box::pin(async { Ok(install_pinned(announce).await.map(drop)?) })
            },
        }))
    }

    fn keys(&self) -> Option<serde_json::Value> {
        serde_json::to_value(self).ok()
    }

    fn rights(&self, overrides: &Overrides, _: &RowEnv) -> Result<Rights, AgentError> {
        let (writing, approvals) = match overrides.mode()?.unwrap_or(self.permission_mode) {
            PermissionMode::ReadOnly => (Writing::Nowhere, Approvals::Nobody),
            PermissionMode::WorkspaceWrite => (Writing::Workspace, Approvals::Nobody),
            PermissionMode::Ask => (Writing::Nowhere, Approvals::Operator),
            PermissionMode::DangerouslyBypassApprovalsAndSandbox => {
                (Writing::Anywhere, Approvals::Nobody)
            }
            _ => (Writing::Uncertain, Approvals::Automatic),
        };
        let Self { add_dirs, network, .. } = self.overridden(overrides);
        Ok(Rights {
            folders: add_dirs.into_iter().collect(),
            network,
            ..Rights::new(writing, approvals)
        })
    }

    fn limited_to(&self, ceiling: &Rights) -> Option<Arc<dyn Kind>> {
        let mut limited = self.clone();
        ceiling.trim(&mut limited.add_dirs, &mut limited.network).then(|| Arc::new(limited) as _)
    }

    fn mode(&self) -> Option<&'static str> {
        Some(self.permission_mode.as_str())
    }

    fn arguments(&self, _: &Launch<'_>) -> Vec<String> {
        Vec::new()
    }

    fn is_offered_unasked(&self) -> bool {
        self.permission_mode == PermissionMode::ReadOnly
    }

    async fn install(&self, launch: &Launch<'_>) -> Result<Option<PathBuf>, AgentError> {
        if self.claude_path.is_some() {
            return Ok(None);
        }
        match install_pinned(&*launch.overrides.on_install).await {
            Ok(runtime) => Ok(Some(runtime.executable())),
            Err(error) => Err(AgentError::Install(error.into())),
        }
    }

    async fn check(
        &self,
        launch: &Launch<'_>,
        request: &Request,
    ) -> Result<Vec<Check>, AgentError> {
        let checkup = match self.provider(launch)?.checkup(request.workspace()).await {
            Ok(checkup) => checkup,
            Err(failure) => {
                let advice = "check claudePath, permissionMode and CLAUDE_CONFIG_DIR";
                return Ok(vec![Check::of("runtime", Err(failure), advice)]);
            }
        };
        let (found, pinned) = (checkup.version, Runtime::VERSION);
        let runtime = if found == pinned {
            Check::ok("runtime", format_args!("Claude Code {found}"))
        } else {
            let found = format_args!("Claude Code {found}, where {pinned} is pinned");
            Check::warning("runtime", found, "if runs fail, leave claudePath out")
        };
        let mut checks = vec![
            runtime,
            Check::of_containment(checkup.containment),
            Check::of("account", checkup.account, ""),
            Check::ok("permissions", checkup.permissions),
        ];
        checks.extend(checkup.notices.iter().map(Check::of_notice));
        Ok(checks)
    }

    async fn login(&self, launch: &Launch<'_>) -> Result<Command, AgentError> {
        self.install(launch).await?;
        let program = self.provider(launch)?.executable();
        let mut command = Command::new(program.map_err(|why| AgentError::Install(why.into()))?);
        // The current directory may be a project that is not trusted.
        command.args(["--setting-sources=user", "auth", "login"]);
        Ok(command)
    }
}

async fn install_pinned(announce: &Announce) -> Result<Runtime, InstallError> {
    let runtime = Runtime::in_user_cache()?;
    if !runtime.is_installed() {
        let version = Runtime::VERSION;
        announce(&format!("installing Claude Code {version} with npm (once; about 330 MB)"));
        runtime.install().await?;
    }
    Ok(runtime)
}
