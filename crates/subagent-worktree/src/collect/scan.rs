//! Bringing our index up to date with what the agent has left in the copy.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::leftovers;
use crate::copy::Snapshot;
use crate::error::{At, Cause, Error};
use crate::files::{self, blocking, is_absence, is_behind_symlink};
use crate::git::{self, Answer};

/// Records the files of the copy, and gives those that could not be. Repositories that the agent
/// made would hide their files, so their `.git` is moved to `aside`.
pub(super) async fn record_edits(snapshot: &Snapshot, aside: &Path) -> Result<Vec<PathBuf>, Error> {
    let root = snapshot.root.clone();
    if !root.symlink_metadata().at(&root)?.is_dir() {
        return Err(Cause::Damaged(root.to_path_buf()).into());
    }
    // A git that was killed leaves its lock, and the copy is ours alone.
    files::remove(&snapshot.git_dir.join("index.lock"))?;
    let mut skipped = blocking(move || remove_pipes(&root)).await?;

    let scan = Scan { snapshot, included: snapshot.included.iter().map(|path| &**path).collect() };
    loop {
        // Twice, since a folder in the place of a file is looked into only once that is gone.
        for _ in 0..2 {
            scan.record(scan.unrecorded().await?).await?;
        }
        let rest = scan.unrecorded().await?;
        let is_made =
            |path: &&PathBuf| git::is_nested_repository(path) && !snapshot.is_foreign(path);
        let made: Vec<_> = rest.iter().filter(is_made).collect();
        if made.is_empty() {
            scan.record_forced().await?;
            skipped.extend(rest);
            return Ok(skipped);
        }
        for repository in made {
            let folder = snapshot.root.join(repository);
            files::open_up(&folder).at(&folder)?;
            leftovers::move_out(&snapshot.root, &repository.join(".git"), aside)?;
        }
    }
}

/// Removes every named pipe, and gives the folders that cannot be listed.
///
/// A pipe holds nobody's work, and git would wait for ever on one that is named like its own files.
fn remove_pipes(root: &Path) -> Result<Vec<PathBuf>, Error> {
    let (mut unseen, mut unlisted) = (vec![PathBuf::new()], Vec::new());
    while let Some(folder) = unseen.pop() {
        let full = root.join(&folder);
        let entries = match fs::read_dir(&full) {
            Err(_) if folder.parent().is_some() => {
                unlisted.push(folder);
                continue;
            }
            entries => entries.at(&full)?,
        };
        for entry in entries.flatten() {
            let Ok(kind) = entry.file_type() else { continue };
            if kind.is_dir() {
                unseen.push(folder.join(entry.file_name()));
            } else if !kind.is_file() && !kind.is_symlink() {
                let remove = || fs::remove_file(entry.path());
                remove()
                    .or_else(|_| files::open_up(&full).and_then(|()| remove()))
                    .at(&entry.path())?;
            }
        }
    }
    Ok(unlisted)
}

struct Scan<'a> {
    snapshot: &'a Snapshot,
    included: BTreeSet<&'a Path>,
}

impl Scan<'_> {
    /// What differs from the index. A nested repository is listed whole.
    async fn unrecorded(&self) -> Result<Vec<PathBuf>, Error> {
        let listing = ["-z", "--modified", "--others", "--exclude-standard", "--deduplicate"];
        Ok(self.without_included(&self.snapshot.git("ls-files").args(listing).run().await?))
    }

    fn without_included(&self, listing: &[u8]) -> Vec<PathBuf> {
        git::paths(listing).filter(|path| !self.included.contains(&**path)).collect()
    }

    /// Makes the index hold `paths` as they are in the copy, as far as they can be edits.
    async fn record(&self, mut paths: Vec<PathBuf>) -> Result<(), Error> {
        let root = &self.snapshot.root;
        paths.retain(|path| {
            !git::is_nested_repository(path)
                && !self.snapshot.is_foreign(path)
                && !is_unreadable(&root.join(path))
        });
        // git would give up at a path that is no file or symlink.
        let (files, others): (Vec<_>, Vec<_>) =
            paths.into_iter().partition(|path| is_leaf(root, path));
        self.snapshot.forget(&others).await?;
        self.snapshot.add(&files).await
    }

    /// Records the ignored files that the agent added to git. Its index is read as data; none of
    /// its repository's settings are.
    async fn record_forced(&self) -> Result<(), Error> {
        let index = self.snapshot.root.join(".git/index");
        if !index.is_file() {
            return Ok(());
        }
        let forced = self.snapshot.git("ls-files").env("GIT_INDEX_FILE", index);
        match forced.args(["-z", "--cached", "--ignored", "--exclude-standard"]).attempt().await? {
            Answer::Yes(listing) => self.record(self.without_included(&listing)).await?,
            Answer::No(words) => {
                tracing::warn!(
                    words,
                    "ignored files that the agent added to git are not in the patch"
                );
            }
        }
        Ok(())
    }
}

/// Whether we may not read `path`, or not even see whether it is there.
fn is_unreadable(path: &Path) -> bool {
    match path.symlink_metadata() {
        Ok(found) => found.is_file() && File::open(path).is_err(),
        Err(error) => !is_absence(&error),
    }
}

fn is_leaf(root: &Path, path: &Path) -> bool {
    let found = root.join(path).symlink_metadata();
    found.is_ok_and(|found| found.is_file() || found.is_symlink()) && !is_behind_symlink(root, path)
}
