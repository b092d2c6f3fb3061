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
mod swap;

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use subagent_core::CancellationToken;

use self::disk::{Disk, Node, Nodes};
use self::journal::{Journal, Plan, Purpose};
pub(crate) use self::journal::{Slot, checkout_of};
use self::plan::{Intent, Planned};
use self::swap::{Settled, Transaction};
use crate::error::{Cause, Error};
use crate::files::{self, blocking};
use crate::lock::{self, Sharing};
use crate::saved::{self, Blob, Name, Saved};
use crate::stage::sources::Sources;

/// How many conflicts an error names.
const LISTED_CONFLICTS: usize = 20;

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

/// What becomes of a file that the user has changed too.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Merging {
    ThreeWays,
    Overwriting,
}

/// Carries `task` out, and says whether it has: with a seal that no longer holds, nothing is written.
/// Once it has the lock, it goes on if the future is dropped.
pub(crate) async fn run(task: Task, cancel: &CancellationToken) -> Result<bool, Error> {
    let Task { saved, direction, guard, patch, seal, store } = task;
    let (held, _) = guard.lock(Sharing::Alone, cancel).await?;
    let applying = tokio::spawn(async move {
        let (plan, found) = make_plan(&saved, direction, Merging::ThreeWays, patch).await?;
        if let Some(seal) = seal {
            let sources = Sources::read(&saved.manifest.checkout, saved.manifest.hash, &store);
            if sources.await?.seal(&writes_of(&plan)) != seal {
                return Ok(false);
            }
        }
        blocking(move || {
            let _held = held;
            let purpose = match direction {
                // The same edits were made meanwhile.
                Direction::Apply
                    if plan.old.is_empty() && plan.new.is_empty() && saved.applies() > 0 =>
                {
                    return Ok(true);
                }
                Direction::Apply => {
                    again::forget_lost(&saved, &found, &plan)?;
                    Purpose::Apply(saved.applies() + 1)
                }
                Direction::Undo => Purpose::Undo(saved.applies()),
            };
            let journal = Journal {
                checkout: saved.manifest.checkout.clone(),
                edits: saved.folder.clone().into(),
                hash: saved.manifest.hash,
                purpose,
                nonce: fastrand::u32(..),
                plan,
            };
            carry_out(&journal, &guard.slot).map(|()| true)
        })
        .await
    });
    applying.await.map_err(|_| Cause::CutShort)?
}

/// What an apply of `saved` would write now. The checkout is only read.
pub(crate) async fn preview(saved: &Arc<Saved>, how: Merging) -> Result<Writes, Error> {
    let patch = saved.folder.join(saved::PATCH);
    Ok(writes_of(&make_plan(saved, Direction::Apply, how, patch).await?.0))
}

/// The plan for the checkout as it is, and what was found there.
async fn make_plan(
    saved: &Arc<Saved>,
    direction: Direction,
    how: Merging,
    patch: PathBuf,
) -> Result<(Plan, Nodes), Error> {
    let (saved, intent) = (Arc::clone(saved), intent(saved, direction)?);
    let disk = Disk::open(&saved.manifest.checkout, saved.blobs())?;
    let (found, mut intent, disk) =
        blocking(move || Ok((intent.observe(&disk)?, intent, disk))).await?;
    if direction == Direction::Apply {
        again::start_over(&saved, &found, &mut intent);
        again::skip_undone(&saved, &found, &mut intent)?;
    }
    if how == Merging::Overwriting {
        for (path, edit) in &mut intent.edits {
            edit.before = found.get(path).and_then(Node::blob).cloned();
        }
    }
    let mut merged = merge::merge(&intent.edits, &intent.renames, &found, &disk.blobs).await?;
    blocking(move || {
        again::refuse_overtaken(&saved, direction, &intent, &mut merged)?;
        if direction == Direction::Apply {
            again::refuse_repeats(&saved, &found, &intent, &mut merged)?;
        }
        match plan::plan(&intent, merged, &found, &disk)? {
            Planned::Fits(plan) => Ok((plan, found)),
            Planned::Conflicts(lines) => Err(conflict(direction, patch, &lines)),
        }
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

fn intent(saved: &Saved, direction: Direction) -> Result<Intent, Error> {
    match (direction, saved.applies()) {
        (Direction::Apply, _) => Ok(Intent::of_run(&saved.remaining()?)),
        (Direction::Undo, 0) => Err(Cause::NotApplied.into()),
        (Direction::Undo, latest) => {
            let journal: Journal =
                files::read_json(&saved::applied_journal(&saved.folder, latest))?;
            Ok(Intent::reverse_of(&journal.plan))
        }
    }
}

/// The ids of the contents that the applies of `saved` have taken out of the checkout.
pub(crate) fn replaced_contents(saved: &Saved) -> Result<Vec<String>, Error> {
    let replaced = applied_plans(saved)?.into_iter().flat_map(|plan| plan.old.into_values());
    Ok(replaced.filter_map(|node| Some(node.blob()?.id.clone())).collect())
}

/// The files and symlinks that the applies of `saved` have written or removed.
pub(crate) fn touched_files(saved: &Saved) -> Result<Vec<Name>, Error> {
    let nodes = applied_plans(saved)?.into_iter().flat_map(|plan| [plan.old, plan.new]).flatten();
    Ok(nodes.filter(|(_, node)| node.blob().is_some()).map(|(path, _)| path).collect())
}

/// What each apply of `saved` has done that is not undone.
fn applied_plans(saved: &Saved) -> Result<Vec<Plan>, Error> {
    let journals =
        (1..=saved.applies()).map(|number| saved::applied_journal(&saved.folder, number));
    journals.map(|path| Ok(files::read_json::<Journal>(&path)?.plan)).collect()
}

fn conflict(direction: Direction, patch: PathBuf, lines: &[String]) -> Error {
    let mut words = lines[..lines.len().min(LISTED_CONFLICTS)].join("\n");
    if lines.len() > LISTED_CONFLICTS {
        words += &format!("\nand {} more", lines.len() - LISTED_CONFLICTS);
    }
    match direction {
        Direction::Apply => Cause::Conflict { patch, words }.into(),
        Direction::Undo => Cause::UndoConflict(words).into(),
    }
}

fn carry_out(journal: &Journal, slot: &Slot) -> Result<(), Error> {
    let transaction = Transaction::new(journal, slot)?;
    let attempted = transaction.attempt();
    let mut settled = Settled::default();
    // A second try costs little, and spares the user a checkout that waits for the next command.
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
