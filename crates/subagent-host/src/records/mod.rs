//! Runs that outlive their caller: a folder of plain files for each.
//!
//! There is no daemon, and no process id is trusted. A live run holds a file lock, so a record that
//! is not over and whose lock is free is lost.

mod asked;
mod conversations;
mod disk;
mod event_log;
mod inbox;
mod masks;
mod record;
mod recording;
mod reply;
mod retention;
mod summary;
mod usage;
mod waiting;

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use subagent_core::Workspace;
use subagent_worktree::Store;

use self::disk::At;
pub use self::disk::RecordError;
pub(crate) use self::inbox::Message;
pub use self::inbox::NotTaken;
pub(crate) use self::record::POLL_INTERVAL;
pub use self::record::Record;
pub(crate) use self::recording::MAX_WARNINGS;
pub use self::recording::Recording;
pub use self::retention::{Footprint, Retention};
pub(crate) use self::summary::NewRun;
pub use self::summary::{RunState, Summary};
pub use self::usage::UsageTotal;
pub use self::waiting::Waiting;

/// The category of a run whose owner was killed.
pub(crate) const LOST: &str = "lost";

/// The records of one user, beside the store of their edits. Any number of processes can share them.
#[derive(Debug, Clone)]
pub struct Records {
    store: Store,
    folder: PathBuf,
    retention: Retention,
}

impl Records {
    /// The records in `store`'s folder, which are made when first needed.
    pub fn new(store: Store, retention: Retention) -> Self {
        Self { folder: store.path().join("runs"), store, retention }
    }

    /// Where the runs' edits are.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// The folder of the records, without links, if there is one yet.
    pub(crate) fn real_folder(&self) -> Option<PathBuf> {
        Workspace::open(&self.folder).ok().map(|folder| folder.path().to_owned())
    }

    /// Makes that folder ahead of the first run.
    pub(crate) fn make_folder(&self) {
        _ = disk::private_folder().recursive(true).create(&self.folder);
    }

    pub(crate) fn retention(&self) -> Retention {
        self.retention
    }

    /// The run of that number.
    ///
    /// # Errors
    ///
    /// If there is none, or its record is damaged or of a later version.
    pub fn open(&self, run: u64) -> Result<Record, RecordError> {
        Record::open(self.clone(), run)
    }

    /// The runs in `workspace` and the rest of its git checkout, or all runs, newest first. Each is read only when it is
    /// reached, and one that cannot be read is an error in its place.
    pub fn list(
        &self,
        workspace: Option<&Workspace>,
    ) -> impl Iterator<Item = Result<Record, RecordError>> + use<'_> {
        let numbers: Box<dyn Iterator<Item = u64> + Send> = match workspace {
            Some(workspace) => {
                Box::new(newest_first(fs::read(self.index_of(workspace)).unwrap_or_default()))
            }
            None => Box::new(self.numbers().into_iter().rev()),
        };
        numbers
            .map(|run| self.open(run))
            .filter(|record| !matches!(record, Err(RecordError::NotFound(_))))
    }

    /// The numbers of all records, in order.
    fn numbers(&self) -> Vec<u64> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let mut numbers: Vec<u64> =
            entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
        numbers.sort_unstable();
        numbers
    }

    fn folder_of(&self, run: u64) -> PathBuf {
        self.folder.join(run.to_string())
    }

    /// The file with the numbers of a workspace's runs, one a line. A git checkout has one for all its folders.
    fn index_of(&self, workspace: &Workspace) -> PathBuf {
        let workspace = workspace.checkout().unwrap_or(workspace.path());
        self.folder
            .join("workspaces")
            .join(disk::stable_name(workspace.as_os_str().as_encoded_bytes()))
    }

    /// Takes the next number, and makes its folder. The counter outlives every record.
    fn allocate(&self, workspace: &Workspace) -> Result<u64, RecordError> {
        let index = self.index_of(workspace);
        let indexes = index.parent().unwrap_or(&self.folder);
        disk::private_folder().recursive(true).create(indexes).at(indexes)?;
        let _alone = self.lock()?;

        let counter = self.folder.join("last");
        let last =
            fs::read_to_string(&counter).ok().and_then(|text| text.trim().parse::<u64>().ok());
        let run = match last.and_then(|last| last.checked_add(1)) {
            Some(next) if !self.folder_of(next).exists() => next,
            _ => self.numbers().last().map_or(1, |last| last.saturating_add(1)),
        };
        // Written in place, because a rename over the file would wait for the disk.
        let counting = disk::private_file().open(&counter);
        counting
            .and_then(|mut file| {
                let line = format!("{run}\n");
                file.write_all(line.as_bytes())?;
                file.set_len(line.len() as u64)
            })
            .at(&counter)?;
        disk::private_folder().create(self.folder_of(run)).at(&self.folder_of(run))?;
        // A full disk may have cut the previous entry short, and this one must not be joined to it.
        let listing = disk::private_file().append(true).open(&index);
        listing.and_then(|mut file| file.write_all(format!("\n{run}.").as_bytes())).at(&index)?;
        Ok(run)
    }

    /// The lock for the counter, the indexes and the sum of sizes.
    fn lock(&self) -> Result<fs::File, RecordError> {
        disk::lock_briefly(&self.folder.join(disk::LOCK))
    }
}

/// The numbers of an index from its end. Each whole one ends in a dot.
fn newest_first(mut index: Vec<u8>) -> impl Iterator<Item = u64> {
    std::iter::from_fn(move || {
        loop {
            let start = index.iter().rposition(|&byte| byte == b'\n')?;
            let line = index.split_off(start);
            if let Some(run) = str::from_utf8(&line)
                .ok()
                .and_then(|line| line.trim().strip_suffix('.')?.parse().ok())
            {
                return Some(run);
            }
        }
    })
}
