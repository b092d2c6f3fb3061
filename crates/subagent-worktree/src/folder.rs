//! The folder of one copy, which its owner keeps locked.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use subagent_core::CancellationToken;

use crate::error::{At, Cause, Error};
use crate::files;
use crate::lock::{self, Sharing};

/// The first release removes every unlocked `copy-…`, so these folders have another name.
const PREFIX: &str = "work-";
const LOCK: &str = "lock";
pub(crate) const DESCRIPTION: &str = "copy.json";
/// The mark of a kept copy whose edits are all saved.
const AT_REST: &str = "at-rest";
pub(crate) const ID_LENGTH: usize = 10;
/// How long to wait for another process that is collecting the same copy.
const OPEN_LIMIT: Duration = Duration::from_secs(60);

/// A private folder, locked for as long as its owner lives.
#[derive(Debug)]
pub(crate) struct Folder {
    pub(crate) path: PathBuf,
    /// Whether dropping it leaves it for a later run to collect. Otherwise it is removed.
    pub(crate) keep: bool,
    _lock: File,
}

impl Folder {
    pub(crate) async fn new_in(parent: &Path, cancel: &CancellationToken) -> Result<Self, Error> {
        // Without this, the folder could be seen before it is locked, and taken for abandoned.
        let _unseen = lock::take(&parent.join(LOCK), Sharing::Shared, cancel).await?;
        let mut folder = tempfile::Builder::new();
        #[cfg(unix)]
        folder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let path =
            folder.prefix(PREFIX).rand_bytes(ID_LENGTH).tempdir_in(parent).at(parent)?.keep();
        let path = dunce::canonicalize(&path).at(&path)?;
        Ok(Self { _lock: lock_now(&path).at(&path)?, keep: false, path })
    }

    /// The folders whose owners are gone. With anyone else busy in `parent`, that waits for next time.
    pub(crate) fn abandoned_in(parent: &Path) -> Vec<Self> {
        let Ok(_alone) = lock_now(parent) else { return Vec::new() };
        let mut abandoned = Vec::new();
        for name in files::names(parent) {
            let path = parent.join(&name);
            if name.as_encoded_bytes().starts_with(PREFIX.as_bytes())
                && !path.join(AT_REST).exists()
                && let Ok(lock) = lock_now(&path)
            {
                abandoned.push(Self { path, keep: true, _lock: lock });
            }
        }
        abandoned
    }

    /// Where the folder of that id is, if it is a well-formed id.
    pub(crate) fn path_of(parent: &Path, id: &str) -> Option<PathBuf> {
        id.chars().all(|c| c.is_ascii_alphanumeric()).then(|| parent.join(format!("{PREFIX}{id}")))
    }

    /// Locks the folder of that id, if it is there.
    pub(crate) async fn open(
        parent: &Path,
        id: &str,
        cancel: &CancellationToken,
    ) -> Result<Option<Self>, Error> {
        let Some(path) = Self::path_of(parent, id).and_then(|path| dunce::canonicalize(path).ok())
        else {
            return Ok(None);
        };
        let locked =
            tokio::time::timeout(OPEN_LIMIT, lock::take(&path.join(LOCK), Sharing::Alone, cancel))
                .await;
        Ok(Some(Self { _lock: locked.map_err(|_| Cause::CopyInUse)??, keep: true, path }))
    }

    /// Locks the folder of that id, if it is at rest and nobody has it.
    pub(crate) fn at_rest(parent: &Path, id: &str) -> Option<Self> {
        let path = dunce::canonicalize(Self::path_of(parent, id)?).ok()?;
        let folder = Self { _lock: lock_now(&path).ok()?, keep: true, path };
        Self::is_at_rest(&folder.path).then_some(folder)
    }

    pub(crate) fn is_at_rest(path: &Path) -> bool {
        path.join(AT_REST).exists()
    }

    pub(crate) fn set_at_rest(&self, at_rest: bool) -> Result<(), Error> {
        let mark = self.path.join(AT_REST);
        if at_rest { fs::write(&mark, "").at(&mark) } else { files::remove(&mark) }
    }

    /// Removes it off the runtime's threads, since that can take seconds.
    pub(crate) async fn remove(mut self) {
        self.keep = false;
        _ = tokio::task::spawn_blocking(|| drop(self)).await;
    }

    /// The random part of its name, which its edits keep.
    pub(crate) fn id(&self) -> String {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        name.trim_start_matches(PREFIX).to_owned()
    }

    /// The file that describes the copy. It is written last and removed first, so a folder without
    /// it holds nobody's work.
    pub(crate) fn description(&self) -> PathBuf {
        self.path.join(DESCRIPTION)
    }
}

fn lock_now(folder: &Path) -> io::Result<File> {
    let file = File::create(folder.join(LOCK))?;
    file.try_lock()?;
    Ok(file)
}

impl Drop for Folder {
    fn drop(&mut self) {
        if self.keep {
            return;
        }
        // Half of a copy would later be collected as the deletion of the other half.
        let removed = files::remove(&self.description()).and_then(|()| files::remove(&self.path));
        if let Err(error) = removed {
            tracing::warn!(%error, "a worktree is left for a later run to remove");
        }
    }
}
