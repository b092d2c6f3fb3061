//! A named Codex with its settings.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use subagent_core::child::{Settings, SettingsError, is_credential};
use subagent_core::session::{Session, async_trait};
use subagent_core::{
    Capabilities, Capability, Diagnostic, Provider, Request, RequestError, Sandbox, Workspace,
};

use crate::config::{Config, Hidden, Program};
use crate::session::CodexSession;
use crate::spares::Spares;
use crate::thread::ThreadPlan;
use crate::{PermissionMode, Runtime, StderrSink};

/// Delegates to Codex, with one `codex app-server` process for each run.
///
/// Model, account, MCP servers, hooks and skills come from the user's own Codex set-up, which is
/// never edited. Building a provider starts nothing. Dropping its last clone leaves its live runs
/// alone, and kills its spares as soon as their runtime runs again; `shutdown` waits for that.
#[derive(Debug, Clone)]
pub struct CodexProvider {
    pub(crate) config: Arc<Config>,
    spares: Arc<Spares>,
}

/// The settings of a [`CodexProvider`]. `Debug` never shows a variable's value.
#[derive(Debug, Clone)]
#[must_use]
pub struct Builder(Config);

/// Why a [`CodexProvider`] cannot be built.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// The name is empty, or only white space.
    #[error("a provider's name must not be empty")]
    EmptyName,
    /// The path of Codex is relative. It would be looked for in the workspace or on `PATH`.
    #[error("the path of Codex must be absolute, and {} is not", .0.display())]
    RelativeCodexPath(PathBuf),
    /// The grace or a variable is not acceptable.
    #[error(transparent)]
    Child(#[from] SettingsError),
    /// An added folder is not an existing directory with an absolute path in UTF-8.
    #[error("cannot make {} writable: it must be an existing directory", .0.display())]
    AddedDir(PathBuf),
    /// This mode cannot be given a writable folder, or the network, for certain.
    #[error("the permission mode {mode} cannot be given {what}; use workspace-write")]
    #[non_exhaustive]
    NotInThisMode {
        /// The mode.
        mode: PermissionMode,
        /// What was asked for.
        what: &'static str,
    },
    /// An override is not of the form `KEY=VALUE`. It may hold a key, so it is not shown.
    #[error("a setting for Codex must be written KEY=VALUE")]
    Override,
    /// A profile of Codex's settings cannot be read.
    #[error("cannot use Codex's profile {}: {problem}", path.display())]
    #[non_exhaustive]
    Profile {
        /// Its file.
        path: PathBuf,
        /// What is wrong.
        problem: String,
    },
}

impl CodexProvider {
    /// The defaults: named `codex`, in the mode `never`, on the pinned [`Runtime`].
    pub fn builder() -> Builder {
        Builder(Config {
            name: "codex".to_owned(),
            mode: PermissionMode::default(),
            codex_path: None,
            runtime: None,
            warm_spares: 0,
            warm_threads: false,
            added_dirs: Vec::new(),
            network: false,
            overrides: Hidden::default(),
            #[cfg(feature = "config-profile")]
            profile_name: None,
            profile: Hidden::default(),
            mcp_startup_timeout: Duration::from_secs(10),
            child: Settings::default(),
        })
    }

    /// This provider's Codex as a plain command, for subcommands such as `login`. It has no
    /// arguments yet, and neither the provider's variables nor the credential scrub.
    ///
    /// # Errors
    ///
    /// If it is the pinned Codex, and that is not installed.
    pub fn command(&self) -> Result<std::process::Command, Diagnostic> {
        let Program { path, script } = self.config.program()?;
        let mut command = std::process::Command::new(path);
        command.args(script);
        Ok(command)
    }

    /// Its settings, in the mode that `request` narrows them to.
    fn config_for(&self, request: &Request) -> Arc<Config> {
        let mut config = Arc::clone(&self.config);
        if request.needs(Capability::ReadOnly) {
            let config = Arc::make_mut(&mut config);
            (config.mode, config.added_dirs) = (PermissionMode::ReadOnly, Vec::new());
        }
        config
    }
}

