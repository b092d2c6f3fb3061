//! An image to go with a task.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

const MAX_BYTES: u64 = 64 << 20;
/// How far from the end of a file its closing marker is looked for. Cameras append their own data.
const TAIL_BYTES: u64 = 16 << 20;

/// A file that was a whole PNG, JPEG, GIF or WebP image when it was opened.
///
/// An agent may pass over a bad image without a word, so it is checked here.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Image {
    path: PathBuf,
    media_type: &'static str,
}

/// Why a file cannot be an [`Image`]. It names the path, so it is not for a parent model.
#[derive(Debug, thiserror::Error)]
#[error("cannot use {} as an image: {problem}", path.display())]
pub struct ImageError {
    path: PathBuf,
    problem: io::Error,
}

impl Image {
    /// Checks the file's size, and how it begins and ends. Its pixels are not decoded.
    ///
    /// # Errors
    ///
    /// If it cannot be read, is over 64 MiB, is of another format or is cut short.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, ImageError> {
        let path = path.as_ref();
        let open = || Ok(Self { media_type: check(path)?, path: std::path::absolute(path)? });
        open().map_err(|problem| ImageError { path: path.to_owned(), problem })
    }

    /// Its absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its format, such as `image/png`.
    pub fn media_type(&self) -> &'static str {
        self.media_type
    }
}

fn check(path: &Path) -> io::Result<&'static str> {
    let metadata = path.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a file"));
    }
    if metadata.len() > MAX_BYTES {
        return Err(io::Error::other("it is larger than the limit of 64 MiB"));
    }
    let (mut file, mut head, mut tail) = (File::open(path)?, Vec::new(), Vec::new());
    file.by_ref().take(12).read_to_end(&mut head)?;
    file.seek(SeekFrom::Start(metadata.len().saturating_sub(TAIL_BYTES)))?;
    file.take(TAIL_BYTES).read_to_end(&mut tail)?;
    let has = |marker: &[u8]| tail.windows(marker.len()).rev().any(|window| window == marker);

    let (media_type, is_whole) = match head[..] {
        [0x89, b'P', b'N', b'G', ..] => ("image/png", has(b"IEND")),
        [0xff, 0xd8, 0xff, ..] => ("image/jpeg", has(b"\xff\xd9")),
        [b'G', b'I', b'F', b'8', ..] => ("image/gif", has(b"\0;")),
        [b'R', b'I', b'F', b'F', a, b, c, d, b'W', b'E', b'B', b'P'] => {
            ("image/webp", metadata.len() >= u64::from(u32::from_le_bytes([a, b, c, d])) + 8)
        }
        _ => return Err(io::Error::other("it is no PNG, JPEG, GIF or WebP file")),
    };
    if is_whole { Ok(media_type) } else { Err(io::Error::other("it is cut short")) }
}
