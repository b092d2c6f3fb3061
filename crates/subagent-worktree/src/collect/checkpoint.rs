//! Holding a copy's files as they are while a command runs in it.
//!
//! The checkpoint is our index and a mark beside it. A collection that finds the mark first goes
//! back to it, so neither a command nor a crash in the middle of one changes the edits.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::modes::{self, Modes};
use super::{hidden, scan};
use crate::copy::Snapshot;
use crate::error::{At, Error};
use crate::files::{self, blocking, is_behind_symlink};
use crate::git;
use crate::saved::{self, Name};

#[derive(Serialize, Deserialize)]
struct Mark {
    /// What the index could not take. It is the agent's, and is left as it is.
    unrecorded: Vec<Name>,
    /// Those of the files that the agent has written.
    #[serde(default)]
    modes: Modes,
}

fn mark_in(folder: &Path) -> PathBuf {
    folder.join("checkpoint.json")
}

/// Records the files as they are now.
pub(crate) async fn set(folder: &Path, snapshot: &Snapshot) -> Result<(), Error> {
    let skipped = scan::record_edits(snapshot, &folder.join(saved::LEFTOVERS)).await?;
    let edited = snapshot.git("diff-index").args(["--cached", "--name-only", "-z", &snapshot.tree]);
    let edited: Vec<_> = git::paths(&edited.run().await?).collect();
    let mark = Mark {
        unrecorded: skipped.into_iter().map(Name::from).collect(),
        modes: modes::read(&snapshot.root, edited.iter().map(PathBuf::as_path)),
    };
    files::write_json_lazily(&mark_in(folder), &mark)
}

/// Makes the files as they are now the start of the edits, and gives that tree.
pub(crate) async fn restart(folder: &Path, snapshot: &Snapshot) -> Result<String, Error> {
    scan::record_edits(snapshot, &folder.join(saved::LEFTOVERS)).await?;
    scan::bring_repositories_back(&snapshot.root, &folder.join(saved::LEFTOVERS))?;
    snapshot.git("write-tree").line().await
}

/// Puts back all that is not ignored, if there is a checkpoint, and ends that.
pub(crate) async fn restore(folder: &Path, snapshot: &Snapshot) -> Result<(), Error> {
    let path = mark_in(folder);
    if !path.try_exists().at(&path)? {
        return Ok(());
    }
    let mark: Mark = files::read_json(&path)?;
    let theirs: BTreeSet<_> =
        mark.unrecorded.iter().chain(&snapshot.included).map(|path| &**path).collect();
    let is_ours = |path: &PathBuf| !path.ancestors().any(|path| theirs.contains(path));
    files::remove(&snapshot.git_dir.join("index.lock"))?;
    let root = snapshot.root.clone();
    blocking(move || scan::walk(&root).map(drop)).await?;
    scan::doubt_hasty_edits(snapshot, &path).await?;

    if put_files_back(snapshot, is_ours).await.is_err() {
        // The command may have left a folder read-only.
        let root = snapshot.root.clone();
        blocking(move || files::open_up(&root).at(&root)).await?;
        put_files_back(snapshot, is_ours).await?;
    }
    hidden::bring_back(folder, &snapshot.root)?;
    scan::bring_repositories_back(&snapshot.root, &folder.join(saved::LEFTOVERS))?;
    modes::write(&snapshot.root, &mark.modes)?;
    files::remove(&path)
}

/// Makes the files that pass `is_ours` what our index has.
async fn put_files_back(
    snapshot: &Snapshot,
    is_ours: impl Fn(&PathBuf) -> bool,
) -> Result<(), Error> {
    // The changed files come first, since the rules for ignoring may be among them.
    let changed =
        snapshot.git("ls-files").args(["-z", "--modified", "--deduplicate"]).run().await?;
    let changed: Vec<_> = git::paths(&changed).filter(&is_ours).collect();
    if !changed.is_empty() {
        let checkout = snapshot.git("checkout-index").args(["--force", "-z", "--stdin"]);
        checkout.input(git::terminated(&changed)).run().await?;
    }
    remove_made(snapshot, is_ours).await
}

/// Removes the new files that a collection would take for edits.
async fn remove_made(snapshot: &Snapshot, is_ours: impl Fn(&PathBuf) -> bool) -> Result<(), Error> {
    let root = &snapshot.root;
    let may_go = |path: &PathBuf| is_ours(path) && !is_behind_symlink(root, path);
    let remove = |path: &PathBuf| files::remove(&root.join(path.components().as_path()));
    // New rules for ignoring go first, since they hide other files.
    loop {
        let made = snapshot.git("ls-files").args(["-z", "--others", "--exclude-standard"]);
        let (rules, others): (Vec<_>, Vec<_>) = git::paths(&made.run().await?)
            .filter(may_go)
            .partition(|path| path.ends_with(".gitignore") && scan::is_leaf(root, path));
        rules.iter().try_for_each(remove)?;
        if rules.is_empty() {
            others.iter().try_for_each(remove)?;
            break;
        }
    }
    let in_submodules = scan::new_in_submodules(snapshot).await?;
    in_submodules.iter().filter(|path| may_go(path)).try_for_each(remove)?;

    // An ignored file that the agent's git tracks is an edit too.
    let forced = git::paths(&scan::list_forced(snapshot).await?).collect();
    let forced = snapshot.new_among(forced).await?;
    forced.iter().filter(|path| may_go(path) && scan::is_leaf(root, path)).try_for_each(remove)
}
