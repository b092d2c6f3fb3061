//! The edits of a conversation's earlier runs that the checkout lacks, and that a reply does not hold.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::Changes;
use crate::saved::{Blob, Manifest, Name};

/// What the runs so far have made of one file. Each version is an id, and `None` is no file.
#[derive(Default)]
struct History {
    /// The versions that they began from.
    before: Vec<Option<String>>,
    after: Option<String>,
    /// Whether a later run has been offered the latest edit.
    was_carried: bool,
}

impl Changes {
    /// The files that only earlier runs of its conversation have edited, and that the checkout has as
    /// they were before that. No apply of these edits writes them.
    pub fn lost_from_earlier_runs(&self) -> Vec<PathBuf> {
        let (saved, mut files) = (self.saved(), BTreeMap::new());
        let own = &saved.manifest;
        for run in own.follows.iter().filter_map(|id| saved.of_run(id).ok()?) {
            add(&mut files, &run.manifest);
        }
        add(&mut files, own);
        files.retain(|path, _| !own.edits.contains_key(path));

        let is_lost = |path: &Name, file: &History| {
            let now = own.hash.id_at(&self.checkout().join(path));
            // The span has the file with the user's later changes, and without the agent's.
            let without = own.shown().0.get(path).map(|edit| id(&edit.before));
            now != file.after && (file.before.contains(&now) || without == Some(now))
        };
        let lost = files.iter().filter(|(path, file)| is_lost(path, file));
        lost.map(|(path, _)| path.to_path_buf()).collect()
    }
}

/// Adds the next `run` of the conversation to `files`.
fn add(files: &mut BTreeMap<Name, History>, run: &Manifest) {
    for (path, carried) in run.carried.iter().filter(|(path, _)| !run.edits.contains_key(*path)) {
        let Some(file) = files.get_mut(path).filter(|file| !file.was_carried) else { continue };
        file.was_carried = true;
        // The edit fitted and is not among this run's, so the agent itself has taken it back.
        if file.before.contains(&id(&carried.start)) {
            files.remove(path);
        }
    }
    for (path, edit) in &run.edits {
        let file = files.entry(path.clone()).or_default();
        file.before.push(id(&edit.before));
        file.after = id(&edit.after);
        file.was_carried = false;
    }
}

fn id(version: &Option<Blob>) -> Option<String> {
    version.as_ref().map(|blob| blob.id.clone())
}