impl Builder {
    /// Sets the name in a registry.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.0.name = name.into();
        self
    }

    /// Sets what Codex may do.
    pub fn permission_mode(mut self, mode: PermissionMode) -> Self {
        self.0.mode = mode;
        self
    }

    /// Lets commands write in one more folder, beside those of the user's own settings. Only the
    /// modes that always write take this.
    pub fn add_dir(mut self, absolute_path: impl Into<PathBuf>) -> Self {
        self.0.added_dirs.push(absolute_path.into());
        self
    }

    /// Lets commands use the network. `never` and `ask` refuse this, since they name no sandbox.
    pub fn network(mut self) -> Self {
        self.0.network = true;
        self
    }

    /// Overrides one of Codex's settings, as `codex -c KEY=VALUE` does. The mode has the last word.
    ///
    /// It is on Codex's command line, so pass a secret with [`env`](Self::env) instead.
    pub fn config_override(mut self, key_and_value: impl Into<String>) -> Self {
        self.0.overrides.0.push(key_and_value.into());
        self
    }

    /// Lays `NAME.config.toml` in Codex's home over its settings, as `codex --profile NAME` does.
    /// The file is read when the provider is built. It outranks a project's own settings.
    #[cfg(feature = "config-profile")]
    pub fn config_profile(mut self, name: impl Into<String>) -> Self {
        self.0.profile_name = Some(name.into());
        self
    }

    /// Sets how long a run waits for Codex's MCP servers, before it goes on with a notice. The
    /// default is 10 s, and it is never more than half of the run's limit for starting.
    pub fn mcp_startup_timeout(mut self, limit: Duration) -> Self {
        self.0.mcp_startup_timeout = limit;
        self
    }

    /// Lays a variable over the host's environment, from which credentials are scrubbed.
    ///
    /// The commands that the model runs can read it.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.0.child.set_env(name, value);
        self
    }

    /// Calls [`env`](Self::env) for each pair.
    pub fn envs(
        self,
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Self {
        variables.into_iter().fold(self, |builder, (name, value)| builder.env(name, value))
    }

    /// Sets the wait between SIGTERM and SIGKILL: from 1 to 2,147,483,647 ms, by default 3 s.
    pub fn dispose_grace(mut self, grace: Duration) -> Self {
        self.0.child.set_dispose_grace(grace);
        self
    }

    /// Uses a native `codex`, or the official `codex.js` run with Node, in place of the runtime.
    pub fn codex_path(mut self, absolute_path: impl Into<PathBuf>) -> Self {
        self.0.codex_path = Some(absolute_path.into());
        self
    }

    /// Uses a pinned Codex of another [version](Runtime::with_version), or from another cache than the user's.
    pub fn runtime(mut self, runtime: Runtime) -> Self {
        self.0.runtime = Some(runtime);
        self
    }

    /// Keeps this many processes started ahead, each for one run. The default is none.
    ///
    /// They are for one workspace: that of [`Provider::warm`] or of the first run, until another has
    /// two runs in a row. A spare is replaced after five minutes, and is not used once Codex's
    /// `config.toml`, `auth.json` or `.env` has changed.
    pub fn warm_spares(mut self, count: u8) -> Self {
        self.0.warm_spares = count;
        self
    }

    /// Has each [spare](Self::warm_spares) start its thread too, and so run the user's MCP servers
    /// while it is idle.
    ///
    /// A thread serves only a request with the same model, persona, tool switches and keeping, so
    /// each of the latest eight such kinds gets spares of its own. It is not used once any
    /// instruction file, setting, rule, hook or skill has changed.
    pub fn warm_threads(mut self) -> Self {
        self.0.warm_threads = true;
        self
    }

    /// Sets where Codex's stderr goes, unchanged. The default is the host's stderr.
    pub fn stderr(mut self, sink: StderrSink) -> Self {
        self.0.child.set_stderr(sink);
        self
    }

    /// Checks the settings.
    ///
    /// # Errors
    ///
    /// If one of them is not acceptable. Whether Codex exists is found out when a run starts.
    pub fn build(self) -> Result<CodexProvider, ConfigError> {
        let mut config = self.0;
        if config.name.trim().is_empty() {
            return Err(ConfigError::EmptyName);
        }
        if let Some(path) = config.codex_path.as_ref().filter(|path| path.is_relative()) {
            return Err(ConfigError::RelativeCodexPath(path.clone()));
        }
        config.child.check()?;
        check_additions(&mut config)?;
        for pair in &config.overrides.0 {
            let (key, value) = pair
                .split_once('=')
                .filter(|(key, _)| !key.trim().is_empty())
                .ok_or(ConfigError::Override)?;
            if is_credential(key.as_ref()) && !key.ends_with("env_key") && value.len() >= 16 {
                config.child.add_secret(value.trim_matches(['"', '\'']));
            }
        }
        #[cfg(feature = "config-profile")]
        if let Some(name) = &config.profile_name {
            config.profile.0 = crate::profile::load(&config, name)?;
        }
        let config = Arc::new(config);
        Ok(CodexProvider { spares: Arc::new(Spares::new(Arc::clone(&config))), config })
    }
}

