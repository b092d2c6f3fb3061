//! Providers of the kind `codex`.

use std::fmt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use subagent_codex::{CodexProvider, InstallError, PermissionMode, Runtime};
use subagent_core::session::async_trait;
use subagent_core::{Provider, Remedy, Request};

use super::install_first::InstallFirst;
use super::{AgentError, Announce, Kind, Launch, Overrides, RowEnv, absolute_path, joined};
use crate::rights::{Approvals, Rights, Writing};
use crate::{Check, Grace, Limit};

const FIX_CONFIG: &str = "correct Codex's own config.toml, in CODEX_HOME or ~/.codex";
/// After these, Codex's own settings give `workspace-write` no further folder, and no network.
const NO_ADDITIONS: [&str; 2] =
    ["sandbox_workspace_write.writable_roots=[]", "sandbox_workspace_write.network_access=false"];

/// The keys of a provider of the kind `codex`.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(description = "OpenAI Codex.", !default)]
#[non_exhaustive]
pub struct CodexSettings {
    /// Kinds codex and claude: what it may do. The default is never for codex. For claude it is
    /// read-only, and there is no never or approve-for-me.
    #[serde(
        deserialize_with = "mode",
        serialize_with = "mode_name",
        skip_serializing_if = "Option::is_none"
    )]
    #[schemars(schema_with = "mode_names")]
    pub permission_mode: Option<PermissionMode>,
    /// Kind codex: the absolute path of a native codex or of codex.js, in place of the pinned one.
    #[serde(deserialize_with = "absolute_path", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub codex_path: Option<PathBuf>,
    /// Kind codex: another of the pinned versions than the default. A codexPath beside it beats it.
    #[serde(deserialize_with = "version", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub codex_version: Option<String>,
    /// Kind codex: how many processes the MCP server starts ahead. The default is 0, or 1 with warmThreads.
    pub warm_spares: Option<u8>,
    /// Kind codex: with true, those processes start their threads, and so Codex's MCP servers, too.
    pub warm_threads: bool,
    /// Kinds codex and claude: more folders that commands may write in.
    pub add_dirs: Vec<PathBuf>,
    /// Kinds codex and claude: with true, commands may use the network.
    pub network: bool,
    /// Kind codex: overrides of Codex's own settings, as a table or as a list of KEY=VALUE.
    #[serde(deserialize_with = "overrides")]
    #[schemars(with = "Option<serde_json::Value>")]
    pub codex_config: Vec<String>,
    /// Kind codex: the name of a profile of Codex's own, NAME.config.toml in its home.
    pub codex_profile: Option<String>,
    /// Kind codex: how long a run waits for Codex's MCP servers. The default is 10s.
    pub mcp_startup_timeout: Option<Limit>,
}

/// Leaves out the overrides, which may hold a key.
impl fmt::Debug for CodexSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CodexSettings")
            .field("permission_mode", &self.permission_mode)
            .finish_non_exhaustive()
    }
}

fn overrides<'de, D: Deserializer<'de>>(written: D) -> Result<Vec<String>, D::Error> {
    match toml::Value::deserialize(written)? {
        toml::Value::Table(table) => {
            Ok(table.iter().map(|(key, value)| format!("{key}={value}")).collect())
        }
        list => list
            .try_into()
            .map_err(|_| D::Error::custom("expected a table, or a list of \"KEY=VALUE\"")),
    }
}

fn version<'de, D: Deserializer<'de>>(version: D) -> Result<Option<String>, D::Error> {
    let version = String::deserialize(version)?;
    offered(&version).map_err(D::Error::custom)?;
    Ok(Some(version))
}

/// Refuses a version that is not pinned by its hashes.
fn offered(version: &str) -> Result<(), String> {
    if Runtime::versions().any(|offered| offered == version) {
        return Ok(());
    }
    let all = Runtime::versions().collect::<Vec<_>>().join(", ");
    Err(format!(
        "Codex {version:?} is not among the pinned versions ({all}); install any other yourself, and give --codex-path or codexPath"
    ))
}

fn mode<'de, D: Deserializer<'de>>(name: D) -> Result<Option<PermissionMode>, D::Error> {
    String::deserialize(name)?.parse().map(Some).map_err(D::Error::custom)
}

fn mode_name<S: Serializer>(mode: &Option<PermissionMode>, to: S) -> Result<S::Ok, S::Error> {
    mode.map(PermissionMode::as_str).serialize(to)
}

fn mode_names(_: &mut SchemaGenerator) -> Schema {
    let names: Vec<_> = PermissionMode::ALL.iter().map(|mode| mode.as_str()).collect();
    json_schema!({"type": "string", "enum": names})
}

