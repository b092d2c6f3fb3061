//! Holding a copy's files as they are while a command runs in it.
//!
//! The checkpoint is our index and a mark beside it. A collection that finds the mark first goes
//! back to it, so neither a command nor a crash in the middle of one changes the edits.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{ignored, scan};
use crate::copy::Snapshot;
use crate::error::{At, Error};
use crate::files::{self, blocking, is_behind_symlink};
use crate::git;
use crate::saved::{self, Name};

#[derive(Serialize, Deserialize)]
struct Mark {
    /// What the index could not take. It is the agent's, and is left as it is.
    unrecorded: Vec<Name>,
}

fn mark_in(folder: &Path) -> PathBuf {
    folder.join("checkpoint.json")
}

/// Records the files as they are now, and hides the ignored ones that the agent has made.
pub(crate) async fn set(folder: &Path, snapshot: &Snapshot) -> Result<(), Error> {
    let unrecorded = scan::record_edits(snapshot, &folder.join(saved::LEFTOVERS)).await?;
    let mark = Mark { unrecorded: unrecorded.into_iter().map(Name::from).collect() };
    files::write_json_lazily(&mark_in(folder), &mark)?;
    ignored::hide_new(folder, snapshot).await
}

/// Makes the files as they are now the start of the edits, and gives that tree.
pub(crate) async fn restart(folder: &Path, snapshot: &Snapshot) -> Result<String, Error> {
    scan::record_edits(snapshot, &folder.join(saved::LEFTOVERS)).await?;
    ignored::accept_all(folder, snapshot).await?;
    snapshot.git("write-tree").line().await
}

/// Puts back all that is not ignored, if there is a checkpoint, and ends that.
pub(crate) async fn restore(folder: &Path, snapshot: &Snapshot) -> Result<(), Error> {
    let path = mark_in(folder);
    if !path.try_exists().at(&path)? {
        return Ok(());
    }
    let Mark { unrecorded } = files::read_json(&path)?;
    let theirs: BTreeSet<_> =
        unrecorded.iter().chain(&snapshot.included).map(|path| &**path).collect();
    let is_ours = |path: &PathBuf| !path.ancestors().any(|path| theirs.contains(path));
    files::remove(&snapshot.git_dir.join("index.lock"))?;
    let root = snapshot.root.clone();
    blocking(move || scan::walk(&root).map(drop)).await?;

    // The changed files come first, since the rules for ignoring may be among them.
    let changed =
        snapshot.git("ls-files").args(["-z", "--modified", "--deduplicate"]).run().await?;
    let changed: Vec<_> = git::paths(&changed).filter(is_ours).collect();
    if !changed.is_empty() {
        let checkout = snapshot.git("checkout-index").args(["--force", "-z", "--stdin"]);
        checkout.input(git::terminated(&changed)).run().await?;
    }
    let made =
        snapshot.git("ls-files").args(["-z", "--others", "--exclude-standard"]).run().await?;
    for path in git::paths(&made).filter(is_ours) {
        if !is_behind_symlink(&snapshot.root, &path) {
            files::remove(&snapshot.root.join(path.components().as_path()))?;
        }
    }
    ignored::bring_back(folder, snapshot).await?;
    files::remove(&path)
}
