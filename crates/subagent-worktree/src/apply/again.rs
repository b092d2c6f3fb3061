//! Applying edits of which the checkout has some already.
//!
//! A merge cannot always tell that a file has an edit. Among repeated lines, it would delete or insert
//! one more.

use std::path::Path;

use super::disk::{Node, Nodes};
use super::journal::{Journal, Plan};
use super::merge::{Conflicts, Merged, Merging, Resolution, three_way};
use super::plan::Intent;
use super::{Direction, applied_journals, taken_paths, written_paths};
use crate::error::Error;
use crate::saved::{Blob, Carried, Name, Paths, Saved};
use crate::{files, folder};

/// Why a file is a conflict if it cannot be told whether it has an earlier run's edit.
const IN_DOUBT: &str = "was changed, and may or may not have an earlier run's edit";

/// Starts each edit from the carried one that its file has by now, if it has any. Gives a conflict
/// for each file of which that cannot be told.
///
/// The user can apply a run after its reply has begun. Merging the reply with that run's lines would
/// conflict wherever it has changed them again, and would keep those that it has taken back. For the
/// copy of a further reply, which is [`Merging::Marking`], an applied edit counts also if it was discarded.
pub(super) async fn start_from_what_was_carried(
    saved: &Saved,
    found: &Nodes,
    intent: &mut Intent,
    how: Merging,
) -> Result<Conflicts, Error> {
    let (blobs, taken, mut doubts) = (saved.blobs(), taken_paths(saved)?, Conflicts::new());
    let merge = async |before: &Option<Blob>, now: Option<&Blob>, after: &Option<Blob>| {
        three_way(before.as_ref(), now, after.as_ref(), &blobs, Merging::ThreeWays).await
    };
    for (path, Carried { start, runs }) in &saved.manifest.carried {
        let now = blob_at(found, path);
        let Some(edit) = intent.edits.get_mut(path) else { continue };
        let has_changed = now != start.as_ref() && now != edit.after.as_ref();
        let mut is_in_doubt = false;
        for id in runs.iter().rev() {
            let Some(run) = saved.of_run(id)? else {
                is_in_doubt = true;
                continue;
            };
            let Some(theirs) = run.manifest.edits.get(path) else { continue };
            let was_applied = how == Merging::Marking && taken_paths(&run)?.contains(path);
            // That a file is gone does not show that it was moved.
            let moved_to = run.manifest.renames.iter().find(|(_, from)| *from == path);
            let is_unmoved = moved_to.is_some_and(|(to, _)| blob_at(found, to).is_none());
            if !was_applied && (now == start.as_ref() || is_unmoved) {
                continue;
            }
            blobs.adopt(&run.blobs(), theirs)?;
            let Resolution::Becomes(given) =
                merge(&theirs.before, start.as_ref(), &theirs.after).await?
            else {
                continue;
            };
            let has_it = match merge(start, now, &given).await? {
                Resolution::Becomes(again) => given != *start && again.as_ref() == now,
                // Once a new file has been changed, its content no longer shows which file it was
                // renamed from.
                Resolution::Conflict(_) if start.is_none() && run.applies() > 0 => true,
                Resolution::Conflict(_) => {
                    is_in_doubt = true;
                    false
                }
            };
            if has_it || was_applied {
                edit.before = given;
                intent.renames.retain(|to, from| to != path && from != path);
                is_in_doubt = false;
                break;
            }
        }
        if is_in_doubt && has_changed && !taken.contains(path) && how == Merging::ThreeWays {
            doubts.push((path.clone(), IN_DOUBT));
        }
    }
    Ok(doubts)
}

/// Makes a conflict of each file that has lost an earlier run's edit, which this one began from.
pub(super) async fn refuse_without_its_base(
    saved: &Saved,
    found: &Nodes,
    intent: &Intent,
    merged: &mut Merged,
) -> Result<(), Error> {
    let (blobs, taken) = (saved.blobs(), taken_paths(saved)?);
    for id in &saved.manifest.follows {
        let Some(run) = saved.of_run(id)? else {
            merged.conflicts.extend(in_doubt_without_a_run(saved, found, intent, &taken));
            continue;
        };
        let still_applied = taken_paths(&run)?;
        for (path, theirs) in &run.manifest.edits {
            let (own, now) = (intent.edits.get(path), blob_at(found, path));
            let start = own.and_then(|edit| edit.before.as_ref());
            // An edit that takes back a part of the lost one writes nothing, and lacks the rest.
            let is_due = merged.wanted.contains_key(path)
                || own.is_some_and(|edit| edit.after.as_ref() != now && !taken.contains(path));
            if !is_due || now == start || saved.manifest.carried.contains_key(path) {
                continue;
            }
            blobs.adopt(&run.blobs(), theirs)?;
            let (before, after) = (theirs.before.as_ref(), theirs.after.as_ref());
            let into_start = three_way(before, start, after, &blobs, Merging::ThreeWays).await?;
            let into_now = three_way(before, now, after, &blobs, Merging::ThreeWays).await?;
            if !matches!(into_start, Resolution::Becomes(then) if then.as_ref() == start) {
                continue;
            }
            let is_lost = match into_now {
                Resolution::Becomes(today) => today.as_ref() != now,
                // The user has changed the lines of that edit, or those beside them.
                Resolution::Conflict(_) => !still_applied.contains(path),
            };
            if is_lost {
                let reason = "has lost an earlier edit that this one builds on";
                merged.conflicts.push((path.clone(), reason));
            }
        }
    }
    Ok(())
}

