//! Files that go with a task. Each is read and checked when it is named, before anything starts.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use subagent_core::Image;

use crate::{ValueError, read_text};

/// The most bytes of an attachment. The task and all of them must also fit the provider's limit.
const MAX_ATTACHMENT_BYTES: usize = 4 << 20;

/// The path of a PNG, JPEG, GIF or WebP file.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "PathBuf", into = "PathBuf")]
pub struct ImageFile(pub Image);

impl TryFrom<PathBuf> for ImageFile {
    type Error = ValueError;

    fn try_from(path: PathBuf) -> Result<Self, ValueError> {
        Image::open(path).map(Self).map_err(|error| ValueError(error.to_string()))
    }
}

impl From<ImageFile> for PathBuf {
    fn from(image: ImageFile) -> Self {
        image.0.path().to_owned()
    }
}

/// Text beside the task. A profile gives the path of its file.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Written")]
pub struct Attachment {
    /// What the agent is told that it is.
    pub name: String,
    /// The text.
    pub text: String,
}

/// The path of a text file, or a name with its text.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, rename = "Attachment")]
enum Written {
    File(PathBuf),
    Text { name: String, text: String },
}

impl Attachment {
    /// Reads a UTF-8 file of up to 4 MiB.
    ///
    /// # Errors
    ///
    /// If it cannot be read, is no text or is too large.
    pub fn from_file(path: &Path) -> Result<Self, ValueError> {
        let file = File::open(path);
        let file =
            file.map_err(|error| ValueError(format!("cannot read {}: {error}", path.display())))?;
        Self::read(&path.to_string_lossy(), file)
    }

    /// Reads all of `source`, as `from_file` does.
    ///
    /// # Errors
    ///
    /// If it cannot be read, is no text or is too large.
    pub fn read(name: &str, source: impl Read) -> Result<Self, ValueError> {
        match read_text(source, MAX_ATTACHMENT_BYTES) {
            Ok(text) => Ok(Self { name: name.to_owned(), text }),
            Err(error) => Err(ValueError(format!("cannot read {name}: {error}"))),
        }
    }
}

impl TryFrom<Written> for Attachment {
    type Error = ValueError;

    fn try_from(written: Written) -> Result<Self, ValueError> {
        match written {
            Written::File(path) => Self::from_file(&path),
            Written::Text { name, text } => Ok(Self { name, text }),
        }
    }
}
