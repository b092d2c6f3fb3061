//! What an agent changed.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File, OpenOptions};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};
use subagent_core::CancellationToken;

use crate::apply::{self, Direction};
use crate::checkout;
use crate::error::{At, Error};
use crate::git::Git;
use crate::saved::{self, Ignored, Manifest, Paths, Saved};
use crate::{Store, files};

/// How many of the latest commits are searched for the contents that an apply has replaced.
const SEARCHED_COMMITS: usize = 1000;

/// The edits of one run. They stay in the store until [`discard`](Self::discard), and
/// [`Store::open`] gives them again.
#[derive(Debug)]
pub struct Changes {
    store: Store,
    id: String,
    saved: Arc<Saved>,
    files: Vec<FileChange>,
    skipped: Vec<PathBuf>,
    patch: Option<PathBuf>,
}

/// What became of one file. `Display` quotes the paths, which the agent chose.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileChange {
    /// From the root of the repository.
    pub path: PathBuf,
    /// What happened to it.
    pub kind: ChangeKind,
}

/// What happened to a file.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum ChangeKind {
    /// It is new.
    Added,
    /// Its content, mode or type changed.
    Modified,
    /// It is gone.
    Deleted,
    /// It was moved, and perhaps changed too.
    #[non_exhaustive]
    Renamed {
        /// Its old path.
        from: PathBuf,
    },
}

/// What became of a file or folder that the agent wrote and that git ignores.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum IgnoredFate {
    /// It is saved with the edits, and [applied if it is named](Changes::apply_some).
    Saved,
    /// It is too large for that, and is among the [leftovers](Changes::leftovers) or in the kept copy.
    Large,
    /// It is a cache, which is not kept.
    Cache,
}

impl fmt::Display for FileChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = &self.path;
        match &self.kind {
            ChangeKind::Added => write!(f, "added    {path:?}"),
            ChangeKind::Modified => write!(f, "modified {path:?}"),
            ChangeKind::Deleted => write!(f, "deleted  {path:?}"),
            ChangeKind::Renamed { from } => write!(f, "renamed  {from:?} to {path:?}"),
        }
    }
}

fn file_changes(manifest: &Manifest) -> Vec<FileChange> {
    let (edits, renames) = manifest.shown();
    let sources: BTreeSet<_> = renames.values().collect();
    let mut files = Vec::new();
    for (path, edit) in edits.iter().filter(|(path, _)| !sources.contains(path)) {
        let kind = match (renames.get(path), &edit.before, &edit.after) {
            (Some(from), ..) => ChangeKind::Renamed { from: from.to_path_buf() },
            (None, None, _) => ChangeKind::Added,
            (None, _, None) => ChangeKind::Deleted,
            (None, Some(_), Some(_)) => ChangeKind::Modified,
        };
        files.push(FileChange { path: path.to_path_buf(), kind });
    }
    // git's order, which is by bytes and not by folders.
    files.sort_by(|one, other| one.path.as_os_str().cmp(other.path.as_os_str()));
    files
}

impl Changes {
    /// Edits that were just saved. Their patch is also put among the store's patches, if it fits.
    pub(crate) fn collected(store: Store, id: String, saved: Saved) -> Self {
        if !saved.manifest.shown().0.is_empty() {
            let own = saved.folder.join(saved::PATCH);
            let copied = File::open(&own)
                .at(&own)
                .and_then(|own| files::write_whole(&store.patch(&id), own));
            if let Err(error) = copied {
                tracing::warn!(%error, "the patch stays beside its edits");
            }
        }
        Self::reopened(store, id, saved)
    }

    pub(crate) fn reopened(store: Store, id: String, saved: Saved) -> Self {
        let files = file_changes(&saved.manifest);
        let patch = if files.is_empty() {
            None
        } else if store.patch(&id).exists() {
            Some(store.patch(&id))
        } else {
            Some(saved.folder.join(saved::PATCH))
        };
        let skipped = saved.manifest.skipped.iter().map(|path| path.to_path_buf()).collect();
        Self { store, id, saved: Arc::new(saved), files, skipped, patch }
    }

