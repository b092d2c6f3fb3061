//! What a reply's copy takes over from the earlier runs of its conversation.

use std::path::PathBuf;
use std::time::Duration;

use super::News;
use crate::apply::{self, Merging, Preview, Resolution, three_way};
use crate::copy::Snapshot;
use crate::error::Error;
use crate::saved::{Blobs, Carried, Edit, Name, Paths, Saved};
use crate::stage::layer::{self, Surface};
use crate::{collect, files};

/// Notes what each file of the copy would be without the applied edits of `runs`.
pub(super) async fn find_span(
    runs: &[Saved],
    snapshot: &mut Snapshot,
    news: &mut News,
) -> Result<(), Error> {
    let blobs = Blobs { folder: snapshot.git_dir.join("span"), hash: snapshot.hash };
    files::make_private_folder(&blobs.folder)?;
    let now = snapshot.files().await?;
    for run in runs.iter().rev() {
        let taken = apply::taken_paths(run)?;
        for (path, edit) in run.manifest.edits.iter().filter(|(path, _)| taken.contains(*path)) {
            let start = now.get(path).cloned();
            blobs.adopt(&run.blobs(), edit)?;
            if start.as_ref().is_some_and(|blob| !blobs.path(&blob.id).exists()) {
                blobs.keep_file(&snapshot.root.join(path))?;
            }
            let is_latest = !snapshot.span.contains_key(path);
            let span = snapshot.span.entry(path.clone());
            let span = span.or_insert(Edit { before: start.clone(), after: start });
            let (after, before) = (edit.after.as_ref(), edit.before.as_ref());
            match three_way(after, span.before.as_ref(), before, &blobs, Merging::ThreeWays).await?
            {
                Resolution::Becomes(same) if same == span.before => {
                    news.discarded.extend(is_latest.then(|| path.clone()));
                }
                Resolution::Becomes(without) => span.before = without,
                Resolution::Conflict(_) => {
                    span.before.clone_from(&edit.before);
                    snapshot.entangled.insert(path.clone());
                }
            }
        }
    }
    snapshot.span.retain(|_, edit| edit.before != edit.after);
    let ids = snapshot.span.values().filter_map(|edit| edit.before.as_ref());
    let names: String = ids.map(|blob| format!("{}\n", blob.id)).collect();
    let storing = snapshot.git_in(&blobs.folder, "hash-object");
    storing.args(["-w", "--no-filters", "--stdin-paths"]).input(names.into()).run().await?;
    files::remove(&blobs.folder)
}

/// Merges those edits of `runs` into the copy that are not applied, and gives the paths that it wrote.
pub(super) async fn bring_unapplied(
    runs: &[Saved],
    snapshot: &mut Snapshot,
    news: &mut News,
) -> Result<Vec<PathBuf>, Error> {
    let (mut start, mut written) = (snapshot.files().await?, Vec::new());
    for path in collect::made_by_the_set_up(snapshot).await? {
        start.remove(&path);
    }
    for (index, run) in runs.iter().enumerate() {
        let (id, taken) = (run.id(), apply::taken_paths(run)?);
        let is_in_a_later_run = |path: &Name| {
            let mut carried = runs[index + 1..].iter().flat_map(|it| it.manifest.carried.get(path));
            carried.any(|carried| carried.runs.contains(&id))
        };
        let mut paths = run.manifest.paths();
        paths.retain(|path| !taken.contains(path) && !is_in_a_later_run(path));
        for path in &paths {
            let new = Carried { start: start.get(path).cloned(), runs: Vec::new() };
            let carried = snapshot.carried.entry(path.clone()).or_insert(new);
            carried
                .runs
                .extend(run.manifest.carried.get(path).into_iter().flat_map(|it| it.runs.clone()));
            carried.runs.push(id.clone());
        }

        let run = run.for_files_in(&snapshot.root).into();
        while !paths.is_empty() {
            let conflicts = match apply::preview_some(&run, Some(&paths), Merging::Marking).await? {
                Preview::Fits(writes) => {
                    let root = &snapshot.root;
                    layer::write(&writes, &run.blobs(), root, Surface::Tree(root), Duration::ZERO)?;
                    written.extend(writes.keys().map(|path| path.to_path_buf()));
                    break;
                }
                Preview::Conflicts(conflicts) => conflicts,
            };
            let is_hit = |path: &&Name| conflicts.iter().any(|(at, _)| path.starts_with(at));
            let hit: Paths = paths.iter().filter(is_hit).cloned().collect();
            let hit = if hit.is_empty() { paths.clone() } else { run.manifest.with_both_ends(hit) };
            paths.retain(|path| !hit.contains(path));
            news.unmerged.extend(hit);
        }
    }
    let marked = written.iter().filter(|path| apply::holds_markers(&snapshot.root.join(path)));
    news.marked = marked.map(|path| path.clone().into()).collect();
    Ok(written)
}
