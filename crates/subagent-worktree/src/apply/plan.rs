//! From merged files to all that must go and come, folders and access included.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::path::Path;

use super::access::Access;
use super::disk::{Content, Disk, Look, Node, Nodes};
use super::journal::Plan;
use super::merge::{Conflicts, Merged};
use crate::error::Error;
use crate::files::folders_above;
use crate::saved::{Blob, BlobKind, Edit, Ignored, Manifest, Name, Paths};

/// Edits to make: those of a run, or the reverse of an apply.
pub(super) struct Intent {
    pub(super) edits: BTreeMap<Name, Edit>,
    /// The old path of each renamed file, by its new one.
    pub(super) renames: BTreeMap<Name, Name>,
    /// The access for what does not inherit any.
    access: BTreeMap<Name, Access>,
    /// The folders that go if the edits leave them empty.
    prunable: BTreeSet<Name>,
}

impl Intent {
    /// The edits to `paths`. One that a reply has carried and taken back is an edit that changes nothing.
    pub(super) fn of_run(manifest: &Manifest, paths: &Paths) -> Self {
        let edit_at = |path: &Name| match (manifest.edits.get(path), manifest.ignored.get(path)) {
            (Some(edit), _) | (_, Some(Ignored::Saved(edit))) => Some(edit.clone()),
            _ => manifest
                .carried
                .get(path)
                .map(|it| Edit { before: it.start.clone(), after: it.start.clone() }),
        };
        let edits: BTreeMap<_, _> =
            paths.iter().filter_map(|path| Some((path.clone(), edit_at(path)?))).collect();
        let mut renames = manifest.renames.clone();
        renames.retain(|to, from| edits.contains_key(to) && edits.contains_key(from));
        let folders = paths.iter().flat_map(|path| folders_above(path));
        // Like git, leave the folder that the user works in.
        let prunable = folders.filter(|folder| !manifest.prefix.starts_with(folder));
        let access = manifest.modes.iter().map(|(path, &mode)| (path.clone(), Access::fresh(mode)));
        Self {
            edits,
            renames,
            access: access.collect(),
            prunable: prunable.map(Name::from).collect(),
        }
    }

    pub(super) fn reverse_of(plan: &Plan) -> Self {
        let mut edits: BTreeMap<Name, Edit> = BTreeMap::new();
        for (path, blob) in leaves(&plan.new) {
            edits.entry(path.clone()).or_default().before = Some(blob.clone());
        }
        for (path, blob) in leaves(&plan.old) {
            edits.entry(path.clone()).or_default().after = Some(blob.clone());
        }
        let made = plan.new.iter().filter(|(_, node)| node.content == Content::Folder);
        Self {
            edits,
            renames: plan.renames.iter().map(|(to, from)| (from.clone(), to.clone())).collect(),
            access: plan
                .old
                .iter()
                .map(|(path, node)| (path.clone(), node.access.clone()))
                .collect(),
            prunable: made.map(|(path, _)| path.clone()).collect(),
        }
    }

    /// What is at each path of the edits and above it. The files that could be replaced are kept.
    pub(super) fn observe(&self, disk: &Disk) -> Result<Nodes, Error> {
        let paths: BTreeSet<_> =
            self.edits.keys().flat_map(|path| folders_above(path).chain([&**path])).collect();
        let mut found = Nodes::new();
        for path in paths {
            let look = if self.edits.contains_key(path) { Look::AndKeep } else { Look::Only };
            if let Some(node) = disk.look(path, look)? {
                found.insert(path.into(), node);
            }
        }
        Ok(found)
    }

    /// A file keeps the access of the one that it replaces. An undo gives back what that had
    /// before, unless the user has changed it since.
    fn access_of_leaf(&self, path: &Path, blob: &Blob, replaced: Option<&Node>) -> Access {
        let is_symlink = |blob: &Blob| blob.kind == BlobKind::Symlink;
        let given = self.access.get(path);
        let replaced = replaced.and_then(|node| Some((node.blob()?, &node.access)));
        let access = match replaced.filter(|(old, _)| is_symlink(old) == is_symlink(blob)) {
            Some((old, access)) => given
                .filter(|&given| given.clone().for_kind(old.kind).is_like(access))
                .filter(|given| given.mode != access.mode)
                .unwrap_or(access)
                .clone(),
            None => given.cloned().unwrap_or(Access::fresh(0o666)),
        };
        access.for_kind(blob.kind)
    }
}

fn leaves(nodes: &Nodes) -> impl Iterator<Item = (&Name, &Blob)> {
    nodes.iter().filter_map(|(path, node)| Some((path, node.blob()?)))
}

/// A plan, or why the edits do not fit.
pub(super) enum Planned {
    Fits(Plan),
    Conflicts(Conflicts),
}

pub(super) fn plan(
    intent: &Intent,
    merged: Merged,
    found: &Nodes,
    disk: &Disk,
) -> Result<Planned, Error> {
    let Merged { wanted, renames, mut conflicts } = merged;
    let (mut old, mut new) = (Nodes::new(), Nodes::new());
    for (path, blob) in &wanted {
        if let Some(node) = found.get(path).filter(|node| node.blob().is_some()) {
            old.insert(path.clone(), node.clone());
        }
        if let Some(blob) = blob {
            let replaced = found.get(renames.get(path).unwrap_or(path));
            let access = intent.access_of_leaf(path, blob, replaced);
            new.insert(path.clone(), Node { content: Content::Leaf(blob.clone()), access });
        }
    }

    let written: Vec<_> = new.keys().cloned().collect();
    let needed: BTreeSet<_> = written.iter().flat_map(|path| folders_above(path)).collect();
    for &folder in &needed {
        match found.get(folder) {
            Some(node) if node.content == Content::Folder => {}
            Some(_) if !old.contains_key(folder) || new.contains_key(folder) => {
                conflicts.push((folder.into(), "is to be a folder, and something else is there"));
            }
            _ => {
                let access = intent.access.get(folder).cloned().unwrap_or(Access::fresh(0o777));
                new.insert(folder.into(), Node { content: Content::Folder, access });
            }
        }
    }

    // Deepest first, so that each folder knows which of those in it go.
    for (folder, node) in found.iter().rev().filter(|(_, node)| node.content == Content::Folder) {
        let is_in_the_way = new.contains_key(folder);
        let is_emptied = under(&old, folder).next().is_some() && !needed.contains(&**folder);
        let may_go = is_in_the_way || (is_emptied && intent.prunable.contains(folder));
        if !may_go {
            continue;
        }
        if disk.find_in(folder, |entry| !old.contains_key(entry))?.is_none() && is_emptied {
            disk.check_writable(folder)?;
            old.insert(folder.clone(), node.clone());
        } else if is_in_the_way {
            conflicts.push((folder.clone(), "is to be a file, and a folder of yours is there"));
        }
    }
    Ok(if conflicts.is_empty() {
        Planned::Fits(Plan { old, new, renames })
    } else {
        Planned::Conflicts(conflicts)
    })
}

/// The nodes at and under `top`, each folder before what is in it.
pub(super) fn under<'a>(
    nodes: &'a Nodes,
    top: &'a Path,
) -> impl Iterator<Item = (&'a Name, &'a Node)> {
    let from_top = nodes.range::<Path, _>((Bound::Included(top), Bound::Unbounded));
    from_top.take_while(move |(path, _)| path.starts_with(top))
}