    /// Their name for [`Store::open`]. Nothing is stored of a run that changed nothing.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The root of the checkout that they are for.
    pub fn checkout(&self) -> &Path {
        &self.saved.manifest.checkout
    }

    /// The files that changed, by path. Like the patch, those of a reply span its conversation, though
    /// the checkout may have some of them already.
    pub fn files(&self) -> &[FileChange] {
        &self.files
    }

    /// Whether there is nothing to apply or undo. A run in a kept copy can have no
    /// [`files`](Self::files) and still take back an earlier run that was applied after it ended.
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.saved.applies() == 0 && self.saved.manifest.carried.is_empty()
    }

    /// What the agent wrote that git ignores, by path. A large folder or a cache has one entry.
    pub fn ignored(&self) -> impl Iterator<Item = (&Path, IgnoredFate)> {
        self.saved.manifest.ignored.iter().map(|(path, fate)| match fate {
            Ignored::Saved(_) => (&**path, IgnoredFate::Saved),
            Ignored::Large => (&**path, IgnoredFate::Large),
            Ignored::Cache => (&**path, IgnoredFate::Cache),
        })
    }

    /// The files that their applies have written or removed, as far as those are not undone.
    pub fn written(&self) -> Vec<PathBuf> {
        let written = apply::written_paths(&self.saved).unwrap_or_default();
        written.iter().map(|path| path.to_path_buf()).collect()
    }

    /// The files in which they throw the user's uncommitted work away, as `git clean` and `git restore` do.
    pub fn discards(&self) -> Vec<PathBuf> {
        self.saved.manifest.discards.iter().map(|path| path.to_path_buf()).collect()
    }

    /// The tracked files that they write anew although the checkout lacked them, as a sparse one does.
    /// Those count as added, and the agent never saw what they replace.
    pub fn unseen(&self) -> Vec<PathBuf> {
        self.saved.manifest.unseen.iter().map(|path| path.to_path_buf()).collect()
    }

    /// The files that still hold the markers of a conflict, so that they cannot be applied.
    pub fn unresolved(&self) -> Vec<PathBuf> {
        self.saved.manifest.unresolved.iter().map(|path| path.to_path_buf()).collect()
    }

    /// Whether the checkout is on another branch than when their run began. Without a branch, another
    /// commit counts.
    pub async fn has_left_their_branch(&self) -> bool {
        match (&self.saved.manifest.head, checkout::head(self.checkout()).await) {
            (Some(then), Ok(now)) if then.branch.is_some() => then.branch != now.branch,
            (Some(then), Ok(now)) => *then != now,
            _ => false,
        }
    }

    /// What the agent wrote that no patch can hold: files in a submodule, files that cannot be
    /// read, and names that git refuses. They are among the [`leftovers`](Self::leftovers).
    pub fn skipped(&self) -> &[PathBuf] {
        &self.skipped
    }

    /// The folder with what the agent made that is no edit, if there is any: the skipped files, and
    /// the `.git` of repositories that it made, or of the copy if it stashed or committed there, and
    /// its linked worktrees. If the copy is kept, they stay there, and this is its root.
    pub fn leftovers(&self) -> Option<PathBuf> {
        let in_copy = self.saved.manifest.work_in_copy.as_ref().map(|copy| copy.to_path_buf());
        Some(in_copy.unwrap_or_else(|| self.saved.folder.join(saved::LEFTOVERS)))
            .filter(|folder| folder.exists())
    }

    /// Whether the agent left a stash, or commits that it then moved away from. That may hold the
    /// user's uncommitted work, which the edits then delete, so have a person look before they are
    /// applied.
    pub fn has_stash(&self) -> bool {
        self.saved.manifest.stash
    }

    /// Whether all of them were applied, and not undone since.
    pub fn is_applied(&self) -> bool {
        let is_all =
            |taken: Paths| self.saved.manifest.edits.keys().all(|path| taken.contains(path));
        self.saved.applies() > 0 && apply::taken_paths(&self.saved).map_or(true, is_all)
    }

    /// The patch, from the root of the repository. There is none if nothing changed.
    pub fn patch(&self) -> Option<&Path> {
        self.patch.as_deref()
    }

    /// The patch that is kept with the edits, which nobody was told to use or change.
    pub fn own_patch(&self) -> Option<PathBuf> {
        self.patch.as_ref().map(|_| self.saved.folder.join(saved::PATCH))
    }

    /// The bytes that they take in the store.
    pub fn size(&self) -> u64 {
        files::size(&self.saved.folder) + files::size(&self.store.patch(&self.id))
    }

    /// Whether discarding them would cost nobody any work: they are applied, have no leftovers and
    /// no patch among the store's, and the checkout's recent commits have all that they replaced.
    pub async fn is_expendable(&self) -> bool {
        let is_settled = self.is_applied() || self.saved.manifest.edits.is_empty();
        let is_applied_elsewhere = files::names(&self.saved.folder)
            .any(|name| name.to_string_lossy().starts_with("applied-checkout"));
        if !is_settled
            || is_applied_elsewhere
            || self.leftovers().is_some()
            || self.store.patch(&self.id).exists()
        {
            return false;
        }
        let Ok(ids) = apply::replaced_contents(&self.saved) else { return false };
        if ids.is_empty() {
            return true;
        }
        // It is not enough that git has the content: one that was only staged is deleted by `git
        // gc`.
        let committed = Git::in_checkout(self.checkout(), "rev-list")
            .args(["--all", "--objects", "--no-object-names", "--missing=allow-any"])
            .args([format!("--max-count={SEARCHED_COMMITS}")]);
        let Ok(committed) = committed.run().await else { return false };
        let committed: HashSet<_> = committed.lines().collect();
        ids.iter().all(|id| committed.contains(id.as_bytes()))
    }

    /// Writes the patch to `path`, for its owner alone and in place of any file there, and takes it
    /// out of the store's patches. If nothing changed, that file is empty.
    ///
    /// # Errors
    ///
    /// If `path` cannot be written. It is then empty, and the patch stays where it was.
    pub fn save_patch(&mut self, path: impl AsRef<Path>) -> Result<(), Error> {
        let path = std::path::absolute(&path).at(path.as_ref())?;
        let own = self.saved.folder.join(saved::PATCH);
        let is_same = |other: &Path| {
            path.canonicalize()
                .is_ok_and(|path| other.canonicalize().is_ok_and(|other| path == other))
        };
        if !is_same(&own) {
            let source = self.patch.as_ref().map(|_| File::open(&own)).transpose().at(&own)?;
            write_private(&path, source).at(&path)?;
        }
        // A pipe or a device cannot be read back.
        if self.patch.is_some() && path.is_file() {
            if !is_same(&self.store.patch(&self.id)) {
                files::remove(&self.store.patch(&self.id))?;
            }
            self.patch = Some(path);
        }
        Ok(())
    }

    /// Takes the patch out of the store's patches, as for edits that need nobody's attention. The
    /// edits stay, with a patch of their own.
    ///
    /// # Errors
    ///
    /// If it cannot be deleted.
    pub fn file_away(&mut self) -> Result<(), Error> {
        let own = self.saved.folder.join(saved::PATCH);
        if self.patch == Some(self.store.patch(&self.id)) {
            self.patch = Some(own);
        }
        files::remove(&self.store.patch(&self.id))
    }

    /// Applies the edits to the checkout's files, and leaves its index alone. A file that has
    /// changed meanwhile is merged three ways. Afterwards the checkout is exactly the merged result,
    /// which was read back, or exactly what it was.
    ///
    /// Applies that share a store take turns. One that has begun goes on if this future is dropped.
    ///
    /// # Errors
    ///
    /// Of the kind [`Conflict`](crate::ErrorKind::Conflict) if the edits no longer fit. They are
    /// kept in any case.
    pub async fn apply(&self) -> Result<(), Error> {
        self.apply_unless(&CancellationToken::new()).await
    }

    /// Like [`apply`](Self::apply), but gives up if `cancel` is cancelled before its turn comes.
    ///
    /// # Errors
    ///
    /// Those of `apply`, and of the kind [`Cancelled`](crate::ErrorKind::Cancelled).
    pub async fn apply_unless(&self, cancel: &CancellationToken) -> Result<(), Error> {
        self.apply_some(&[], self.checkout(), cancel).await.map(drop)
    }

    /// Takes the latest apply back, with the same promise. What the user has changed since is
    /// merged. It gives up if `cancel` is cancelled before its turn comes.
    ///
    /// # Errors
    ///
    /// Those of [`apply_unless`](Self::apply_unless), and of the kind
    /// [`NotApplied`](crate::ErrorKind::NotApplied).
    pub async fn undo(&self, cancel: &CancellationToken) -> Result<(), Error> {
        self.undo_latest(cancel).await.map(drop)
    }

    /// Like [`undo`](Self::undo), and gives the files that it wrote or removed. There are none if the
    /// checkout had lost the edits already.
    ///
    /// # Errors
    ///
    /// Those of `undo`.
    pub async fn undo_latest(&self, cancel: &CancellationToken) -> Result<Vec<PathBuf>, Error> {
        Ok(self.run(Direction::Undo, None, None, cancel).await?.unwrap_or_default())
    }

    pub(crate) async fn run(
        &self,
        direction: Direction,
        only: Option<Paths>,
        seal: Option<String>,
        cancel: &CancellationToken,
    ) -> Result<Option<Vec<PathBuf>>, Error> {
        let task = apply::Task {
            saved: Arc::clone(&self.saved),
            direction,
            only,
            guard: self.store.guard(self.checkout()),
            patch: self.patch.clone().unwrap_or_else(|| self.saved.folder.clone()),
            seal,
            store: self.store.path().to_owned(),
        };
        let written = apply::run(task, cancel).await?;
        Ok(written.map(|written| written.iter().map(|path| path.to_path_buf()).collect()))
    }

    pub(crate) fn saved(&self) -> &Arc<Saved> {
        &self.saved
    }

    pub(crate) fn store(&self) -> &Store {
        &self.store
    }

    /// Deletes the patch and the edits, with their leftovers and the means to undo them.
    ///
    /// # Errors
    ///
    /// If they cannot be deleted, or an apply of theirs is not over.
    pub fn discard(self) -> Result<(), Error> {
        if self.store.guard(self.checkout()).slot.is_for(&self.saved.folder) {
            return Err(crate::error::Cause::InUse.into());
        }
        if let Some(patch) = &self.patch {
            fs::remove_file(patch).at(patch)?;
        }
        files::remove(&self.saved.folder)
    }
}

/// Writes through `path`, which may be a pipe. A file is left empty rather than cut, since
/// `git apply` would take the part that it got.
fn write_private(path: &Path, source: Option<File>) -> io::Result<()> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let mut file = options.write(true).create(true).truncate(true).open(path)?;
    let is_plain = file.metadata()?.is_file();
    #[cfg(unix)]
    if is_plain {
        // Only the owner can do this, and a file of somebody else's is as they want it.
        _ = file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600));
    }
    let Some(mut source) = source else { return Ok(()) };
    let copied = io::copy(&mut source, &mut file);
    if !is_plain {
        return copied.map(drop);
    }
    copied.and_then(|_| file.sync_all()).inspect_err(|_| _ = file.set_len(0))
}
