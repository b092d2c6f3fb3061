//! Folders that go with their owner, or later if the owner is killed.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use subagent_core::CancellationToken;

use crate::error::{At, Cause, Error};
use crate::git::TIME_LIMIT;

const LOCK: &str = "lock";
/// A file lock cannot be awaited, and a thread that blocks on one could not be cancelled.
const LOCK_RETRY: Duration = Duration::from_millis(10);

/// A private folder, locked for as long as its owner lives. Dropping it removes it.
#[derive(Debug)]
pub(crate) struct Folder {
    pub(crate) path: PathBuf,
    _lock: File,
}

impl Folder {
    pub(crate) async fn new_in(parent: &Path, cancel: &CancellationToken) -> Result<Self, Error> {
        // Without this, the folder could be seen before it is locked, and taken for abandoned.
        let _unseen = lock(&parent.join(LOCK), File::try_lock_shared, cancel).await?;
        let mut folder = tempfile::Builder::new();
        #[cfg(unix)]
        folder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let path = folder.prefix("copy-").tempdir_in(parent).at(parent)?.keep();
        Self::claim(&path).at(&path)
    }

    /// The folders whose owners are gone. With anyone else busy in `parent`, that waits for next time.
    pub(crate) fn abandoned_in(parent: &Path) -> Vec<Self> {
        let Ok(_alone) = Self::lock_now(parent) else { return Vec::new() };
        let entries = fs::read_dir(parent).into_iter().flatten().flatten();
        let ours =
            entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"copy-"));
        ours.filter_map(|entry| Self::claim(&entry.path()).ok()).collect()
    }

    fn claim(path: &Path) -> io::Result<Self> {
        Ok(Self { _lock: Self::lock_now(path)?, path: path.to_owned() })
    }

    fn lock_now(folder: &Path) -> io::Result<File> {
        let file = File::create(folder.join(LOCK))?;
        file.try_lock()?;
        Ok(file)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if let Err(error) = remove(&self.path) {
            tracing::warn!(%error, "a worktree is left for a later run to remove");
        }
    }
}

/// Waits for the lock file `path`, which `take` takes either shared or exclusively.
pub(crate) async fn lock(
    path: &Path,
    take: fn(&File) -> Result<(), TryLockError>,
    cancel: &CancellationToken,
) -> Result<File, Error> {
    let waiting = tokio::time::timeout(TIME_LIMIT, async {
        path.parent().map(fs::create_dir_all).transpose()?;
        let file = File::create(path)?;
        loop {
            match take(&file) {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_RETRY).await,
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
    });
    let waited = cancel.run_until_cancelled(waiting).await.filter(|_| !cancel.is_cancelled());
    waited.ok_or(Cause::Cancelled)?.unwrap_or_else(|late| Err(late.into())).at(path)
}

/// Removes a file, or a folder with all in it, also where a build has made folders read-only.
pub(crate) fn remove(path: &Path) -> Result<(), Error> {
    if !path.symlink_metadata().at(path)?.is_dir() {
        return fs::remove_file(path).at(path);
    }
    fs::remove_dir_all(path)
        .or_else(|_| open_up(path).and_then(|()| fs::remove_dir_all(path)))
        .at(path)
}

fn open_up(folder: &Path) -> io::Result<()> {
    #[cfg(unix)]
    fs::set_permissions(folder, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            open_up(&entry.path())?;
        }
    }
    Ok(())
}

/// Does `work` off the runtime's threads, since removing a copy can take seconds.
pub(crate) async fn in_background(work: impl FnOnce() + Send + 'static) {
    _ = tokio::task::spawn_blocking(work).await;
}
