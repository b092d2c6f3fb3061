//! Why the runtime cannot be installed.

use std::io;
use std::path::PathBuf;

use subagent_core::child::error_chain;
use subagent_core::npm::{self, INSTALL_LIMIT};
use subagent_core::{Diagnostic, Remedy};

use crate::failure::Stage;

/// Why the runtime cannot be found or installed. It names paths, so it is for the operator.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum InstallError {
    /// There is no place for the cache.
    #[error("there is no home directory to keep Claude Code in; set SUBAGENT_CACHE_DIR")]
    NoCache,
    /// `npm` is not on `PATH`.
    #[error("npm is needed once, to download Claude Code, and is not on PATH; install Node.js")]
    NoNpm,
    /// `npm` failed, with these last words.
    #[error("npm could not install Claude Code: {0}")]
    Npm(String),
    /// `npm` succeeded without the native package, which it treats as optional.
    #[error(
        "npm installed no Claude Code binary for this platform: there is none, or its download failed \
         or did not match the pinned hash"
    )]
    NoPayload,
    /// The install, with any wait for another one, took over 20 minutes.
    #[error("installing Claude Code took longer than the limit of {INSTALL_LIMIT:?}")]
    TimedOut,
    /// The cache cannot be written.
    #[error("cannot install Claude Code at {}", path.display())]
    #[non_exhaustive]
    Io {
        /// The file or directory.
        path: PathBuf,
        /// The cause.
        source: io::Error,
    },
}

impl InstallError {
    pub(super) fn new(error: npm::Error) -> Self {
        match error {
            npm::Error::NoCache => Self::NoCache,
            npm::Error::NoNpm => Self::NoNpm,
            npm::Error::Npm(words) => Self::Npm(words),
            npm::Error::NoPayload => Self::NoPayload,
            npm::Error::TimedOut => Self::TimedOut,
            npm::Error::Io(path, source) => Self::Io { path, source },
        }
    }
}

/// A failed install, in the form that is safe to show to a parent model.
impl From<InstallError> for Diagnostic {
    fn from(error: InstallError) -> Self {
        let needs_more = matches!(error, InstallError::NoCache | InstallError::NoNpm);
        let remedy = (!needs_more).then_some(Remedy::Install);
        Stage::Initialize.misconfigured(error_chain(&error)).with_remedy(remedy)
    }
}
