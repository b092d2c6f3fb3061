//! Applying edits that the checkout has had before, from this run or from a reply to it.
//!
//! A merge cannot always tell that a file has an edit already. Among repeated lines, it would
//! delete or insert one more.

use std::path::Path;

use super::applied_plans;
use super::disk::{Node, Nodes};
use super::journal::Plan;
use super::merge::Merged;
use super::plan::Intent;
use crate::error::Error;
use crate::saved::{Blob, Saved};

/// Makes a conflict of each file that would be merged, and may have its edit already.
pub(super) fn refuse_repeats(
    saved: &Saved,
    found: &Nodes,
    intent: &Intent,
    merged: &mut Merged,
) -> Result<(), Error> {
    let (own, mut of_replies) = (applied_plans(saved)?, Vec::new());
    for reply in saved.applied_replies()? {
        of_replies.extend(applied_plans(&reply)?);
    }
    for path in merged.wanted.keys() {
        let touches = |plan: &Plan| plan.old.contains_key(path) || plan.new.contains_key(path);
        let now = blob_at(found, path);
        // What a reply has replaced proves nothing, since it can have had this run's edit.
        let lacks_the_edit = now.is_none()
            || intent.edits.get(path).is_some_and(|edit| edit.before.as_ref() == now)
            || own.iter().any(|plan| blob_at(&plan.old, path) == now);
        if !lacks_the_edit && own.iter().chain(&of_replies).any(touches) {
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

fn blob_at<'a>(nodes: &'a Nodes, path: &Path) -> Option<&'a Blob> {
    nodes.get(path).and_then(Node::blob)
}
