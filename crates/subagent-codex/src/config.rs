//! The settings that a provider, its sessions and its spares share.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Map, Value};
use subagent_core::child::Settings;
use subagent_core::{Diagnostic, FailureClass, Remedy};

use crate::failure::Stage;
use crate::{InstallError, PermissionMode, Runtime};

#[derive(Debug, Clone)]
pub(crate) struct Config {
    pub(crate) name: String,
    pub(crate) mode: PermissionMode,
    pub(crate) codex_path: Option<PathBuf>,
    /// The pinned Codex, if it is not the one in the user's cache.
    pub(crate) runtime: Option<Runtime>,
    pub(crate) warm_spares: u8,
    pub(crate) warm_threads: bool,
    pub(crate) added_dirs: Vec<PathBuf>,
    pub(crate) network: bool,
    /// Codex's own `KEY=VALUE` overrides.
    pub(crate) overrides: Hidden<Vec<String>>,
    #[cfg(feature = "config-profile")]
    pub(crate) profile_name: Option<String>,
    /// The settings of that profile, once the provider is built.
    pub(crate) profile: Hidden<Map<String, Value>>,
    pub(crate) mcp_startup_timeout: Duration,
    pub(crate) child: Settings,
}

/// Settings that may hold a key, and that `Debug` therefore leaves out.
#[derive(Clone, Default)]
pub(crate) struct Hidden<T>(pub(crate) T);

impl<T> fmt::Debug for Hidden<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

/// What to start to get Codex.
pub(crate) struct Program {
    pub(crate) path: PathBuf,
    /// The first argument, if `path` is Node.
    pub(crate) script: Option<PathBuf>,
}

impl Config {
    /// The program to start. `PATH` is never searched for a `codex`.
    pub(crate) fn program(&self) -> Result<Program, Diagnostic> {
        let codex = match &self.codex_path {
            Some(path) => path.clone(),
            None => self.pinned_executable()?,
        };
        Ok(if codex.extension().is_some_and(|extension| extension == "js") {
            Program { path: "node".into(), script: Some(codex) }
        } else {
            Program { path: codex, script: None }
        })
    }

    fn pinned_executable(&self) -> Result<PathBuf, Diagnostic> {
        let runtime = self.runtime()?;
        if runtime.is_installed() {
            return Ok(runtime.executable());
        }
        let cause = format!(
            "Codex {} is missing or damaged at {}; install it with `subagent install` or `Runtime::install`",
            runtime.version(),
            runtime.executable().display(),
        );
        let failure = Stage::Initialize.unknown(cause).with_class(FailureClass::Config);
        Err(failure.with_remedy(Some(Remedy::Install)))
    }

    pub(crate) fn runtime(&self) -> Result<Runtime, InstallError> {
        self.runtime.clone().map_or_else(Runtime::in_user_cache, Ok)
    }
}
