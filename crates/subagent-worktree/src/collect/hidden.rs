//! Putting back what an earlier version hid in a copy during a check, if it was killed in one.

use std::fs;
use std::path::Path;

use serde::Deserialize;

use super::leftovers::move_out;
use crate::error::Error;
use crate::files::{self, is_behind_symlink};
use crate::saved::{LEFTOVERS, Name};

/// The content of `ignored.json` or of `unrecorded.json`.
#[derive(Deserialize)]
struct List {
    /// What was moved out of the copy.
    #[serde(alias = "written")]
    hidden: Vec<Name>,
    /// What the agent had deleted, and was made again for the check.
    #[serde(default)]
    deleted: Vec<Name>,
}

/// Puts each hidden file back, in place of whatever the check has left there.
pub(super) fn bring_back(folder: &Path, root: &Path) -> Result<(), Error> {
    // The ignored folders come first, since a linked worktree may belong in one.
    for (list, hiding_place) in [("ignored.json", "hidden"), ("unrecorded.json", "unrecorded")] {
        let (list, hiding_place) = (folder.join(list), folder.join(hiding_place));
        if !list.exists() {
            continue;
        }
        let List { hidden, deleted } = files::read_json(&list)?;
        for path in deleted.iter().filter(|path| !is_behind_symlink(root, path)) {
            files::remove(&root.join(path))?;
        }
        for path in hidden.iter().filter(|path| hiding_place.join(path).symlink_metadata().is_ok())
        {
            let place = root.join(path);
            let is_free = !is_behind_symlink(root, path)
                && files::remove(&place).is_ok()
                && fs::create_dir_all(place.parent().unwrap_or(root)).is_ok();
            let target = if is_free { root.to_owned() } else { folder.join(LEFTOVERS) };
            move_out(&hiding_place, path, &target)?;
        }
        files::remove(&hiding_place)?;
        files::remove(&list)?;
    }
    Ok(())
}