/// The changed files whose edits build on those of earlier runs, if such a run has been removed.
fn in_doubt_without_a_run(
    saved: &Saved,
    found: &Nodes,
    intent: &Intent,
    taken: &Paths,
) -> Conflicts {
    let (span, _) = saved.manifest.shown();
    let doubtful = intent.edits.iter().filter(|&(path, own)| {
        let now = blob_at(found, path);
        let builds_on_one = span.get(path).is_some_and(|whole| whole.before != own.before);
        let has_changed = now != own.before.as_ref() && now != own.after.as_ref();
        let is_due = !taken.contains(path) && !saved.manifest.carried.contains_key(path);
        builds_on_one && has_changed && is_due
    });
    doubtful.map(|(path, _)| (path.clone(), IN_DOUBT)).collect()
}

/// Makes a conflict of each file that an applied reply has changed as well. That can have made or
/// taken back this run's edit there.
pub(super) fn refuse_overtaken(
    saved: &Saved,
    direction: Direction,
    intent: &Intent,
    merged: &mut Merged,
) -> Result<(), Error> {
    let id = saved.id();
    // The ids of all runs of a conversation begin with that of its copy.
    let copy = id.get(..folder::ID_LENGTH).unwrap_or(&id);
    for other in files::names(&saved.home.with_file_name("")) {
        let other = other.to_string_lossy();
        if !other.starts_with(copy) || other == id {
            continue;
        }
        let reply = saved.of_run(&other)?.filter(|it| it.manifest.predecessors().contains(&id));
        let Some(reply) = reply else { continue };
        let reply = Saved { place: saved.place.clone(), ..reply };
        let mut changed = written_paths(&reply)?;
        if direction == Direction::Apply {
            let taken = taken_paths(&reply)?.into_iter();
            changed.extend(taken.filter(|path| reply.manifest.takes_back(&saved.manifest, path)));
        }
        for path in changed {
            let is_touched = match direction {
                Direction::Apply => merged.wanted.contains_key(&path),
                Direction::Undo => intent.edits.contains_key(&path),
            };
            if is_touched {
                merged.conflicts.push((path, "was changed by a reply; undo that first"));
            }
        }
    }
    Ok(())
}

/// Makes a conflict of each file that would be merged, and may have its edit from an earlier apply.
pub(super) fn refuse_repeats(
    saved: &Saved,
    found: &Nodes,
    intent: &Intent,
    merged: &mut Merged,
) -> Result<(), Error> {
    let own = applied_journals(saved)?;
    for path in merged.wanted.keys() {
        let now = blob_at(found, path);
        let lacks_the_edit = now.is_none()
            || intent.edits.get(path).is_some_and(|edit| edit.before.as_ref() == now)
            || own.iter().any(|journal| blob_at(&journal.plan.old, path) == now);
        if !lacks_the_edit && own.iter().any(|journal| journal.plan.touches(path)) {
            merged.conflicts.push((path.clone(), "has had these edits, and was changed since"));
        }
    }
    Ok(())
}

/// Takes the paths that `plan` writes again out of the journals of earlier applies. The checkout has
/// lost those, so an undo must not take them back. The latest journals go if they are left with no file.
pub(super) fn forget_lost(saved: &Saved, plan: &Plan) -> Result<(), Error> {
    let is_lost = |path: &Name| plan.touches(path);
    for number in (1..=saved.applies()).rev() {
        let path = saved.journal(number);
        let mut journal: Journal = files::read_json(&path)?;
        let Plan { old, new, renames } = &mut journal.plan;
        if !old.keys().chain(new.keys()).any(is_lost) {
            continue;
        }
        old.retain(|path, _| !is_lost(path));
        new.retain(|path, _| !is_lost(path));
        renames.retain(|to, from| !is_lost(to) && !is_lost(from));
        let has_a_file = old.values().chain(new.values()).any(|node| node.blob().is_some());
        if has_a_file || number < saved.applies() {
            let paths = journal.paths.get_or_insert_with(|| saved.manifest.paths());
            paths.retain(|path| !is_lost(path));
            files::write_json(&path, &journal)?;
        } else {
            files::remove(&path)?;
        }
    }
    Ok(())
}

fn blob_at<'a>(nodes: &'a Nodes, path: &Path) -> Option<&'a Blob> {
    nodes.get(path).and_then(Node::blob)
}
