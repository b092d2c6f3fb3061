//! What an agent changed.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use subagent_core::CancellationToken;

use crate::apply::Edits;
use crate::error::{At, Error};
use crate::git;

/// The edits of one run. Dropping this keeps the patch on disk, and frees what an apply would need.
#[derive(Debug)]
pub struct Changes {
    edits: Arc<Edits>,
    skipped: Vec<PathBuf>,
    patch: Option<PathBuf>,
    /// Whether `patch` is still where the store put it.
    in_store: bool,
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
    /// It was moved, and perhaps changed too.
    #[non_exhaustive]
    Renamed {
        /// Its old path.
        from: PathBuf,
    },
}

impl fmt::Display for FileChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = &self.path;
        match &self.kind {
            ChangeKind::Added => write!(f, "added    {path:?}"),
            ChangeKind::Modified => write!(f, "modified {path:?}"),
            ChangeKind::Deleted => write!(f, "deleted  {path:?}"),
            ChangeKind::Renamed { from } => write!(f, "renamed  {from:?} to {path:?}"),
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
            [b'R', ..] => ChangeKind::Renamed { from: git::path(fields.next()?) },
            _ => ChangeKind::Modified,
        };
        Some(FileChange { kind, path: git::path(fields.next()?) })
    };
    std::iter::from_fn(next).collect()
}

impl Changes {
    pub(crate) fn new(edits: Arc<Edits>, skipped: Vec<PathBuf>) -> Result<Self, Error> {
        let mut changes = Self { edits, skipped, patch: None, in_store: true };
        if !changes.files().is_empty() {
            let patches = changes.edits.store.patches()?;
            let file =
                tempfile::Builder::new().prefix("run-").suffix(".patch").tempfile_in(&patches);
            let mut file = file.at(&patches)?;
            changes.write_patch(file.as_file_mut()).at(&patches)?;
            changes.patch = Some(file.keep().map_err(|failed| failed.error).at(&patches)?.1);
        }
        Ok(changes)
    }

    /// The files that changed, by path.
    pub fn files(&self) -> &[FileChange] {
        &self.edits.files
    }

    /// What the agent wrote that no patch can hold: files in a submodule, files that cannot be
    /// read, and names that git refuses.
    pub fn skipped(&self) -> &[PathBuf] {
        &self.skipped
    }

    /// The patch, for `git apply` at the root of the repository. There is none if nothing changed.
    pub fn patch(&self) -> Option<&Path> {
        self.patch.as_deref()
    }

    /// Writes the patch to `path`, in place of any file there, and takes it out of the store. If
    /// nothing changed, that file is empty.
    ///
    /// # Errors
    ///
    /// If `path` cannot be written. The patch then stays where it was.
    pub fn save_patch(&mut self, path: impl AsRef<Path>) -> Result<(), Error> {
        let path = std::path::absolute(&path).at(path.as_ref())?;
        let mut file = File::create(&path).at(&path)?;
        self.write_patch(&mut file).at(&path)?;
        // A pipe or a device cannot be read back.
        if let Some(patch) = &mut self.patch
            && path.is_file()
            && path.canonicalize().at(&path)? != patch.canonicalize().unwrap_or_default()
        {
            let earlier = std::mem::replace(patch, path);
            if std::mem::take(&mut self.in_store) {
                fs::remove_file(&earlier).at(&earlier)?;
            }
        }
        Ok(())
    }

    /// Applies the edits to the checkout's files, all or nothing, and leaves its index alone. A file
    /// that has changed meanwhile is merged three ways.
    ///
    /// Applies that share a store take turns. One that has begun goes on if this future is dropped.
    ///
    /// # Errors
    ///
    /// Of the kind [`Conflict`](crate::ErrorKind::Conflict) if the edits no longer fit. The patch is
    /// kept in any case.
    pub async fn apply(&self) -> Result<(), Error> {
        self.apply_unless(&CancellationToken::new()).await
    }

    /// Like [`apply`](Self::apply), but gives up if `cancel` is cancelled before its turn comes.
    ///
    /// # Errors
    ///
    /// Those of `apply`, and of the kind [`Cancelled`](crate::ErrorKind::Cancelled).
    pub async fn apply_unless(&self, cancel: &CancellationToken) -> Result<(), Error> {
        match &self.patch {
            Some(patch) => Arc::clone(&self.edits).apply(patch.clone(), cancel).await,
            None => Ok(()),
        }
    }

    /// Deletes the patch.
    ///
    /// # Errors
    ///
    /// If it cannot be deleted.
    pub fn discard(self) -> Result<(), Error> {
        self.patch.map_or(Ok(()), |patch| fs::remove_file(&patch).at(&patch))
    }

    fn write_patch(&self, file: &mut File) -> io::Result<()> {
        io::copy(&mut File::open(Edits::patch_in(&self.edits.folder))?, file).map(drop)
    }
}
