//! What Codex reads only once, when its process starts.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;

use subagent_core::Workspace;

use crate::Runtime;
use crate::provider::Config;

/// In `CODEX_HOME`. A thread reads `config.toml` again, but some of its keys count only at the start.
const FILES: [&str; 3] = ["auth.json", "config.toml", ".env"];

/// A digest, so that no credential is held.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Surroundings(u64);

impl Surroundings {
    pub(super) fn of(config: &Config, workspace: &Workspace) -> Self {
        let mut digest = DefaultHasher::new();
        std::env::vars_os().for_each(|variable| variable.hash(&mut digest));

        let setting =
            |name| config.child.var(name).filter(|path| !path.is_empty()).map(PathBuf::from);
        let default = || Some(setting("HOME").or_else(std::env::home_dir)?.join(".codex"));
        if let Some(home) = setting("CODEX_HOME").or_else(default) {
            let home = workspace.path().join(home);
            FILES.map(|name| fs::read(home.join(name)).ok()).hash(&mut digest);
        }

        let pinned = || config.runtime().ok().as_ref().map(Runtime::executable);
        let program =
            config.codex_path.clone().or_else(pinned).and_then(|path| path.metadata().ok());
        program.map(|program| (program.len(), program.modified().ok())).hash(&mut digest);

        // A process stays in a directory that was deleted or moved, whatever has its name now.
        #[cfg(unix)]
        (workspace.path().metadata().ok())
            .map(|folder| std::os::unix::fs::MetadataExt::ino(&folder))
            .hash(&mut digest);
        Self(digest.finish())
    }
}
