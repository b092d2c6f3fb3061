//! The directory that an agent works in.

#[cfg(not(windows))]
use std::fs::canonicalize;
use std::io;
use std::path::{Path, PathBuf};

#[cfg(windows)]
use dunce::canonicalize;

/// An absolute directory that could be entered when it was opened.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Workspace(PathBuf);

/// Why a path cannot be a [`Workspace`]. It names the path, so it is not for a parent model.
#[derive(Debug, thiserror::Error)]
#[error("cannot use {} as the workspace", path.display())]
pub struct WorkspaceError {
    path: PathBuf,
    source: io::Error,
}

impl WorkspaceError {
    /// The kind of the cause; [`io::ErrorKind::InvalidInput`] for a relative path.
    pub fn kind(&self) -> io::ErrorKind {
        self.source.kind()
    }
}

impl Workspace {
    /// Checks `path` and resolves its symlinks.
    ///
    /// # Errors
    ///
    /// If it is relative, missing, not a directory or cannot be entered. The host's own
    /// directory is never a fallback.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, WorkspaceError> {
        let path = path.as_ref();
        resolve(path).map(Self).map_err(|source| WorkspaceError { path: path.to_owned(), source })
    }

    /// The directory, with symlinks resolved. On Windows it has no `\\?\` unless it needs that.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The root of the git checkout that it is in, if any.
    ///
    /// An empty `.git` marks none: sandboxes make those as mount points while a command runs, even
    /// in the temporary directory, and leave them there if they are killed.
    pub fn checkout(&self) -> Option<&Path> {
        self.0.ancestors().find(|folder| {
            let git = folder.join(".git");
            let is_pointer = git.metadata().is_ok_and(|found| found.is_file() && found.len() > 0);
            is_pointer || git.join("HEAD").exists()
        })
    }
}

impl AsRef<Path> for Workspace {
    fn as_ref(&self) -> &Path {
        &self.0
    }
}

fn resolve(path: &Path) -> io::Result<PathBuf> {
    if !path.is_absolute() {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "the path is not absolute"));
    }
    let resolved = canonicalize(path)?;
    // Looking up `.` inside it takes the same permission as entering it.
    if resolved.join(".").metadata()?.is_dir() {
        Ok(resolved)
    } else {
        Err(io::ErrorKind::NotADirectory.into())
    }
}
