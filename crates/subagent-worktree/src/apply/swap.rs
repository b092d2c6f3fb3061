//! Carrying out a journal, and finishing or reverting one that was cut short.
//!
//! A plan comes down to swaps within existing folders. Each moves a file or a whole folder aside,
//! and moves a finished one into its place. Nothing is overwritten, and nothing old is removed
//! before all that is new was verified. So reverting is only renaming back, which needs no room and
//! keeps every owner, time and link.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::disk::{Content, Disk, Look, Node, Nodes};
use super::journal::{Journal, Phase, Purpose, Slot};
use super::plan::under;
use crate::error::{At, Cause, Error};
use crate::files;
use crate::saved::{self, Name};

/// One place in the checkout, and the two temporary names beside it.
struct Swap<'a> {
    place: &'a Path,
    /// Where the new thing waits.
    staged: PathBuf,
    /// Where the old thing waits.
    aside: PathBuf,
}

/// How an apply ended.
#[derive(Debug, Default)]
pub(super) struct Settled {
    pub(super) committed: bool,
    /// A line for each file that the user changed in the middle, and that was left alone.
    pub(super) notes: Vec<String>,
}

pub(super) struct Transaction<'a> {
    journal: &'a Journal,
    slot: &'a Slot,
    disk: Disk,
    swaps: Vec<Swap<'a>>,
}

impl<'a> Transaction<'a> {
    pub(super) fn new(journal: &'a Journal, slot: &'a Slot) -> Result<Self, Error> {
        let paths: BTreeSet<&Path> =
            journal.plan.old.keys().chain(journal.plan.new.keys()).map(|path| &**path).collect();
        let tops = paths.iter().filter(|path| !path.parent().is_some_and(|up| paths.contains(up)));
        let swaps = tops.enumerate().map(|(number, &place)| {
            let beside = |end| {
                place.with_file_name(format!(".subagent-{:08x}-{number}.{end}", journal.nonce))
            };
            Swap { place, staged: beside("new"), aside: beside("old") }
        });
        let disk = Disk::open(&journal.checkout, journal.blobs())?;
        Ok(Self { journal, slot, disk, swaps: swaps.collect() })
    }

    /// Goes as far as the commit. Call [`settle`](Self::settle) afterwards, whatever this gives.
    pub(super) fn attempt(&self) -> Result<(), Error> {
        let (old, new) = (&self.journal.plan.old, &self.journal.plan.new);
        self.slot.begin(self.journal)?;
        for swap in &self.swaps {
            self.stage(swap)?;
        }
        self.sync_folders()?;

        self.slot.advance(Phase::Staging, Phase::Swapping)?;
        // Removals come first. On a disk that ignores case, one can free the name of a new file.
        for swap in self.removals_first() {
            if old.contains_key(swap.place) {
                self.disk.rename(swap.place, &swap.aside, swap.place)?;
            }
            if new.contains_key(swap.place) {
                self.disk.rename(&swap.staged, swap.place, swap.place)?;
            }
        }
        // What was moved aside must be what was merged, or the user's latest save would be lost.
        for swap in &self.swaps {
            if !self.holds(&swap.aside, swap, old)? || !self.holds(swap.place, swap, new)? {
                return Err(Cause::ChangedMeanwhile(self.disk.full(swap.place)).into());
            }
        }
        self.sync_folders()?;
        self.slot.advance(Phase::Swapping, Phase::Committed)
    }

