//! Merging edits with the checkout's files as they are now. Nothing in the checkout is written.

use std::collections::BTreeMap;
use std::io::BufRead;
use std::path::Path;

use super::disk::{Content, Node, Nodes};
use crate::error::{At, Error};
use crate::git::{Answer, Git, LARGE_FILE_BYTES};
use crate::saved::{Blob, BlobKind, Blobs, Edit, Name};

/// The words after the markers of a conflict. By them it is told from any that a project has itself.
const SIDES: [&str; 3] =
    ["subagent: the user's checkout", "subagent: before both", "subagent: your earlier edit"];

/// Each path that cannot be merged, and why.
pub(crate) type Conflicts = Vec<(Name, &'static str)>;

/// What becomes of a file that the user has changed too.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Merging {
    ThreeWays,
    /// The same, and lines in conflict get markers.
    Marking,
    Overwriting,
}

/// What the files are to become.
#[derive(Default)]
pub(super) struct Merged {
    /// Only the paths that must change. `None` is no file.
    pub(super) wanted: BTreeMap<Name, Option<Blob>>,
    /// The old path of each file that is to be renamed, by its new one.
    pub(super) renames: BTreeMap<Name, Name>,
    pub(super) conflicts: Conflicts,
}

/// What three versions of one path come to.
pub(crate) enum Resolution {
    Becomes(Option<Blob>),
    Conflict(&'static str),
}

pub(super) async fn merge(
    edits: &BTreeMap<Name, Edit>,
    renames: &BTreeMap<Name, Name>,
    found: &Nodes,
    blobs: &Blobs,
    how: Merging,
) -> Result<Merged, Error> {
    let now = |path: &Path| found.get(path).and_then(Node::blob);
    let sources: BTreeMap<_, _> = renames.iter().map(|(to, from)| (from, to)).collect();
    // Renames are guessed from contents. For an empty or repeated one the guess says nothing, and
    // the user's changes must not follow it.
    let is_distinctive = |blob: Option<&Blob>| {
        let alike =
            edits.values().filter(|edit| edit.after.is_none() && edit.before.as_ref() == blob);
        let is_empty = blob
            .is_some_and(|blob| blobs.path(&blob.id).metadata().is_ok_and(|file| file.len() == 0));
        alike.count() == 1 && !is_empty
    };
    let mut merged = Merged::default();
    for (path, edit) in edits.iter().filter(|(path, _)| !sources.contains_key(path)) {
        let from = renames.get(path);
        let before = from.and_then(|from| edits.get(from)).unwrap_or(edit).before.as_ref();
        // The user's version of a renamed file is at its old path, unless it was moved already.
        let unmoved = from.filter(|from| now(from).is_some());
        let resolution = if found.get(path).is_some_and(|node| node.content == Content::Special) {
            Resolution::Conflict("is a pipe, a socket or a device")
        } else if unmoved.is_some() && now(path).is_some() {
            Resolution::Conflict("is there already")
        } else if unmoved.is_some_and(|from| now(from) != before) && !is_distinctive(before) {
            Resolution::Conflict("may be a file that was moved, and that was changed meanwhile")
        } else if from.is_some() && unmoved.is_none() && now(path).is_none() {
            // There is nothing to move. To do nothing would leave out a file that the edits have.
            if is_distinctive(before) {
                Resolution::Conflict("is to be moved here from a file that is gone")
            } else {
                Resolution::Becomes(edit.after.clone())
            }
        } else {
            three_way(before, now(unmoved.unwrap_or(path)), edit.after.as_ref(), blobs, how).await?
        };
        match resolution {
            Resolution::Conflict(reason) => merged.conflicts.push((path.clone(), reason)),
            Resolution::Becomes(blob) if blob.as_ref() == now(path) => {}
            Resolution::Becomes(blob) => {
                merged.wanted.insert(path.clone(), blob);
                if let Some(from) = unmoved {
                    merged.wanted.insert(from.clone(), None);
                    merged.renames.insert(path.clone(), from.clone());
                }
            }
        }
    }
    Ok(merged)
}

pub(crate) async fn three_way(
    before: Option<&Blob>,
    now: Option<&Blob>,
    after: Option<&Blob>,
    blobs: &Blobs,
    how: Merging,
) -> Result<Resolution, Error> {
    if let Some(blob) = the_changed_one(before, now, after) {
        return Ok(Resolution::Becomes(blob.cloned()));
    }
    let nothing;
    let (before, now, after) = match (before, now, after) {
        (None, Some(now), Some(after)) if how == Merging::Marking => {
            let id = blobs.keep(&mut std::io::empty(), &blobs.folder)?;
            nothing = Blob { id, kind: now.kind };
            (&nothing, now, after)
        }
        (Some(before), Some(now), Some(after)) => (before, now, after),
        (None, ..) => return Ok(Resolution::Conflict("is there already")),
        (_, None, _) => return Ok(Resolution::Conflict("is gone")),
        (.., None) => {
            return Ok(Resolution::Conflict("is to be deleted, and was changed meanwhile"));
        }
    };
    let both_changed =
        Resolution::Conflict("was changed meanwhile, in a way that cannot be merged");
    let has_symlink = [before, now, after].iter().any(|blob| blob.kind == BlobKind::Symlink);
    let Some(kind) = the_changed_one(before.kind, now.kind, after.kind).filter(|_| !has_symlink)
    else {
        return Ok(both_changed);
    };
    let id = match the_changed_one(&before.id, &now.id, &after.id) {
        Some(id) => Some(id.clone()),
        None if [before, now, after].iter().any(|blob| blobs.size(blob) > LARGE_FILE_BYTES) => None,
        None => merge_lines([&now.id, &before.id, &after.id], blobs, how).await?,
    };
    Ok(id.map_or(both_changed, |id| Resolution::Becomes(Some(Blob { id, kind }))))
}

/// The side that changed, unless both did and disagree.
fn the_changed_one<T: PartialEq>(before: T, now: T, after: T) -> Option<T> {
    if now == before || now == after {
        Some(after)
    } else if after == before {
        Some(now)
    } else {
        None
    }
}

/// The id of the merged content, or `None` if the changes overlap or are not text.
async fn merge_lines(ids: [&str; 3], blobs: &Blobs, how: Merging) -> Result<Option<String>, Error> {
    for id in ids {
        blobs.open(id)?;
    }
    let folder = &blobs.folder;
    let mut merged = tempfile::tempfile_in(folder).at(folder)?;
    // No repository above the store may lend its settings.
    let git = Git::unconfigured(folder, "merge-file").env("GIT_DIR", folder.join("none"));
    let git = git.args(["--stdout"]).args(SIDES.iter().flat_map(|side| ["-L", side]));
    match git.args(ids).attempt_into(&mut merged, folder).await? {
        Answer::Yes(()) => blobs.keep(&mut merged, folder).map(Some),
        // git writes nothing for files that are no text.
        Answer::No(_) if how == Merging::Marking && merged.metadata().at(folder)?.len() > 0 => {
            blobs.keep(&mut merged, folder).map(Some)
        }
        Answer::No(_) => Ok(None),
    }
}

/// Whether the file at `path` has a marker of [`Merging::Marking`].
pub(crate) fn holds_markers(path: &Path) -> bool {
    let is_small =
        path.symlink_metadata().is_ok_and(|it| it.is_file() && it.len() <= 3 * LARGE_FILE_BYTES);
    let Some(file) = is_small.then(|| std::fs::File::open(path).ok()).flatten() else {
        return false;
    };
    let markers = [format!("<<<<<<< {}", SIDES[0]), format!(">>>>>>> {}", SIDES[2])];
    let mut lines = std::io::BufReader::new(file).split(b'\n').map_while(Result::ok);
    lines.any(|line| markers.iter().any(|marker| line.starts_with(marker.as_bytes())))
}
