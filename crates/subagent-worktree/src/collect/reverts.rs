//! What a later run in a kept copy has taken back of edits that the checkout already has.
//!
//! Against the copy's start that is no change at all, yet applying the run must make it. So for
//! those paths the edits start from what was applied.

use std::path::Path;

use crate::copy::Snapshot;
use crate::error::Error;
use crate::files;
use crate::saved::{self, Applied, Manifest, Name};

/// The paths that `manifest` takes back, and `snapshot` with a start that has them as they were
/// applied. `destination` is where these edits will be saved.
pub(super) async fn find(
    snapshot: &Snapshot,
    manifest: &Manifest,
    destination: &Path,
) -> Result<Option<(Vec<Name>, Snapshot)>, Error> {
    let (mut paths, mut entries) = (Vec::new(), Vec::new());
    for (path, Applied { edit, .. }) in saved::applied_edits(&snapshot.earlier, destination)? {
        if manifest.edits.contains_key(&path) {
            continue;
        }
        let Some(blob) = edit.after.as_ref().or(edit.before.as_ref()) else { continue };
        let mode = if edit.after.is_some() { blob.kind.git_mode() } else { "0" };
        entries.extend(format!("{mode} {}\t", blob.id).bytes());
        entries.extend(path.as_os_str().as_encoded_bytes().iter().chain(b"\0"));
        paths.push(path);
    }
    if paths.is_empty() {
        return Ok(None);
    }

    let index = snapshot.git_dir.join("index-of-reverts");
    files::remove(&index.with_extension("lock"))?;
    let git = |name| snapshot.git(name).env("GIT_INDEX_FILE", &index);
    git("read-tree").args([&snapshot.tree]).run().await?;
    git("update-index").args(["-z", "--index-info"]).input(entries).run().await?;
    let tree = git("write-tree").line().await?;
    Ok(Some((paths, Snapshot { tree, ..snapshot.clone() })))
}
