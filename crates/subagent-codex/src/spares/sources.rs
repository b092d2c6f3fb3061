//! A digest of the files that Codex reads when a thread starts, also of those that do not exist.

use std::collections::BTreeSet;
use std::fs::Metadata;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use subagent_core::Workspace;

use crate::config::Config;
use crate::home;
use crate::user_config::Mentions;

const INSTRUCTIONS: [&str; 2] = ["AGENTS.md", "AGENTS.override.md"];
/// What counts in `CODEX_HOME`, and in a project's `.codex`.
const SETTINGS: [&str; 9] = [
    "agents",
    "config.toml",
    "hooks.json",
    "managed_config.toml",
    "memories",
    "plugins",
    "requirements.toml",
    "rules",
    "skills",
];
/// What counts in the user's home. A thread saves what the shell's start-up files set.
const IN_HOME: [&str; 8] = [
    ".agents",
    ".bash_login",
    ".bash_profile",
    ".bashrc",
    ".profile",
    ".zprofile",
    ".zshenv",
    ".zshrc",
];
const SYSTEM_FOLDER: &str = "/etc/codex";
/// The most paths that are looked at. With more, looking would cost what a thread ahead saves.
const MAX_PATHS: usize = 10_000;

/// The state of all that a thread is made from.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Sources(u64);

impl Sources {
    /// `None` if there is too much to look at.
    pub(super) fn of(config: &Config, workspace: &Workspace) -> Option<Self> {
        let (users_home, codex_home) =
            (home::users_home(&config.child)?, home::codex_home(&config.child)?);
        let mut walk = Walk { digest: DefaultHasher::new(), room: MAX_PATHS };
        let mut folders = vec![codex_home.clone(), PathBuf::from(SYSTEM_FOLDER)];
        walk.trees(&users_home, &IN_HOME)?;
        walk.trees(&codex_home, &INSTRUCTIONS)?;
        for folder in workspace.path().ancestors() {
            walk.trees(folder, &INSTRUCTIONS)?;
            walk.trees(folder, &[".agents"])?;
            // It marks the project's root, above which no instructions are read.
            walk.one(&folder.join(".git"))?;
            folders.extend(Some(folder.join(".codex")).filter(|settings| settings.is_dir()));
        }
        for folder in &folders {
            walk.trees(folder, &SETTINGS)?;
        }

        // Settings can name further files, such as other instructions or an MCP server's script.
        // Taking every value for a path needs no list of such keys, which would go out of date.
        let starts: Vec<_> =
            workspace.path().ancestors().chain(folders.iter().map(PathBuf::as_path)).collect();
        let text = Mentions::read(config, workspace).into_text();
        for value in values(&text) {
            match value.strip_prefix("~/") {
                Some(path) => _ = walk.one(&users_home.join(path))?,
                None if Path::new(value).is_absolute() => _ = walk.one(Path::new(value))?,
                None => {
                    for start in &starts {
                        walk.one(&start.join(value))?;
                    }
                }
            }
        }
        Some(Self(walk.digest.finish()))
    }
}

/// What stands between quotes in settings, and the bare value of an override.
fn values(settings: &str) -> BTreeSet<&str> {
    let mut values = BTreeSet::new();
    for line in settings.lines() {
        for quote in ['"', '\''] {
            values.extend(line.split(quote).skip(1).step_by(2));
        }
        values.extend(
            line.split_once('=')
                .map(|(_, value)| value)
                .filter(|value| !value.starts_with([' ', '"', '\''])),
        );
    }
    values
}

/// Whether `folder` is one of the empty ones that the sandboxes of other runs make and remove.
fn is_mount_point(folder: &Path) -> bool {
    [".agents", ".codex", ".git"].iter().any(|name| folder.ends_with(name))
        && folder.read_dir().into_iter().flatten().next().is_none()
}

struct Walk {
    digest: DefaultHasher,
    /// How many more paths may be looked at. This also ends a circle of symlinks.
    room: usize,
}

impl Walk {
    /// Adds each of `names` in `folder`, with all that is below it.
    fn trees(&mut self, folder: &Path, names: &[&str]) -> Option<()> {
        let mut unseen: Vec<_> = names.iter().map(|name| folder.join(name)).collect();
        while let Some(path) = unseen.pop() {
            if self.one(&path)? && !path.ends_with(".git") {
                let entries = path.read_dir().into_iter().flatten().flatten().take(self.room + 1);
                unseen.extend(entries.map(|entry| entry.path()).collect::<BTreeSet<_>>());
            }
        }
        Some(())
    }

    /// Adds what is at `path`, following symlinks, and says whether that is a folder.
    fn one(&mut self, path: &Path) -> Option<bool> {
        self.room = self.room.checked_sub(1)?;
        let Ok(found) = path.metadata() else { return Some(false) };
        if found.is_dir() && is_mount_point(path) {
            return Some(false);
        }
        path.hash(&mut self.digest);
        if found.is_file() {
            self.add_version(&found);
        }
        Some(found.is_dir())
    }

    fn add_version(&mut self, file: &Metadata) {
        (file.len(), file.modified().ok()).hash(&mut self.digest);
        // A program can keep the time of modification, as `cp -p` does, but not these.
        #[cfg(unix)]
        {
            use std::os::unix::fs::MetadataExt;
            (file.ino(), file.ctime(), file.ctime_nsec()).hash(&mut self.digest);
        }
    }
}
