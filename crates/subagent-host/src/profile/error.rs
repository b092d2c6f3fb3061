//! What can be wrong with a profile.

use std::fmt;
use std::path::PathBuf;

use subagent_core::Capability;

use crate::AgentError;
use crate::text::FileError;

/// Why a profile cannot be used, with the file and line where they are known. It never quotes a
/// variable's value.
#[derive(Debug, thiserror::Error)]
pub struct ProfileError {
    pub(super) place: Option<Place>,
    pub(super) problem: Problem,
}

/// What kind of [`ProfileError`] it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ProfileErrorKind {
    /// The file is missing, too large or not UTF-8.
    Unreadable,
    /// It is not TOML, or a key is missing or has a value that is not acceptable.
    Invalid,
    /// It has a key that does not exist, or that belongs to another kind of provider.
    UnknownKey,
    /// Two providers or two tools have the same name.
    Duplicate,
    /// No provider has the name that was given.
    UnknownProvider,
    /// There are several providers, and nothing says which one is meant.
    NoDefaultProvider,
    /// It offers no tool, or none of the name that was given.
    NoTool,
}

/// A line of the profile.
#[derive(Debug, Clone)]
pub(super) struct Place {
    pub(super) path: PathBuf,
    pub(super) line: usize,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Problem {
    #[error(transparent)]
    Unreadable(FileError),
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Agent(AgentError),
    #[error("{key} cannot be set, since the provider {provider:?} does not support {needs}")]
    Unsupported { key: &'static str, provider: String, needs: Capability },
    #[error("unknown field `{key}`, expected one of `{}`", expected.join("`, `"))]
    UnknownKey { key: String, expected: Vec<String> },
    #[error("there is already a provider named {0:?}; set providerName")]
    DuplicateProvider(String),
    #[error("there is already a tool named {0:?}")]
    DuplicateTool(String),
    #[error("unknown provider {name:?}, expected one of: {}; any other needs a [[provider]] in the profile", known.join(", "))]
    UnknownProvider { name: String, known: Vec<String> },
    #[error("unknown tool {name:?}, expected one of: {}", known.join(", "))]
    UnknownTool { name: String, known: Vec<String> },
    #[error("the profile has several providers and no defaultProvider: {}", .0.join(", "))]
    NoDefaultProvider(Vec<String>),
    #[error(
        "the profile offers no tool. Only a single provider in the mode `never` or `read-only` gets one unasked; \
         add a [[tool]] with `provider` and `toolName` that is not disabled"
    )]
    NoTool,
}

impl ProfileError {
    /// What kind of error it is.
    pub fn kind(&self) -> ProfileErrorKind {
        match self.problem {
            Problem::Unreadable(_) => ProfileErrorKind::Unreadable,
            Problem::UnknownKey { .. } | Problem::Agent(AgentError::ForeignKey { .. }) => {
                ProfileErrorKind::UnknownKey
            }
            Problem::Invalid(_) | Problem::Agent(_) | Problem::Unsupported { .. } => {
                ProfileErrorKind::Invalid
            }
            Problem::DuplicateProvider(_) | Problem::DuplicateTool(_) => {
                ProfileErrorKind::Duplicate
            }
            Problem::UnknownProvider { .. } => ProfileErrorKind::UnknownProvider,
            Problem::NoDefaultProvider(_) => ProfileErrorKind::NoDefaultProvider,
            Problem::NoTool | Problem::UnknownTool { .. } => ProfileErrorKind::NoTool,
        }
    }

    /// The line of the mistake, from 1.
    pub fn line(&self) -> Option<usize> {
        self.place.as_ref().map(|place| place.line)
    }
}

impl From<Problem> for ProfileError {
    fn from(problem: Problem) -> Self {
        Self { place: None, problem }
    }
}

impl fmt::Display for ProfileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(Place { path, line }) = &self.place {
            write!(f, "{}:{line}: ", path.display())?;
        }
        self.problem.fmt(f)
    }
}
