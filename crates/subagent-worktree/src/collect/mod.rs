//! Turning a copy into saved edits.
//!
//! The copy is removed only once its edits are whole in the store. Until then each step can be
//! taken again, so a failure or a crash leaves the copy for a later run to collect.

pub(crate) mod checkpoint;
mod hidden;
mod leftovers;
mod modes;
mod reverts;
mod scan;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use crate::copy::Snapshot;
use crate::error::{At, Cause, Error};
use crate::files::{self, blocking};
use crate::folder::Folder;
use crate::git;
use crate::saved::{self, Blob, BlobKind, Edit, Manifest, Name, Saved};

/// Saves the edits of the copy in `folder` as `destination`, and removes the copy unless it is kept.
pub(crate) async fn collect(
    mut folder: Folder,
    snapshot: &Snapshot,
    destination: &Path,
) -> Result<Saved, Error> {
    folder.keep = true;
    refuse_if_moved(&snapshot.root)?;
    match save(&folder, snapshot, destination).await {
        Ok(saved) if snapshot.kept => folder.set_at_rest(true).map(|()| saved),
        Ok(saved) => {
            folder.remove().await;
            Ok(saved)
        }
        Err(failure) => {
            // On a full disk, half of the edits would only take the room that the next try needs.
            _ = files::remove(&folder.path.join("draft"));
            let (copy, failure) = (snapshot.root.to_path_buf(), Box::new(failure));
            Err(Cause::Uncollected { copy, failure }.into())
        }
    }
}

/// Fails if the copy's `root` is gone and something else is beside its place, which may be the work.
pub(crate) fn refuse_if_moved(root: &Path) -> Result<(), Error> {
    let copy = root.parent().unwrap_or(root);
    if root.try_exists().at(root)? || leftovers::entries(copy).next().is_none() {
        return Ok(());
    }
    let failure = Box::new(Cause::CopyMoved(root.to_owned()).into());
    Err(Cause::Uncollected { copy: copy.to_owned(), failure }.into())
}

async fn save(folder: &Folder, snapshot: &Snapshot, destination: &Path) -> Result<Saved, Error> {
    let aside = folder.path.join(saved::LEFTOVERS);
    let saved = if destination.exists() {
        Saved::open(destination.to_owned())?
    } else {
        checkpoint::restore(&folder.path, snapshot).await?;
        let (manifest, snapshot) = &find_all_edits(snapshot, &aside, destination).await?;
        let home = destination.to_owned();
        let saved = Saved { folder: home.clone(), home, manifest: manifest.clone() };
        if saved.manifest.edits.is_empty()
            && snapshot.earlier.is_empty()
            && !leftovers::are_any(snapshot, &saved.manifest, &aside)
        {
            return Ok(saved);
        }
        let draft = Saved { folder: folder.path.join("draft"), ..saved.clone() };
        write_draft(snapshot, draft).await?;
        files::make_private_folder(destination.parent().unwrap_or(destination))?;
        files::rename(&folder.path.join("draft"), destination)?;
        saved
    };
    if snapshot.kept {
        scan::bring_repositories_back(&snapshot.root, &aside)?;
        return Ok(saved);
    }
    let snapshot = snapshot.clone();
    blocking(move || leftovers::keep(&snapshot, &saved, &aside).map(|()| saved)).await
}

/// The edits that are in a copy now, with their contents in `folder`. Its agent can go on afterwards.
pub(crate) async fn draft(
    copy: &Folder,
    snapshot: &Snapshot,
    home: PathBuf,
    folder: PathBuf,
) -> Result<Saved, Error> {
    let aside = copy.path.join(saved::LEFTOVERS);
    let (manifest, _) = find_all_edits(snapshot, &aside, &home).await?;
    scan::bring_repositories_back(&snapshot.root, &aside)?;
    let draft = Saved { folder, home, manifest };
    write_blobs(snapshot, &draft).await?;
    Ok(draft)
}

/// Edits that make `paths` what they were in a copy at its latest draft, whatever they are now.
pub(crate) async fn draft_of_files(
    snapshot: &Snapshot,
    paths: Vec<PathBuf>,
    folder: PathBuf,
) -> Result<Saved, Error> {
    let nothing = snapshot.git("mktree").line().await?;
    let mut whole = Manifest::empty(snapshot);
    let listing = diff(&Snapshot { tree: nothing, ..snapshot.clone() }).args(["--raw", "-z"]);
    read_diff(&listing.run().await?, &mut whole).ok_or_else(unreadable_diff)?;

    let mut manifest = Manifest { earlier: Vec::new(), ..Manifest::empty(snapshot) };
    for path in paths.into_iter().filter(|path| !snapshot.is_foreign(path)) {
        let edit = whole.edits.remove(&*path).unwrap_or_default();
        manifest.edits.insert(path.into(), edit);
    }
    let draft = Saved { home: folder.clone(), folder, manifest };
    write_blobs(snapshot, &draft).await?;
    Ok(draft)
}

