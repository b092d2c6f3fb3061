//! Bringing edits into the checkout, and taking them out again: all or nothing.
//!
//! ```text
//! look and keep ─► merge ─► plan ─► journal ─► stage ─► swap ─► verify ─► commit ─► tidy
//!  (the checkout is only read)                    └── on a failure or crash: back ──┘
//! ```

mod access;
mod again;
mod disk;
mod journal;
mod merge;
mod plan;
mod sparse;
mod swap;

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use subagent_core::{CancellationToken, listing};

use self::disk::{Disk, Node};
use self::journal::{Journal, Plan, Purpose};
pub(crate) use self::journal::{Slot, checkout_of};
pub(crate) use self::merge::{Conflicts, Merging, Resolution, holds_markers, three_way};
use self::plan::{Intent, Planned};
use self::swap::{Settled, Transaction};
use crate::collect;
use crate::error::{Cause, Error};
use crate::files::{self, blocking};
use crate::lock::{self, Sharing};
use crate::saved::{self, Blob, Name, Paths, Saved};
use crate::stage::sources::Sources;

/// How many conflicts an error names.
pub(crate) const LISTED_CONFLICTS: usize = 20;

/// The lock and the journal of one checkout.
#[derive(Debug, Clone)]
pub(crate) struct Guard {
    pub(crate) lock: PathBuf,
    pub(crate) slot: Slot,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    Apply,
    Undo,
}

impl Guard {
    /// Locks the checkout, and first ends any apply that was cut short. Also gives what the
    /// operator should know of that.
    pub(crate) async fn lock(
        &self,
        sharing: Sharing,
        cancel: &CancellationToken,
    ) -> Result<(File, Vec<String>), Error> {
        let held = lock::take(&self.lock, sharing, cancel).await?;
        if !self.slot.is_in_use() {
            return Ok((held, Vec::new()));
        }
        drop(held);
        let held = lock::take(&self.lock, Sharing::Alone, cancel).await?;
        let slot = self.slot.clone();
        blocking(move || Ok((held, recover(&slot)?))).await
    }
}

/// One apply or undo.
pub(crate) struct Task {
    pub(crate) saved: Arc<Saved>,
    pub(crate) direction: Direction,
    /// The paths to apply, unless all that are left are meant.
    pub(crate) only: Option<Paths>,
    pub(crate) guard: Guard,
    /// Where the user finds the edits after a conflict.
    pub(crate) patch: PathBuf,
    /// The seal of the sources that it must result in, if it is to give only what was checked.
    pub(crate) seal: Option<String>,
    pub(crate) store: PathBuf,
}

/// What an apply would do to each path, a folder before what is in it.
pub(crate) type Writes = BTreeMap<Name, Write>;

#[derive(Debug)]
pub(crate) enum Write {
    Removal,
    Folder,
    Leaf { blob: Blob, mode: u32 },
}

/// What an apply would come to.
pub(crate) enum Preview {
    Fits(Writes),
    Conflicts(Conflicts),
}

/// Carries `task` out, and gives the files that it wrote or removed. With a seal that no longer holds,
/// it does nothing and gives `None`. Once it has the lock, it goes on if the future is dropped.
pub(crate) async fn run(task: Task, cancel: &CancellationToken) -> Result<Option<Paths>, Error> {
    let (held, _) = task.guard.lock(Sharing::Alone, cancel).await?;
    let applying = tokio::spawn(async move {
        let _held = held;
        match task.direction {
            Direction::Apply => apply(task).await,
            Direction::Undo => undo(task).await.map(Some),
        }
    });
    applying.await.map_err(|_| Cause::CutShort)?
}

async fn apply(
    Task { saved, only, guard, patch, seal, store, .. }: Task,
) -> Result<Option<Paths>, Error> {
    let taken = taken_paths(&saved)?;
    let paths = match only {
        Some(only) => only,
        None => paths_left(&saved).await?,
    };
    refuse_markers(&saved, Some(&paths))?;
    let intent = Intent::of_run(&saved.manifest, &paths);
    let plan = match make_plan(&saved, intent, Direction::Apply, Merging::ThreeWays).await? {
        Planned::Fits(plan) => plan,
        Planned::Conflicts(conflicts) => {
            return Err(Cause::Conflict { patch, words: words(&conflicts) }.into());
        }
    };
    if let Some(seal) = seal {
        let sources = Sources::read(&saved.manifest.checkout, saved.manifest.hash, &store);
        if sources.await?.seal(&writes_of(&plan)) != seal {
            return Ok(None);
        }
    }
    let written = plan.files();
    if written.is_empty() && saved.applies() > 0 && paths.is_subset(&taken) {
        return Ok(Some(written));
    }
    let sparse = sparse::among_the_new(&saved.manifest.checkout, &plan).await;
    blocking(move || {
        again::forget_lost(&saved, &plan)?;
        let paths = Some(paths).filter(|paths| *paths != saved.manifest.paths());
        let journal = journal(&saved, Purpose::Apply(saved.applies() + 1), plan);
        carry_out(&Journal { paths, sparse, ..journal }, &guard.slot).map(|()| Some(written))
    })
    .await
}

