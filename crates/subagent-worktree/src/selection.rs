//! Some of a run's edits, or all of them for another checkout.

use std::path::{Component, Path, PathBuf};

use subagent_core::{CancellationToken, Workspace};

use crate::apply::Direction;
use crate::checkout::Checkout;
use crate::error::{Cause, Error, ErrorKind};
use crate::saved::{Ignored, Name, Paths};
use crate::{Changes, FileChange};

impl Changes {
    /// The same edits for the checkout of `workspace`, which is theirs or another worktree of their
    /// repository. Applies count for each checkout alone. A workspace in no checkout changes nothing.
    ///
    /// # Errors
    ///
    /// If it is in another repository.
    pub async fn for_workspace(self, workspace: &Workspace) -> Result<Self, Error> {
        let other = match Checkout::find(workspace.path()).await {
            Err(error) if error.kind() == ErrorKind::NotInRepository => return Ok(self),
            other => other?,
        };
        // That includes their submodules.
        if other.root == self.checkout() {
            return Ok(self);
        }
        match Checkout::find(self.checkout()).await {
            Ok(own) if own.common_dir == other.common_dir => {}
            // Their worktree has been removed or moved, so its commit has to show the repository.
            Err(_) if self.began_on_a_commit_of(&other).await => {}
            _ if other.root.starts_with(self.checkout()) => return Ok(self),
            _ => return Err(Cause::OtherRepository(self.checkout().to_owned()).into()),
        }
        let saved = self.saved().for_files_in(&other.root);
        Ok(Self::reopened(self.store().clone(), self.id().to_owned(), saved))
    }

    async fn began_on_a_commit_of(&self, checkout: &Checkout) -> bool {
        let head = self.saved().manifest.head.as_ref();
        let Some(commit) = head.and_then(|head| head.commit.as_ref()) else { return false };
        checkout.git("cat-file").args(["-e", commit]).run().await.is_ok()
    }

    /// Those of its [`files`](Self::files) that are at or under `paths`, or all if none is given. Each
    /// counts from `directory`, or from the root if it names nothing there and does not begin with `.`.
    ///
    /// # Errors
    ///
    /// Of the kind [`NotFound`](ErrorKind::NotFound) if a path names no edit.
    pub fn files_among(
        &self,
        paths: &[PathBuf],
        directory: &Path,
    ) -> Result<Vec<FileChange>, Error> {
        let named = self.select(paths, directory)?;
        let files =
            self.files().iter().filter(|file| paths.is_empty() || named.contains(&*file.path));
        Ok(files.cloned().collect())
    }

    /// Like [`apply_unless`](Self::apply_unless) for the edits at or under `paths`, or for all that
    /// are left if none is given. It gives the files that it wrote or removed. An ignored file is applied
    /// if it is named, or a folder is that has no other edit.
    ///
    /// # Errors
    ///
    /// Those of `apply_unless` and of [`files_among`](Self::files_among).
    pub async fn apply_some(
        &self,
        paths: &[PathBuf],
        directory: &Path,
        cancel: &CancellationToken,
    ) -> Result<Vec<PathBuf>, Error> {
        let only = self.only(paths, directory)?;
        if only.is_none() && self.is_empty() {
            return Ok(Vec::new());
        }
        Ok(self.run(Direction::Apply, only, None, cancel).await?.unwrap_or_default())
    }

    /// The edits that `paths` name, unless there are no `paths` and so all are meant.
    pub(crate) fn only(&self, paths: &[PathBuf], directory: &Path) -> Result<Option<Paths>, Error> {
        Ok(Some(self.select(paths, directory)?).filter(|_| !paths.is_empty()))
    }

    fn select(&self, paths: &[PathBuf], directory: &Path) -> Result<Paths, Error> {
        let manifest = &self.saved().manifest;
        let mut edited = manifest.paths();
        edited.extend(manifest.shown().0.keys().cloned());
        let ignored = manifest.ignored.iter().filter(|(_, fate)| matches!(fate, Ignored::Saved(_)));
        let ignored: Paths = ignored.map(|(path, _)| path.clone()).collect();
        let mut named = Paths::new();
        for path in paths {
            let here = directory.join(path);
            let is_meant_here = directory.starts_with(self.checkout())
                && (path.starts_with(".") || here.symlink_metadata().is_ok());
            let elsewhere = (!is_meant_here).then(|| self.checkout().join(path));
            let places: Vec<_> =
                [here].iter().chain(&elsewhere).map(|it| without_dots(it)).collect();
            let places = places.iter().filter_map(|place| place.strip_prefix(self.checkout()).ok());
            let under = |all: &Paths, place| {
                all.iter().filter(|it| it.starts_with(place)).cloned().collect()
            };
            let mut found =
                places.flat_map(|place| [under(&edited, place), under(&ignored, place)]);
            let found = found.find(|found: &Vec<Name>| !found.is_empty());
            named.extend(found.ok_or_else(|| Cause::NoSuchPath(path.clone()))?);
        }
        Ok(manifest.with_both_ends(named))
    }
}

/// `path` without `..`. Its files need not exist.
fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = plain.pop(),
            part => plain.push(part),
        }
    }
    plain
}
