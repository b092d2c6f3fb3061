//! What a child process is given, and how it is stopped.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use strip_ansi_escapes::strip_str;

use super::{Command, StderrSink, secrets};
use crate::{Request, depth};

const DEFAULT_GRACE: Duration = Duration::from_secs(3);
const MAX_GRACE_MS: u128 = i32::MAX as u128;

/// The settings that every out-of-process provider has. `Debug` never shows a variable's value.
#[derive(Clone)]
pub struct Settings {
    env: Arc<BTreeMap<OsString, OsString>>,
    /// Masked like the secrets in `env`.
    secrets: Vec<String>,
    pub(super) grace: Duration,
    stderr: StderrSink,
}

/// A setting that no process could be started with.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SettingsError {
    /// The grace period is out of range.
    #[error("the dispose grace must be from 1 to {MAX_GRACE_MS} ms")]
    Grace,
    /// A variable's name is empty or holds `=` or NUL. It may hold a value, so it is not shown.
    #[error("an environment variable's name is empty, or holds `=` or NUL")]
    EnvName,
    /// The value of this variable holds NUL.
    #[error("the value of the environment variable {0:?} holds NUL")]
    EnvValue(OsString),
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            env: Arc::default(),
            secrets: Vec::new(),
            grace: DEFAULT_GRACE,
            stderr: StderrSink::host(),
        }
    }
}

impl Settings {
    /// Lays a variable over the host's environment, from which credentials are scrubbed.
    pub fn set_env(&mut self, name: impl Into<OsString>, value: impl Into<OsString>) {
        Arc::make_mut(&mut self.env).insert(name.into(), value.into());
    }

    /// Has [`mask`](Self::mask) hide a credential that the child gets in another way than `set_env`.
    pub fn add_secret(&mut self, secret: impl Into<String>) {
        self.secrets.push(secret.into());
    }

    /// Has `mask` treat the variables of the MCP servers of `request` like those of `set_env`.
    pub fn add_secrets_of(&mut self, request: &Request) {
        let variables = request.mcp_servers().iter().flat_map(|server| &server.env);
        let secret =
            variables.filter(|(name, value)| secrets::may_be_secret(name.as_ref(), value.as_ref()));
        self.secrets.extend(secret.map(|(_, value)| value.clone()));
    }

    /// Sets the wait between SIGTERM and SIGKILL. The default is 3 s.
    pub fn set_dispose_grace(&mut self, grace: Duration) {
        self.grace = grace;
    }

    /// Sets where the child's stderr goes. The default is the host's.
    pub fn set_stderr(&mut self, sink: StderrSink) {
        self.stderr = sink;
    }

    /// The wait between SIGTERM and SIGKILL.
    pub fn dispose_grace(&self) -> Duration {
        self.grace
    }

    /// The value that a child would see for `name`.
    pub fn var(&self, name: impl AsRef<OsStr>) -> Option<OsString> {
        let name = name.as_ref();
        let inherited = || std::env::var_os(name).filter(|_| !proc_tree::is_credential(name));
        self.env.get(name).cloned().or_else(inherited)
    }

    /// Whether the host has the variable `name`, and the scrub keeps it from the child.
    pub fn withholds(&self, name: &str) -> bool {
        std::env::var_os(name).is_some_and(|value| !value.is_empty()) && self.var(name).is_none()
    }

    /// Checks the settings. Providers call this once, when they are built.
    ///
    /// # Errors
    ///
    /// If the grace or a variable is not acceptable.
    pub fn check(&self) -> Result<(), SettingsError> {
        if !(1..=MAX_GRACE_MS).contains(&self.grace.as_millis()) {
            return Err(SettingsError::Grace);
        }
        for (name, value) in &*self.env {
            if name.is_empty() || name.as_encoded_bytes().iter().any(|byte| b"=\0".contains(byte)) {
                return Err(SettingsError::EnvName);
            }
            if value.as_encoded_bytes().contains(&0) {
                return Err(SettingsError::EnvValue(name.clone()));
            }
        }
        Ok(())
    }

    /// The agent's words, fit for the operator: no forwarded credentials, no terminal escapes.
    pub fn mask(&self, text: &str) -> String {
        // Stripping takes out tabs and carriage returns too, so a secret must lose its own.
        let secrets = self.all_secrets().flat_map(|secret| [strip_str(&secret), secret.into()]);
        secrets::mask(&strip_str(text), secrets)
    }

    /// `text` without forwarded credentials, and otherwise exactly as it is.
    pub fn hide(&self, text: &str) -> String {
        secrets::mask(text, self.all_secrets())
    }

    fn all_secrets(&self) -> impl Iterator<Item = Cow<'_, str>> {
        let given = self.env.iter().filter(|(name, value)| secrets::may_be_secret(name, value));
        given.map(|(_, value)| value.to_string_lossy()).chain(self.secrets.iter().map(Into::into))
    }

    pub(super) fn apply(&self, command: &mut Command) {
        // One such variable can make an agent panic at every command that it runs.
        for (name, value) in std::env::vars_os() {
            if name.to_str().and(value.to_str()).is_none() {
                tracing::warn!(?name, "a variable that is not UTF-8 is not inherited");
                command.env_remove(name);
            }
        }
        command.scrub_credentials().envs(self.env.iter()).stderr(self.stderr.clone());
        command.env(depth::VARIABLE, depth::delegation_depth().saturating_add(1).to_string());
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings")
            .field("env", &self.env.keys())
            .field("grace", &self.grace)
            .field("stderr", &self.stderr)
            .finish_non_exhaustive()
    }
}
