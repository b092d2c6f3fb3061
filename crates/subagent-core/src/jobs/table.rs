//! The detached jobs, by id.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::{JobError, JobHandle, JobStatus};

const MAX_LABEL_BYTES: usize = 200;

/// The name of a detached job, such as `job-1`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobId(u64);

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "job-{}", self.0)
    }
}

impl FromStr for JobId {
    type Err = JobError;

    fn from_str(id: &str) -> Result<Self, JobError> {
        let number = id.trim().strip_prefix("job-").and_then(|number| number.parse().ok());
        number.map(Self).ok_or(JobError::Unknown)
    }
}

/// A detached job at one moment.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct JobInfo {
    /// Its name.
    pub id: JobId,
    /// What it was detached as.
    pub label: String,
    /// How far it is.
    pub status: JobStatus,
}

#[derive(Debug, Default)]
pub(super) struct Table {
    entries: BTreeMap<JobId, Entry>,
    last_id: u64,
}

#[derive(Debug)]
struct Entry {
    handle: Arc<JobHandle>,
    label: String,
    attention: Attention,
}

/// In the order in which results make room.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Attention {
    Read,
    Noticed,
    None,
}

impl Entry {
    fn is_finished(&self) -> bool {
        matches!(self.handle.status(), JobStatus::Finished(_))
    }

    fn info(&self, id: JobId) -> JobInfo {
        JobInfo { id, label: self.label.clone(), status: self.handle.status() }
    }
}

impl Table {
    pub(super) fn insert(
        &mut self,
        handle: JobHandle,
        label: &str,
        keep_finished: usize,
        number: Option<u64>,
    ) -> JobId {
        let finished = self.entries.iter().filter(|(_, entry)| entry.is_finished());
        let mut finished: Vec<_> = finished.map(|(&id, entry)| (entry.attention, id)).collect();
        finished.sort_unstable();
        for (_, id) in finished.iter().rev().skip(keep_finished) {
            self.entries.remove(id);
        }

        let free = number.map(JobId).filter(|id| !self.entries.contains_key(id));
        let id = free.unwrap_or(JobId(self.last_id.saturating_add(1)));
        self.last_id = self.last_id.max(id.0);
        let label = label[..label.floor_char_boundary(MAX_LABEL_BYTES)].to_owned();
        let entry = Entry { handle: Arc::new(handle), label, attention: Attention::None };
        self.entries.insert(id, entry);
        id
    }

    pub(super) fn list(&self) -> Vec<JobInfo> {
        self.entries.iter().map(|(&id, entry)| entry.info(id)).collect()
    }

    pub(super) fn info(&self, id: JobId) -> Result<JobInfo, JobError> {
        Ok(self.entry(id)?.info(id))
    }

    pub(super) fn handle(&self, id: JobId) -> Result<Arc<JobHandle>, JobError> {
        Ok(Arc::clone(&self.entry(id)?.handle))
    }

    pub(super) fn mark_read(&mut self, id: JobId) {
        self.entries.entry(id).and_modify(|entry| entry.attention = Attention::Read);
    }

    pub(super) fn take_notices(&mut self) -> Vec<JobInfo> {
        let mut notices = Vec::new();
        for (&id, entry) in &mut self.entries {
            if entry.attention == Attention::None && entry.is_finished() {
                entry.attention = Attention::Noticed;
                notices.push(entry.info(id));
            }
        }
        notices
    }

    fn entry(&self, id: JobId) -> Result<&Entry, JobError> {
        let existed = (1..=self.last_id).contains(&id.0);
        self.entries.get(&id).ok_or(if existed { JobError::Expired } else { JobError::Unknown })
    }
}
