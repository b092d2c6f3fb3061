//! The checkout's files, each reached from its root without following any symlink.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, DirBuilder, Metadata, OpenOptions};
use serde::{Deserialize, Serialize};

use super::access::Access;
use crate::error::{At, Error};
use crate::files::is_absence;
use crate::git;
use crate::saved::{Blob, BlobKind, Blobs, Name};

/// The longest target of a symlink.
const MAX_LINK_BYTES: u64 = 1 << 16;

/// What is at one path, or is to be.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Node {
    pub(super) content: Content,
    pub(super) access: Access,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Content {
    /// A file or a symlink.
    Leaf(Blob),
    Folder,
    /// A pipe, socket or device, which is never touched.
    Special,
}

impl Node {
    pub(super) fn blob(&self) -> Option<&Blob> {
        match &self.content {
            Content::Leaf(blob) => Some(blob),
            Content::Folder | Content::Special => None,
        }
    }
}

/// Nodes by their path from the root.
pub(super) type Nodes = BTreeMap<Name, Node>;

/// Whether looking at a file also keeps its content among the blobs.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Look {
    Only,
    AndKeep,
}

/// A checkout, and the blobs that its files are read into and made from.
pub(super) struct Disk {
    root: Dir,
    path: PathBuf,
    pub(super) blobs: Blobs,
}

impl Disk {
    pub(super) fn open(path: &Path, blobs: Blobs) -> Result<Self, Error> {
        let root = Dir::open_ambient_dir(path, cap_std::ambient_authority()).at(path)?;
        Ok(Self { root, path: path.to_owned(), blobs })
    }

    /// A path as the user knows it, for messages.
    pub(super) fn full(&self, path: &Path) -> PathBuf {
        self.path.join(path)
    }

    fn folder(&self, path: &Path) -> io::Result<Dir> {
        let mut folder = self.root.try_clone()?;
        for name in path {
            if !exactly(&folder, name)?.is_dir() {
                return Err(io::ErrorKind::NotADirectory.into());
            }
            folder = folder.open_dir_nofollow(name)?;
        }
        Ok(folder)
    }

    /// The folder that holds `path`, and its name there.
    fn place<'a>(&self, path: &'a Path) -> io::Result<(Dir, &'a OsStr)> {
        match (path.parent(), path.file_name()) {
            (Some(parent), Some(name)) => Ok((self.folder(parent)?, name)),
            _ => Err(io::ErrorKind::InvalidInput.into()),
        }
    }

    pub(super) fn exists(&self, path: &Path) -> Result<bool, Error> {
        match self.place(path).and_then(|(folder, name)| exactly(&folder, name)) {
            Err(error) if is_absence(&error) => Ok(false),
            found => found.map(|_| true).at(&self.full(path)),
        }
    }

    /// What is at `path`. Behind a file or a symlink there is nothing.
    pub(super) fn look(&self, path: &Path, look: Look) -> Result<Option<Node>, Error> {
        let full = &self.full(path);
        let found =
            self.place(path).and_then(|(folder, name)| Ok((exactly(&folder, name)?, folder, name)));
        let (metadata, folder, name) = match found {
            Err(error) if is_absence(&error) => return Ok(None),
            found => found.at(full)?,
        };
        let (content, access) = if metadata.is_dir() {
            let access = folder.open_dir_nofollow(name).and_then(|folder| folder_access(&folder));
            (Content::Folder, access.at(full)?)
        } else if metadata.is_symlink() {
            let target = folder.read_link_contents(name).at(full)?;
            let id =
                self.identify(&mut Cursor::new(target.as_os_str().as_encoded_bytes()), full, look)?;
            (Content::Leaf(Blob { id, kind: BlobKind::Symlink }), Access::of_symlink(&metadata))
        } else if metadata.is_file() {
            let mut options = OpenOptions::new();
            options.read(true).follow(FollowSymlinks::No).nonblock(true);
            let mut file = folder.open_with(name, &options).at(full)?.into_std();
            let access = Access::of(&file).at(full)?;
            let kind = if access.mode & 0o100 == 0 { BlobKind::File } else { BlobKind::Executable };
            (Content::Leaf(Blob { id: self.identify(&mut file, full, look)?, kind }), access)
        } else {
            (Content::Special, Access::fresh(0))
        };
        Ok(Some(Node { content, access }))
    }

    fn identify(
        &self,
        content: &mut (impl Read + io::Seek),
        full: &Path,
        look: Look,
    ) -> Result<String, Error> {
        match look {
            Look::Only => self.blobs.hash.id_of(content).at(full),
            Look::AndKeep => self.blobs.keep(content, full),
        }
    }

    /// The first name in `folder` that `is_wanted`. A large folder is not read to its end.
    pub(super) fn find_in(
        &self,
        folder: &Path,
        is_wanted: impl Fn(&Path) -> bool,
    ) -> Result<Option<OsString>, Error> {
        let search = || {
            for entry in self.folder(folder)?.entries()? {
                let name = entry?.file_name();
                if is_wanted(&folder.join(&name)) {
                    return Ok(Some(name));
                }
            }
            Ok(None)
        };
        search().at(&self.full(folder))
    }

    /// Fails unless the user may take files out of `folder`.
    pub(super) fn check_writable(&self, folder: &Path) -> Result<(), Error> {
        let check = || {
            let _folder = self.folder(folder)?;
            #[cfg(unix)]
            rustix::fs::accessat(
                &_folder,
                ".",
                rustix::fs::Access::WRITE_OK,
                rustix::fs::AtFlags::EACCESS,
            )?;
            Ok(())
        };
        check().at(&self.full(folder))
    }

    /// Makes `node` at `path`, where nothing is. Errors name `shown`. A folder gets its access from
    /// [`finish_folder`](Self::finish_folder), once it is filled.
    pub(super) fn make(&self, path: &Path, node: &Node, shown: &Path) -> Result<(), Error> {
        let shown = &self.full(shown);
        let (folder, name) = self.place(path).at(shown)?;
        let Some(blob) = node.blob() else {
            let builder = &mut DirBuilder::new();
            #[cfg(unix)]
            cap_std::fs::DirBuilderExt::mode(builder, node.access.first_mode() | 0o700);
            return folder.create_dir_with(name, builder).at(shown);
        };
        let mut content = self.blobs.open(&blob.id)?;
        if blob.kind == BlobKind::Symlink {
            let mut target = Vec::new();
            content.take(MAX_LINK_BYTES).read_to_end(&mut target).at(shown)?;
            return make_symlink(&folder, name, &git::path(&target), &node.access).at(shown);
        }
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        cap_std::fs::OpenOptionsExt::mode(&mut options, node.access.first_mode());
        let mut file =
            folder.open_with(name, options.write(true).create_new(true)).at(shown)?.into_std();
        io::copy(&mut content, &mut file).at(shown)?;
        node.access.give_to(&file).at(shown)?;
        file.sync_all().at(shown)
    }

    /// Gives a folder its access, if any is given, and puts its list of names on the disk.
    pub(super) fn finish_folder(&self, path: &Path, access: Option<&Access>) -> Result<(), Error> {
        let finish = || {
            let Some(folder) = as_file(&self.folder(path)?)? else { return Ok(()) };
            if let Some(access) = access {
                access.give_to(&folder)?;
            }
            folder.sync_all()
        };
        finish().at(&self.full(path))
    }

    /// Renames within one folder, and fails if something is at `to`. Errors name `shown`.
    pub(super) fn rename(&self, from: &Path, to: &Path, shown: &Path) -> Result<(), Error> {
        let rename = || {
            let ((folder, from), to) = (self.place(from)?, to.file_name().unwrap_or_default());
            #[cfg(any(target_os = "linux", target_os = "macos"))]
            {
                use rustix::fs::{RenameFlags, renameat_with};
                use rustix::io::Errno;
                match renameat_with(&folder, from, &folder, to, RenameFlags::NOREPLACE) {
                    // Some file systems, such as NFS, cannot refuse by themselves.
                    Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => {}
                    renamed => return Ok(renamed?),
                }
            }
            if folder.symlink_metadata(to).is_ok() {
                return Err(io::ErrorKind::AlreadyExists.into());
            }
            folder.rename(from, &folder, to)
        };
        rename().at(&self.full(shown))
    }

    /// Removes a file, a symlink or an empty folder, if it is there.
    pub(super) fn remove(&self, path: &Path) -> Result<(), Error> {
        let removed = self.place(path).and_then(|(folder, name)| {
            if folder.symlink_metadata(name)?.is_dir() {
                folder.remove_dir(name)
            } else {
                folder.remove_file(name)
            }
        });
        match removed {
            Err(error) if is_absence(&error) => Ok(()),
            removed => removed.at(&self.full(path)),
        }
    }
}

