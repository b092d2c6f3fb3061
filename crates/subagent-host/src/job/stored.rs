//! A job that is known only by its records: another process has it, or it is over.

use futures_util::{Stream, StreamExt, stream};
use subagent_core::StopReason;

use super::events::JobEvent;
use crate::choice::{Finish, choose};
use crate::ending::Ending;
use crate::records::{POLL_INTERVAL, Record, RecordError, Records, RunState, Summary};
use crate::secrets::Secrets;

#[derive(Clone)]
pub(crate) struct Stored {
    /// One for each attempt, as it was when the job was opened. There is at least one.
    pub(super) attempts: Vec<Record>,
    /// The values that its records can be given back.
    pub(super) known: Secrets,
    /// What its starter was warned of, which is in no record.
    pub(super) warnings: Vec<String>,
}

impl Stored {
    /// The job of `record`. The first of several attempts stands for all that are still recorded.
    pub(crate) fn open(
        records: &Records,
        record: Record,
        known: Secrets,
        warnings: Vec<String>,
    ) -> Self {
        let others = match &record.summary().attempts[..] {
            [first, others @ ..] if *first == record.summary().run => others.to_vec(),
            _ => Vec::new(),
        };
        let others = others.into_iter().filter_map(|run| records.open(run).ok());
        Self { attempts: std::iter::once(record).chain(others).collect(), known, warnings }
    }

    /// Its records as they are now.
    pub(super) fn now(&self) -> Result<Vec<Record>, RecordError> {
        self.attempts.iter().map(Record::refreshed).collect()
    }

    /// That of a live attempt, or else of the one that it reports. A job that has lost a record is lost.
    pub(super) fn run_state(&self) -> RunState {
        let records = self.now().unwrap_or_default();
        let states: Vec<_> = records.iter().map(Record::state).collect();
        if states.contains(&RunState::Running) {
            return RunState::Running;
        }
        let finishes = records.iter().zip(&states);
        let finishes = finishes.map(|(record, &state)| Finish::recorded(state, record.summary()));
        let winner = records.iter().position(|record| record.summary().has_won);
        states.get(choose(finishes, winner)).copied().unwrap_or(RunState::Lost)
    }

    /// Its records once all are over.
    pub(super) async fn wait(&self) -> Result<Vec<Record>, RecordError> {
        let mut ended = Vec::new();
        for record in self.now()? {
            ended.push(record.wait().await?);
        }
        Ok(ended)
    }

    /// Waits for its end. Gives that, and the record of the attempt that it reports.
    pub(super) async fn end(&self) -> Result<(Ending, Record), RecordError> {
        let mut records = self.wait().await?;
        let mut endings = Vec::new();
        for record in &records {
            let ending = record.ending_knowing(Some(&self.known)).await?;
            endings.push(Ending { run: Some(record.summary().run), ..ending });
        }
        let winner = records.iter().position(|record| record.summary().has_won);
        let chosen = choose(&endings, winner);
        Ok((Ending::of_attempts(endings, chosen), records.swap_remove(chosen)))
    }

    /// The record of the attempt that it reports, once it is over.
    pub(super) async fn chosen(&self) -> Result<Record, RecordError> {
        let first = self.attempts[0].refreshed()?;
        let Summary { run, attempts, .. } = first.summary();
        if attempts.first() != Some(run) {
            return Ok(first);
        }
        let chosen = self.end().await?.1;
        let has_completed = chosen.state() == RunState::Ended(StopReason::Completed);
        // Whoever names the job means its winner, and must not get a loser in its place.
        if self.attempts.len() < attempts.len() && !has_completed {
            return Err(RecordError::NoWinner(*run));
        }
        Ok(chosen)
    }

    pub(super) fn all_warnings(&self) -> Vec<String> {
        let mut warnings = self.warnings.clone();
        for record in self.now().into_iter().flatten() {
            for warning in &record.summary().warnings {
                if !warnings.contains(warning) {
                    warnings.push(warning.clone());
                }
            }
        }
        warnings
    }

    /// All that is recorded, and then what comes, until it is over.
    pub(super) fn events(&self) -> impl Stream<Item = JobEvent> + Send + use<> {
        let offsets = vec![0; self.attempts.len()];
        let reader = Reader { job: self.clone(), offsets, warnings: Vec::new(), is_done: false };
        stream::unfold(reader, async |mut reader| {
            Some((stream::iter(reader.next().await?), reader))
        })
        .flatten()
    }
}

struct Reader {
    job: Stored,
    /// How far each attempt's events are read.
    offsets: Vec<u64>,
    /// Those that were given.
    warnings: Vec<String>,
    is_done: bool,
}

impl Reader {
    /// What is new, once there is anything.
    async fn next(&mut self) -> Option<Vec<JobEvent>> {
        while !self.is_done {
            // Whether the job is over is read before its events. In the other order, its last
            // events could be missed.
            self.is_done = self.job.run_state() != RunState::Running;
            let mut warnings = self.job.all_warnings();
            warnings.retain(|warning| !self.warnings.contains(warning));
            self.warnings.extend_from_slice(&warnings);

            let mut new: Vec<_> = warnings.into_iter().map(JobEvent::Warning).collect();
            for (index, record) in self.job.attempts.iter().enumerate() {
                let attempt = (self.offsets.len() > 1).then_some(index + 1);
                let events = record.events(&mut self.offsets[index]).into_iter();
                new.extend(events.map(|event| JobEvent::Agent { attempt, event }));
            }
            new.extend(self.is_done.then_some(JobEvent::Answered));
            if !new.is_empty() {
                return Some(new);
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        None
    }
}
