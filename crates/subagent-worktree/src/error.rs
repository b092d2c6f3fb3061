//! What can go wrong around a run.

use std::io;
use std::path::{Path, PathBuf};

use subagent_core::{Diagnostic, RequestError, category};

/// Why a copy was not made, or its changes not collected or applied.
///
/// It names paths and quotes git, so it is for the operator. As a [`Diagnostic`], it is safe to show
/// to a parent model.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request was refused, by the provider or because it keeps or resumes a conversation.
    #[error(transparent)]
    Refused(#[from] RequestError),
    /// The workspace is not in a git checkout, or is ignored by it.
    #[error("a worktree needs a workspace in a git repository: {0}")]
    NotInRepository(String),
    /// The patch does not fit the checkout, which is as it was.
    #[error("the patch conflicts with the checkout, so nothing was applied; it is kept at {}\n{cause}", patch.display())]
    Conflict {
        /// The patch.
        patch: PathBuf,
        /// What git said.
        cause: String,
    },
    /// git is missing, failed or took too long.
    #[error("git {0}")]
    Git(String),
    /// There is no place for the store.
    #[error("there is no home directory to keep worktrees and patches in")]
    NoHome,
    /// A file or directory could not be used.
    #[error("cannot use {}: {cause}", path.display())]
    Io {
        /// The file or directory.
        path: PathBuf,
        /// Why not.
        cause: io::Error,
    },
}

impl From<Error> for Diagnostic {
    fn from(error: Error) -> Self {
        let category = match error {
            Error::NotInRepository(_) => "not-a-repository",
            _ => category::UNKNOWN,
        };
        Self::new("Isolation", "worktree", category).with_cause(error.to_string())
    }
}

pub(crate) trait At<T> {
    /// Names the path that an operation failed on.
    fn at(self, path: &Path) -> Result<T, Error>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T, Error> {
        self.map_err(|cause| Error::Io { path: path.to_owned(), cause })
    }
}
