//! Applying edits that the checkout has had before, from this run or from a reply to it.
//!
//! A merge cannot always tell that a file has an edit already. Among repeated lines, it would
//! delete or insert one more.

use std::collections::BTreeMap;
use std::path::Path;

use super::applied_plans;
use super::disk::{Node, Nodes};
use super::merge::Merged;
use super::plan::Intent;
use crate::error::Error;
use crate::saved::{Blob, Name, Saved};

/// For each file that such an apply has touched, what it was before each of them.
pub(super) struct Replaced(BTreeMap<Name, Vec<Option<Blob>>>);

impl Replaced {
    pub(super) fn of(saved: &Saved) -> Result<Self, Error> {
        let mut plans = applied_plans(saved)?;
        for reply in saved.applied_replies()? {
            plans.extend(applied_plans(&reply)?);
        }
        let mut replaced = Self(BTreeMap::new());
        for plan in &plans {
            for path in plan.old.keys().chain(plan.new.keys()) {
                let old = blob_at(&plan.old, path).cloned();
                replaced.0.entry(path.clone()).or_default().push(old);
            }
        }
        Ok(replaced)
    }

    /// Makes a conflict of each file that would be merged, and may have its edit already.
    pub(super) fn refuse_repeats(&self, intent: &Intent, found: &Nodes, merged: &mut Merged) {
        for (path, earlier) in self.0.iter().filter(|(path, _)| merged.wanted.contains_key(*path)) {
            let now = blob_at(found, path);
            let start = intent.edits.get(path).and_then(|edit| edit.before.as_ref());
            if now.is_some() && now != start && earlier.iter().all(|old| old.as_ref() != now) {
                let reason = "has had these edits, and was changed since";
                merged.conflicts.push(format!("{:?} {reason}", &**path));
            }
        }
    }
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
