//! The files of records: private, versioned, and replaced whole.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The version of every JSON file of a record.
const FORMAT_VERSION: u64 = 1;
/// How long to wait for a lock that others hold only for a few small writes.
const BRIEF_LOCK_LIMIT: Duration = Duration::from_secs(2);

pub(super) const SUMMARY: &str = "run.json";
pub(super) const REQUEST: &str = "request.json";
pub(super) const ENDING: &str = "result.json";
pub(super) const EVENTS: &str = "events.jsonl";
/// Locked by the run's owner for as long as that lives.
pub(super) const LOCK: &str = "lock";
/// Made by whoever wants the run to end.
pub(super) const STOP: &str = "stop";

/// Why a record cannot be written, read or acted on. It names paths, so it is for the operator.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RecordError {
    /// No run has that number.
    #[error("there is no run {0}")]
    NotFound(u64),
    /// A later version wrote it. It is left alone.
    #[error("{} is in format {version}, which needs a later version of subagent", path.display())]
    #[non_exhaustive]
    LaterFormat {
        /// The file.
        path: PathBuf,
        /// Its version.
        version: u64,
    },
    /// A file is damaged, or cannot be read or written.
    #[error("cannot use {}: {problem}", path.display())]
    #[non_exhaustive]
    Io {
        /// The file.
        path: PathBuf,
        /// What went wrong.
        problem: io::Error,
    },
    /// The run is not over.
    #[error("run {0} is still running")]
    Running(u64),
    /// The run cannot be replied to, for this reason.
    #[error("run {0} cannot be replied to: {1}")]
    NoReply(u64, String),
    /// The run's edits cannot be opened or removed.
    #[error(transparent)]
    Edits(#[from] subagent_worktree::Error),
    /// The run stands for several attempts, of which some are gone and the rest did not complete.
    #[error(
        "run {0} stands for several attempts, and none that is left has completed; \
         `subagent show {0} --json` has the id of its own edits"
    )]
    NoWinner(u64),
    /// The run's check cannot be run again, for this reason.
    #[error("the check of run {0} cannot be run again: {1}")]
    NoCheck(u64, String),
}

pub(super) trait At<T> {
    /// Names the path that an operation failed on.
    fn at(self, path: &Path) -> Result<T, RecordError>;
}

impl<T, E: Into<io::Error>> At<T> for Result<T, E> {
    fn at(self, path: &Path) -> Result<T, RecordError> {
        self.map_err(|problem| RecordError::Io { path: path.to_owned(), problem: problem.into() })
    }
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u64,
    #[serde(flatten)]
    content: T,
}

pub(super) fn private_folder() -> DirBuilder {
    let builder = DirBuilder::new();
    #[cfg(unix)]
    let builder = {
        let mut builder = builder;
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder
    };
    builder
}

/// Options that make a file, if it is missing, for its owner alone.
pub(super) fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.read(true).write(true).create(true);
    options
}

/// Replaces `path` in one step. Nothing waits for the disk, since no record is the only copy of work.
pub(super) fn replace(path: &Path, bytes: &[u8]) -> Result<(), RecordError> {
    let partial = path.with_extension("partial");
    let written =
        private_file().truncate(true).open(&partial).and_then(|mut file| file.write_all(bytes));
    written
        .and_then(|()| fs::rename(&partial, path))
        .inspect_err(|_| _ = fs::remove_file(&partial))
        .at(path)
}

pub(super) fn write_json(path: &Path, content: &impl Serialize) -> Result<(), RecordError> {
    let json = serde_json::to_vec_pretty(&Versioned { version: FORMAT_VERSION, content });
    replace(path, &json.at(path)?)
}

pub(super) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, RecordError> {
    let json = fs::read(path).at(path)?;
    let Versioned { version, content: () } = serde_json::from_slice(&json).at(path)?;
    if version != FORMAT_VERSION {
        return Err(RecordError::LaterFormat { path: path.to_owned(), version });
    }
    serde_json::from_slice(&json).at(path)
}

/// Takes a lock that others hold only for a moment.
pub(super) fn lock_briefly(path: &Path) -> Result<File, RecordError> {
    lock_within(path, BRIEF_LOCK_LIMIT)
}

pub(super) fn lock_within(path: &Path, limit: Duration) -> Result<File, RecordError> {
    let (file, began) = (private_file().open(path).at(path)?, Instant::now());
    loop {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) if began.elapsed() < limit => {
                std::thread::sleep(Duration::from_millis(1));
            }
            locked => return locked.map(|()| file).at(path),
        }
    }
}

/// Whether a process holds the lock at `path`.
pub(super) fn is_locked(path: &Path) -> bool {
    File::open(path)
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// A name for `bytes` that is the same in every version.
pub(super) fn stable_name(bytes: &[u8]) -> String {
    format!("{:016x}", siphasher::sip::SipHasher13::new().hash(bytes))
}

/// The bytes of the files directly in `folder`.
pub(super) fn size_of(folder: &Path) -> u64 {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.metadata().ok()).map(|file| file.len()).sum()
}

/// Milliseconds since 1970.
pub(super) fn now() -> u64 {
    milliseconds(SystemTime::now())
}

/// When a file was written, like [`now`].
pub(super) fn changed_at(path: &Path) -> u64 {
    path.metadata().and_then(|file| file.modified()).map_or_else(|_| now(), milliseconds)
}

fn milliseconds(time: SystemTime) -> u64 {
    let since = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    since.as_millis().try_into().unwrap_or(u64::MAX)
}
