//! Putting files back as they were before a patch that failed halfway.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use crate::copy;
use crate::error::{At, Error};

#[derive(Default)]
pub(crate) struct Undo {
    /// Each file that was there, and its backup.
    files: Vec<(PathBuf, PathBuf)>,
    /// What was not there, folders included.
    absent: Vec<PathBuf>,
}

impl Undo {
    pub(crate) fn prepare<'a>(
        root: &Path,
        paths: impl Iterator<Item = &'a PathBuf>,
        backups: &Path,
    ) -> Result<Self, Error> {
        let mut undo = Self::default();
        for (index, path) in paths.map(|path| root.join(path)).enumerate() {
            let missing = path.ancestors().take_while(|path| path.symlink_metadata().is_err());
            undo.absent.extend(missing.map(Path::to_owned));
            if path.symlink_metadata().is_ok_and(|found| !found.is_dir()) {
                let backup = backups.join(index.to_string());
                copy::file(&path, &backup).at(&path)?;
                undo.files.push((path, backup));
            }
        }
        Ok(undo)
    }

    /// Does all that it can, and reports the first failure.
    pub(crate) fn restore(mut self) -> Result<(), Error> {
        self.absent.sort();
        for path in self.absent.iter().rev() {
            // Most of these were never made.
            _ = fs::remove_file(path).or_else(|_| fs::remove_dir(path));
        }
        let restored = self.files.iter().map(|(path, backup)| put_back(path, backup).at(path));
        restored.collect::<Vec<_>>().into_iter().collect()
    }
}

fn put_back(path: &Path, backup: &Path) -> io::Result<()> {
    if path.symlink_metadata().is_ok() {
        match fs::remove_file(path).or_else(|_| fs::remove_dir(path)) {
            // What we may not remove, git could not replace.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Ok(()),
            removed => removed?,
        }
    }
    path.parent().map(fs::create_dir_all).transpose()?;
    copy::file(backup, path)
}