impl CodexSettings {
    /// The first key that is set and that another `kind` refuses.
    pub(super) fn first_key_unknown_to(&self, kind: &str) -> Option<&'static str> {
        let Self {
            permission_mode,
            codex_path,
            codex_version,
            warm_spares,
            warm_threads,
            add_dirs,
            network,
            codex_config,
            codex_profile,
            mcp_startup_timeout,
        } = self;
        let keys = [
            ("permissionMode", permission_mode.is_some()),
            ("codexPath", codex_path.is_some()),
            ("codexVersion", codex_version.is_some()),
            ("warmSpares", warm_spares.is_some()),
            ("warmThreads", *warm_threads),
            ("addDirs", !add_dirs.is_empty() && kind != "claude"),
            ("network", *network && kind != "claude"),
            ("codexConfig", !codex_config.is_empty()),
            ("codexProfile", codex_profile.is_some()),
            ("mcpStartupTimeout", mcp_startup_timeout.is_some()),
        ];
        keys.into_iter().find(|(_, is_set)| *is_set).map(|(key, _)| key)
    }

    /// These keys under the host's overrides.
    fn overridden(&self, launch: &Launch<'_>) -> Self {
        launch.overrides.codex.clone().over(self)
    }

    /// These keys, with those of `lower` wherever they set none. Lists are joined.
    pub(super) fn over(self, lower: &Self) -> Self {
        let (upper, lower) = (self, lower.clone());
        Self {
            permission_mode: upper.permission_mode.or(lower.permission_mode),
            codex_path: upper
                .codex_path
                .or(lower.codex_path.filter(|_| upper.codex_version.is_none())),
            codex_version: upper.codex_version.or(lower.codex_version),
            warm_spares: upper.warm_spares.or(lower.warm_spares),
            warm_threads: upper.warm_threads || lower.warm_threads,
            add_dirs: joined(&lower.add_dirs, upper.add_dirs),
            network: upper.network || lower.network,
            codex_config: joined(&lower.codex_config, upper.codex_config),
            codex_profile: upper.codex_profile.or(lower.codex_profile),
            mcp_startup_timeout: upper.mcp_startup_timeout.or(lower.mcp_startup_timeout),
        }
    }

    /// A digest of all that leads Codex to other settings for its sandbox than the user's usual ones.
    fn sandbox_settings(&self, env: &RowEnv) -> Option<String> {
        let sets_the_sandbox = |pair: &&String| {
            let key = pair.split('=').next().unwrap_or_default();
            ["sandbox", "permissions", "profile"].iter().any(|word| key.contains(word))
        };
        let homes = ["CODEX_HOME", "HOME"].into_iter().filter_map(|name| env.get(name));
        let pairs = self.codex_config.iter().filter(sets_the_sandbox);
        let all: Vec<_> = homes.chain(&self.codex_profile).chain(pairs).cloned().collect();
        let digest = siphasher::sip::SipHasher13::new().hash(all.join("\0").as_bytes());
        (!all.is_empty()).then(|| format!("{digest:016x}"))
    }

    fn is_pinned(&self, launch: &Launch<'_>) -> bool {
        self.overridden(launch).codex_path.is_none()
    }

    fn provider(&self, launch: &Launch<'_>) -> Result<CodexProvider, AgentError> {
        let Self {
            permission_mode,
            codex_path,
            codex_version,
            warm_spares,
            warm_threads,
            add_dirs,
            network,
            codex_config,
            codex_profile,
            mcp_startup_timeout,
        } = self.overridden(launch);
        let mut builder = CodexProvider::builder()
            .name(launch.name)
            .envs(launch.env.clone())
            .stderr(launch.overrides.stderr.clone())
            .permission_mode(launch.overrides.mode()?.or(permission_mode).unwrap_or_default());
        if !launch.overrides.single_run {
            builder = builder.warm_spares(warm_spares.unwrap_or(warm_threads.into()));
        }
        if warm_threads {
            builder = builder.warm_threads();
        }
        if let Some(Grace(grace)) = launch.dispose_grace {
            builder = builder.dispose_grace(grace);
        }
        if let Some(version) = &codex_version {
            offered(version).map_err(|refusal| AgentError::Settings(refusal.into()))?;
        }
        if let Some(path) = codex_path {
            builder = builder.codex_path(path);
        } else if let Ok(runtime) = runtime(codex_version.as_deref()) {
            builder = builder.runtime(runtime);
        }
        for folder in add_dirs {
            builder = builder.add_dir(std::path::absolute(&folder).unwrap_or(folder));
        }
        if network {
            builder = builder.network();
        }
        for pair in codex_config {
            builder = builder.config_override(pair);
        }
        if let Some(name) = codex_profile {
            builder = builder.config_profile(name);
        }
        if let Some(Limit(limit)) = mcp_startup_timeout {
            builder = builder.mcp_startup_timeout(limit);
        }
        builder.build().map_err(|error| AgentError::Settings(error.into()))
    }
}

#[async_trait]
impl Kind for CodexSettings {
    fn build(&self, launch: &Launch<'_>) -> Result<Arc<dyn Provider>, AgentError> {
        let codex = self.provider(launch)?;
        if self.is_pinned(launch) {
            Ok(Arc::new(InstallFirst {
                provider: codex,
                announce: Arc::clone(&launch.overrides.on_install),
                version: self.overridden(launch).codex_version,
                install: |version, announce| {
                    Box::pin(async move { Ok(install_pinned(version, announce).await.map(drop)?) })
                },
            }))
        } else {
            Ok(Arc::new(codex))
        }
    }

