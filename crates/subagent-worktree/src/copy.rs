//! Copying files as they are.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::error::{At, Error};
use crate::git;

/// What became of the paths that git listed.
#[derive(Default)]
pub(crate) struct Copied {
    /// The files and symlinks, as input for git under `-z`.
    pub(crate) files: Vec<u8>,
    /// Submodules and nested repositories, which git lists whole. They are made empty.
    pub(crate) folders: Vec<PathBuf>,
}

/// Copies those of `paths` that are really there.
pub(crate) fn paths(from: &Path, to: &Path, paths: &[Vec<u8>]) -> Result<Copied, Error> {
    let mut copied = Copied::default();
    let mut ready = None;
    for name in paths {
        let path = git::path(name);
        let (source, target) = (from.join(&path), to.join(&path));
        let kind = match source.symlink_metadata() {
            Err(error) if is_absence(&error) => continue,
            found => found.at(&source)?.file_type(),
        };
        let folder = source.parent().map(Path::to_owned);
        if folder != ready {
            // The index still names the files of a folder that has become a symlink.
            if is_behind_symlink(from, &path) {
                continue;
            }
            target.parent().map(fs::create_dir_all).transpose().at(&target)?;
            ready = folder;
        }
        if kind.is_dir() {
            fs::create_dir_all(&target).at(&target)?;
            copied.folders.push(path);
        } else if kind.is_file() || kind.is_symlink() {
            match file(&source, &target) {
                Err(error) if is_absence(&error) => continue,
                done => done.at(&source)?,
            }
            copied.files.extend(git::terminated([&**name]));
        }
    }
    Ok(copied)
}

/// Copies a file with its mode and time, or a symlink as a symlink.
pub(crate) fn file(from: &Path, to: &Path) -> io::Result<()> {
    #[cfg(unix)]
    if let Ok(target) = fs::read_link(from) {
        return std::os::unix::fs::symlink(target, to);
    }
    let (mut source, mut target) = (File::open(from)?, File::create_new(to)?);
    let metadata = source.metadata()?;
    target.set_permissions(metadata.permissions())?;
    io::copy(&mut source, &mut target)?;
    // git would read a file from this very second again at every write of its index.
    target.set_modified(metadata.modified()?)
}

pub(crate) fn is_behind_symlink(root: &Path, path: &Path) -> bool {
    path.ancestors().skip(1).any(|folder| root.join(folder).is_symlink())
}

pub(crate) fn is_absence(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}
