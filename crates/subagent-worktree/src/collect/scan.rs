//! Bringing our index up to date with what the agent has left in the copy.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use super::{Survey, leftovers, links};
use crate::copy::Snapshot;
use crate::error::{At, Cause, Error};
use crate::files::{self, blocking, is_absence, is_behind_symlink};
use crate::git::{self, Answer};

/// Records the files of the copy, and gives those that could not be. Repositories that the agent
/// made would hide their files, so their `.git` is moved to `aside`.
pub(crate) async fn record_edits(snapshot: &Snapshot, aside: &Path) -> Result<Vec<PathBuf>, Error> {
    let root = snapshot.root.clone();
    if !root.symlink_metadata().at(&root)?.is_dir() {
        return Err(Cause::Damaged(root.to_path_buf()).into());
    }
    // A git that was killed leaves its lock, and the copy is ours alone.
    files::remove(&snapshot.git_dir.join("index.lock"))?;
    let Walked { unlisted: mut skipped, repositories } = blocking(move || walk(&root)).await?;
    set_repositories_aside(snapshot, repositories, aside).await?;

    let scan = Scan { snapshot, included: snapshot.included.iter().map(|path| &**path).collect() };
    doubt_hasty_edits(snapshot, &snapshot.description()).await?;
    let gone_though_ignored = scan.gone_though_ignored().await?;
    scan.forget_respelt().await?;
    // Twice, since a folder in the place of a file is looked into only once that is gone.
    for _ in 0..2 {
        let unrecorded = scan.unrecorded().await?;
        scan.remove_mount_points(&unrecorded).await?;
        links::make_relative(snapshot, &unrecorded);
        scan.record(unrecorded).await?;
    }
    if !gone_though_ignored.is_empty() {
        // Moved with its folder, a tracked file that has an ignored name stays tracked.
        let mut moved = Survey::of(snapshot, &[]).await?.small;
        moved.retain(|path| {
            gone_though_ignored.iter().any(|gone| gone.file_name() == path.file_name())
        });
        scan.record(moved).await?;
    }
    skipped.extend(scan.record_forced().await?);
    skipped.extend(scan.unrecorded().await?);
    skipped.extend(scan.work_among(new_in_submodules(snapshot).await?));
    Ok(skipped)
}

/// Records the files of a copy that was described in `mark`, and changes nothing in it.
pub(super) async fn record_untouched(snapshot: &Snapshot, mark: &Path) -> Result<(), Error> {
    let scan = Scan { snapshot, included: snapshot.included.iter().map(|path| &**path).collect() };
    doubt_hasty_edits(snapshot, mark).await?;
    for _ in 0..2 {
        let mut unrecorded = scan.unrecorded().await?;
        unrecorded.retain(|path| !is_mount_point(&snapshot.root, path));
        scan.record(unrecorded).await?;
    }
    Ok(())
}

/// The new files in submodules that those do not ignore themselves. A submodule has no `.git` in the
/// copy, so any other listing lets the rules of the checkout reach into it.
pub(super) async fn new_in_submodules(snapshot: &Snapshot) -> Result<BTreeSet<PathBuf>, Error> {
    let mut visible = BTreeSet::new();
    for folder in &snapshot.foreign {
        let full = snapshot.root.join(folder);
        let is_there = fs::read_dir(&full).is_ok() && !is_leaf(&snapshot.root, folder);
        if !is_there || is_behind_symlink(&snapshot.root, folder) {
            continue;
        }
        let listing = (snapshot.git("ls-files").env("GIT_WORK_TREE", full))
            .env("GIT_INDEX_FILE", snapshot.git_dir.join("no-index"))
            .args(["-z", "--others", "--exclude-per-directory=.gitignore"]);
        visible.extend(git::paths(&listing.run().await?).map(|path| folder.join(path)));
    }
    snapshot.new_among(visible).await
}

/// Moves the `.git` of each of `folders` to `aside`, unless the folder is ignored or is a linked
/// worktree, whose files would be the whole project over again.
async fn set_repositories_aside(
    snapshot: &Snapshot,
    mut folders: Vec<PathBuf>,
    aside: &Path,
) -> Result<(), Error> {
    let linked = leftovers::linked_worktrees(&snapshot.root);
    folders.retain(|folder| !linked.contains(&snapshot.root.join(folder)));
    if folders.is_empty() {
        return Ok(());
    }
    let check =
        snapshot.git("check-ignore").args(["-z", "--stdin"]).input(git::terminated(&folders));
    let ignored: BTreeSet<_> = match check.attempt().await? {
        Answer::Yes(listing) => git::paths(&listing).collect(),
        Answer::No(_) => BTreeSet::new(),
    };
    for folder in
        folders.iter().filter(|folder| !ignored.contains(*folder) && !snapshot.is_foreign(folder))
    {
        let full = snapshot.root.join(folder);
        if leftovers::move_out(&snapshot.root, &folder.join(".git"), aside).is_err() {
            files::open_up(&full).at(&full)?;
            leftovers::move_out(&snapshot.root, &folder.join(".git"), aside)?;
        }
    }
    Ok(())
}

