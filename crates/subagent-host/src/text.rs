//! Text that users pipe in or save in files.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

/// The most bytes of a profile or schema.
const MAX_FILE_BYTES: usize = 1 << 20;

/// Why some input is not usable as text.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TextError {
    /// It cannot be opened or read.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// It is in another encoding, or is no text.
    #[error("it is not UTF-8")]
    NotUtf8,
    /// It has more bytes than this.
    #[error("it is larger than the limit of {} MiB", .0 >> 20)]
    TooLarge(usize),
}

/// A [`TextError`] with its file.
#[derive(Debug, thiserror::Error)]
#[error("cannot read {}: {problem}", path.display())]
pub(crate) struct FileError {
    path: PathBuf,
    problem: TextError,
}

/// All of `source`, without a leading byte-order mark.
///
/// # Errors
///
/// If it cannot be read, is not UTF-8, or has more than `limit` bytes.
pub fn read_text(source: impl Read, limit: usize) -> Result<String, TextError> {
    let mut bytes = Vec::new();
    if source.take(limit as u64 + 1).read_to_end(&mut bytes)? > limit {
        return Err(TextError::TooLarge(limit));
    }
    let text = str::from_utf8(&bytes).map_err(|_| TextError::NotUtf8)?;
    Ok(text.strip_prefix('\u{feff}').unwrap_or(text).to_owned())
}

pub(crate) fn read_file(path: &Path) -> Result<String, FileError> {
    let read = || read_text(File::open(path)?, MAX_FILE_BYTES);
    read().map_err(|problem| FileError { path: path.to_owned(), problem })
}
