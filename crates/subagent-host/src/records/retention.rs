//! Removing old records, and never the only copy of anyone's work.

use std::collections::HashSet;
use std::fs;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use subagent_core::CancellationToken;

use super::disk::{self, At, RecordError};
use super::{Record, Records, RunState, Summary, newest_first};

/// How long a host that closes waits for a sweep to end its step, so that no git of that is left.
const CLOSING_LIMIT: Duration = Duration::from_secs(2);
const TALLY: &str = "tally.json";

/// How long records are kept. Those with work that is nowhere else stay until they are removed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Retention {
    /// The age at which a record goes. The default is 30 days.
    pub max_age: Duration,
    /// The total size, with kept copies, past which the oldest go. The default is 1,000 MB.
    pub max_bytes: u64,
}

impl Default for Retention {
    fn default() -> Self {
        Self { max_age: Duration::from_hours(30 * 24), max_bytes: 1_000_000_000 }
    }
}

/// What records take on the disk.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Footprint {
    /// How many records there are.
    pub runs: usize,
    /// Their bytes, without edits.
    pub bytes: u64,
    /// The bytes of all edits, patches and copies, recorded or not.
    pub edit_bytes: u64,
}

/// What is known of the records that could go, so that a run need not look at them all.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Tally {
    bytes: u64,
    /// When the oldest began.
    oldest: u64,
}

/// The room that a sweep gives out, to the newest first.
struct Room {
    tally: Tally,
    is_full: bool,
    /// The age at which a record is removed, in milliseconds.
    max_age: u64,
    max_bytes: u64,
    /// This run and all later ones stay in any case.
    newest: u64,
}

impl Room {
    fn new(max_age: u64, max_bytes: u64, newest: u64) -> Self {
        // A tenth below the limit, so that the next run need not sweep again.
        let max_bytes = max_bytes - max_bytes / 10;
        Self {
            tally: Tally { bytes: 0, oldest: disk::now() },
            is_full: false,
            max_age,
            max_bytes,
            newest,
        }
    }

    /// Whether `bytes` that belong to `run` may stay. If so, they are counted.
    fn admits(&mut self, run: &Summary, bytes: u64) -> bool {
        self.is_full |= self.tally.bytes + bytes > self.max_bytes;
        let is_old = disk::now().saturating_sub(run.started_at) > self.max_age;
        let stays = run.run >= self.newest || !(self.is_full || is_old);
        if stays {
            self.tally.bytes += bytes;
            self.tally.oldest = self.tally.oldest.min(run.started_at);
        }
        stays
    }
}

impl Records {
    /// Adds up what is on the disk, which takes a look at every file.
    pub fn footprint(&self) -> Footprint {
        let numbers = self.numbers();
        let bytes = numbers.iter().map(|&run| disk::size_of(&self.folder_of(run))).sum();
        Footprint { runs: numbers.len(), bytes, edit_bytes: self.store.size() }
    }

    /// Counts the record `newest`, and removes others if a limit is passed. That is done on a thread
    /// of its own, since it waits for locks and for the disk. Dropping the future ends it soon,
    /// and so does `closing`.
    pub(super) async fn tidy(self, newest: u64, closing: CancellationToken) {
        if closing.is_cancelled() {
            return;
        }
        let stop = closing.child_token();
        let _stop_if_dropped = stop.clone().drop_guard();
        let tidying = tokio::task::spawn_blocking(move || {
            if !self.count(newest)? {
                return Ok(());
            }
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.at(&self.folder)?.block_on(self.sweep(newest, &stop))
        });
        let given_up = async {
            closing.cancelled().await;
            tokio::time::sleep(CLOSING_LIMIT).await;
        };
        let tidied = tokio::select! {
            tidied = tidying => tidied,
            () = given_up => return,
        };
        if let Ok(Err(error)) = tidied {
            tracing::debug!(%error, "old records were not removed");
        }
    }

