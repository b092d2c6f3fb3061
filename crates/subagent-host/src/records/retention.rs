//! Removing old records, and never the only copy of anyone's work.

use std::fs;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use subagent_core::CancellationToken;

use super::disk::{self, At, RecordError};
use super::{Record, Records, RunState, newest_first};

const TALLY: &str = "tally.json";

/// How long records are kept. Those with work that is nowhere else stay until they are removed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Retention {
    /// The age at which a record goes. The default is 30 days.
    pub max_age: Duration,
    /// The total size past which the oldest go. The default is 1,000 MB.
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

impl Records {
    /// Adds up what is on the disk, which takes a look at every file.
    pub fn footprint(&self) -> Footprint {
        let numbers = self.numbers();
        let bytes = numbers.iter().map(|&run| disk::size_of(&self.folder_of(run))).sum();
        Footprint { runs: numbers.len(), bytes, edit_bytes: self.store.size() }
    }

    /// Counts the record `newest`, and removes others if a limit is passed. That is done on a thread
    /// of its own, since it waits for locks and for the disk. Dropping the future ends it soon.
    pub(super) async fn tidy(self, newest: u64) {
        let stop = CancellationToken::new();
        let _stop_if_dropped = stop.clone().drop_guard();
        let tidying = tokio::task::spawn_blocking(move || {
            if !self.count(newest)? {
                return Ok(());
            }
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.at(&self.folder)?.block_on(self.sweep(newest, &stop))
        });
        if let Ok(Err(error)) = tidying.await {
            tracing::debug!(%error, "old records were not removed");
        }
    }

    /// Adds the size of a record to the tally, and says whether a sweep is due.
    fn count(&self, run: u64) -> Result<bool, RecordError> {
        let path = self.folder.join(TALLY);
        let _alone = self.lock()?;
        let mut tally: Tally = disk::read_json(&path).unwrap_or_default();
        tally.bytes += disk::size_of(&self.folder_of(run));
        disk::write_json(&path, &tally)?;
        // Sweeps only when the oldest record is 1/30 past `max_age`, so that most runs skip the sweep.
        let max_age = self.max_age();
        let is_old =
            disk::now().saturating_sub(tally.oldest) > max_age.saturating_add(max_age / 30);
        Ok(is_old || tally.bytes > self.retention.max_bytes)
    }

    /// In milliseconds.
    fn max_age(&self) -> u64 {
        u64::try_from(self.retention.max_age.as_millis()).unwrap_or(u64::MAX)
    }

    /// Removes the records before `newest` that are past a limit, unless another process is at it.
    async fn sweep(&self, newest: u64, stop: &CancellationToken) -> Result<(), RecordError> {
        let sweeping = self.folder.join("sweeping");
        let sweeping = disk::private_file().open(&sweeping).at(&sweeping)?;
        if sweeping.try_lock().is_err() {
            return Ok(());
        }

        let (max_age, max_bytes) = (self.max_age(), self.retention.max_bytes);
        let mut tally = Tally { bytes: 0, oldest: disk::now() };
        let mut is_full = false;
        for record in self.list(None).flatten() {
            if stop.is_cancelled() {
                return Ok(());
            }
            let Some(bytes) = expendable_bytes(&record).await else { continue };
            let began = record.summary().started_at;
            // A tenth below the limit, so that the next run need not sweep again.
            is_full |= tally.bytes + bytes > max_bytes - max_bytes / 10;
            if record.summary().run < newest
                && (is_full || disk::now().saturating_sub(began) > max_age)
            {
                record.remove().await?;
            } else {
                tally = Tally { bytes: tally.bytes + bytes, oldest: tally.oldest.min(began) };
            }
        }
        let _alone = self.lock()?;
        self.compact_indexes()?;
        disk::write_json(&self.folder.join(TALLY), &tally)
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
    if record.state() == RunState::Running || record.summary().copy.is_some() {
        return None;
    }
    let own = disk::size_of(&record.folder);
    match record.collect_edits().await.ok()? {
        Some(changes) if changes.is_expendable().await => Some(own + changes.size()),
        Some(_) => None,
        None => Some(own),
    }
}
