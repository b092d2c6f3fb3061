//! A digest of what Codex reads only once, when its process starts.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};

use subagent_core::Workspace;

use crate::config::Config;
use crate::{Runtime, home};

/// The files in `CODEX_HOME` that count. A thread reads `config.toml` again, but some of its keys count only at the start.
const FILES: [&str; 3] = ["auth.json", "config.toml", ".env"];

/// What a spare was started with. It is a digest, so that no credential is held.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Fingerprint(u64);

impl Fingerprint {
    pub(super) fn of(config: &Config, workspace: &Workspace) -> Self {
        let mut digest = DefaultHasher::new();
        for variable in std::env::vars_os() {
            variable.hash(&mut digest);
        }

        if let Some(home) = home::codex_home(&config.child) {
            FILES.map(|name| fs::read(home.join(name)).ok()).hash(&mut digest);
        }

        let pinned = || config.runtime().ok().as_ref().map(Runtime::executable);
        let program =
            config.codex_path.clone().or_else(pinned).and_then(|path| path.metadata().ok());
        program.map(|program| (program.len(), program.modified().ok())).hash(&mut digest);

        // A process stays in a directory that was deleted or moved, whatever has its name now.
        if let Ok(folder) = workspace.path().metadata() {
            folder.created().ok().hash(&mut digest);
            #[cfg(unix)]
            std::os::unix::fs::MetadataExt::ino(&folder).hash(&mut digest);
        }
        Self(digest.finish())
    }
}
