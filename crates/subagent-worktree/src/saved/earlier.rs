//! What a checkout has of the earlier runs in a kept copy.
//!
//! Each run's edits include those before it, and the user can apply and undo any of the runs.
//! So only the journals of the applies tell which run's version of a file the checkout has.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use super::{Blobs, Edit, Manifest, Name, Saved};
use crate::error::Error;
use crate::{apply, folder};

/// An earlier run's edit that was applied, and not undone since.
pub(crate) struct Applied {
    pub(crate) edit: Edit,
    /// Where its contents are.
    blobs: Blobs,
}

/// For each path, the latest applied edit of the runs with those `ids`, stored beside `folder`.
pub(crate) fn applied_edits(
    ids: &[String],
    folder: &Path,
) -> Result<BTreeMap<Name, Applied>, Error> {
    let mut applied = BTreeMap::new();
    let folders = ids.iter().map(|id| folder.with_file_name(id));
    for folder in folders.filter(|folder| super::applied_journal(folder, 1).exists()) {
        let run = Saved::open(folder)?;
        let touched = apply::touched_files(&run)?;
        // A move counts whole, also if the user had made it already. Half of one would be taken
        // back as a deletion.
        let sources = touched.iter().filter_map(|path| run.manifest.renames.get(path));
        for path in touched.iter().chain(sources).cloned() {
            match run.manifest.edits.get(&path).filter(|_| !run.manifest.reverts.contains(&path)) {
                Some(edit) => {
                    applied.insert(path, Applied { edit: edit.clone(), blobs: run.blobs() })
                }
                // This run has taken the file back to how it was copied.
                None => applied.remove(&path),
            };
        }
    }
    Ok(applied)
}

impl Saved {
    /// The earlier runs in the same copy that are still in the store.
    pub(crate) fn earlier_runs(&self) -> Result<Vec<Self>, Error> {
        let folders = self.manifest.earlier.iter().map(|id| self.home.with_file_name(id));
        folders.filter(|folder| folder.exists()).map(Self::open).collect()
    }

    /// The later runs in the same copy that were applied, and so have brought these edits too.
    pub(crate) fn applied_replies(&self) -> Result<Vec<Self>, Error> {
        let id = self.home.file_name().unwrap_or_default().to_string_lossy().into_owned();
        // The ids of all runs in a copy begin with that of the copy.
        let copy = id.get(..folder::ID_LENGTH).unwrap_or(&id);
        let stored = self.home.parent().and_then(|edits| fs::read_dir(edits).ok());
        let applied = (stored.into_iter().flatten().flatten())
            .filter(|entry| entry.file_name().to_string_lossy().starts_with(copy))
            .map(|entry| entry.path())
            .filter(|folder| super::applied_journal(folder, 1).exists());
        let mut runs = applied.map(Self::open).collect::<Result<Vec<_>, _>>()?;
        runs.retain(|run| run.manifest.earlier.contains(&id));
        Ok(runs)
    }

    /// The paths where this run takes back an edit that the checkout has lost since. A run that was
    /// removed is not known to be undone.
    pub(crate) fn reverts_of_undone_runs(&self) -> Result<Vec<Name>, Error> {
        let Manifest { earlier, reverts, edits, .. } = &self.manifest;
        let applied = applied_edits(earlier, &self.home)?;
        let runs = self.earlier_runs()?;
        let is_from_a_stored_run = |path: &Name| {
            let taken_back = edits.get(path).map(|edit| &edit.before);
            runs.iter()
                .any(|run| run.manifest.edits.get(path).map(|edit| &edit.after) == taken_back)
        };
        let undone = reverts.iter().filter(|path| !applied.contains_key(*path));
        Ok(undone.filter(|path| is_from_a_stored_run(path)).cloned().collect())
    }

    /// The edits that are still to be made, given those of earlier runs that the checkout has.
    /// Merging with those runs' lines would conflict wherever this one has changed them again.
    pub(crate) fn remaining(&self) -> Result<Manifest, Error> {
        let mut manifest = self.manifest.clone();
        let applied = applied_edits(&manifest.earlier, &self.home)?;
        for (path, Applied { edit, blobs }) in &applied {
            for blob in [&edit.before, &edit.after].into_iter().flatten() {
                self.blobs().keep(&mut blobs.open(&blob.id)?, path)?;
            }
            let taken_back = Edit { before: None, after: edit.before.clone() };
            manifest.edits.entry(path.clone()).or_insert(taken_back).before.clone_from(&edit.after);
        }
        let is_new =
            |path: &Name| !applied.contains_key(path) && !self.manifest.reverts.contains(path);
        manifest.renames.retain(|to, from| is_new(to) && is_new(from));
        Ok(manifest)
    }
}
