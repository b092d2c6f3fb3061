//! Hiding the agent's work that is no edit, such as that in a submodule, while a command runs.
//!
//! Our index cannot put it back, so a command could destroy it. And a check that needed it would
//! pass on what nobody will have.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::leftovers::move_out;
use crate::copy::{Snapshot, transfer};
use crate::error::{At, Error};
use crate::files::{self, is_behind_symlink};
use crate::git;
use crate::saved::{LEFTOVERS, Name};

const LIST: &str = "unrecorded.json";
const HIDING_PLACE: &str = "unrecorded";

#[derive(Serialize, Deserialize)]
struct Unrecorded {
    /// What the agent wrote. None is within another.
    written: Vec<Name>,
    deleted: Vec<Name>,
}

/// Moves `paths` out of the copy, and puts there what they were when it was made.
pub(super) async fn hide(
    folder: &Path,
    snapshot: &Snapshot,
    paths: &[PathBuf],
) -> Result<(), Error> {
    if paths.is_empty() {
        return Ok(());
    }
    let (root, hiding_place) = (&snapshot.root, folder.join(HIDING_PLACE));
    let mut paths: Vec<Name> =
        paths.iter().map(|path| path.components().collect::<PathBuf>().into()).collect();
    paths.sort();
    paths.dedup_by(|inner, outer| inner.starts_with(outer));
    let (deleted, written) = paths.into_iter().partition(|path| is_absent(root, path));
    let unrecorded = Unrecorded { written, deleted };
    files::write_json(&folder.join(LIST), &unrecorded)?;

    for path in &unrecorded.written {
        match move_out(root, path, &hiding_place) {
            // What we may not move, the command may not change either.
            Err(error) if error.is_denial() => continue,
            moved => moved?,
        }
        // Of a file that came along there is no other version, and the command may need one.
        if snapshot.included.iter().any(|included| path.starts_with(included)) {
            transfer::tree(&hiding_place.join(path), &root.join(path)).at(path)?;
        }
    }
    let missing = snapshot.git("ls-files").args(["-z", "--deleted"]).run().await?;
    let missing: Vec<_> = git::paths(&missing).filter(|path| is_absent(root, path)).collect();
    let checkout = snapshot.git("checkout-index").args(["-z", "--stdin"]);
    checkout.input(git::terminated(&missing)).run().await.map(drop)
}

/// Puts back what is hidden, in place of whatever the command has left there.
pub(super) fn bring_back(folder: &Path, root: &Path) -> Result<(), Error> {
    let (list, hiding_place) = (folder.join(LIST), folder.join(HIDING_PLACE));
    if !list.try_exists().at(&list)? {
        return Ok(());
    }
    let Unrecorded { written, deleted } = files::read_json(&list)?;
    for path in deleted.iter().filter(|path| !is_behind_symlink(root, path)) {
        files::remove(&root.join(path))?;
    }
    for path in written.iter().filter(|path| !is_absent(&hiding_place, path)) {
        let place = root.join(path);
        let is_free = !is_behind_symlink(root, path)
            && files::remove(&place).is_ok()
            && fs::create_dir_all(place.parent().unwrap_or(root)).is_ok();
        move_out(&hiding_place, path, &if is_free { root.into() } else { folder.join(LEFTOVERS) })?;
    }
    files::remove(&hiding_place)?;
    files::remove(&list)
}

fn is_absent(root: &Path, path: &Path) -> bool {
    root.join(path).symlink_metadata().is_err_and(|error| files::is_absence(&error))
}
