//! Noticing that Codex waits for an index of sessions that nobody is building.
//!
//! One Codex at a time indexes old sessions, under a lock that lasts 15 minutes if it is killed.
//! Any other says on stderr that it waits, and exits after 30 seconds.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use subagent_core::child::Settings;
use subagent_core::{CancellationToken, Diagnostic, FailureClass};
use tokio::time::sleep;

use crate::failure::Stage;
use crate::home;

const WAITING: &[u8] = b"state db backfill is running at ";
const GAVE_UP: &str = "timed out waiting for state db backfill";
/// A live indexer writes to the database for each session. This much silence means there is none.
const SILENCE_LIMIT: Duration = Duration::from_secs(5);
const CAUSE: &str = "Codex's index of old sessions is locked by another Codex, which is still \
    building it or was stopped while it did. Such a lock ends after 15 minutes. Try again then, or \
    pass Codex the variable CODEX_SQLITE_HOME with an empty folder, where it will index anew";

/// Whether one Codex process has said that it waits for the lock.
#[derive(Debug, Clone, Default)]
pub(crate) struct IndexLock {
    awaited: CancellationToken,
}

impl IndexLock {
    /// Takes Codex's stderr chunk by chunk, and passes each on to `next`.
    pub(crate) fn scanner<F: FnMut(&[u8]) + Send>(
        &self,
        mut next: F,
    ) -> impl FnMut(&[u8]) + Send + use<F> {
        let awaited = self.awaited.clone();
        let mut window = Vec::new();
        move |chunk| {
            window.extend_from_slice(chunk);
            if memchr::memmem::find(&window, WAITING).is_some() {
                awaited.cancel();
            }
            window.drain(..window.len().saturating_sub(WAITING.len()));
            next(chunk);
        }
    }

    pub(crate) fn is_awaited(&self) -> bool {
        self.awaited.is_cancelled()
    }

    /// Runs `handshake`, but fails with the cause and the remedy if the lock keeps it from ending.
    pub(crate) async fn guard(
        self,
        settings: Settings,
        handshake: impl Future<Output = Result<(), Diagnostic>>,
    ) -> Result<(), Diagnostic> {
        let locked = || Stage::Initialize.unknown(CAUSE).with_class(FailureClass::Transient);
        let gave_up = |cause: &str| cause.contains(&settings.mask(GAVE_UP));
        tokio::select! {
            biased;
            outcome = handshake => match outcome {
                Err(failure) if failure.operator_cause().is_some_and(gave_up) => Err(locked()),
                outcome => outcome,
            },
            () = self.abandoned(&settings) => Err(locked()),
        }
    }

    /// Resolves once Codex waits for the lock and nothing writes to the database. If that cannot
    /// be seen it never resolves, which leaves Codex's own limit.
    async fn abandoned(&self, settings: &Settings) {
        self.awaited.cancelled().await;
        let Some(folder) = database_folder(settings) else { return std::future::pending().await };
        loop {
            let before = last_write(&folder);
            sleep(SILENCE_LIMIT).await;
            if before.is_some() && last_write(&folder) == before {
                return;
            }
        }
    }
}

/// Where the database is, unless the user has moved it.
fn database_folder(settings: &Settings) -> Option<PathBuf> {
    let moved = settings.var("CODEX_SQLITE_HOME").is_some()
        || home::config_mentions(settings, "sqlite_home");
    if moved { None } else { home::codex_home(settings) }
}

/// When the write-ahead log of a state database in `folder` last changed.
fn last_write(folder: &Path) -> Option<SystemTime> {
    let is_log = |name: &str| name.starts_with("state_") && name.ends_with(".sqlite-wal");
    let files = fs::read_dir(folder).ok()?.flatten();
    let logs = files.filter(|file| file.file_name().to_str().is_some_and(is_log));
    logs.filter_map(|log| log.metadata().ok()?.modified().ok()).max()
}