/// The edits with what they take back of earlier runs, and the snapshot that they start from.
async fn find_all_edits(
    snapshot: &Snapshot,
    aside: &Path,
    destination: &Path,
) -> Result<(Manifest, Snapshot), Error> {
    let manifest = find_edits(snapshot, aside).await?;
    Ok(match reverts::find(snapshot, &manifest, destination).await? {
        Some((reverts, rebased)) => {
            (Manifest { reverts, ..find_edits(&rebased, aside).await? }, rebased)
        }
        None => (manifest, snapshot.clone()),
    })
}

impl Manifest {
    fn empty(snapshot: &Snapshot) -> Self {
        Self {
            checkout: snapshot.checkout.clone(),
            prefix: snapshot.prefix.clone(),
            hash: snapshot.hash,
            edits: BTreeMap::new(),
            renames: BTreeMap::new(),
            modes: BTreeMap::new(),
            skipped: Vec::new(),
            earlier: snapshot.earlier.clone(),
            reverts: Vec::new(),
            stash: false,
        }
    }
}

fn unreadable_diff() -> Cause {
    Cause::Git("diff-index wrote what cannot be read".to_owned())
}

async fn find_edits(snapshot: &Snapshot, aside: &Path) -> Result<Manifest, Error> {
    let mut skipped = scan::record_edits(snapshot, aside).await?;
    let mut manifest =
        Manifest { stash: leftovers::has_stash(&snapshot.root), ..Manifest::empty(snapshot) };
    read_diff(&diff(snapshot).args(["--raw", "-z"]).run().await?, &mut manifest)
        .ok_or_else(unreadable_diff)?;
    skipped.sort();
    skipped.dedup();
    manifest.skipped = skipped.into_iter().map(Name::from).collect();

    let written = manifest.edits.iter().filter(|(_, edit)| edit.after.is_some());
    manifest.modes = modes::read(&snapshot.root, written.map(|(path, _)| &**path));
    Ok(manifest)
}

fn diff(snapshot: &Snapshot) -> git::Git {
    let diff = snapshot.git("diff-index");
    diff.args(["--cached", "--find-renames", "--ignore-submodules", &snapshot.tree])
}

/// Reads records like `:100644 100755 OLD NEW M`, each followed by a path, or by two for a rename.
fn read_diff(diff: &[u8], manifest: &mut Manifest) -> Option<()> {
    let blob = |mode, id: &str| {
        let kind = match mode {
            "000000" => return None,
            "100755" => BlobKind::Executable,
            "120000" => BlobKind::Symlink,
            _ => BlobKind::File,
        };
        Some(Blob { id: id.to_owned(), kind })
    };
    let mut fields = git::fields(diff);
    while let Some(record) = fields.next() {
        let record: Vec<_> = record.to_str().ok()?.strip_prefix(':')?.split(' ').collect();
        let [old_mode, new_mode, old_id, new_id, status] = record[..] else { return None };
        let (mut before, after) = (blob(old_mode, old_id), blob(new_mode, new_id));
        let mut path = Name::from(git::path(fields.next()?));
        if status.starts_with('R') {
            let from = std::mem::replace(&mut path, git::path(fields.next()?).into());
            manifest.edits.insert(from.clone(), Edit { before: before.take(), after: None });
            manifest.renames.insert(path.clone(), from);
        }
        manifest.edits.insert(path, Edit { before, after });
    }
    Some(())
}

/// Writes the contents of `draft` into its folder, which is emptied first, and gives their ids.
async fn write_blobs(snapshot: &Snapshot, draft: &Saved) -> Result<BTreeSet<String>, Error> {
    let blobs = draft.blobs();
    files::remove(&draft.folder)?;
    files::make_private_folder(&blobs.folder)?;
    let versions = draft.manifest.edits.values().flat_map(|edit| [&edit.before, &edit.after]);
    let ids: BTreeSet<_> = versions.flatten().map(|blob| blob.id.clone()).collect();

    // An index that names each content by its id has git write them all in one call.
    let index = draft.folder.join("index");
    let git =
        |name| snapshot.git(name).env("GIT_INDEX_FILE", &index).env("GIT_WORK_TREE", &blobs.folder);
    let entries: String = ids.iter().map(|id| format!("100644 {id}\t{id}\n")).collect();
    git("update-index").args(["--index-info"]).input(entries.into()).run().await?;
    git("checkout-index").args(["--all"]).run().await?;
    files::remove(&index)?;
    Ok(ids)
}

/// Writes the contents, the patch and the manifest, and checks the contents against their ids.
async fn write_draft(snapshot: &Snapshot, draft: Saved) -> Result<(), Error> {
    let (blobs, ids) = (draft.blobs(), write_blobs(snapshot, &draft).await?);
    let patch_path = draft.folder.join(saved::PATCH);
    let mut patch = File::create(&patch_path).at(&patch_path)?;
    let rendering = diff(snapshot).args(["--binary", "--full-index"]);
    rendering.attempt_into(&mut patch, &patch_path).await?.or_fail("diff-index")?;

    blocking(move || {
        patch.sync_all().at(&patch_path)?;
        for id in ids {
            let content = blobs.open(&id)?;
            // Windows flushes only files that are open for writing.
            if cfg!(unix) {
                content.sync_all().at(&blobs.path(&id))?;
            }
        }
        files::sync_folder(&blobs.folder)?;
        files::write_json(&draft.folder.join(saved::MANIFEST), &draft.manifest)
    })
    .await
}
