//! The settings that a provider and its sessions share.

use std::path::{Path, PathBuf};

use subagent_core::child::Settings;
use subagent_core::{Diagnostic, Remedy};

use crate::failure::Stage;
use crate::{PermissionMode, Runtime};

#[derive(Debug, Clone)]
pub(crate) struct Config {
    pub(crate) name: String,
    pub(crate) mode: PermissionMode,
    pub(crate) claude_path: Option<PathBuf>,
    /// The pinned Claude Code, if it is not the one in the user's cache.
    pub(crate) runtime: Option<Runtime>,
    pub(crate) added_dirs: Vec<PathBuf>,
    pub(crate) network: bool,
    pub(crate) child: Settings,
}

impl Config {
    /// The program to start. `PATH` is never searched for a `claude`.
    pub(crate) fn program(&self) -> Result<PathBuf, Diagnostic> {
        if let Some(path) = &self.claude_path {
            return Ok(path.clone());
        }
        let runtime = self.runtime.clone().map_or_else(Runtime::in_user_cache, Ok)?;
        if runtime.is_installed() {
            return Ok(runtime.executable());
        }
        let cause = format!(
            "Claude Code {} is missing or damaged at {}; install it with \
             `subagent install --provider {}` or `Runtime::install`",
            Runtime::VERSION,
            runtime.executable().display(),
            self.name,
        );
        Err(Stage::Initialize.misconfigured(cause).with_remedy(Some(Remedy::Install)))
    }

    /// The child's settings, with any relative home made absolute. Claude Code would look for it in
    /// the workspace, and take that project's files for the user's settings.
    pub(crate) fn anchored_child(&self) -> Settings {
        let mut child = self.child.clone();
        for name in ["CLAUDE_CONFIG_DIR", "HOME"] {
            if let Some(path) = child.var(name).filter(|path| !path.is_empty())
                && Path::new(&path).is_relative()
            {
                // If the host's own directory is gone, so is whatever was relative to it.
                let gone = |_| Path::new("/nonexistent").join(&path);
                child.set_env(name, std::path::absolute(&path).unwrap_or_else(gone));
            }
        }
        child
    }
}
