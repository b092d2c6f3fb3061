//! Whether an edit throws away uncommitted work of the user's.

use std::io::Cursor;

use crate::apply::{Merging, Resolution, three_way};
use crate::copy::Snapshot;
use crate::error::{At, Error};
use crate::git::LARGE_FILE_BYTES;
use crate::saved::{Blob, Blobs, Edit, Manifest, Name};

/// Whether the edits delete `path` without moving it, or take a part of it back to what is `committed`.
/// `blobs` has their contents.
pub(super) async fn undoes_work(
    snapshot: &Snapshot,
    manifest: &Manifest,
    blobs: &Blobs,
    path: &Name,
    committed: Option<&Blob>,
) -> bool {
    let Some(edit) = manifest.edits.get(path) else { return false };
    match (&edit.after, committed) {
        (None, _) => !manifest.renames.values().any(|from| from == path),
        (Some(_), None) => false,
        (Some(after), Some(committed)) if after == committed => true,
        // This is only for a warning, which must not cost the edits.
        (Some(_), Some(committed)) => {
            lacks_the_users_change(snapshot, blobs, edit, committed).await.unwrap_or(false)
        }
    }
}

/// Whether the user's change could be made once more on the result of `edit`. It cannot where the
/// agent has kept those lines, or has reworked them.
async fn lacks_the_users_change(
    snapshot: &Snapshot,
    blobs: &Blobs,
    edit: &Edit,
    committed: &Blob,
) -> Result<bool, Error> {
    let reading = snapshot.git("cat-file").args(["blob", &committed.id]);
    let reading = reading.env("GIT_ALTERNATE_OBJECT_DIRECTORIES", snapshot.objects.as_os_str());
    let content = reading.at_most(LARGE_FILE_BYTES as usize).await?;
    if content.is_cut {
        return Ok(false);
    }
    let folder = tempfile::tempdir_in(&*snapshot.git_dir).at(&snapshot.git_dir)?;
    let scratch = Blobs { folder: folder.path().to_owned(), hash: blobs.hash };
    scratch.keep(&mut Cursor::new(content.bytes), folder.path())?;
    scratch.adopt(blobs, edit)?;
    let (users, agents) = (edit.before.as_ref(), edit.after.as_ref());
    let again = three_way(Some(committed), agents, users, &scratch, Merging::ThreeWays).await?;
    Ok(matches!(again, Resolution::Becomes(with_it) if with_it.as_ref() != agents))
}