    fn keys(&self) -> Option<serde_json::Value> {
        serde_json::to_value(self).ok()
    }

    fn rights(&self, overrides: &Overrides, env: &RowEnv) -> Result<Rights, AgentError> {
        let keys = overrides.codex.clone().over(self);
        let (writing, approvals) =
            match overrides.mode()?.or(keys.permission_mode).unwrap_or_default() {
                PermissionMode::ReadOnly => (Writing::Nowhere, Approvals::Nobody),
                PermissionMode::WorkspaceWrite => (Writing::Workspace, Approvals::Nobody),
                PermissionMode::ApproveForMe => (Writing::Workspace, Approvals::Automatic),
                PermissionMode::Never => (Writing::Uncertain, Approvals::Nobody),
                PermissionMode::Ask => (Writing::Uncertain, Approvals::Operator),
                PermissionMode::DangerouslyBypassApprovalsAndSandbox => {
                    (Writing::Anywhere, Approvals::Nobody)
                }
                _ => (Writing::Uncertain, Approvals::Automatic),
            };
        let unread = match writing {
            Writing::Nowhere => None,
            Writing::Workspace if keys.codex_config.ends_with(&NO_ADDITIONS.map(str::to_owned)) => {
                None
            }
            _ => keys.sandbox_settings(env),
        };
        Ok(Rights {
            folders: keys.add_dirs.into_iter().collect(),
            network: keys.network,
            unread,
            ..Rights::new(writing, approvals)
        })
    }

    fn mode(&self) -> Option<&'static str> {
        Some(self.permission_mode.unwrap_or_default().as_str())
    }

    fn limited_to(&self, ceiling: &Rights) -> Option<Arc<dyn Kind>> {
        let mut limited = self.clone();
        ceiling.trim(&mut limited.add_dirs, &mut limited.network).then(|| Arc::new(limited) as _)
    }

    fn without_own_additions(&self) -> Option<Overrides> {
        let codex =
            Self { codex_config: NO_ADDITIONS.map(str::to_owned).into(), ..Self::default() };
        Some(Overrides { codex, ..Overrides::default() })
    }

    fn arguments(&self, launch: &Launch<'_>) -> Vec<String> {
        self.overridden(launch).codex_config
    }

    fn is_offered_unasked(&self) -> bool {
        matches!(
            self.permission_mode.unwrap_or_default(),
            PermissionMode::Never | PermissionMode::ReadOnly
        )
    }

    async fn install(&self, launch: &Launch<'_>) -> Result<Option<PathBuf>, AgentError> {
        if !self.is_pinned(launch) {
            return Ok(None);
        }
        let version = self.overridden(launch).codex_version;
        match install_pinned(version.as_deref(), &*launch.overrides.on_install).await {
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
                let advice = "check codexPath and CODEX_HOME";
                return Ok(vec![Check::of("runtime", Err(failure), advice)]);
            }
        };
        let (found, pinned) = (checkup.version, Runtime::VERSION);
        let runtime = if Runtime::versions().any(|offered| offered == found) {
            Check::ok("runtime", format_args!("Codex {found}"))
        } else {
            let found = format_args!("Codex {found}, where {pinned} is pinned");
            Check::warning("runtime", found, "if runs fail, leave codexPath out")
        };
        let mut checks = vec![
            runtime,
            Check::of_containment(checkup.containment),
            Check::of("Codex config", checkup.config, FIX_CONFIG),
            Check::of("account", checkup.account, FIX_CONFIG),
            Check::of("key", checkup.key, FIX_CONFIG),
            Check::of("sandbox", checkup.sandbox, &Remedy::RepairSandbox.to_string()),
            Check::of("permissions", checkup.permissions, FIX_CONFIG),
        ];
        checks.extend(checkup.notices.iter().map(Check::of_notice));
        if !checkup.withheld.is_empty() {
            checks.push(Check::ok("withheld", checkup.withheld.join(", ")));
        }
        Ok(checks)
    }

    async fn login(&self, launch: &Launch<'_>) -> Result<Command, AgentError> {
        self.install(launch).await?;
        let command = self.provider(launch)?.command();
        let mut command = command.map_err(|failure| AgentError::Install(failure.into()))?;
        command.arg("login");
        Ok(command)
    }
}

/// The runtime of a pinned `version`, or else the default one, in the user's cache.
fn runtime(version: Option<&str>) -> Result<Runtime, InstallError> {
    let default = Runtime::in_user_cache()?;
    Ok(version.and_then(|version| default.with_version(version)).unwrap_or(default))
}

pub(crate) async fn install_pinned(
    version: Option<&str>,
    announce: &Announce,
) -> Result<Runtime, InstallError> {
    let runtime = runtime(version)?;
    if !runtime.is_installed() {
        announce(&format!("installing Codex {} with npm (once; about 300 MB)", runtime.version()));
        runtime.install().await?;
    }
    Ok(runtime)
}