async fn undo(Task { saved, guard, .. }: Task) -> Result<Paths, Error> {
    let latest = applied_journals(&saved)?.pop().ok_or(Cause::NotApplied)?;
    let intent = Intent::reverse_of(&latest.plan);
    let plan = match make_plan(&saved, intent, Direction::Undo, Merging::ThreeWays).await? {
        Planned::Fits(plan) => plan,
        Planned::Conflicts(conflicts) => return Err(Cause::UndoConflict(words(&conflicts)).into()),
    };
    let (written, journal) = (plan.files(), journal(&saved, Purpose::Undo(saved.applies()), plan));
    blocking(move || carry_out(&journal, &guard.slot)).await?;
    sparse::leave_out(&saved.manifest.checkout, &latest.sparse).await;
    Ok(written)
}

fn journal(saved: &Saved, purpose: Purpose, plan: Plan) -> Journal {
    Journal {
        checkout: saved.manifest.checkout.clone(),
        edits: saved.folder.clone().into(),
        hash: saved.manifest.hash,
        purpose,
        nonce: fastrand::u32(..),
        plan,
        paths: None,
        place: saved.place.clone(),
        sparse: Vec::new(),
    }
}

/// Fails if an edit, or one among `paths`, still holds the markers of a conflict.
pub(crate) fn refuse_markers(saved: &Saved, paths: Option<&Paths>) -> Result<(), Error> {
    let marked =
        saved.manifest.unresolved.iter().filter(|it| paths.is_none_or(|paths| paths.contains(*it)));
    let marked = listing::quoted(marked.map(|path| &**path), LISTED_CONFLICTS, "\n");
    if marked.is_empty() { Ok(()) } else { Err(Cause::Unresolved(marked).into()) }
}

/// What an apply of `saved` would write now. The checkout is only read.
pub(crate) async fn preview(saved: &Arc<Saved>, how: Merging) -> Result<Writes, Error> {
    match preview_some(saved, None, how).await? {
        Preview::Fits(writes) => Ok(writes),
        Preview::Conflicts(conflicts) => {
            let patch = saved.home.join(saved::PATCH);
            Err(Cause::Conflict { patch, words: words(&conflicts) }.into())
        }
    }
}

/// The same for `only` some paths, or else for all that are left.
pub(crate) async fn preview_some(
    saved: &Arc<Saved>,
    only: Option<&Paths>,
    how: Merging,
) -> Result<Preview, Error> {
    let intent = match only {
        Some(only) => Intent::of_run(&saved.manifest, only),
        None => Intent::of_run(&saved.manifest, &paths_left(saved).await?),
    };
    Ok(match make_plan(saved, intent, Direction::Apply, how).await? {
        Planned::Fits(plan) => Preview::Fits(writes_of(&plan)),
        Planned::Conflicts(conflicts) => Preview::Conflicts(conflicts),
    })
}

/// The plan for the checkout as it is.
async fn make_plan(
    saved: &Arc<Saved>,
    intent: Intent,
    direction: Direction,
    how: Merging,
) -> Result<Planned, Error> {
    let (saved, disk) = (Arc::clone(saved), Disk::open(&saved.manifest.checkout, saved.blobs())?);
    let (found, mut intent, disk) =
        blocking(move || Ok((intent.observe(&disk)?, intent, disk))).await?;
    let mut doubts = Conflicts::new();
    if direction == Direction::Apply {
        for (path, base) in saved.manifest.prepared.iter().filter(|it| found.contains_key(it.0)) {
            intent.edits.entry(path.clone()).and_modify(|edit| edit.before = Some(base.clone()));
        }
        doubts = again::start_from_what_was_carried(&saved, &found, &mut intent, how).await?;
    }
    if how == Merging::Overwriting {
        for (path, edit) in &mut intent.edits {
            edit.before = found.get(path).and_then(Node::blob).cloned();
        }
    }
    let mut merged = merge::merge(&intent.edits, &intent.renames, &found, &disk.blobs, how).await?;
    // A conflict of the merge itself says more.
    doubts.retain(|(path, _)| !merged.conflicts.iter().any(|(known, _)| known == path));
    merged.conflicts.extend(doubts);
    if (direction, how) == (Direction::Apply, Merging::ThreeWays) {
        again::refuse_without_its_base(&saved, &found, &intent, &mut merged).await?;
    }
    blocking(move || {
        again::refuse_overtaken(&saved, direction, &intent, &mut merged)?;
        if direction == Direction::Apply {
            again::refuse_repeats(&saved, &found, &intent, &mut merged)?;
        }
        plan::plan(&intent, merged, &found, &disk)
    })
    .await
}

