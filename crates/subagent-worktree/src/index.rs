//! Putting files into an index of our own repository.

use std::fs::File;
use std::path::Path;

use crate::copy::{is_absence, is_behind_symlink};
use crate::error::Error;
use crate::git::{self, Git};

/// Makes the index hold `paths` as they are under `root`. git would give up at one that is no file or
/// symlink, so any such is taken out.
pub(crate) async fn record(
    update_index: impl Fn() -> Git,
    root: &Path,
    paths: Vec<&[u8]>,
) -> Result<(), Error> {
    let (files, others): (Vec<_>, Vec<_>) =
        paths.into_iter().partition(|name| is_recordable(root, &git::path(name)));
    update(update_index().args(["--force-remove"]), git::terminated(others)).await?;
    add(update_index(), git::terminated(files)).await
}

/// Adds `files`, which are known to be files and symlinks.
pub(crate) async fn add(update_index: Git, files: Vec<u8>) -> Result<(), Error> {
    update(update_index.args(["--add", "--remove", "--replace"]), files).await
}

async fn update(update_index: Git, paths: Vec<u8>) -> Result<(), Error> {
    if !paths.is_empty() {
        update_index.args(["-z", "--stdin"]).input(paths).run().await?;
    }
    Ok(())
}

/// Whether we may not read `path`, or not even see whether it is there.
pub(crate) fn is_unreadable(path: &Path) -> bool {
    match path.symlink_metadata() {
        Ok(found) => found.is_file() && File::open(path).is_err(),
        Err(error) => !is_absence(&error),
    }
}

pub(crate) fn is_recordable(root: &Path, path: &Path) -> bool {
    let found = root.join(path).symlink_metadata();
    found.is_ok_and(|found| found.is_file() || found.is_symlink()) && !is_behind_symlink(root, path)
}
