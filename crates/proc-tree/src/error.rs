use std::io;
use std::path::PathBuf;

/// The program did not start. The source is the operating system's error.
#[derive(Debug, thiserror::Error)]
#[error("cannot {step}")]
pub struct SpawnError {
    step: Step,
    source: io::Error,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Step {
    #[error("enter the directory {0:?}")]
    Enter(PathBuf),
    #[error("start {0:?}")]
    Start(PathBuf),
}

impl SpawnError {
    pub(crate) fn new(step: Step, source: io::Error) -> Self {
        Self { step, source }
    }

    /// The kind of the underlying error, such as `NotFound` for a missing program or directory.
    pub fn kind(&self) -> io::ErrorKind {
        self.source.kind()
    }
}

/// The tree could not be shown to be empty, so some of its processes may still run.
#[derive(Debug, thiserror::Error)]
#[error("cannot confirm that the process tree is gone")]
pub struct StopError(#[source] pub(crate) io::Error);

impl StopError {
    /// The kind of the underlying error: `TimedOut` if the tree outlasted the final limit.
    pub fn kind(&self) -> io::ErrorKind {
        self.0.kind()
    }
}
