//! Applying edits that the checkout has had before, from this run or from a reply to it.
//!
//! A merge cannot always tell that a file has an edit already. Among repeated lines, it would
//! delete or insert one more.

use std::collections::BTreeSet;
use std::path::Path;

use super::disk::{Node, Nodes};
use super::journal::{Journal, Plan};
use super::merge::Merged;
use super::plan::Intent;
use super::{Direction, applied_plans, touched_files};
use crate::error::Error;
use crate::files;
use crate::saved::{self, Blob, Manifest, Name, Saved};

/// Makes a conflict of each file that an applied reply has changed as well.
///
/// The reply can have made or taken back this run's edit there. And so a file gets the runs of one
/// copy in their order and loses them in reverse, which lets the journals tell what it has.
pub(super) fn refuse_overtaken(
    saved: &Saved,
    direction: Direction,
    intent: &Intent,
    merged: &mut Merged,
) -> Result<(), Error> {
    let mut overtaken = BTreeSet::new();
    for reply in saved.applied_replies()? {
        overtaken.extend(touched_files(&reply)?);
    }
    overtaken.retain(|path| match direction {
        Direction::Apply => merged.wanted.contains_key(path),
        Direction::Undo => intent.edits.contains_key(path),
    });
    for path in overtaken {
        merged.conflicts.push(format!("{:?} was changed by a reply; undo that first", &*path));
    }
    Ok(())
}

/// Makes a conflict of each file that would be merged, and may have its edit already.
pub(super) fn refuse_repeats(
    saved: &Saved,
    found: &Nodes,
    intent: &Intent,
    merged: &mut Merged,
) -> Result<(), Error> {
    let own = applied_plans(saved)?;
    for path in merged.wanted.keys() {
        let touches = |plan: &Plan| plan.old.contains_key(path) || plan.new.contains_key(path);
        let now = blob_at(found, path);
        let lacks_the_edit = now.is_none()
            || intent.edits.get(path).is_some_and(|edit| edit.before.as_ref() == now)
            || own.iter().any(|plan| blob_at(&plan.old, path) == now);
        if !lacks_the_edit && own.iter().any(touches) {
            let reason = "has had these edits, and was changed since";
            merged.conflicts.push(format!("{:?} {reason}", &**path));
        }
    }
    Ok(())
}

/// Has a second apply bring all of its edit to a file that is back to how it was copied, also the
/// part that an earlier run had brought.
pub(super) fn start_over(saved: &Saved, found: &Nodes, intent: &mut Intent) {
    if saved.applies() == 0 {
        return;
    }
    for (path, edit) in &saved.manifest.edits {
        if blob_at(found, path) == edit.before.as_ref() {
            intent.edits.insert(path.clone(), edit.clone());
        }
    }
}

/// Takes the paths that `plan` writes again out of the journals of earlier applies. The checkout has
/// lost those, so an undo must not take them back, and a reply must not count on them.
pub(super) fn forget_lost(saved: &Saved, found: &Nodes, plan: &Plan) -> Result<(), Error> {
    if saved.applies() == 0 {
        return Ok(());
    }
    let is_written = |path: &Name| plan.old.contains_key(path) || plan.new.contains_key(path);
    let is_started_over = |path: &Name| {
        let Manifest { edits, reverts, .. } = &saved.manifest;
        let is_as_copied =
            edits.get(path).is_some_and(|edit| edit.before.as_ref() == blob_at(found, path));
        is_written(path) && is_as_copied && !reverts.contains(path)
    };
    for run in saved.earlier_runs()? {
        forget(&run, is_started_over)?;
    }
    forget(saved, is_written)
}

/// Takes paths out of the journals of `run`. The latest ones go if that leaves them without a file.
fn forget(run: &Saved, is_lost: impl Fn(&Name) -> bool) -> Result<(), Error> {
    for number in (1..=run.applies()).rev() {
        let path = saved::applied_journal(&run.folder, number);
        let mut journal: Journal = files::read_json(&path)?;
        let Plan { old, new, renames } = &mut journal.plan;
        if !old.keys().chain(new.keys()).any(&is_lost) {
            continue;
        }
        old.retain(|path, _| !is_lost(path));
        new.retain(|path, _| !is_lost(path));
        renames.retain(|to, from| !is_lost(to) && !is_lost(from));
        let has_a_file = old.values().chain(new.values()).any(|node| node.blob().is_some());
        if has_a_file || number < run.applies() {
            files::write_json(&path, &journal)?;
        } else {
            files::remove(&path)?;
        }
    }
    Ok(())
}

/// Leaves out what a reply takes back of a run that was undone since, unless the file is exactly as
/// that run left it.
pub(super) fn skip_undone(saved: &Saved, found: &Nodes, intent: &mut Intent) -> Result<(), Error> {
    for path in saved.reverts_of_undone_runs()? {
        if intent.edits.get(&path).is_some_and(|edit| edit.before.as_ref() != blob_at(found, &path))
        {
            intent.edits.remove(&path);
        }
    }
    Ok(())
}

fn blob_at<'a>(nodes: &'a Nodes, path: &Path) -> Option<&'a Blob> {
    nodes.get(path).and_then(Node::blob)
}