    /// Adds the size of a record and of its kept copy to the tally, and says whether a sweep is due.
    fn count(&self, run: u64) -> Result<bool, RecordError> {
        let path = self.folder.join(TALLY);
        let copy = self.open(run).ok().and_then(|record| record.summary().copy.clone());
        let copy_bytes = copy.map_or(0, |id| self.store.size_of_copy(&id));
        let _alone = self.lock()?;
        let mut tally: Tally = disk::read_json(&path).unwrap_or_default();
        tally.bytes += disk::size_of(&self.folder_of(run)) + copy_bytes;
        disk::write_json(&path, &tally)?;
        // Sweeps only when the oldest record is 1/30 past `max_age`, so that most runs skip the sweep.
        let max_age = self.max_age();
        let is_old =
            disk::now().saturating_sub(tally.oldest) > max_age.saturating_add(max_age / 30);
        Ok(is_old || tally.bytes > self.retention.max_bytes)
    }

    /// The age at which a record is removed, in milliseconds.
    fn max_age(&self) -> u64 {
        u64::try_from(self.retention.max_age.as_millis()).unwrap_or(u64::MAX)
    }

    /// Removes the records and drops the copies before `newest` that are past a limit, unless another
    /// process is at it.
    async fn sweep(&self, newest: u64, stop: &CancellationToken) -> Result<(), RecordError> {
        let sweeping = self.folder.join("sweeping");
        let sweeping = disk::private_file().open(&sweeping).at(&sweeping)?;
        if sweeping.try_lock().is_err() {
            return Ok(());
        }

        let mut room = Room::new(self.max_age(), self.retention.max_bytes, newest);
        let mut with_a_copy = Vec::new();
        for record in self.list(None).flatten() {
            if stop.is_cancelled() {
                return Ok(());
            }
            if record.summary().copy.is_some() {
                with_a_copy.push(record.summary().clone());
            } else if let Some(bytes) = expendable_bytes(&record).await
                && !room.admits(record.summary(), bytes)
            {
                record.remove().await?;
            }
        }
        // Copies get only the room that records leave, since a reply can make them again.
        let mut seen = HashSet::new();
        for latest in &with_a_copy {
            let Some(id) = latest.copy.as_ref().filter(|&id| seen.insert(id)) else { continue };
            if stop.is_cancelled() {
                return Ok(());
            }
            if self.store.is_only_a_cache(id).await
                && !room.admits(latest, self.store.size_of_copy(id))
            {
                self.store.drop_copy(id).await?;
            }
        }
        let _alone = self.lock()?;
        self.compact_indexes()?;
        disk::write_json(&self.folder.join(TALLY), &room.tally)
    }

    /// Takes the runs that are gone out of the workspaces' indexes.
    fn compact_indexes(&self) -> Result<(), RecordError> {
        for entry in fs::read_dir(self.folder.join("workspaces")).into_iter().flatten().flatten() {
            let path = entry.path();
            let mut runs: Vec<_> = newest_first(fs::read(&path).at(&path)?).collect();
            let listed = runs.len();
            runs.retain(|&run| self.folder_of(run).exists());
            if runs.is_empty() {
                fs::remove_file(&path).at(&path)?;
            } else if runs.len() < listed {
                disk::replace(
                    &path,
                    runs.iter().rev().map(|run| format!("\n{run}.")).collect::<String>().as_bytes(),
                )?;
            }
        }
        Ok(())
    }
}

/// What removing `record` would free, unless it is live or holds work that is nowhere else.
async fn expendable_bytes(record: &Record) -> Option<u64> {
    if record.state() == RunState::Running {
        return None;
    }
    let own = disk::size_of(&record.folder);
    match record.collect_edits().await.ok()? {
        Some(changes) if changes.is_expendable().await => Some(own + changes.size()),
        Some(_) => None,
        None => Some(own),
    }
}