fn writes_of(plan: &Plan) -> Writes {
    let removals = plan.old.keys().map(|path| (path.clone(), Write::Removal));
    let new = plan.new.iter().map(|(path, node)| match node.blob() {
        Some(blob) => (path.clone(), Write::Leaf { blob: blob.clone(), mode: node.access.mode }),
        None => (path.clone(), Write::Folder),
    });
    removals.chain(new).collect()
}

/// The paths whose edits the applies of `saved` have taken, also where there was nothing to write.
pub(crate) fn taken_paths(saved: &Saved) -> Result<Paths, Error> {
    let journals = applied_journals(saved)?.into_iter();
    Ok(journals
        .flat_map(|journal| journal.paths.unwrap_or_else(|| saved.manifest.paths()))
        .collect())
}

/// The paths that no apply has taken, and those whose edits the user has discarded again. If all were
/// taken, it is all of them once more.
async fn paths_left(saved: &Saved) -> Result<Paths, Error> {
    let (manifest, blobs, taken) = (&saved.manifest, saved.blobs(), taken_paths(saved)?);
    let mut left = &manifest.paths() - &taken;
    if left.is_empty() {
        return Ok(manifest.paths());
    }
    for (path, edit) in manifest.edits.iter().filter(|(path, _)| taken.contains(*path)) {
        let is_there = collect::is_leaf(&manifest.checkout, path);
        let now = is_there.then(|| blobs.keep_file(&manifest.checkout.join(path))).transpose()?;
        let (before, after) = (edit.before.as_ref(), edit.after.as_ref());
        // In a conflict, the user has reworked the edit, and so has not discarded it.
        let again = three_way(before, now.as_ref(), after, &blobs, Merging::ThreeWays).await?;
        if matches!(again, Resolution::Becomes(with_it) if with_it != now) {
            left.insert(path.clone());
        }
    }
    Ok(manifest.with_both_ends(left))
}

/// The files and symlinks that the applies of `saved` have written or removed.
pub(crate) fn written_paths(saved: &Saved) -> Result<Paths, Error> {
    Ok(applied_journals(saved)?.iter().flat_map(|journal| journal.plan.files()).collect())
}

/// The ids of the contents that the applies of `saved` have taken out of the checkout.
pub(crate) fn replaced_contents(saved: &Saved) -> Result<Vec<String>, Error> {
    let replaced = applied_journals(saved)?.into_iter().flat_map(|it| it.plan.old.into_values());
    Ok(replaced.filter_map(|node| Some(node.blob()?.id.clone())).collect())
}

/// Those of the applies of `saved` that are not undone.
fn applied_journals(saved: &Saved) -> Result<Vec<Journal>, Error> {
    (1..=saved.applies()).map(|number| files::read_json(&saved.journal(number))).collect()
}

fn words(conflicts: &Conflicts) -> String {
    let lines = conflicts.iter().map(|(path, reason)| format!("{:?} {reason}", &**path));
    listing::bounded(lines, LISTED_CONFLICTS, "\n")
}

fn carry_out(journal: &Journal, slot: &Slot) -> Result<(), Error> {
    let transaction = Transaction::new(journal, slot)?;
    let attempted = transaction.attempt();
    let mut settled = Settled::default();
    // A second try costs little. Without it, the checkout would stay half applied until the user's
    // next command.
    let ended = transaction.settle(&mut settled).or_else(|_| transaction.settle(&mut settled));
    for note in &settled.notes {
        tracing::warn!("{note}");
    }
    let blobs = journal.blobs().folder;
    match (attempted, ended) {
        (_, Err(error)) if settled.committed => {
            tracing::warn!(%error, "the edits were applied; the next command removes the old files");
            Ok(())
        }
        (_, Ok(())) if settled.committed => Ok(()),
        (_, Err(failure)) => Err(Cause::HalfApplied { blobs, failure: Box::new(failure) }.into()),
        (attempted, Ok(())) => {
            let failure = Box::new(attempted.err().unwrap_or(Cause::CutShort.into()));
            Err(Cause::Reverted { failure, notes: settled.notes }.into())
        }
    }
}

/// Ends the apply that a dead host has left in `slot`, and says what became of it.
fn recover(slot: &Slot) -> Result<Vec<String>, Error> {
    let Some(phase) = slot.phase() else { return Ok(Vec::new()) };
    let journal: Journal = files::read_json(&slot.path(phase))?;
    let mut settled = Settled::default();
    Transaction::new(&journal, slot)?.settle(&mut settled).map_err(|failure| {
        Cause::HalfApplied { blobs: journal.blobs().folder, failure: Box::new(failure) }
    })?;

    let what = match journal.purpose {
        Purpose::Apply(_) => "apply",
        Purpose::Undo(_) => "undo",
    };
    let fate = if settled.committed { "completed" } else { "reverted" };
    let patch: &Path = &journal.edits.join(saved::PATCH);
    let mut notes = vec![format!(
        "an {what} was cut short, and is now {fate}; its edits are {}",
        patch.display()
    )];
    notes.extend(settled.notes);
    for note in &notes {
        tracing::warn!("{note}");
    }
    Ok(notes)
}
