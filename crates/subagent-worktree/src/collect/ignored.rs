//! The files of a copy that are no edits since git ignores them, and which of those the agent wrote.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use super::scan::{self, changed_at, is_mount_point};
use crate::apply::taken_paths;
use crate::checkout::LFS_STORAGE;
use crate::copy::Snapshot;
use crate::error::Error;
use crate::files::{self, blocking};
use crate::git;
use crate::saved::{Blob, Blobs, Edit, Ignored, Name, Saved};

/// Folders that a tool makes anew, and that have no `CACHEDIR.TAG`.
const CACHES: [&str; 9] = [
    ".gradle",
    ".next",
    ".nox",
    ".pnpm-store",
    ".tox",
    ".turbo",
    ".venv",
    "__pycache__",
    "node_modules",
];
/// The most that is saved with the edits of one run.
const MAX_FILES: usize = 1000;
const MAX_BYTES: u64 = 16 << 20;
/// The most that is saved of one ignored folder.
const MAX_FILES_IN_A_FOLDER: usize = 200;
const MAX_BYTES_IN_A_FOLDER: u64 = 4 << 20;

/// What is in a copy and not in our index.
#[derive(Default)]
pub(crate) struct Survey {
    /// The agent's files that are few and small enough to save.
    pub(crate) small: Vec<PathBuf>,
    /// Its other files, and folders that hold them.
    pub(crate) large: Vec<PathBuf>,
    /// Its caches.
    pub(crate) caches: Vec<PathBuf>,
}

/// The files and whole folders that our index does not have.
pub(crate) async fn unrecorded(snapshot: &Snapshot) -> Result<Vec<PathBuf>, Error> {
    let listing = ["-z", "--others", "--directory", "--no-empty-directory"];
    let listing = snapshot.git("ls-files").args(listing).run().await?;
    Ok(git::paths(&listing).map(|path| path.components().collect()).collect())
}

impl Survey {
    /// Surveys the copy's ignored files, without what is in or above `skipped`.
    pub(crate) async fn of(snapshot: &Snapshot, skipped: &[PathBuf]) -> Result<Self, Error> {
        let (tops, snapshot) = (unrecorded(snapshot).await?, snapshot.clone());
        let skipped = skipped.iter().cloned().collect();
        blocking(move || Ok(Self::of_tops(&snapshot, tops, &skipped))).await
    }

    fn of_tops(snapshot: &Snapshot, tops: Vec<PathBuf>, skipped: &BTreeSet<PathBuf>) -> Self {
        let (root, began) = (&snapshot.root, changed_at(&snapshot.description()));
        let given: BTreeSet<&Path> =
            snapshot.included.iter().chain(&snapshot.prepared).map(|path| &**path).collect();
        let inherited: BTreeSet<&Path> = snapshot.inherited.iter().map(|path| &**path).collect();
        let was_given = |path: &Path| {
            let mut below = given.range::<Path, _>((Bound::Included(path), Bound::Unbounded));
            path.ancestors().any(|above| given.contains(above))
                || below.next().is_some_and(|first| first.starts_with(path))
        };
        let (mut survey, mut all_bytes) = (Self::default(), 0);
        for top in tops.into_iter().filter(|top| top != Path::new(LFS_STORAGE)) {
            let (mut files, mut bytes, mut has_a_repository) = (Vec::new(), 0, false);
            let mut unseen = vec![top.clone()];
            while let Some(path) = unseen.pop() {
                let full = root.join(&path);
                let Ok(found) = full.symlink_metadata() else { continue };
                let is_written = || {
                    !was_given(&path) || inherited.contains(&*path) || changed_at(&full) >= began
                };
                if skipped.contains(&path) || is_mount_point(root, &path) {
                    continue;
                } else if !found.is_dir() {
                    if is_written() && !snapshot.is_as_included(&path) {
                        bytes += found.len();
                        files.push(path);
                    }
                } else if is_a_cache(&full) {
                    survey.caches.extend(is_written().then_some(path));
                } else {
                    has_a_repository |= full.join(".git").exists() && !was_given(&path);
                    unseen.extend(files::names(&full).map(|name| path.join(name)));
                }
            }
            let is_small = files.len() <= MAX_FILES_IN_A_FOLDER.min(MAX_FILES - survey.small.len())
                && bytes <= MAX_BYTES_IN_A_FOLDER.min(MAX_BYTES - all_bytes)
                && !has_a_repository
                && files.iter().all(|path| {
                    File::open(root.join(path)).is_ok() || root.join(path).is_symlink()
                });
            if is_small {
                all_bytes += bytes;
                survey.small.extend(files);
            } else {
                survey.caches.retain(|cache| !cache.starts_with(&top));
                survey.large.push(top);
            }
        }
        survey
    }

    /// What becomes of each, with the contents of the small files in `blobs`.
    pub(super) fn save(
        self,
        snapshot: &Snapshot,
        mut bases: BTreeMap<Name, Option<Blob>>,
        blobs: &Blobs,
    ) -> Result<BTreeMap<Name, Ignored>, Error> {
        let mut fates = BTreeMap::new();
        fates.extend(self.large.into_iter().map(|path| (path.into(), Ignored::Large)));
        fates.extend(self.caches.into_iter().map(|path| (path.into(), Ignored::Cache)));
        for path in self.small {
            // Only a file that the agent was given, and that the user has left alone, may be replaced.
            let original = snapshot.checkout.join(&path);
            let is_known = snapshot.included.iter().any(|included| **included == path)
                && scan::is_leaf(&snapshot.checkout, &path)
                && changed_at(&original) < changed_at(&snapshot.description());
            let before = match bases.remove(&*path) {
                Some(base) => base,
                None => is_known.then(|| blobs.keep_file(&original)).transpose()?,
            };
            let after = Some(blobs.keep_file(&snapshot.root.join(&path))?);
            fates.insert(path.into(), Ignored::Saved(Edit { before, after }));
        }
        Ok(fates)
    }
}

/// What each ignored file of the earlier runs began from, or what they made of it if that is applied. A
/// reply goes on with the agent's own version, so today's file in the checkout is not its base.
pub(super) fn bases(draft: &Saved) -> Result<BTreeMap<Name, Option<Blob>>, Error> {
    let mut bases = BTreeMap::new();
    for id in &draft.manifest.follows {
        let Some(run) = draft.of_run(id)? else { continue };
        let taken = taken_paths(&run)?;
        for (path, fate) in &run.manifest.ignored {
            let Ignored::Saved(edit) = fate else { continue };
            draft.blobs().adopt(&run.blobs(), edit)?;
            if taken.contains(path) {
                bases.insert(path.clone(), edit.after.clone());
            } else {
                bases.entry(path.clone()).or_insert(edit.before.clone());
            }
        }
    }
    Ok(bases)
}

fn is_a_cache(folder: &Path) -> bool {
    CACHES.iter().any(|name| folder.ends_with(name)) || folder.join("CACHEDIR.TAG").is_file()
}
