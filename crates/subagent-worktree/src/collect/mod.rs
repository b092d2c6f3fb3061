//! Turning a copy into saved edits.
//!
//! The copy is removed only once its edits are whole in the store. Until then each step can be
//! taken again, so a failure or a crash leaves the copy for a later run to collect.

pub(crate) mod checkpoint;
mod discards;
mod hidden;
mod ignored;
pub(crate) mod leftovers;
mod links;
mod modes;
mod patch;
mod preview;
mod scan;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

pub(crate) use self::ignored::{Survey, unrecorded};
pub use self::preview::Preview;
pub(crate) use self::scan::{
    bring_repositories_back, is_leaf, is_mount_point, record_edits, repositories,
};
use crate::apply::holds_markers;
use crate::copy::Snapshot;
use crate::error::{At, Cause, Error};
use crate::files::{self, blocking};
use crate::folder::Folder;
use crate::git;
use crate::reply::old::Left;
use crate::saved::{self, Blob, BlobKind, Edit, Edits, Manifest, Name, Paths, Saved};

/// Saves the edits of the copy in `folder` as `destination`, and removes the copy unless it is kept.
pub(crate) async fn collect(
    mut folder: Folder,
    snapshot: &Snapshot,
    destination: &Path,
) -> Result<Saved, Error> {
    folder.keep = true;
    refuse_if_moved(&snapshot.root)?;
    Left::remove(&folder.path)?;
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
    if root.try_exists().at(root)? || files::entries(copy).next().is_none() {
        return Ok(());
    }
    let failure = Box::new(Cause::CopyMoved(root.to_owned()).into());
    Err(Cause::Uncollected { copy: copy.to_owned(), failure }.into())
}