    fn removals_first(&self) -> Vec<&Swap<'a>> {
        let mut swaps: Vec<_> = self.swaps.iter().collect();
        swaps.sort_by_key(|swap| self.journal.plan.new.contains_key(swap.place));
        swaps
    }

    fn stage(&self, swap: &Swap<'_>) -> Result<(), Error> {
        let nodes: Vec<_> = under(&self.journal.plan.new, swap.place).collect();
        for (path, node) in &nodes {
            self.disk.make(&moved(path, swap, &swap.staged), node, path)?;
        }
        for (path, node) in nodes.iter().rev().filter(|(_, node)| node.content == Content::Folder) {
            self.disk.finish_folder(&moved(path, swap, &swap.staged), Some(&node.access))?;
        }
        Ok(())
    }

    fn sync_folders(&self) -> Result<(), Error> {
        let folders: BTreeSet<_> =
            self.swaps.iter().filter_map(|swap| swap.place.parent()).collect();
        folders.into_iter().try_for_each(|folder| self.disk.finish_folder(folder, None))
    }

    /// Whether `at` has exactly what `nodes` has for the swap's place, which may be nothing.
    fn holds(&self, at: &Path, swap: &Swap<'_>, nodes: &Nodes) -> Result<bool, Error> {
        if !nodes.contains_key(swap.place) {
            return Ok(!self.disk.exists(at)?);
        }
        for (path, node) in under(nodes, swap.place) {
            let actual = moved(path, swap, at);
            if !self.has_content(&actual, node)? {
                return Ok(false);
            }
            let is_stranger = |entry: &Path| {
                !nodes.contains_key(&*path.join(entry.file_name().unwrap_or_default()))
            };
            if node.content == Content::Folder && self.disk.find_in(&actual, is_stranger)?.is_some()
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Compares bytes and types. Some file systems cannot hold the executable bit.
    fn has_content(&self, path: &Path, node: &Node) -> Result<bool, Error> {
        let Some(found) = self.disk.look(path, Look::Only)? else { return Ok(false) };
        Ok(match (found.blob(), node.blob()) {
            (Some(found), Some(wanted)) => {
                let is_symlink = |kind| kind == saved::BlobKind::Symlink;
                found.id == wanted.id && is_symlink(found.kind) == is_symlink(wanted.kind)
            }
            _ => found.content == node.content,
        })
    }

    /// Ends the apply from whatever phase its journal is in: forwards if it was committed, and
    /// otherwise back. It can be repeated after a failure or a crash.
    pub(super) fn settle(&self, settled: &mut Settled) -> Result<(), Error> {
        while let Some(phase) = self.slot.phase() {
            match phase {
                Phase::Committed => {
                    settled.committed = true;
                    for swap in &self.swaps {
                        self.remove_aside(swap, settled)?;
                    }
                    self.record()?;
                }
                Phase::Swapping => {
                    for swap in self.removals_first().into_iter().rev() {
                        self.swap_back(swap, settled)?;
                    }
                    self.slot.advance(Phase::Swapping, Phase::Staging)?;
                }
                Phase::Staging => {
                    for swap in &self.swaps {
                        let nodes: Vec<_> = under(&self.journal.plan.new, swap.place).collect();
                        for (path, _) in nodes.into_iter().rev() {
                            self.disk.remove(&moved(path, swap, &swap.staged))?;
                        }
                    }
                    files::remove(&self.slot.path(Phase::Staging))?;
                }
            }
        }
        Ok(())
    }

    fn swap_back(&self, swap: &Swap<'_>, settled: &mut Settled) -> Result<(), Error> {
        let (old, new) = (&self.journal.plan.old, &self.journal.plan.new);
        let is_aside = self.disk.exists(&swap.aside)?;
        let is_unplaced = !new.contains_key(swap.place) || self.disk.exists(&swap.staged)?;
        let can_go_back = is_aside || !old.contains_key(swap.place);
        if !is_unplaced && can_go_back && self.holds(swap.place, swap, new)? {
            self.disk.rename(swap.place, &swap.staged, swap.place)?;
        }
        let is_taken = self.disk.exists(swap.place)?;
        if is_aside && !is_taken {
            return self.disk.rename(&swap.aside, swap.place, swap.place);
        }
        let was_never_moved = !is_aside && is_taken && is_unplaced;
        if was_never_moved || self.holds(swap.place, swap, old)? {
            return self.remove_aside(swap, settled);
        }
        // The user has changed it since, or has removed our temporary files.
        let mut note =
            format!("{:?} was changed in the middle of an apply, and is left as it is", swap.place);
        if old.contains_key(swap.place) {
            note += &format!("; what was there before is in {}", self.export_old(swap)?.display());
        }
        self.remove_aside(swap, settled)?;
        settled.notes.push(note);
        Ok(())
    }

    /// Writes the old files of a swap into the store under their own names, and gives the folder.
    fn export_old(&self, swap: &Swap<'_>) -> Result<PathBuf, Error> {
        let folder = self.journal.edits.join(format!("before-{:08x}", self.journal.nonce));
        for (path, node) in under(&self.journal.plan.old, swap.place) {
            if let Some(blob) = node.blob() {
                let file = folder.join(path);
                files::make_private_folder(file.parent().unwrap_or(&folder))?;
                files::write_whole(&file, self.disk.blobs.open(&blob.id)?)?;
            }
        }
        Ok(folder)
    }

    /// Removes what was moved aside, but only as far as the store has the very same bytes.
    fn remove_aside(&self, swap: &Swap<'_>, settled: &mut Settled) -> Result<(), Error> {
        let nodes: Vec<_> = under(&self.journal.plan.old, swap.place).collect();
        for (path, node) in nodes.into_iter().rev() {
            let path = moved(path, swap, &swap.aside);
            if self.has_content(&path, node)?
                && (node.blob().is_some() || self.disk.find_in(&path, |_| true)?.is_none())
            {
                self.disk.remove(&path)?;
            }
        }
        if self.disk.exists(&swap.aside)? {
            let (place, aside) = (swap.place, &swap.aside);
            settled.notes.push(format!(
                "{place:?} was written to during an apply; that version is {aside:?}"
            ));
        }
        Ok(())
    }

    /// Moves the journal of a committed apply to its edits, where an undo finds it.
    fn record(&self) -> Result<(), Error> {
        let (journal, edits) = (self.slot.path(Phase::Committed), &self.journal.edits);
        match self.journal.purpose {
            Purpose::Apply(number) if edits.try_exists().at(edits)? => {
                return files::rename(
                    &journal,
                    &saved::applied_journal(edits, &self.journal.place, number),
                );
            }
            Purpose::Apply(_) => {}
            Purpose::Undo(number) => {
                files::remove(&saved::applied_journal(edits, &self.journal.place, number))?
            }
        }
        files::remove(&journal)
    }
}

/// Where `path`, which is at or under the swap's place, is while that place is at `top`.
fn moved(path: &Name, swap: &Swap<'_>, top: &Path) -> PathBuf {
    top.iter().chain(path.iter().skip(swap.place.iter().count())).collect()
}
