//! What was there before a patch: to put back if it fails halfway, and for its permissions.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Metadata};
use std::io;
use std::path::Path;

use tempfile::TempDir;

use crate::copy;
use crate::error::{At, Cause, Error};

/// All paths are relative to `root`, and to `backups` alike.
pub(crate) struct Undo<'a> {
    root: &'a Path,
    /// Outlives a killed host, so that the user's files do.
    backups: TempDir,
    /// What was there, folders included.
    present: BTreeMap<&'a Path, Metadata>,
    absent: BTreeSet<&'a Path>,
}

impl<'a> Undo<'a> {
    pub(crate) fn prepare(
        root: &'a Path,
        files: impl Iterator<Item = &'a Path>,
        backups_in: &Path,
    ) -> Result<Self, Error> {
        let mut backups = tempfile::Builder::new();
        #[cfg(unix)]
        backups.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let backups = backups.prefix("before-").tempdir_in(backups_in).at(backups_in)?;
        let mut undo = Self { root, backups, present: BTreeMap::new(), absent: BTreeSet::new() };

        let paths: BTreeSet<_> = files.flat_map(Path::ancestors).collect();
        for path in paths.into_iter().filter(|path| !path.as_os_str().is_empty()) {
            match root.join(path).symlink_metadata() {
                Ok(found) if !copy::is_behind_symlink(root, path) => {
                    if !found.is_dir() {
                        copy_between(root, undo.backups.path(), path).at(&root.join(path))?;
                    }
                    undo.present.insert(path, found);
                }
                _ => _ = undo.absent.insert(path),
            }
        }
        Ok(undo)
    }

    /// git writes files and folders anew, with the default permissions. A private one must stay so.
    pub(crate) fn keep_permissions(&self, renames: impl Iterator<Item = (&'a Path, &'a Path)>) {
        let renamed = renames.filter_map(|(from, to)| Some((to, self.present.get(from)?)));
        let in_place = self.present.iter().map(|(&path, before)| (path, before));
        for (path, before) in in_place.chain(renamed) {
            if let Err(error) = self.inherit_permissions(path, before) {
                tracing::warn!(?path, %error, "a file has lost its permissions");
            }
        }
    }

    /// Does all that it can. If that is not all, the backups are kept.
    pub(crate) fn restore(self) -> Result<(), Error> {
        for path in
            self.absent.iter().rev().filter(|path| !copy::is_behind_symlink(self.root, path))
        {
            // Most of these were never made.
            _ = remove(&self.root.join(path));
        }
        let files = self.present.iter().filter(|(_, before)| !before.is_dir());
        let failures: Vec<_> = files
            .filter_map(|(path, before)| {
                self.put_back(path, before).at(&self.root.join(path)).err()
            })
            .collect();
        self.keep_permissions(std::iter::empty());
        let Some(failure) = failures.into_iter().next().map(Box::new) else { return Ok(()) };
        Err(Cause::HalfApplied { backups: self.backups.keep(), failure }.into())
    }

    fn put_back(&self, path: &Path, before: &Metadata) -> io::Result<()> {
        let target = self.root.join(path);
        if let Ok(now) = target.symlink_metadata() {
            if (now.len(), now.modified()?) == (before.len(), before.modified()?) {
                return Ok(());
            }
            remove(&target)?;
        }
        copy_between(self.backups.path(), self.root, path)
    }

    fn inherit_permissions(&self, path: &Path, before: &Metadata) -> io::Result<()> {
        let target = self.root.join(path);
        match target.symlink_metadata() {
            Ok(now)
                if now.file_type() == before.file_type()
                    && !now.is_symlink()
                    && !copy::is_behind_symlink(self.root, path) =>
            {
                let permissions = inherited(before, &now);
                if permissions != now.permissions() {
                    fs::set_permissions(target, permissions)?;
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

/// The old permissions, but executable or not as the patch says.
#[cfg(unix)]
fn inherited(before: &Metadata, now: &Metadata) -> fs::Permissions {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};
    let old = before.mode();
    fs::Permissions::from_mode(match (old & 0o100 != 0, now.mode() & 0o100 != 0) {
        (false, true) => old | (old & 0o444) >> 2,
        (true, false) => old & !0o111,
        _ => old,
    })
}

#[cfg(not(unix))]
fn inherited(before: &Metadata, _: &Metadata) -> fs::Permissions {
    before.permissions()
}

fn copy_between(from: &Path, to: &Path, path: &Path) -> io::Result<()> {
    to.join(path).parent().map(fs::create_dir_all).transpose()?;
    copy::file(&from.join(path), &to.join(path))
}

fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path).or_else(|_| fs::remove_dir(path))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;

    #[test]
    fn what_cannot_be_put_back_is_kept_and_named() {
        let (root, store) = (TempDir::new().unwrap(), TempDir::new().unwrap());
        let file = root.path().join("file");
        fs::write(&file, "uncommitted").unwrap();
        let undo =
            Undo::prepare(root.path(), [Path::new("file")].into_iter(), store.path()).unwrap();
        let backups = undo.backups.path().to_owned();

        fs::remove_file(&file).unwrap();
        fs::create_dir_all(file.join("in the way")).unwrap();
        let error = undo.restore().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::HalfApplied);
        assert!(error.to_string().contains(backups.to_str().unwrap()));
        assert_eq!(fs::read_to_string(backups.join("file")).unwrap(), "uncommitted");
    }
}
