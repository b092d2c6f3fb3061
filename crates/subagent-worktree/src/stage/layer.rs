//! Writing what an apply would write, into a layer of an overlay or into a tree.

use std::fs::{self, File, FileTimes};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::apply::{Write, Writes};
use crate::error::{At, Error};
use crate::files::{self, folders_above};
use crate::git;
use crate::saved::{BlobKind, Blobs};

/// The time of access that a written file has until it is first read.
const NEVER_READ: SystemTime = SystemTime::UNIX_EPOCH;

/// Where writes go.
#[derive(Debug, Clone, Copy)]
pub enum Surface<'a> {
    /// An empty folder that will lie over the checkout. A removal is a whiteout.
    Overlay(&'a Path),
    /// A copy of the checkout.
    Tree(&'a Path),
}

/// Makes `writes` on `surface`. Each file is `ahead` newer than now, and than the one that it replaces.
pub(crate) fn write(
    writes: &Writes,
    blobs: &Blobs,
    checkout: &Path,
    surface: Surface<'_>,
    ahead: Duration,
) -> Result<(), Error> {
    let (Surface::Overlay(root) | Surface::Tree(root)) = surface;
    copy_permissions(checkout, root).at(root)?;
    // A folder comes before what is in it.
    for (path, write) in writes {
        let is_gone = |folder| writes.get(folder).is_some_and(|it| !matches!(it, Write::Folder));
        if folders_above(path).any(is_gone) {
            continue;
        }
        let place = root.join(path);
        make_folders_above(checkout, root, path).at(&place)?;
        files::remove(&place)?;
        match (write, surface) {
            (Write::Removal, Surface::Tree(_)) => Ok(()),
            (Write::Removal, Surface::Overlay(_)) => whiteout(&place),
            (Write::Folder, _) => fs::create_dir(&place),
            (Write::Leaf { blob, .. }, _) if blob.kind == BlobKind::Symlink => {
                let target = fs::read(blobs.path(&blob.id)).at(&place)?;
                files::make_symlink(&git::path(&target), &place)
            }
            (Write::Leaf { blob, mode }, _) => write_file(
                blobs.open(&blob.id)?,
                &place,
                *mode,
                later_than(&checkout.join(path)) + ahead,
            ),
        }
        .at(&place)?;
    }
    Ok(())
}

/// Now, but in another second than the file at `path` has. Python compares no more than that and the size.
fn later_than(path: &Path) -> SystemTime {
    let (now, replaced) = (SystemTime::now(), path.metadata().and_then(|found| found.modified()));
    replaced.map_or(now, |replaced| now.max(replaced + Duration::from_secs(1)))
}

fn write_file(mut content: File, place: &Path, _mode: u32, time: SystemTime) -> io::Result<()> {
    let mut file = File::create_new(place)?;
    io::copy(&mut content, &mut file)?;
    #[cfg(unix)]
    file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(_mode & 0o777))?;
    file.set_times(FileTimes::new().set_modified(time).set_accessed(NEVER_READ))
}

/// Whether it is certain that nothing has read the file that [`write`] put at `place`.
///
/// Some file systems record no reading. A read of our own shows whether this one does.
pub(super) fn is_unread(place: &Path) -> bool {
    let looks_unread = || {
        let found = place.symlink_metadata().ok().filter(|it| it.is_file() && it.len() > 0);
        found.and_then(|it| it.accessed().ok()) == Some(NEVER_READ)
    };
    let read = || File::open(place).and_then(|mut file| file.read_exact(&mut [0]));
    looks_unread() && read().is_ok() && !looks_unread()
}

/// Makes the folders of `path` under `root`, never through a symlink.
fn make_folders_above(checkout: &Path, root: &Path, path: &Path) -> io::Result<()> {
    let folders: Vec<_> = folders_above(path).collect();
    for folder in folders.into_iter().rev() {
        let place = root.join(folder);
        if !place.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            fs::create_dir(&place)?;
            copy_permissions(&checkout.join(folder), &place)?;
        }
    }
    Ok(())
}

/// An overlay shows the permissions of its upper folder. Those must let us write.
fn copy_permissions(_model: &Path, _folder: &Path) -> io::Result<()> {
    #[cfg(unix)]
    if let Ok(found) = _model.metadata() {
        use std::os::unix::fs::PermissionsExt;
        let mode = found.permissions().mode() & 0o777 | 0o700;
        fs::set_permissions(_folder, PermissionsExt::from_mode(mode))?;
    }
    Ok(())
}

/// Makes the mark by which an overlay hides what its lower layers have at `place`.
pub fn whiteout(_place: &Path) -> io::Result<()> {
    cfg_select! {
        target_os = "linux" => {
            use rustix::fs::{CWD, FileType, Mode, mknodat};
            Ok(mknodat(CWD, _place, FileType::CharacterDevice, Mode::empty(), 0)?)
        }
        _ => Err(io::ErrorKind::Unsupported.into()),
    }
}

/// The paths from `root` of what is directly in its `folder`.
pub(super) fn children(root: &Path, folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let entries = fs::read_dir(root.join(folder)).at(&root.join(folder))?;
    Ok(entries.flatten().map(|entry| folder.join(entry.file_name())).collect())
}
