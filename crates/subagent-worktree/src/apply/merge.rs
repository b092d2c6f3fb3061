//! Merging edits with the checkout's files as they are now. Nothing in the checkout is written.

use std::collections::BTreeMap;
use std::path::Path;

use super::disk::{Content, Node, Nodes};
use crate::error::{At, Error};
use crate::git::{Answer, Git};
use crate::saved::{Blob, BlobKind, Blobs, Edit, Name};

/// What the files are to become.
#[derive(Default)]
pub(super) struct Merged {
    /// Only the paths that must change. `None` is no file.
    pub(super) wanted: BTreeMap<Name, Option<Blob>>,
    /// The old path of each file that is to be renamed, by its new one.
    pub(super) renames: BTreeMap<Name, Name>,
    /// One line for each path that cannot be merged.
    pub(super) conflicts: Vec<String>,
}

/// What three versions of one path come to.
enum Resolution {
    Becomes(Option<Blob>),
    Conflict(&'static str),
}

pub(super) async fn merge(
    edits: &BTreeMap<Name, Edit>,
    renames: &BTreeMap<Name, Name>,
    found: &Nodes,
    blobs: &Blobs,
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
            three_way(before, now(unmoved.unwrap_or(path)), edit.after.as_ref(), blobs).await?
        };
        match resolution {
            Resolution::Conflict(reason) => {
                merged.conflicts.push(format!("{:?} {reason}", &**path))
            }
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

async fn three_way(
    before: Option<&Blob>,
    now: Option<&Blob>,
    after: Option<&Blob>,
    blobs: &Blobs,
) -> Result<Resolution, Error> {
    if let Some(blob) = the_changed_one(before, now, after) {
        return Ok(Resolution::Becomes(blob.cloned()));
    }
    let (before, now, after) = match (before, now, after) {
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
        None => merge_lines([&now.id, &before.id, &after.id], blobs).await?,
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
async fn merge_lines(ids: [&str; 3], blobs: &Blobs) -> Result<Option<String>, Error> {
    for id in ids {
        blobs.open(id)?;
    }
    let folder = &blobs.folder;
    let mut merged = tempfile::tempfile_in(folder).at(folder)?;
    // No repository above the store may lend its settings.
    let git = Git::unconfigured(folder, "merge-file").env("GIT_DIR", folder.join("none"));
    match git.args(["--stdout"]).args(ids).attempt_into(&mut merged, folder).await? {
        Answer::Yes(()) => blobs.keep(&mut merged, folder).map(Some),
        Answer::No(_) => Ok(None),
    }
}
