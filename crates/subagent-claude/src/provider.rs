//! A named Claude Code with its settings.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use subagent_core::child::{Settings, SettingsError};
use subagent_core::session::Session;
use subagent_core::{
    Capabilities, Capability, Diagnostic, Provider, Request, RequestError, Sandbox, Workspace,
};

use crate::config::Config;
use crate::plan::Plan;
use crate::session::ClaudeSession;
use crate::{PermissionMode, Runtime, StderrSink, instructions, sandbox};

/// Delegates to Claude Code, with one process for each run.
///
/// Building a provider starts nothing, and dropping it leaves its live runs alone.
#[derive(Debug, Clone)]
pub struct ClaudeProvider(pub(crate) Arc<Config>);

/// The settings of a [`ClaudeProvider`]. `Debug` shows no variable's value.
#[derive(Debug, Clone)]
#[must_use]
pub struct Builder(Config);

/// Why a [`ClaudeProvider`] cannot be built.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// The name is empty, or only white space.
    #[error("a provider's name must not be empty")]
    EmptyName,
    /// The path is relative, and so would be looked for in the workspace.
    #[error("the path of Claude Code must be absolute, and {0:?} is not")]
    RelativeClaudePath(PathBuf),
    /// The grace or a variable is not acceptable.
    #[error(transparent)]
    Child(#[from] SettingsError),
    /// An added folder is not an existing directory, or its path would be read as a pattern.
    #[error("cannot make {} writable: it must be an existing directory, with no * ? [ or ] in its path", .0.display())]
    AddedDir(PathBuf),
    /// This mode has no sandbox to give a writable folder or the network to.
    #[error(
        "the permission mode {0} cannot be given a writable folder or the network; use workspace-write"
    )]
    NotInThisMode(PermissionMode),
}

impl ClaudeProvider {
    /// By default the provider is named `claude`, is read-only, and runs the pinned Claude Code in
    /// the user's cache.
    pub fn builder() -> Builder {
        Builder(Config {
            name: "claude".to_owned(),
            mode: PermissionMode::default(),
            claude_path: None,
            runtime: None,
            added_dirs: Vec::new(),
            network: false,
            child: Settings::default(),
        })
    }

    /// The binary that its runs start, for a command of Claude Code's own such as `auth login`.
    ///
    /// # Errors
    ///
    /// If that is the pinned one, and it is not installed.
    pub fn executable(&self) -> Result<PathBuf, Diagnostic> {
        self.0.program()
    }
}

impl Builder {
    /// Sets the name in a registry.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.0.name = name.into();
        self
    }

    /// Sets what Claude Code may do.
    pub fn permission_mode(mut self, mode: PermissionMode) -> Self {
        self.0.mode = mode;
        self
    }

    /// Lets its edits and commands write in one more folder. The modes `read-only` and `ask` refuse this.
    pub fn add_dir(mut self, absolute_path: impl Into<PathBuf>) -> Self {
        self.0.added_dirs.push(absolute_path.into());
        self
    }

    /// Lets commands use the network, through the proxy of its sandbox. The modes `read-only` and `ask`
    /// refuse this.
    pub fn network(mut self) -> Self {
        self.0.network = true;
        self
    }

    /// Runs the Claude Code at this absolute path. One older than [`Runtime::VERSION`] fails the
    /// start, before it is sent a task.
    pub fn claude_path(mut self, path: impl Into<PathBuf>) -> Self {
        self.0.claude_path = Some(path.into());
        self
    }

    /// Takes the pinned Claude Code from another cache than the user's.
    pub fn runtime(mut self, runtime: Runtime) -> Self {
        self.0.runtime = Some(runtime);
        self
    }

    /// Lays a variable over the host's environment, from which credentials are scrubbed.
    pub fn env(self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.envs([(name, value)])
    }

    /// Like [`env`](Self::env), for each pair.
    pub fn envs(
        mut self,
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Self {
        for (name, value) in variables {
            self.0.child.set_env(name, value);
        }
        self
    }

    /// Sets the wait between SIGTERM and SIGKILL: from 1 to 2,147,483,647 ms, by default 3 s.
    pub fn dispose_grace(mut self, grace: Duration) -> Self {
        self.0.child.set_dispose_grace(grace);
        self
    }

    /// Sets where Claude Code's stderr goes, unchanged. The default is the host's stderr.
    pub fn stderr(mut self, sink: StderrSink) -> Self {
        self.0.child.set_stderr(sink);
        self
    }

    /// Checks the settings.
    ///
    /// # Errors
    ///
    /// If one of them is not acceptable. Whether the binary exists is found out when a run starts.
    pub fn build(mut self) -> Result<ClaudeProvider, ConfigError> {
        let Config { name, claude_path, child, .. } = &self.0;
        if name.trim().is_empty() {
            return Err(ConfigError::EmptyName);
        }
        if let Some(path) = claude_path.as_ref().filter(|path| path.is_relative()) {
            return Err(ConfigError::RelativeClaudePath(path.clone()));
        }
        child.check()?;
        let Config { mode, added_dirs, network, .. } = &mut self.0;
        if mode.sandbox() == Sandbox::ReadOnly && (*network || !added_dirs.is_empty()) {
            return Err(ConfigError::NotInThisMode(*mode));
        }
        for folder in added_dirs {
            match Workspace::open(&folder) {
                Ok(found) if !sandbox::is_pattern(found.path()) => {
                    *folder = found.path().to_owned()
                }
                _ => return Err(ConfigError::AddedDir(folder.clone())),
            }
        }
        Ok(ClaudeProvider(Arc::new(self.0)))
    }
}

impl Provider for ClaudeProvider {
    fn name(&self) -> &str {
        &self.0.name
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
        ];
        always.into_iter().chain((!self.0.mode.is_confined()).then_some(McpServers)).collect()
    }

    fn session(&self, request: &Request) -> Result<Box<dyn Session>, RequestError> {
        Ok(Box::new(ClaudeSession::new(Plan::new(Arc::clone(&self.0), request)?)))
    }

    /// Only instructions. A project's rules are read from its checkout.
    fn project_files(&self) -> &[&str] {
        &instructions::PROJECT_FILES
    }

    fn sandbox(&self) -> Option<Sandbox> {
        // What an approval lets it do has no limit.
        (self.0.mode != PermissionMode::Ask).then(|| self.0.mode.sandbox())
    }
}