/// Gives the agent's repositories their `.git` back, for an agent that goes on in the copy. Its git
/// commands in one of them would otherwise act on the copy's own repository.
pub(crate) fn bring_repositories_back(root: &Path, aside: &Path) -> Result<(), Error> {
    if !aside.exists() {
        return Ok(());
    }
    for folder in walk(aside)?.repositories {
        let git = folder.join(".git");
        let is_free = root.join(&folder).is_dir() && root.join(&git).symlink_metadata().is_err();
        if is_free && !is_behind_symlink(root, &git) {
            leftovers::move_out(aside, &git, root)?;
            // Only what is still empty is removed.
            for above in folder.ancestors() {
                _ = fs::remove_dir(aside.join(above));
            }
        }
    }
    Ok(())
}

/// The folders below `root` that have a `.git`.
pub(crate) async fn repositories(root: &Path) -> Result<Vec<PathBuf>, Error> {
    let root = root.to_owned();
    blocking(move || Ok(walk(&root)?.repositories)).await
}

/// What a [`walk`] of the copy found.
#[derive(Default)]
pub(super) struct Walked {
    /// The folders that cannot be listed.
    unlisted: Vec<PathBuf>,
    /// The folders below the root that have a `.git`.
    repositories: Vec<PathBuf>,
}

/// Goes through all of the copy, and removes every named pipe.
///
/// A pipe holds nobody's work, and git would wait for ever on one that is named like its own files.
pub(super) fn walk(root: &Path) -> Result<Walked, Error> {
    let (mut unseen, mut walked) = (vec![PathBuf::new()], Walked::default());
    while let Some(folder) = unseen.pop() {
        let full = root.join(&folder);
        let entries = match fs::read_dir(&full) {
            Err(_) if folder.parent().is_some() => {
                walked.unlisted.push(folder);
                continue;
            }
            entries => entries.at(&full)?,
        };
        for entry in entries.flatten() {
            let Ok(kind) = entry.file_type() else { continue };
            if entry.file_name() == ".git" && folder.parent().is_some() {
                walked.repositories.push(folder.clone());
            }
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
    Ok(walked)
}

struct Scan<'a> {
    snapshot: &'a Snapshot,
    included: BTreeSet<&'a Path>,
}

impl Scan<'_> {
    /// What differs from the index. A nested repository is listed whole.
    async fn unrecorded(&self) -> Result<Vec<PathBuf>, Error> {
        let listing = ["-z", "--modified", "--others", "--exclude-standard", "--deduplicate"];
        Ok(self.work_among(git::paths(&self.snapshot.git("ls-files").args(listing).run().await?)))
    }

    /// The recorded files that have an ignored name, and are gone.
    async fn gone_though_ignored(&self) -> Result<Vec<PathBuf>, Error> {
        let listing = self.snapshot.git("ls-files").args([
            "-z",
            "--deleted",
            "--ignored",
            "--cached",
            "--exclude-standard",
        ]);
        Ok(git::paths(&listing.run().await?)
            .filter(|path| !is_leaf(&self.snapshot.root, path))
            .collect())
    }

    /// Takes files out of the index whose name has changed its case, on a disk that ignores case. git
    /// still finds them there under the old one.
    async fn forget_respelt(&self) -> Result<(), Error> {
        let root = &self.snapshot.root;
        if !self.snapshot.git_dir.join("head").exists() {
            return Ok(());
        }
        let mut listed = BTreeMap::<PathBuf, BTreeSet<PathBuf>>::new();
        let mut is_listed = |path: &Path| {
            let (full, folder) = (root.join(path), root.join(path.with_file_name("")));
            listed
                .entry(folder)
                .or_insert_with_key(|it| files::entries(it).collect())
                .contains(&full)
        };
        let recorded = self.snapshot.files().await?.into_keys().map(|path| path.to_path_buf());
        let respelt =
            recorded.filter(|it| !files::folders_above(it).chain([&**it]).all(&mut is_listed));
        self.snapshot.forget(&respelt.filter(|it| is_leaf(root, it)).collect::<Vec<_>>()).await
    }

    /// Removes the new files among `paths` that a killed sandbox has left.
    async fn remove_mount_points(&self, paths: &[PathBuf]) -> Result<(), Error> {
        let root = &self.snapshot.root;
        if !paths.iter().any(|path| is_mount_point(root, path)) {
            return Ok(());
        }
        let new = self.snapshot.git("ls-files").args(["-z", "--others", "--exclude-standard"]);
        let new = self.work_among(git::paths(&new.run().await?));
        new.iter()
            .filter(|path| is_mount_point(root, path))
            .try_for_each(|path| files::remove(&root.join(path)))
    }

    /// `paths`, without the ignored files that came along and are as in the checkout.
    fn work_among(&self, paths: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
        let is_work = |path: &PathBuf| {
            !self.included.contains(&**path) || !self.snapshot.is_as_included(path)
        };
        paths.into_iter().filter(is_work).collect()
    }

    fn can_be_an_edit(&self, path: &Path) -> bool {
        !git::is_nested_repository(path)
            && !self.included.contains(path)
            && !self.snapshot.is_foreign(path)
            && !is_unreadable(&self.snapshot.root.join(path))
    }

    /// Makes the index hold `paths` as they are in the copy, as far as they can be edits.
    async fn record(&self, mut paths: Vec<PathBuf>) -> Result<(), Error> {
        let root = &self.snapshot.root;
        paths.retain(|path| self.can_be_an_edit(path));
        // git would give up at a path that is no file or symlink.
        let (files, others): (Vec<_>, Vec<_>) =
            paths.into_iter().partition(|path| is_leaf(root, path));
        self.snapshot.forget(&others).await?;
        self.snapshot.add(&files).await
    }

    /// Records the ignored files that the agent added to git. Gives those that had come along and
    /// were changed.
    async fn record_forced(&self) -> Result<Vec<PathBuf>, Error> {
        let mut paths = self.work_among(git::paths(&list_forced(self.snapshot).await?));
        self.record(paths.clone()).await?;
        paths.retain(|path| self.included.contains(&**path));
        Ok(paths)
    }
}