/// What is in `folder` under this very name. A disk that ignores case also answers to other spellings.
fn exactly(folder: &Dir, name: &OsStr) -> io::Result<Metadata> {
    let (found, text) = (folder.symlink_metadata(name)?, name.to_string_lossy());
    let other = [text.to_uppercase(), text.to_lowercase()].into_iter().find(|other| *other != text);
    if other.is_some_and(|other| folder.symlink_metadata(other).is_ok()) {
        let names = folder.entries()?.flatten().map(|entry| entry.file_name());
        let alike: Vec<_> =
            names.filter(|it| it.to_string_lossy().to_lowercase() == text.to_lowercase()).collect();
        if !alike.is_empty() && !alike.iter().any(|it| it == name) {
            return Err(io::ErrorKind::NotFound.into());
        }
    }
    Ok(found)
}

/// A folder as a file, to read or set its access. Windows cannot open one so.
fn as_file(folder: &Dir) -> io::Result<Option<File>> {
    if cfg!(unix) { Ok(Some(folder.open(".")?.into_std())) } else { Ok(None) }
}

fn folder_access(folder: &Dir) -> io::Result<Access> {
    as_file(folder)?.map_or(Ok(Access::fresh(0o777)), |folder| Access::of(&folder))
}

#[cfg(unix)]
fn make_symlink(folder: &Dir, name: &OsStr, target: &Path, access: &Access) -> io::Result<()> {
    use rustix::fs::{AtFlags, Gid, Uid, chownat};
    folder.symlink_contents(target, name)?;
    if let Some(owner) = &access.owner
        && !Access::of_symlink(&folder.symlink_metadata(name)?).is_like(access)
    {
        let (user, group) = (Uid::from_raw(owner.user), Gid::from_raw(owner.group));
        chownat(folder, name, Some(user), Some(group), AtFlags::SYMLINK_NOFOLLOW)?;
    }
    Ok(())
}

#[cfg(not(unix))]
fn make_symlink(folder: &Dir, name: &OsStr, target: &Path, _: &Access) -> io::Result<()> {
    folder.symlink_file(target, name)
}
