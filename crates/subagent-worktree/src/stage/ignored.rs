//! Which output of a set-up stays: only what git ignores.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use super::layer::children;
use super::sources::{Sources, content_on_disk};
use crate::checkout::{Checkout, LFS_STORAGE};
use crate::collect::is_mount_point;
use crate::error::Error;
use crate::files::{self, folders_above};
use crate::git::{self, Answer, Git};
use crate::saved::HashKind;

/// Removes all from `layer` that the checkout would not ignore. That is a tree, or what was written
/// over the checkout. Gives those of the removed files that the checkout does not have so.
pub(super) async fn keep_only(
    checkout: &Checkout,
    sources: &Sources,
    layer: &Path,
    hash: HashKind,
) -> Result<Vec<PathBuf>, Error> {
    let files: HashSet<_> = sources.paths().collect();
    let folders: HashSet<_> = files.iter().flat_map(|path| folders_above(path)).collect();
    let is_folder = |path: &Path| layer.join(path).symlink_metadata().is_ok_and(|it| it.is_dir());
    files::remove(&layer.join(".git"))?;

    // One level at a time, so that nothing within an ignored folder is looked at.
    let (mut level, mut dropped) = (children(layer, Path::new(""))?, Vec::new());
    while !level.is_empty() {
        let mut unknown = Vec::new();
        for path in level.iter().filter(|it| !files.contains(*it) && !folders.contains(&***it)) {
            // With a slash, git takes it for a folder although the checkout has none.
            unknown.push(if is_folder(path) { path.join("") } else { path.clone() });
        }
        let ignored = matching(checkout.git("check-ignore"), &unknown).await?;
        let mut next = Vec::new();
        for path in level.iter().filter(|path| !ignored.contains(*path)) {
            let place = layer.join(path);
            if !is_folder(path) || files.contains(path) {
                let is_ours = path.starts_with(LFS_STORAGE) || is_mount_point(layer, path);
                let hides_a_folder = folders.contains(&**path);
                if hides_a_folder || (!is_ours && differs(&place, &checkout.root.join(path), hash))
                {
                    dropped.push(path.clone());
                }
                files::remove(&place)?;
            } else if folders.contains(&**path) || !ignores_itself(&place) {
                // A folder that was removed and made again would hide the checkout's files in it.
                if end_opacity(&place) {
                    let below = files.iter().filter(|file| file.starts_with(path));
                    let hidden = below.filter(|file| layer.join(file).symlink_metadata().is_err());
                    dropped.extend(hidden.cloned());
                }
                next.extend(children(layer, path)?);
            }
        }
        level = next;
    }
    dropped.sort();
    dropped.dedup();
    Ok(dropped)
}

/// Lets an overlay show what its lower layers have in `folder`, and says whether that was hidden.
fn end_opacity(_folder: &Path) -> bool {
    cfg_select! {
        target_os = "linux" => xattr::remove(_folder, "user.overlay.opaque").is_ok(),
        _ => false,
    }
}

/// Whether two files differ. A copy keeps a file's size, time and mode, so most need not be read.
fn differs(one: &Path, other: &Path, hash: HashKind) -> bool {
    let stamp = |path: &Path| {
        path.symlink_metadata().ok().map(|it| (it.len(), it.modified().ok(), it.permissions()))
    };
    stamp(one) != stamp(other) && content_on_disk(one, hash) != content_on_disk(other, hash)
}

/// Whether `folder` has a `.gitignore` for all of it, as virtual environments and caches do.
fn ignores_itself(folder: &Path) -> bool {
    let rules = folder.join(".gitignore");
    let rules = if rules.is_file() { fs::read(rules).unwrap_or_default() } else { Vec::new() };
    rules.lines().any(|line| line.trim_ascii() == b"*")
}

/// Those of `paths` that a `git check-ignore` names.
pub(super) async fn matching(
    check_ignore: Git,
    paths: &[PathBuf],
) -> Result<HashSet<PathBuf>, Error> {
    if paths.is_empty() {
        return Ok(HashSet::new());
    }
    // After `./`, no name is taken for the magic of a pathspec.
    let paths: Vec<_> = paths.iter().map(|path| Path::new(".").join(path)).collect();
    let git = check_ignore.args(["--no-index", "-z", "--stdin"]).input(git::terminated(&paths));
    let listing = match git.attempt().await? {
        // git also exits with an error code if no path matches, which is no failure.
        Answer::No(words) if words.is_empty() => Vec::new(),
        answer => answer.or_fail("check-ignore")?,
    };
    Ok(git::paths(&listing).map(|path| path.components().skip(1).collect()).collect())
}
