//! What an agent changed, and applying it.

use std::path::{Path, PathBuf};
use std::{fmt, fs};

use crate::Store;
use crate::checkout::Checkout;
use crate::error::{At, Error};
use crate::git::{self, OwnRepository};
use crate::undo::Undo;

/// The edits of one run. Dropping this keeps the patch on disk.
#[derive(Debug, Clone)]
pub struct Changes {
    pub(crate) store: Store,
    pub(crate) checkout: Checkout,
    pub(crate) files: Vec<FileChange>,
    pub(crate) patch: Option<PathBuf>,
}

/// What became of one file. `Display` quotes the paths, which the agent chose.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileChange {
    /// From the root of the repository.
    pub path: PathBuf,
    /// What happened to it.
    pub kind: ChangeKind,
}

/// What happened to a file.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum ChangeKind {
    /// It is new.
    Added,
    /// Its content, mode or type changed.
    Modified,
    /// It is gone.
    Deleted,
    /// It was moved from this path, and perhaps changed too.
    Renamed(PathBuf),
}

impl fmt::Display for FileChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = &self.path;
        match &self.kind {
            ChangeKind::Added => write!(f, "added    {path:?}"),
            ChangeKind::Modified => write!(f, "modified {path:?}"),
            ChangeKind::Deleted => write!(f, "deleted  {path:?}"),
            ChangeKind::Renamed(from) => write!(f, "renamed  {from:?} to {path:?}"),
        }
    }
}

/// Reads the output of `--name-status -z`.
pub(crate) fn parse(summary: &[u8]) -> Vec<FileChange> {
    let mut fields = git::fields(summary);
    let next = || {
        let kind = match fields.next()? {
            b"A" => ChangeKind::Added,
            b"D" => ChangeKind::Deleted,
            [b'R', ..] => ChangeKind::Renamed(git::path(fields.next()?)),
            _ => ChangeKind::Modified,
        };
        Some(FileChange { kind, path: git::path(fields.next()?) })
    };
    std::iter::from_fn(next).collect()
}

impl Changes {
    /// The files that changed, by path.
    pub fn files(&self) -> &[FileChange] {
        &self.files
    }

    /// The patch, for `git apply` at the root of the repository. There is none if nothing changed.
    pub fn patch(&self) -> Option<&Path> {
        self.patch.as_deref()
    }

    /// Moves the patch to `path`, in place of any file there. If nothing changed, that file is empty.
    ///
    /// # Errors
    ///
    /// If `path` cannot be written. The patch then stays where it was.
    pub fn move_patch(&mut self, path: impl AsRef<Path>) -> Result<(), Error> {
        let path = std::path::absolute(&path).at(path.as_ref())?;
        let Some(patch) = &mut self.patch else { return fs::write(&path, "").at(&path) };
        let mut source = fs::File::open(&patch).at(patch)?;
        fs::File::create(&path)
            .and_then(|mut file| std::io::copy(&mut source, &mut file))
            .at(&path)?;
        // A pipe or a device cannot be read back for applying.
        if path.is_file() {
            fs::remove_file(std::mem::replace(patch, path)).at(patch)?;
        }
        Ok(())
    }

    /// Applies the patch to the checkout's files, all or nothing, and leaves its index alone.
    ///
    /// Applies that share a store take turns. One that has begun goes on if this future is dropped.
    ///
    /// # Errors
    ///
    /// [`Error::Conflict`] if the patch no longer fits. The patch is kept in any case.
    pub async fn apply(&self) -> Result<(), Error> {
        let Some(patch) = self.patch.clone() else { return Ok(()) };
        let changes = self.clone();
        let applying = tokio::spawn(async move { changes.apply_now(patch).await });
        applying.await.unwrap_or_else(|_| Err(Error::Git("apply was cut short".to_owned())))
    }

    /// Deletes the patch.
    ///
    /// # Errors
    ///
    /// If it cannot be deleted.
    pub fn discard(self) -> Result<(), Error> {
        self.patch.map_or(Ok(()), |patch| fs::remove_file(&patch).at(&patch))
    }

    async fn apply_now(&self, patch: PathBuf) -> Result<(), Error> {
        let Checkout { root, object_format, .. } = &self.checkout;
        let (folder, _alone) = self.store.folder(true).await?;
        let repository = OwnRepository::create(folder.path.join("git"), object_format).await?;
        let apply = || repository.git(root, "apply").args(["--whitespace=nowarn"]).args([&patch]);
        let conflict = |cause| Error::Conflict { patch: patch.clone(), cause };
        apply().args(["--check"]).attempt().await?.map_err(conflict)?;

        // The check passes a file that stands where a folder is needed, and knows nothing of full
        // disks or permissions. git then stops halfway.
        let touched = self.files.iter().flat_map(|file| match &file.kind {
            ChangeKind::Renamed(from) => vec![from, &file.path],
            _ => vec![&file.path],
        });
        let undo = Undo::prepare(root, touched, &folder.path)?;
        let applied = apply().unstoppable().attempt().await.and_then(|said| said.map_err(conflict));
        if applied.is_err() {
            undo.restore()?;
        }
        applied.map(drop)
    }
}
