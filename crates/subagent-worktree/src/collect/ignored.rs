//! Hiding the ignored files that an agent has made while a command runs.
//!
//! They are no edits, so a check that needed them would pass on what nobody will have.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::leftovers::move_out;
use crate::copy::Snapshot;
use crate::error::Error;
use crate::files::{self, is_behind_symlink};
use crate::git;
use crate::saved::Name;

const LIST: &str = "ignored.json";
const HIDING_PLACE: &str = "hidden";
/// Where a command's own version of a hidden path, such as a build folder, waits for the next command.
const WAITING_PLACE: &str = "waiting";

/// Ignored files and folders.
#[derive(Default, Serialize, Deserialize)]
struct Ignored {
    /// Those that came along, or that a command of the operator's has made.
    accepted: Vec<Name>,
    /// Those that are in the hiding place.
    hidden: Vec<Name>,
}

/// Notes that no agent has made any of those that are there now.
pub(super) async fn accept_all(folder: &Path, snapshot: &Snapshot) -> Result<(), Error> {
    let accepted = list(snapshot).await?.into_iter().map(Name::from).collect();
    files::write_json_lazily(&folder.join(LIST), &Ignored { accepted, hidden: Vec::new() })
}

pub(super) async fn hide_new(folder: &Path, snapshot: &Snapshot) -> Result<(), Error> {
    let Ok(Ignored { accepted, .. }) = files::read_json(&folder.join(LIST)) else { return Ok(()) };
    let known: BTreeSet<&Path> = accepted.iter().map(|path| &**path).collect();
    let above: BTreeSet<&Path> = known.iter().flat_map(|path| path.ancestors()).collect();
    let mut new = list(snapshot).await?;
    new.retain(|path| {
        !above.contains(&**path) && !path.ancestors().any(|path| known.contains(path))
    });

    let hidden = new.iter().cloned().map(Name::from).collect();
    files::write_json_lazily(&folder.join(LIST), &Ignored { accepted, hidden })?;
    for path in new {
        move_out(&snapshot.root, &path, &folder.join(HIDING_PLACE))?;
        move_out(&folder.join(WAITING_PLACE), &path, &snapshot.root)?;
    }
    files::remove(&folder.join(WAITING_PLACE))
}

/// Puts the hidden ones back, in place of any that the command has made under the same name.
pub(super) async fn bring_back(folder: &Path, snapshot: &Snapshot) -> Result<(), Error> {
    let Ok(Ignored { hidden, .. }) = files::read_json(&folder.join(LIST)) else { return Ok(()) };
    let is_hidden = |path: &&Name| folder.join(HIDING_PLACE).join(path).symlink_metadata().is_ok();
    for path in hidden.iter().filter(is_hidden) {
        // One that cannot be moved stays, and the agent's version is dropped, as any ignored file is.
        _ = move_out(&snapshot.root, path, &folder.join(WAITING_PLACE));
    }
    accept_all(folder, snapshot).await?;
    for path in hidden {
        let place = snapshot.root.join(&path);
        if place.symlink_metadata().is_err() && !is_behind_symlink(&snapshot.root, &path) {
            _ = fs::rename(folder.join(HIDING_PLACE).join(&path), place);
        }
    }
    files::remove(&folder.join(HIDING_PLACE))
}

/// Removes each `.gitignore` that the command has put among recorded files, and that ignores itself.
/// It would hide the agent's next files there.
pub(super) async fn remove_new_rules(folder: &Path, snapshot: &Snapshot) -> Result<(), Error> {
    let Ok(Ignored { accepted, .. }) = files::read_json(&folder.join(LIST)) else { return Ok(()) };
    let mut rules = list(snapshot).await?;
    rules.retain(|path| {
        path.ends_with(".gitignore") && !accepted.iter().any(|known| path.starts_with(known))
    });
    rules.iter().try_for_each(|path| files::remove(&snapshot.root.join(path)))
}

async fn list(snapshot: &Snapshot) -> Result<Vec<PathBuf>, Error> {
    let listing = ["-z", "--others", "--ignored", "--exclude-standard", "--directory"];
    let listing = snapshot.git("ls-files").args(listing).run().await?;
    let mut paths: Vec<PathBuf> =
        git::paths(&listing).map(|path| path.components().collect()).collect();
    // A folder is listed before what it holds, if all that is ignored.
    paths.dedup_by(|inner, outer| inner.starts_with(outer));
    Ok(paths)
}
