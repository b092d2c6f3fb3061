//! A command in a copy of the checkout, within the pinned Codex's sandbox or without any.

use std::fs;
use std::path::{Path, PathBuf};

use subagent_core::child::Command;
use subagent_core::{Origin, StartError};
use subagent_worktree::{Store, Worktree};

use super::no_sandbox;
use super::shell::{self, Shell};
use crate::records::Records;

/// The variables through which common tools find a cache that they have to write.
const CACHE_VARIABLES: [(&str, &str); 6] = [
    ("XDG_CACHE_HOME", "xdg"),
    ("npm_config_cache", "npm"),
    ("PNPM_HOME", "pnpm"),
    ("PIP_CACHE_DIR", "pip"),
    ("UV_CACHE_DIR", "uv"),
    ("YARN_CACHE_FOLDER", "yarn"),
];
/// What tools keep installed in the user's cache, and only have to read.
const INSTALLED_IN_CACHE: [(&str, &str); 3] = [
    ("COREPACK_HOME", "node/corepack"),
    ("POETRY_VIRTUALENVS_PATH", "pypoetry/virtualenvs"),
    ("PLAYWRIGHT_BROWSERS_PATH", "ms-playwright"),
];

/// Where a command runs, and what it may do.
#[derive(Clone, Copy)]
pub(super) struct InCopy<'a> {
    pub(super) origin: &'a Origin,
    /// Its directory, in the copy.
    pub(super) directory: &'a Path,
    /// An empty home for Codex, so that none of the user's settings can widen the sandbox.
    pub(super) codex_home: &'a Path,
    pub(super) cache: &'a Path,
    pub(super) network: bool,
    /// Folders that it may write beside the copy and its cache, and folders that it may not read.
    pub(super) writable: &'a [PathBuf],
    pub(super) unreadable: &'a [PathBuf],
}

impl InCopy<'_> {
    pub(super) fn command(&self, shell: &Shell, line: &str) -> Command {
        let words = shell::words(line);
        let mut command = match &shell.codex {
            Some(codex) => {
                let mut command = Command::new(codex);
                command.env("CODEX_HOME", self.codex_home);
                if self.codex_home.starts_with(std::env::temp_dir()) {
                    // Codex makes no helper programs in a home that is within its temporary directory.
                    command.env("TMPDIR", self.cache);
                }
                command
                    .arg("sandbox")
                    .arg(format!("--config=permissions.check={}", self.permissions()));
                command.args(["-P", "check", "-C"]).arg(self.directory).arg("--").arg(words[0]);
                command
            }
            None => Command::new(words[0]),
        };
        command.args(&words[1..]);
        shell::prepare(&mut command, self.directory);
        use_cache(&mut command, self.cache);
        if let Some(path) = self.origin.python_path_before(std::env::var_os("PYTHONPATH")) {
            command.env("PYTHONPATH", path);
        }
        command
    }

    /// Codex's profile of permissions. The checkout and the home are named since they may be in `/tmp`.
    fn permissions(&self) -> toml::Value {
        let mut paths = toml::Table::new();
        let mut allow = |path: &Path, access: &str| {
            paths.insert(path.to_string_lossy().into_owned(), access.into());
        };
        allow(&self.origin.checkout, "read");
        let is_below = |home: &Path, folder: &Path| home.starts_with(folder) && home != folder;
        if let Some(home) = std::env::home_dir().filter(|home| is_below(home, Path::new("/tmp"))) {
            allow(&home, "read");
        }
        for path in [&*self.origin.copy, self.cache, Path::new(":slash_tmp"), Path::new(":tmpdir")]
        {
            allow(path, "write");
        }
        self.writable.iter().for_each(|path| allow(path, "write"));
        self.unreadable.iter().for_each(|path| allow(path, "deny"));
        let network = self.network;
        toml::Value::Table(toml::toml! {
            extends = ":read-only"
            filesystem = paths
            network.enabled = network
        })
    }
}

/// Gives a command that cannot write in the home a cache elsewhere.
pub(super) fn use_cache(command: &mut Command, cache: &Path) {
    command.envs(CACHE_VARIABLES.map(|(name, folder)| (name, cache.join(folder))));
}

/// Lets a command with a cache of its own still find what is installed in the user's.
pub(super) fn find_what_is_installed(command: &mut Command) {
    let in_home = || Some(std::env::home_dir()?.join(".cache"));
    let Some(cache) = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(in_home) else {
        return;
    };
    for (name, folder) in INSTALLED_IN_CACHE {
        if std::env::var_os(name).is_none() && cache.join(folder).is_dir() {
            command.env(name, cache.join(folder));
        }
    }
}

/// Runs any set-up in an agent's new copy. What it makes there is no edit.
pub(crate) async fn set_up_copy(
    shell: &Shell,
    store: &Store,
    worktree: &mut Worktree,
) -> Result<(), StartError> {
    let Some(line) = &shell.checks.setup else { return Ok(()) };
    let (origin, directory) = (worktree.origin(), worktree.workspace().path().to_owned());
    let [codex_home, cache] = ["codex", "cache"].map(|name| worktree.scratch().join(name));
    for folder in [&codex_home, &cache] {
        fs::create_dir_all(folder).map_err(|error| no_sandbox(&error.to_string()))?;
    }
    let records = Records::new(store.clone(), Default::default()).real_folder();
    let place = InCopy {
        origin: &origin,
        directory: &directory,
        codex_home: &codex_home,
        cache: &cache,
        network: true,
        writable: &[],
        unreadable: records.as_slice(),
    };
    shell.try_sandbox(place.command(shell, "exit 0")).await?;
    worktree.begin_setup()?;
    shell.set_up(place.command(shell, line)).await?;
    Ok(worktree.start_from_here().await?)
}
