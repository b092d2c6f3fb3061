//! Copying files as they are, and never by hard link.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::error::{At, Error};
use crate::files::{entries, folders_above, is_absence, is_behind_symlink};

/// What became of the paths that git listed.
#[derive(Default)]
pub(crate) struct Copied {
    /// The files and symlinks.
    pub(crate) files: Vec<PathBuf>,
    /// Submodules and nested repositories, which git lists whole. They are made empty.
    pub(crate) folders: Vec<PathBuf>,
    /// The files that we may not read.
    pub(crate) unreadable: Vec<PathBuf>,
}

/// Copies those of `paths` that are really there.
pub(crate) fn paths(from: &Path, to: &Path, paths: Vec<PathBuf>) -> Result<Copied, Error> {
    let mut copied = Copied::default();
    let mut ready = None;
    for path in paths {
        let (source, target) = (from.join(&path), to.join(&path));
        let kind = match source.symlink_metadata() {
            Err(error) if is_absence(&error) => continue,
            Err(error) if is_denial(&error) => {
                copied.unreadable.push(path);
                continue;
            }
            found => found.at(&source)?.file_type(),
        };
        let folder = source.parent().map(Path::to_owned);
        if folder != ready {
            // The index still names the files of a folder that has become a symlink.
            if is_behind_symlink(from, &path) {
                continue;
            }
            make_folders_above(from, to, &path).at(&target)?;
            ready = folder;
        }
        if kind.is_dir() {
            fs::create_dir_all(&target).at(&target)?;
            copied.folders.push(path);
        } else if kind.is_file() || kind.is_symlink() {
            match leaf(&source, &target, kind) {
                Err(error) if is_absence(&error) => {}
                Err(error) if is_denial(&error) && File::open(&source).is_err() => {
                    copied.unreadable.push(path)
                }
                done => done.at(&source).map(|()| copied.files.push(path))?,
            }
        }
    }
    Ok(copied)
}

fn is_denial(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::PermissionDenied
}

/// Makes the folders of `path` under `to`. A private one stays so if the agent renames it.
fn make_folders_above(from: &Path, to: &Path, path: &Path) -> io::Result<()> {
    let missing: Vec<_> = folders_above(path).take_while(|f| !to.join(f).is_dir()).collect();
    for folder in missing.into_iter().rev() {
        make_folder_like(&from.join(folder), &to.join(folder))?;
    }
    Ok(())
}

fn make_folder_like(model: &Path, folder: &Path) -> io::Result<()> {
    let (mut builder, _model) = (fs::DirBuilder::new(), model.metadata()?);
    #[cfg(unix)]
    {
        use std::os::unix::fs::{DirBuilderExt, MetadataExt};
        builder.mode(_model.mode() & 0o777 | 0o700);
    }
    builder.recursive(true).create(folder)
}

/// Copies a file, a symlink, or a folder with all in it, over whatever is at `to`.
pub(crate) fn tree(from: &Path, to: &Path) -> io::Result<()> {
    let kind = from.symlink_metadata()?.file_type();
    match to.symlink_metadata() {
        Ok(found) if !found.is_dir() => fs::remove_file(to)?,
        Ok(_) if !kind.is_dir() => fs::remove_dir_all(to)?,
        _ => {}
    }
    if kind.is_dir() {
        make_folder_like(from, to)?;
        for entry in fs::read_dir(from)? {
            let name = entry?.file_name();
            tree(&from.join(&name), &to.join(&name))?;
        }
    } else if kind.is_file() || kind.is_symlink() {
        leaf(from, to, kind)?;
    }
    Ok(())
}

/// Whether a file, or a folder with all in it, takes at most `limit` bytes. It stops at the limit.
pub(crate) fn is_within(path: &Path, limit: u64) -> bool {
    const SMALLEST_FILE: u64 = 4096;
    let (mut total, mut unseen) = (0, vec![path.to_owned()]);
    while let Some(path) = unseen.pop().filter(|_| total <= limit) {
        let Ok(found) = path.symlink_metadata() else { continue };
        total += found.len().max(SMALLEST_FILE);
        if found.is_dir() {
            unseen.extend(entries(&path));
        }
    }
    total <= limit
}

/// Copies a file with its mode and time, or a symlink as a symlink.
///
/// The standard library shares the blocks where the file system can: through `copy_file_range` on
/// Linux, and on macOS only in `fs::copy`.
fn leaf(from: &Path, to: &Path, kind: fs::FileType) -> io::Result<()> {
    if kind.is_symlink() {
        #[cfg(unix)]
        return std::os::unix::fs::symlink(fs::read_link(from)?, to);
    }
    if cfg!(target_os = "macos") {
        return fs::copy(from, to).map(drop);
    }
    let (mut source, mut target) = (File::open(from)?, File::create_new(to)?);
    let metadata = source.metadata()?;
    target.set_permissions(metadata.permissions())?;
    io::copy(&mut source, &mut target)?;
    // git would read a file from this very second again at every write of its index.
    target.set_modified(metadata.modified()?)
}
