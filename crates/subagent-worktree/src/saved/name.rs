//! A path that JSON can hold, whatever its bytes.

use std::borrow::Borrow;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use bstr::{ByteSlice, ByteVec};
use serde::{Deserialize, Serialize};

use crate::git;

/// A path, stored as text in which all that is not printable is escaped like `\xFF`.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub(crate) struct Name(PathBuf);

impl From<String> for Name {
    fn from(text: String) -> Self {
        Self(git::path(&Vec::unescape_bytes(text)))
    }
}

impl From<Name> for String {
    fn from(name: Name) -> Self {
        name.as_os_str().as_encoded_bytes().escape_bytes().to_string()
    }
}

impl From<PathBuf> for Name {
    fn from(path: PathBuf) -> Self {
        Self(path)
    }
}

impl From<&Path> for Name {
    fn from(path: &Path) -> Self {
        Self(path.to_owned())
    }
}

impl Deref for Name {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

impl AsRef<Path> for Name {
    fn as_ref(&self) -> &Path {
        self
    }
}

impl Borrow<Path> for Name {
    fn borrow(&self) -> &Path {
        self
    }
}
