//! The jobs that the parent has left running in this session, and which of them it has heard of.

use std::collections::BTreeMap;

use subagent_core::jobs::JobError;
use subagent_host::{Job, RunState};

#[derive(Default)]
pub(super) struct Background {
    jobs: BTreeMap<u64, Entry>,
    /// The highest number so far. A job without a record gets the next one.
    last: u64,
    /// How many jobs are being handed to their owners.
    pub(super) detaching: usize,
}

#[derive(Clone)]
pub(super) struct Entry {
    pub(super) job: Job,
    pub(super) label: String,
    attention: Attention,
}

/// What the parent knows of a job's end, in the order in which jobs make room.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Attention {
    Read,
    Told,
    None,
}

pub(super) fn is_over(job: &Job) -> bool {
    !matches!(job.state(), RunState::Running | RunState::Queued)
}

impl Background {
    /// Keeps `job` under its number, and makes room so that at most `finished` others are over.
    pub(super) fn insert(&mut self, job: Job, label: String, finished: usize) -> u64 {
        let over = self.jobs.iter().filter(|(_, entry)| is_over(&entry.job));
        let mut over: Vec<_> = over.map(|(&number, entry)| (entry.attention, number)).collect();
        over.sort_unstable();
        for (_, number) in over.iter().rev().skip(finished) {
            self.jobs.remove(number);
        }

        let free = job.number().filter(|number| !self.jobs.contains_key(number));
        let number = free.unwrap_or(self.last.saturating_add(1));
        self.last = self.last.max(number);
        self.jobs.insert(number, Entry { job, label, attention: Attention::None });
        number
    }

    pub(super) fn get(&self, number: u64) -> Result<Entry, JobError> {
        let existed = (1..=self.last).contains(&number);
        let missing = if existed { JobError::Expired } else { JobError::Unknown };
        self.jobs.get(&number).cloned().ok_or(missing)
    }

    pub(super) fn all(&self) -> Vec<(u64, Entry)> {
        self.jobs.iter().map(|(&number, entry)| (number, entry.clone())).collect()
    }

    pub(super) fn mark_read(&mut self, number: u64) {
        self.jobs.entry(number).and_modify(|entry| entry.attention = Attention::Read);
    }

    /// The jobs that have finished unread since this was last called.
    pub(super) fn take_newly_finished(&mut self) -> Vec<(u64, Entry)> {
        let mut finished = Vec::new();
        for (&number, entry) in &mut self.jobs {
            if entry.attention == Attention::None && is_over(&entry.job) {
                entry.attention = Attention::Told;
                finished.push((number, entry.clone()));
            }
        }
        finished
    }
}

impl Entry {
    /// A job of an earlier call, which its record names.
    pub(super) fn of_earlier(job: Job) -> Self {
        /// How much of its task names a call that has no description.
        const TITLE_CHARACTERS: usize = 60;

        let summary = job.summary();
        let label = summary.label.clone().unwrap_or_else(|| {
            let title: String = summary.title.chars().take(TITLE_CHARACTERS).collect();
            format!("{}: {title}", summary.tool.as_deref().unwrap_or_default())
        });
        Self { job, label, attention: Attention::Read }
    }
}