/// Checks the added folders and the network against the mode, and resolves the folders' symlinks.
fn check_additions(config: &mut Config) -> Result<(), ConfigError> {
    let mode = config.mode;
    let follows_settings = matches!(mode, PermissionMode::Never | PermissionMode::Ask);
    if !config.added_dirs.is_empty() && (follows_settings || mode == PermissionMode::ReadOnly) {
        return Err(ConfigError::NotInThisMode { mode, what: "a writable folder" });
    }
    if config.network && follows_settings {
        return Err(ConfigError::NotInThisMode { mode, what: "the network" });
    }
    for folder in &mut config.added_dirs {
        match Workspace::open(&folder) {
            Ok(found) if found.path().to_str().is_some() => *folder = found.path().to_owned(),
            _ => return Err(ConfigError::AddedDir(folder.clone())),
        }
    }
    Ok(())
}

#[async_trait]
impl Provider for CodexProvider {
    fn name(&self) -> &str {
        &self.config.name
    }

    fn capabilities(&self) -> Capabilities {
        use Capability::*;
        let always = [
            Events,
            Usage,
            StructuredOutput,
            Persona,
            Model,
            Effort,
            ToolSwitches,
            FollowUp,
            Steer,
            Interrupt,
            Resume,
            Approvals,
            Images,
            ReadOnly,
            Review,
        ];
        always
            .into_iter()
            .chain((self.config.mode != PermissionMode::ReadOnly).then_some(McpServers))
            .collect()
    }

    fn session(&self, request: &Request) -> Result<Box<dyn Session>, RequestError> {
        let (mut config, mut spares) = (self.config_for(request), Arc::downgrade(&self.spares));
        if !request.mcp_servers().is_empty() {
            // A spare would not mask their variables.
            Arc::make_mut(&mut config).child.add_secrets_of(request);
            spares = std::sync::Weak::new();
        }
        Ok(Box::new(CodexSession::new(config, spares, request)?))
    }

    fn project_files(&self) -> &[&str] {
        &["AGENTS.md", "AGENTS.override.md", ".agents", ".codex"]
    }

    fn sandbox(&self) -> Option<Sandbox> {
        match self.config.mode {
            PermissionMode::ReadOnly => Some(Sandbox::ReadOnly),
            PermissionMode::WorkspaceWrite => Some(Sandbox::WorkspaceWrite),
            PermissionMode::DangerouslyBypassApprovalsAndSandbox => Some(Sandbox::FullAccess),
            PermissionMode::Never | PermissionMode::Ask | PermissionMode::ApproveForMe => None,
        }
    }

    fn warm(&self, workspace: &Workspace) {
        self.warm_for(&Request::new("", workspace.clone()));
    }

    fn warm_for(&self, request: &Request) {
        if let Ok(plan) = ThreadPlan::new(self.config_for(request), request) {
            self.spares.warm(&plan);
        }
    }

    async fn shutdown(&self) {
        self.spares.shut_down().await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bad_settings_are_refused_by_cause() {
        let refusal = |builder: Builder| builder.build().unwrap_err();
        let builder = CodexProvider::builder;
        assert_eq!(refusal(builder().name(" ")), ConfigError::EmptyName);
        assert_eq!(
            refusal(builder().codex_path("codex")),
            ConfigError::RelativeCodexPath("codex".into())
        );
        assert_eq!(refusal(builder().env("A=B", "c")), SettingsError::EnvName.into());
        assert_eq!(refusal(builder().env("A", "\0")), SettingsError::EnvValue("A".into()).into());
        for (ms, accepted) in [(0, false), (1, true), (2_147_483_647, true), (2_147_483_648, false)]
        {
            let built = builder().dispose_grace(Duration::from_millis(ms)).build();
            assert_eq!(built.is_ok(), accepted, "{ms} ms");
        }
    }

    #[test]
    fn debug_shows_names_and_no_values() {
        let builder = CodexProvider::builder().env("MY_KEY", "sk-secret");
        let debug = format!("{builder:?} {:?}", builder.clone().build().unwrap());
        assert!(debug.contains("MY_KEY") && !debug.contains("sk-secret"), "{debug}");
    }

    #[test]
    fn codex_does_not_inherit_the_parents_context() {
        let provider = CodexProvider::builder().build().unwrap();
        assert!(!provider.capabilities().contains(Capability::InheritsContext));
    }
}
