//! The contents of files, each kept as a plain file under the name that git gives it.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha1::Sha1;
use sha2::{Digest, Sha256};

use super::Edit;
use crate::error::{At, Cause, Error};
use crate::files;

/// One version of a file or symlink.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Blob {
    /// git's id of its content. That of a symlink is its target.
    pub(crate) id: String,
    pub(crate) kind: BlobKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum BlobKind {
    File,
    Executable,
    Symlink,
}

/// A file, or the target of a symlink.
pub(crate) trait Content: Read + Seek {}

impl<T: Read + Seek> Content for T {}

impl BlobKind {
    /// The content and the kind of the file or symlink at `path`.
    pub(crate) fn open(path: &Path) -> io::Result<(Box<dyn Content>, Self)> {
        let found = path.symlink_metadata()?;
        if found.is_symlink() {
            let target = fs::read_link(path)?.into_os_string().into_encoded_bytes();
            return Ok((Box::new(io::Cursor::new(target)), Self::Symlink));
        } else if !found.is_file() {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        let is_executable = cfg_select! {
            unix => std::os::unix::fs::MetadataExt::mode(&found) & 0o100 != 0,
            _ => false,
        };
        Ok((Box::new(File::open(path)?), if is_executable { Self::Executable } else { Self::File }))
    }

    /// The kind of one of git's modes, unless that is for no file.
    pub(crate) fn of_git_mode(mode: &str) -> Option<Self> {
        [Self::File, Self::Executable, Self::Symlink]
            .into_iter()
            .find(|kind| kind.git_mode() == mode)
    }

    pub(crate) fn git_mode(self) -> &'static str {
        match self {
            Self::File => "100644",
            Self::Executable => "100755",
            Self::Symlink => "120000",
        }
    }
}

/// The hash that a repository names its objects by.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum HashKind {
    Sha1,
    Sha256,
}

impl HashKind {
    pub(crate) fn named(object_format: &str) -> Result<Self, Error> {
        match object_format {
            "sha1" => Ok(Self::Sha1),
            "sha256" => Ok(Self::Sha256),
            other => Err(Cause::Git(format!("uses the unknown object format {other}")).into()),
        }
    }

    /// git's id of the file or symlink at `path`, if there is one that can be read.
    pub(crate) fn id_at(self, path: &Path) -> Option<String> {
        self.id_of(&mut BlobKind::open(path).ok()?.0).ok()
    }

    /// git's id of all of `content`.
    pub(crate) fn id_of(self, content: &mut (impl Read + Seek)) -> io::Result<String> {
        match self {
            Self::Sha1 => id_by::<Sha1>(content),
            Self::Sha256 => id_by::<Sha256>(content),
        }
    }
}

fn id_by<D: Digest>(content: &mut (impl Read + Seek)) -> io::Result<String> {
    let length = content.seek(io::SeekFrom::End(0))?;
    content.rewind()?;
    let mut digest = D::new_with_prefix(format!("blob {length}\0"));
    let mut chunk = vec![0; 1 << 16];
    loop {
        match content.read(&mut chunk)? {
            0 => return Ok(digest.finalize().iter().map(|byte| format!("{byte:02x}")).collect()),
            length => digest.update(&chunk[..length]),
        }
    }
}

/// A folder of contents. Nothing is ever taken out of it.
#[derive(Debug, Clone)]
pub(crate) struct Blobs {
    pub(crate) folder: PathBuf,
    pub(crate) hash: HashKind,
}

impl Blobs {
    pub(crate) fn path(&self, id: &str) -> PathBuf {
        self.folder.join(id)
    }

    pub(crate) fn size(&self, blob: &Blob) -> u64 {
        self.path(&blob.id).metadata().map_or(0, |found| found.len())
    }

    /// Keeps the two contents of `edit`, which `other` has.
    pub(crate) fn adopt(&self, other: &Self, edit: &Edit) -> Result<(), Error> {
        for Blob { id, .. } in [&edit.before, &edit.after].into_iter().flatten() {
            if !self.path(id).exists() && fs::hard_link(other.path(id), self.path(id)).is_err() {
                self.keep(&mut other.open(id)?, &other.path(id))?;
            }
        }
        Ok(())
    }

    /// Keeps the file or symlink at `path`.
    pub(crate) fn keep_file(&self, path: &Path) -> Result<Blob, Error> {
        let (mut content, kind) = BlobKind::open(path).at(path)?;
        Ok(Blob { id: self.keep(&mut content, path)?, kind })
    }

    /// Opens a content at its start, once it is seen to be whole.
    pub(crate) fn open(&self, id: &str) -> Result<File, Error> {
        let path = self.path(id);
        let mut file = File::open(&path).at(&path)?;
        if self.hash.id_of(&mut file).at(&path)? != id {
            return Err(Cause::Damaged(path).into());
        }
        file.rewind().at(&path)?;
        Ok(file)
    }

    /// Keeps `content`, which is from `source`, and gives its id.
    pub(crate) fn keep(
        &self,
        content: &mut (impl Read + Seek),
        source: &Path,
    ) -> Result<String, Error> {
        let id = self.hash.id_of(content).at(source)?;
        if !self.path(&id).exists() || self.open(&id).is_err() {
            content.rewind().at(source)?;
            files::write_whole(&self.path(&id), content)?;
            self.open(&id)?;
        }
        Ok(id)
    }
}