pub(crate) async fn save(
    folder: &Folder,
    snapshot: &Snapshot,
    destination: &Path,
) -> Result<Saved, Error> {
    let aside = folder.path.join(saved::LEFTOVERS);
    let saved = if destination.exists() {
        Saved::open(destination.to_owned())?
    } else {
        checkpoint::restore(&folder.path, snapshot).await?;
        let mut draft =
            find_edits(snapshot, &aside, destination, folder.path.join("draft")).await?;
        complete(snapshot, &mut draft).await?;
        let has_leftovers = leftovers::are_any(snapshot, &draft.manifest, &aside);
        draft.manifest.work_in_copy =
            (snapshot.kept && has_leftovers).then(|| snapshot.root.clone());
        let saved = Saved::new(destination.to_owned(), draft.manifest.clone());
        if draft.manifest.edits.is_empty()
            && snapshot.earlier.is_empty()
            && draft.manifest.ignored.values().all(|fate| matches!(fate, saved::Ignored::Cache))
            && !has_leftovers
        {
            return files::remove(&draft.folder).map(|()| saved);
        }
        write_out(snapshot, draft).await?;
        files::make_private_folder(destination.parent().unwrap_or(destination))?;
        files::rename(&folder.path.join("draft"), destination)?;
        Saved::open(destination.to_owned())?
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
    let draft = find_edits(snapshot, &aside, &home, folder).await?;
    scan::bring_repositories_back(&snapshot.root, &aside)?;
    Ok(draft)
}

/// Edits that make `paths` what they were in a copy at its latest draft, whatever they are now.
pub(crate) async fn draft_of_files(
    snapshot: &Snapshot,
    paths: Vec<PathBuf>,
    folder: PathBuf,
) -> Result<Saved, Error> {
    let (mut now, mut manifest) = (snapshot.files().await?, Manifest::empty(snapshot));
    manifest.carried.clear();
    for path in paths.into_iter().filter(|path| !snapshot.is_foreign(path)) {
        let after = now.remove(&*path);
        manifest.edits.insert(path.into(), Edit { before: None, after });
    }
    let draft = Saved::new(folder, manifest);
    write_blobs(snapshot, &draft).await?;
    Ok(draft)
}

impl Manifest {
    fn empty(snapshot: &Snapshot) -> Self {
        let ids = |is_wanted: bool| if is_wanted { snapshot.earlier.clone() } else { Vec::new() };
        Self {
            checkout: snapshot.checkout.clone(),
            prefix: snapshot.prefix.clone(),
            hash: snapshot.hash,
            edits: BTreeMap::new(),
            renames: BTreeMap::new(),
            modes: BTreeMap::new(),
            skipped: Vec::new(),
            stash: false,
            earlier: ids(!snapshot.is_renewed),
            follows: ids(snapshot.is_renewed),
            carried: snapshot.carried.clone(),
            span: None,
            entangled: snapshot.entangled.clone(),
            work_in_copy: None,
            prepared: BTreeMap::new(),
            unresolved: Vec::new(),
            ignored: BTreeMap::new(),
            head: snapshot.head.clone(),
            uncommitted: BTreeMap::new(),
            discards: Vec::new(),
            unseen: Vec::new(),
        }
    }
}

/// All that an apply needs of the edits that will be saved as `home`, with their contents in `folder`.
async fn find_edits(
    snapshot: &Snapshot,
    aside: &Path,
    home: &Path,
    folder: PathBuf,
) -> Result<Saved, Error> {
    let skipped = scan::record_edits(snapshot, aside).await?;
    edits_in_index(snapshot, &skipped, home, folder).await
}

/// The same, once our index has the files of the copy but for `skipped`.
async fn edits_in_index(
    snapshot: &Snapshot,
    skipped: &[PathBuf],
    home: &Path,
    folder: PathBuf,
) -> Result<Saved, Error> {
    let skipped: BTreeSet<_> = skipped.iter().cloned().collect();
    let comparing = snapshot.git("diff-index").args(["--cached", &snapshot.tree]);
    let (mut edits, mut prepared) = (read_diff(comparing).await?, BTreeMap::new());
    // The checkout lacks these, so one that the agent has changed is new, and one that is gone is no edit.
    for path in made_by_the_set_up(snapshot).await? {
        if let Some(Edit { before: Some(base), after: after @ Some(_) }) = edits.remove(&path) {
            edits.insert(path.clone(), Edit { before: None, after });
            prepared.insert(path, base);
        }
    }
    let written = || edits.iter().filter(|(_, edit)| edit.after.is_some()).map(|(path, _)| path);
    let is_unresolved =
        |path: &&Name| !snapshot.earlier.is_empty() && holds_markers(&snapshot.root.join(path));
    let manifest = Manifest {
        prepared,
        stash: leftovers::has_stash(&snapshot.root),
        skipped: skipped.into_iter().map(Name::from).collect(),
        modes: modes::read(&snapshot.root, written().map(|path| &**path)),
        unresolved: written().filter(is_unresolved).cloned().collect(),
        span: (!snapshot.span.is_empty()).then(|| (span(snapshot, &edits), BTreeMap::new())),
        edits: edits.clone(),
        ..Manifest::empty(snapshot)
    };
    let mut draft = Saved { folder, ..Saved::new(home.to_owned(), manifest) };
    write_blobs(snapshot, &draft).await?;
    draft.manifest.renames = patch::renames(snapshot, &edits, &draft.blobs()).await?;
    Ok(draft)
}

/// The files that a set-up has added, and that git does not ignore.
pub(crate) async fn made_by_the_set_up(snapshot: &Snapshot) -> Result<Paths, Error> {
    let Some(unprepared) = &snapshot.unprepared_tree else { return Ok(Paths::new()) };
    let comparing = snapshot.git("diff-tree").args(["-r", "--diff-filter=A"]);
    Ok(read_diff(comparing.args([unprepared, &snapshot.tree])).await?.into_keys().collect())
}

/// `edits` with those of earlier runs that the checkout had.
fn span(snapshot: &Snapshot, edits: &Edits) -> Edits {
    let mut all = edits.clone();
    for (path, earlier) in &snapshot.span {
        let edit = all.entry(path.clone()).or_insert_with(|| earlier.clone());
        // An edit that reverts an applied one would cancel out over the conversation, so it is
        // shown by itself.
        if earlier.before != edit.after {
            edit.before.clone_from(&earlier.before);
        }
    }
    all
}

/// Adds what only saved edits need: the ignored files, the uncommitted ones, and the renames of the span.
async fn complete(snapshot: &Snapshot, draft: &mut Saved) -> Result<(), Error> {
    let bases = ignored::bases(draft)?;
    let (blobs, manifest) = (draft.blobs(), &mut draft.manifest);
    if let Some((edits, renames)) = &mut manifest.span {
        *renames = patch::renames(snapshot, edits, &blobs).await?;
    }
    let skipped: Vec<_> = manifest.skipped.iter().map(|path| path.to_path_buf()).collect();
    let survey = Survey::of(snapshot, &skipped).await?;
    links::make_relative(snapshot, &survey.small);
    manifest.modes.extend(modes::read(&snapshot.root, survey.small.iter().map(PathBuf::as_path)));
    let (owned, kept) = (snapshot.clone(), blobs.clone());
    manifest.ignored = blocking(move || survey.save(&owned, bases, &blobs)).await?;

    if let Some(commit) = snapshot.head.as_ref().and_then(|head| head.commit.as_ref()) {
        let copied = snapshot.unprepared_tree.as_ref().unwrap_or(&snapshot.tree);
        // On another file system, the checkout's objects could not be linked.
        let comparing = snapshot.git("diff-tree").args(["-r", commit, copied]);
        let comparing =
            comparing.env("GIT_ALTERNATE_OBJECT_DIRECTORIES", snapshot.objects.as_os_str());
        let differing = read_diff(comparing).await.unwrap_or_default();
        for (path, Edit { before: committed, after: uncommitted }) in differing {
            let is_written = manifest.edits.get(&path).is_some_and(|edit| {
                edit.after.is_some()
                    && edit.after != committed
                    && !snapshot.span.contains_key(&path)
            });
            if uncommitted.is_none() && is_written {
                manifest.unseen.push(path.clone());
            }
            if uncommitted.is_none() && manifest.entangled.contains(&path) {
                // The user has deleted a file that an earlier run edited. That is no edit to commit.
                manifest.uncommitted.insert(path, String::new());
                continue;
            }
            let Some(uncommitted) = uncommitted.filter(|_| !snapshot.is_foreign(&path)) else {
                continue;
            };
            if !snapshot.span.contains_key(&path)
                && discards::undoes_work(snapshot, manifest, &kept, &path, committed.as_ref()).await
            {
                manifest.discards.push(path.clone());
            }
            manifest.uncommitted.insert(path, uncommitted.id);
        }
    }
    Ok(())
}

/// The edits that `comparing` finds. It writes `:100644 100755 OLD NEW M`, and then a path.
async fn read_diff(comparing: git::Git) -> Result<Edits, Error> {
    let diff = comparing.args(["--raw", "-z", "--no-renames", "--ignore-submodules"]).run().await?;
    let blob =
        |mode: &str, id: &str| Some(Blob { id: id.to_owned(), kind: BlobKind::of_git_mode(mode)? });
    let edit = |[record, path]: &[&[u8]; 2]| {
        let record: Vec<_> = record.to_str().ok()?.strip_prefix(':')?.split(' ').collect();
        let [old_mode, new_mode, old_id, new_id, _] = record[..] else { return None };
        Some((
            git::path(path).into(),
            Edit { before: blob(old_mode, old_id), after: blob(new_mode, new_id) },
        ))
    };
    let edits: Option<Edits> =
        git::fields(&diff).collect::<Vec<_>>().as_chunks().0.iter().map(edit).collect();
    Ok(edits.ok_or_else(|| Cause::Git("wrote a comparison that cannot be read".to_owned()))?)
}

fn ids_in(manifest: &Manifest) -> BTreeSet<String> {
    let edits = manifest.edits.values().chain(manifest.shown().0.values());
    let starts = manifest.carried.values().map(|carried| &carried.start);
    let versions = edits.flat_map(|edit| [&edit.before, &edit.after]).chain(starts);
    versions.flatten().chain(manifest.prepared.values()).map(|blob| blob.id.clone()).collect()
}

/// Writes the contents of `draft` into its folder, which is emptied first.
async fn write_blobs(snapshot: &Snapshot, draft: &Saved) -> Result<(), Error> {
    let blobs = draft.blobs();
    files::remove(&draft.folder)?;
    files::make_private_folder(&blobs.folder)?;

    // An index that names each content by its id has git write them all in one call.
    let index = draft.folder.join("index");
    let git = |name| snapshot.git_in(&blobs.folder, name).env("GIT_INDEX_FILE", &index);
    let entries: String =
        ids_in(&draft.manifest).iter().map(|id| format!("100644 {id}\t{id}\n")).collect();
    git("update-index").args(["--index-info"]).input(entries.into()).run().await?;
    git("checkout-index").args(["--all"]).run().await?;
    files::remove(&index)
}

/// Writes the patch and the manifest, checks the contents against their ids, and puts all on the disk.
async fn write_out(snapshot: &Snapshot, draft: Saved) -> Result<(), Error> {
    let blobs = draft.blobs();
    patch::write(snapshot, draft.manifest.shown(), &blobs, &draft.folder.join(saved::PATCH))
        .await?;
    blocking(move || {
        for id in ids_in(&draft.manifest) {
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
