//! Keeping what the agent made that is no edit: files that git cannot take, repositories, stashes
//! and other branches.

use std::fs;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use crate::copy::Snapshot;
use crate::error::{At, Error};
use crate::files::{self, is_behind_symlink};
use crate::saved::{LEFTOVERS, Manifest, Saved};

/// Whether the copy's repository has a stash. It began with none.
pub(super) fn has_stash(root: &Path) -> bool {
    root.join(".git/refs/stash").exists()
        || read_plain(&root.join(".git/packed-refs")).contains_str(" refs/stash\n")
}

/// Whether the agent made or moved a branch that it did not end on. All began as packed refs.
fn has_other_branches(root: &Path) -> bool {
    let head = read_plain(&root.join(".git/HEAD"));
    let current = head.trim_ascii().strip_prefix(b"ref: ").map(crate::git::path);
    let mut unseen = vec![PathBuf::from("refs/heads")];
    while let Some(name) = unseen.pop() {
        let path = root.join(".git").join(&name);
        match path.symlink_metadata() {
            Ok(found) if found.is_dir() => {
                let entries = fs::read_dir(path).into_iter().flatten().flatten();
                unseen.extend(entries.map(|entry| name.join(entry.file_name())));
            }
            Ok(_) if Some(&name) != current.as_ref() => return true,
            _ => {}
        }
    }
    false
}

/// A file of the agent's, or nothing if it is a device or the like.
fn read_plain(path: &Path) -> Vec<u8> {
    if path.is_file() { fs::read(path).unwrap_or_default() } else { Vec::new() }
}

pub(super) fn are_any(snapshot: &Snapshot, manifest: &Manifest, aside: &Path) -> bool {
    aside.exists()
        || !manifest.skipped.is_empty()
        || manifest.stash
        || has_other_branches(&snapshot.root)
}

/// Moves all the leftovers beside the saved edits. It needs next to no room.
pub(super) fn keep(snapshot: &Snapshot, saved: &Saved, aside: &Path) -> Result<(), Error> {
    let (root, kept) = (&snapshot.root, saved.folder.join(LEFTOVERS));
    if aside.exists() {
        files::rename(aside, &kept)?;
    }
    if saved.manifest.stash || has_other_branches(root) {
        move_out(root, Path::new(".git"), &kept)?;
    }
    if !saved.manifest.skipped.is_empty() {
        files::open_up(root).at(root)?;
    }
    for path in &saved.manifest.skipped {
        move_out(root, path, &kept)?;
    }
    Ok(())
}

/// Moves `path` from under `root` to the same place under `aside`, if it is there.
pub(super) fn move_out(root: &Path, path: &Path, aside: &Path) -> Result<(), Error> {
    let path: PathBuf = path.components().collect();
    let (source, mut target) = (root.join(&path), aside.join(&path));
    if source.symlink_metadata().is_err() || is_behind_symlink(root, &path) {
        return Ok(());
    }
    while target.symlink_metadata().is_ok() {
        target.as_mut_os_string().push("~");
    }
    files::make_private_folder(target.parent().unwrap_or(aside))?;
    fs::rename(&source, &target).at(&source)
}