/// The ignored files in the agent's index, as git lists them. That index is read as data; none of
/// its repository's settings are.
pub(super) async fn list_forced(snapshot: &Snapshot) -> Result<Vec<u8>, Error> {
    let index = snapshot.root.join(".git/index");
    if !index.is_file() {
        return Ok(Vec::new());
    }
    let forced = snapshot.git("ls-files").env("GIT_INDEX_FILE", index);
    match forced.args(["-z", "--cached", "--ignored", "--exclude-standard"]).attempt().await? {
        Answer::Yes(listing) => Ok(listing),
        Answer::No(words) => {
            tracing::warn!(words, "ignored files that the agent added to git are not in the patch");
            Ok(Vec::new())
        }
    }
}

/// Has git read again what was changed after `mark` was written, and within the same second. It
/// compares whole seconds, so it misses such an edit if that kept the size and the time, as `cp -p` can.
pub(super) async fn doubt_hasty_edits(snapshot: &Snapshot, mark: &Path) -> Result<(), Error> {
    let Some(made) = changed_at(mark) else { return Ok(()) };
    let is_hasty = |entry: &&[u8]| {
        let path = entry.split_once_str("\t").map(|(_, path)| snapshot.root.join(git::path(path)));
        path.and_then(|path| changed_at(&path)).is_some_and(|at| at >= made && at.0 == made.0)
    };
    // Entered anew, an entry has no size or time, and git compares the content.
    let staged = snapshot.git("ls-files").args(["-z", "--stage"]).run().await?;
    let entries: Vec<u8> =
        git::fields(&staged).filter(is_hasty).flat_map(|entry| [entry, b"\0"].concat()).collect();
    if !entries.is_empty() {
        snapshot.git("update-index").args(["-z", "--index-info"]).input(entries).run().await?;
    }
    Ok(())
}

/// When a file or its metadata was last changed, in seconds and nanoseconds. No program can set that.
pub(super) fn changed_at(path: &Path) -> Option<(i64, i64)> {
    let _metadata = path.symlink_metadata().ok()?;
    cfg_select! {
        unix => {
            use std::os::unix::fs::MetadataExt;
            Some((_metadata.ctime(), _metadata.ctime_nsec()))
        }
        _ => None,
    }
}

/// Whether we may not read `path`, or not even see whether it is there.
fn is_unreadable(path: &Path) -> bool {
    match path.symlink_metadata() {
        Ok(found) => found.is_file() && File::open(path).is_err(),
        Err(error) => !is_absence(&error),
    }
}

/// Whether it is what bubblewrap makes to guard a missing settings file such as `.bashrc`: hidden,
/// empty and read-only.
pub(crate) fn is_mount_point(root: &Path, path: &Path) -> bool {
    let is_hidden = path.iter().any(|name| name.as_encoded_bytes().starts_with(b"."));
    is_hidden
        && root.join(path).symlink_metadata().is_ok_and(|found| {
            found.is_file() && found.len() == 0 && found.permissions().readonly()
        })
}

pub(crate) fn is_leaf(root: &Path, path: &Path) -> bool {
    let found = root.join(path).symlink_metadata();
    found.is_ok_and(|found| found.is_file() || found.is_symlink()) && !is_behind_symlink(root, path)
}
