//! What can go wrong around a run.

use std::io;
use std::path::{Path, PathBuf};

use subagent_core::{Diagnostic, FailureClass, RequestError, StartError, category};

/// Why a copy was not made, or its changes not collected or applied.
///
/// It names paths and quotes git, so it is for the operator. As a [`Diagnostic`], it is safe to show
/// to a parent model.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(Cause);

/// What kind of [`Error`] it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The request was refused, by the provider or because it keeps or resumes a conversation.
    Refused,
    /// The workspace is not in a git checkout, or is ignored by it.
    NotInRepository,
    /// The token was cancelled before the checkout was touched.
    Cancelled,
    /// The patch does not fit the checkout, which is as it was.
    Conflict,
    /// An apply failed halfway, and so did reverting it. The next copy or apply tries again.
    HalfApplied,
    /// git is missing, failed or took too long, or a file could not be used.
    Other,
    /// There is no apply to undo.
    NotApplied,
    /// The store has no edits or copy of that id, or the repository no such revision.
    NotFound,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error(transparent)]
    Refused(RequestError),
    #[error("a worktree or a review needs a workspace in a git repository: {0}")]
    NotInRepository(String),
    #[error("cancelled before the checkout was touched")]
    Cancelled,
    #[error(
        "the patch conflicts with the checkout, so nothing was applied; it is kept at {}{words}",
        patch.display()
    )]
    Conflict { patch: PathBuf, words: String },
    #[error("nothing was applied, since these files still hold the markers of a conflict:{0}")]
    Unresolved(String),
    #[error(
        "the edits to these files cannot be parted from your uncommitted work, so no branch was made:{0}"
    )]
    Inseparable(String),
    #[error("there can be no new branch {0:?}: {1}")]
    NoBranch(String, &'static str),
    #[error("these edits are for {}, and that is no worktree of the same repository", .0.display())]
    OtherRepository(PathBuf),
    #[error("{0:?} names none of the edits")]
    NoSuchPath(PathBuf),
    #[error("the undo conflicts with later changes, so nothing was undone{0}")]
    UndoConflict(String),
    #[error("{} was changed at that very moment", .0.display())]
    ChangedMeanwhile(PathBuf),
    #[error("nothing was changed: {failure}{}", notes.iter().flat_map(|note| ["\n", note]).collect::<String>())]
    Reverted { failure: Box<Error>, notes: Vec<String> },
    #[error(
        "the edits were applied in part, and reverting that failed; the next command tries again. \
         Your files as they were are beside their places as .subagent-*.old, and in {}\n{failure}",
        blobs.display()
    )]
    HalfApplied { blobs: PathBuf, failure: Box<Error> },
    #[error(
        "the edits could not be collected; the agent's work is kept in {}, and the next isolated \
         run tries again\n{failure}",
        copy.display()
    )]
    Uncollected { copy: PathBuf, failure: Box<Error> },
    #[error("the agent has moved the copy; once it is {} again, it is collected", .0.display())]
    CopyMoved(PathBuf),
    #[error("these edits are not applied, so there is nothing to undo")]
    NotApplied,
    #[error("an apply of these edits is not over")]
    InUse,
    #[error("the repository has no commit {0:?}")]
    NoSuchCommit(String),
    #[error(
        "{0:?} is both a branch and a tag, or a remote's branch too; put heads/, tags/ or remotes/ before it"
    )]
    Ambiguous(String),
    #[error("HEAD shares no history with {0:?}; a shallow clone needs `git fetch --unshallow`")]
    Unrelated(String),
    #[error("this shallow clone lacks the parent of {0:?}; `git fetch --deepen=1` brings it")]
    Shallow(String),
    #[error("{0:?} matches no file of the repository")]
    NoSuchFile(PathBuf),
    #[error("{0:?} is untracked, and so no part of that change; `git add` it first")]
    Untracked(PathBuf),
    #[error("the copy {0} is gone")]
    NoSuchCopy(String),
    #[error("another run is in that copy")]
    CopyInUse,
    #[error("there are no saved edits named {0:?}")]
    NoSuchEdits(String),
    #[error("{} is in format {version}, which needs a later version of subagent", path.display())]
    LaterFormat { path: PathBuf, version: u64 },
    #[error("{} is not what was written there", .0.display())]
    Damaged(PathBuf),
    #[error("the work was cut short")]
    CutShort,
    #[error("git {0}")]
    Git(String),
    #[error("there is no home directory to keep worktrees and patches in")]
    NoHome,
    #[error("cannot use {}: {failure}", path.display())]
    Io { path: PathBuf, failure: io::Error },
}

impl Error {
    /// What kind of error it is.
    pub fn kind(&self) -> ErrorKind {
        match &self.0 {
            Cause::Refused(_) => ErrorKind::Refused,
            Cause::NotInRepository(_) => ErrorKind::NotInRepository,
            Cause::Cancelled => ErrorKind::Cancelled,
            Cause::Conflict { .. }
            | Cause::Unresolved(_)
            | Cause::Inseparable(_)
            | Cause::UndoConflict(_)
            | Cause::ChangedMeanwhile(_) => ErrorKind::Conflict,
            Cause::Reverted { failure, .. } => failure.kind(),
            Cause::NotApplied => ErrorKind::NotApplied,
            Cause::NoSuchEdits(_)
            | Cause::NoSuchPath(_)
            | Cause::NoSuchCopy(_)
            | Cause::NoSuchCommit(_)
            | Cause::Ambiguous(_)
            | Cause::Shallow(_)
            | Cause::NoSuchFile(_)
            | Cause::Untracked(_)
            | Cause::Unrelated(_) => ErrorKind::NotFound,
            Cause::HalfApplied { .. } => ErrorKind::HalfApplied,
            _ => ErrorKind::Other,
        }
    }
}

impl From<Cause> for Error {
    fn from(cause: Cause) -> Self {
        Self(cause)
    }
}

impl From<RequestError> for Error {
    fn from(refusal: RequestError) -> Self {
        Self(Cause::Refused(refusal))
    }
}

impl From<Error> for Diagnostic {
    fn from(error: Error) -> Self {
        Self::from(&error)
    }
}

impl From<&Error> for Diagnostic {
    fn from(error: &Error) -> Self {
        let (category, class) = match error.kind() {
            ErrorKind::NotInRepository => ("not-a-repository", FailureClass::Config),
            ErrorKind::Conflict => ("conflict", FailureClass::Unknown),
            _ => (category::UNKNOWN, FailureClass::Unknown),
        };
        Self::new("Isolation", "worktree", category).with_class(class).with_cause(error.to_string())
    }
}

/// A copy that was not made reads like a start that failed or was cancelled.
impl From<Error> for StartError {
    fn from(error: Error) -> Self {
        match error.0 {
            Cause::Refused(refusal) => Self::Refused(refusal),
            Cause::Cancelled => Self::Cancelled,
            _ => Self::Failed(error.into()),
        }
    }
}

pub(crate) trait At<T> {
    /// Names the path that an operation failed on.
    fn at(self, path: &Path) -> Result<T, Error>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T, Error> {
        let failed = |failure| Error(Cause::Io { path: path.to_owned(), failure });
        #[cfg(feature = "fault-injection")]
        crate::fault::point().map_err(failed)?;
        self.map_err(failed)
    }
}
