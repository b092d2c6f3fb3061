//! A named agent with its settings.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use subagent_core::child::{Settings, SettingsError, is_credential};
use subagent_core::session::Session;
use subagent_core::{Capabilities, Capability, Provider, Request, RequestError};

use crate::config::Config;
use crate::session::AcpSession;
use crate::{Permission, StderrSink};

/// Delegates to an ACP agent, with one process for each run.
///
/// Building a provider starts nothing, and dropping it leaves its live runs alone.
#[derive(Debug, Clone)]
pub struct AcpProvider(Arc<Config>);

/// The settings of an [`AcpProvider`]. `Debug` shows no argument and no variable's value.
#[derive(Debug, Clone)]
#[must_use]
pub struct Builder(Config);

/// Why an [`AcpProvider`] cannot be built.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// The name is empty, or only white space.
    #[error("a provider's name must not be empty")]
    EmptyName,
    /// The command is empty, or a relative path, which would be looked for in the workspace.
    #[error("the command must be a program's name or its absolute path, and {0:?} is neither")]
    Command(PathBuf),
    /// The grace or a variable is not acceptable.
    #[error(transparent)]
    Child(#[from] SettingsError),
}

impl AcpProvider {
    /// An agent that `command` starts: a name on `PATH`, or an absolute path. No shell reads it.
    /// By default the provider is named `acp`, and rejects what the agent asks permission for.
    pub fn builder(command: impl Into<PathBuf>) -> Builder {
        Builder(Config {
            name: "acp".to_owned(),
            command: command.into(),
            args: Vec::new(),
            permission: Permission::default(),
            auth_method: None,
            child: Settings::default(),
        })
    }
}

impl Builder {
    /// Sets the name in a registry.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.0.name = name.into();
        self
    }

    /// Adds arguments. The agent starts in the workspace, so give any path in full.
    ///
    /// The value of a flag that is named like a credential, such as `--api-key`, is masked in causes.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.0.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets the answer to the agent's requests for permission.
    pub fn permission(mut self, permission: Permission) -> Self {
        self.0.permission = permission;
        self
    }

    /// Sends `authenticate` with the method of this id before each session, as some agents want even
    /// when they are logged in. By default it is never sent.
    ///
    /// The cause of an `auth-required` failure lists the agent's ids. The start-up limit applies, so
    /// choose a method that needs no person.
    pub fn auth_method(mut self, id: impl Into<String>) -> Self {
        self.0.auth_method = Some(id.into());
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

    /// Sets where the agent's stderr goes, unchanged. The default is the host's stderr.
    pub fn stderr(mut self, sink: StderrSink) -> Self {
        self.0.child.set_stderr(sink);
        self
    }

    /// Checks the settings.
    ///
    /// # Errors
    ///
    /// If one of them is not acceptable. Whether the command exists is found out when a run starts.
    pub fn build(mut self) -> Result<AcpProvider, ConfigError> {
        let Config { name, command, child, .. } = &self.0;
        if name.trim().is_empty() {
            return Err(ConfigError::EmptyName);
        }
        if command.is_relative() && command.file_name() != Some(command.as_os_str()) {
            return Err(ConfigError::Command(self.0.command));
        }
        child.check()?;
        for secret in credentials(&self.0.args) {
            self.0.child.add_secret(secret);
        }
        Ok(AcpProvider(Arc::new(self.0)))
    }
}

/// The values of `--api-key VALUE`, `--token=VALUE` and the like.
fn credentials(args: &[OsString]) -> Vec<String> {
    let args: Vec<_> = args.iter().map(|arg| arg.to_string_lossy()).collect();
    let joined = args.iter().filter_map(|arg| arg.split_once('='));
    let apart = args.array_windows().map(|[flag, value]| (&**flag, &**value));
    let apart = apart.filter(|(flag, _)| flag.starts_with('-') && !flag.contains('='));
    let named = joined.chain(apart).filter(|(name, _)| is_credential(name.as_ref()));
    named.map(|(_, value)| value.to_owned()).collect()
}

impl Provider for AcpProvider {
    fn name(&self) -> &str {
        &self.0.name
    }

    /// All that an agent may offer. What this one [lacks](subagent_core::session::Ready::lacks) is
    /// found out at its start.
    fn capabilities(&self) -> Capabilities {
        use Capability::*;
        let asks = (self.0.permission == Permission::Ask).then_some(Approvals);
        [Events, FollowUp, Interrupt, Steer, Resume, Images, Model, McpServers]
            .into_iter()
            .chain(asks)
            .collect()
    }

    /// ACP has no way to ask, so these are the files of the common agents.
    fn project_files(&self) -> &[&str] {
        &[
            "AGENTS.md",
            "CLAUDE.md",
            "CLAUDE.local.md",
            "GEMINI.md",
            "opencode.json",
            "opencode.jsonc",
        ]
    }

    fn session(&self, request: &Request) -> Result<Box<dyn Session>, RequestError> {
        Ok(Box::new(AcpSession::new(Arc::clone(&self.0), request)?))
    }
}
