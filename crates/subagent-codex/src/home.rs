//! Where the user's own Codex set-up is.

use std::path::{Path, PathBuf};

use subagent_core::child::Settings;

const VARIABLES: [&str; 2] = ["CODEX_HOME", "HOME"];

/// `settings` with any relative home made absolute. Codex would look for it in the workspace, and
/// take that project's files for the user's settings.
pub(crate) fn anchored(settings: &Settings) -> Settings {
    let mut anchored = settings.clone();
    for name in VARIABLES {
        if settings.var(name).is_some_and(|path| Path::new(&path).is_relative())
            && let Some(path) = variable(settings, name)
        {
            anchored.set_env(name, path);
        }
    }
    anchored
}

/// The `CODEX_HOME` that Codex will use.
pub(crate) fn codex_home(settings: &Settings) -> Option<PathBuf> {
    variable(settings, "CODEX_HOME").or_else(|| Some(users_home(settings)?.join(".codex")))
}

/// The `HOME` that Codex will use.
pub(crate) fn users_home(settings: &Settings) -> Option<PathBuf> {
    variable(settings, "HOME").or_else(std::env::home_dir)
}

fn variable(settings: &Settings, name: &str) -> Option<PathBuf> {
    let path = PathBuf::from(settings.var(name).filter(|path| !path.is_empty())?);
    // If the host's own directory is gone, so is whatever was relative to it.
    Some(std::path::absolute(&path).unwrap_or_else(|_| PathBuf::from("/nonexistent").join(path)))
}

/// Whether the user's `config.toml` has `word` anywhere.
pub(crate) fn config_mentions(settings: &Settings, word: &str) -> bool {
    let config = codex_home(settings).and_then(|home| std::fs::read(home.join("config.toml")).ok());
    config.is_some_and(|config| memchr::memmem::find(&config, word.as_bytes()).is_some())
}
