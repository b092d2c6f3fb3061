//! Keeping what the agent made that is no edit: files that git cannot take, repositories, linked
//! worktrees, stashes and commits.

use std::fs;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use crate::copy::Snapshot;
use crate::error::{At, Error};
use crate::files::{self, entries, is_behind_symlink};
use crate::saved::{Ignored, LEFTOVERS, Manifest, Saved};

/// Where git keeps a stash, also one that a rebase or merge has made by itself.
const STASHES: [&str; 5] = [
    "refs/stash",
    "logs/refs/stash",
    "MERGE_AUTOSTASH",
    "rebase-apply/autostash",
    "rebase-merge/autostash",
];

/// Whether the agent has put work away: in a stash, or in commits that it then moved away from.
/// The copy began with no stash and no reflog.
pub(super) fn has_stash(root: &Path) -> bool {
    let repository = root.join(".git");
    let log = read_plain(&repository.join("logs/HEAD"));
    let moves = log.lines().filter_map(|line| line.split_once_str("\t"));
    let mut since_a_commit = moves.skip_while(|(_, action)| !action.starts_with(b"commit"));
    STASHES.iter().any(|name| repository.join(name).exists())
        || (since_a_commit.next().is_some()
            && (is_on_orphan_branch(&repository)
                || since_a_commit.any(|(ids, action)| moves_away(ids, action))))
}

/// Whether a line of the reflog, which begins with the old and the new id, leaves a commit behind.
fn moves_away(ids: &[u8], action: &[u8]) -> bool {
    let mut ids = ids.split_str(" ");
    match action.split_once_str(": ").map_or(action, |(command, _)| command) {
        b"checkout" | b"commit (initial)" => true,
        b"reset" => ids.next() != ids.next(),
        // A rebase, also that of a pull, can stop or drop commits.
        command => command.ends_with(b"(start)"),
    }
}

/// Whether `HEAD` names a branch without a reflog. The switch to one without commits is not logged.
fn is_on_orphan_branch(repository: &Path) -> bool {
    let head = read_plain(&repository.join("HEAD"));
    let branch = head.trim_ascii().strip_prefix(b"ref: ");
    branch.is_some_and(|branch| !repository.join("logs").join(crate::git::path(branch)).exists())
}

/// Whether the copy's repository has objects of its own and some ref has moved, or holds the
/// repository of a submodule. The copy began with none of those.
fn has_commits(root: &Path) -> bool {
    let repository = root.join(".git");
    let is_filled =
        |folder: &PathBuf| !folder.ends_with("info") && entries(folder).next().is_some();
    let has_objects = entries(&repository.join("objects")).any(|folder| is_filled(&folder));
    (has_objects && repository.join("logs").exists())
        || entries(&repository.join("modules")).next().is_some()
}

/// Whether the copy's own `.git` holds work of the agent's.
pub(crate) fn needs_its_repository(root: &Path) -> bool {
    has_stash(root) || has_commits(root) || !linked_worktrees(root).is_empty()
}

/// What the agent wrote that is not saved with its edits.
fn unsaved(manifest: &Manifest) -> impl Iterator<Item = &Path> {
    let large = manifest.ignored.iter().filter(|(_, fate)| matches!(fate, Ignored::Large));
    manifest.skipped.iter().chain(large.map(|(path, _)| path)).map(|path| &**path)
}

/// The folders beside the copy, and the agent's linked worktrees. git lists neither.
pub(crate) fn strays(root: &Path) -> Vec<PathBuf> {
    let beside = entries(root.parent().unwrap_or(root)).filter(|path| path != root);
    beside.chain(linked_worktrees(root)).collect()
}

/// The agent's linked worktrees that would be removed with the copy.
pub(super) fn linked_worktrees(root: &Path) -> Vec<PathBuf> {
    let links =
        entries(&root.join(".git/worktrees")).map(|entry| read_plain(&entry.join("gitdir")));
    let linked = links
        .filter_map(|link| dunce::canonicalize(crate::git::path(link.trim_ascii()).parent()?).ok());
    let removed = root.ancestors().nth(2).unwrap_or(root);
    linked.filter(|path| path.starts_with(removed) && !root.starts_with(path)).collect()
}

/// A file of the agent's, or nothing if it is a device or the like.
fn read_plain(path: &Path) -> Vec<u8> {
    if path.is_file() { fs::read(path).unwrap_or_default() } else { Vec::new() }
}

pub(super) fn are_any(snapshot: &Snapshot, manifest: &Manifest, aside: &Path) -> bool {
    aside.exists()
        || unsaved(manifest).next().is_some()
        || manifest.stash
        || has_commits(&snapshot.root)
        || !strays(&snapshot.root).is_empty()
}

/// Moves all the leftovers beside the saved edits. It needs next to no room.
pub(super) fn keep(snapshot: &Snapshot, saved: &Saved, aside: &Path) -> Result<(), Error> {
    let (root, kept) = (&snapshot.root, saved.folder.join(LEFTOVERS));
    if aside.exists() {
        files::rename(aside, &kept)?;
    }
    for stray in strays(root) {
        let from = root.ancestors().find(|folder| stray.starts_with(folder)).unwrap_or(root);
        move_out(from, stray.strip_prefix(from).unwrap_or(&stray), &kept)?;
    }
    if saved.manifest.stash || has_commits(root) {
        move_out(root, Path::new(".git"), &kept)?;
    }
    if unsaved(&saved.manifest).next().is_some() {
        files::open_up(root).at(root)?;
    }
    for path in unsaved(&saved.manifest) {
        move_out(root, path, &kept)?;
    }
    Ok(())
}

/// Moves `path` from under `root` to the same place under `aside`, if it is there.
pub(crate) fn move_out(root: &Path, path: &Path, aside: &Path) -> Result<(), Error> {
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
