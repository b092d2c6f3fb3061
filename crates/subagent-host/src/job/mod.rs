//! One handle on a delegation, whether it runs in this process, runs in another, or is over.

mod edits;
mod events;
mod fix;
mod live;
mod reply;
mod stored;
mod talk;

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use subagent_core::{StoredResult, Workspace};
use tokio::time::timeout;
use tokio_util::sync::DropGuard;

pub use self::events::{JobEvent, JobEvents};
pub(crate) use self::live::{End, Live, State};
pub(crate) use self::stored::Stored;
use crate::ending::Ending;
use crate::error::{HostError, refuse};
use crate::options::Options;
use crate::records::{Record, RecordError, Records, RunState, Summary};
use crate::secrets::Secrets;
use crate::setup::Setup;

/// How long to wait for the teardown of a job that has answered. Its caller may well be back by then.
const TEARDOWN_LIMIT: Duration = Duration::from_secs(50);
/// How long a job may take to end once it was asked to, its teardown and edits included.
const STOP_LIMIT: Duration = Duration::from_secs(120);

/// A delegation with all its attempts, from a [`Host`](crate::Host).
///
/// Clones are handles on the same job. Dropping them leaves it running for as long as its host
/// lives; once the host and all its jobs are dropped, what runs in this process is killed.
#[derive(Clone)]
pub struct Job {
    place: Place,
    records: Option<Records>,
}

#[derive(Clone)]
enum Place {
    Here { live: Arc<Live>, _host: Arc<DropGuard> },
    Stored(Arc<Stored>),
}

impl Job {
    pub(crate) fn here(live: Arc<Live>, host: Arc<DropGuard>, records: Option<Records>) -> Self {
        Self { place: Place::Here { live, _host: host }, records }
    }

    pub(crate) fn stored(stored: Stored, records: Records) -> Self {
        Self { place: Place::Stored(Arc::new(stored)), records: Some(records) }
    }

    pub(crate) fn live(&self) -> Option<&Live> {
        match &self.place {
            Place::Here { live, .. } => Some(live),
            Place::Stored(_) => None,
        }
    }

    /// Its number for [`Host::job`](crate::Host::job), if it is recorded. With several attempts that
    /// is the number of the first, which then stands for whichever is chosen.
    pub fn number(&self) -> Option<u64> {
        match &self.place {
            Place::Here { live, .. } => live.runs[0],
            Place::Stored(stored) => Some(stored.attempts[0].summary().run),
        }
    }

    /// Its title, label, workspace and start, and the numbers of its attempts. Other facts are as
    /// they were when it was started or opened.
    pub fn summary(&self) -> &Summary {
        match &self.place {
            Place::Here { live, .. } => &live.summary,
            Place::Stored(stored) => stored.attempts[0].summary(),
        }
    }

    /// The same with its model, its tokens and its end as they are now, if it is recorded.
    pub fn summary_now(&self) -> Summary {
        let record = self
            .records
            .as_ref()
            .zip(self.number())
            .and_then(|(records, run)| records.open(run).ok());
        record.as_ref().map_or(self.summary(), Record::summary).clone()
    }

    /// The options and the isolation of its first provider. Those of a record are masked.
    ///
    /// # Errors
    ///
    /// If its record is damaged.
    pub fn setup(&self) -> Result<Setup, HostError> {
        match &self.place {
            Place::Here { live, .. } => Ok(live.attempts[0].first.setup.clone()),
            Place::Stored(stored) => Ok(stored.attempts[0].readable_setup()?),
        }
    }

    /// Its workspace, if that is still there.
    pub(crate) fn workspace(&self) -> Result<Workspace, RecordError> {
        let path = &self.summary().workspace;
        let gone = |kind| RecordError::Io { path: path.into(), problem: io::Error::from(kind) };
        Workspace::open(path).map_err(|error| gone(error.kind()))
    }

    /// `given` over its own options with its exact commands, and the secrets that those may print.
    pub(crate) async fn options_for_a_check(
        &self,
        given: Options,
    ) -> Result<(Options, Secrets), HostError> {
        match (&self.place, self.record().await?) {
            (Place::Stored(stored), Some(record)) => {
                Ok((record.options_for_a_check(given, &stored.known)?, stored.known.clone()))
            }
            _ => {
                let secrets = self.live().map(|live| live.attempts[0].secrets());
                Ok((given.over(&self.setup()?.options), secrets.unwrap_or_default()))
            }
        }
    }

    /// How far it is now.
    pub fn state(&self) -> RunState {
        match &self.place {
            Place::Here { live, .. } => live.run_state(),
            Place::Stored(stored) => stored.run_state(),
        }
    }

    /// A fixed word or two for its latest kind of activity, safe to show to a parent model.
    pub fn activity(&self) -> &'static str {
        let latest = match &self.place {
            Place::Here { live, .. } => live.state.borrow().activity,
            Place::Stored(stored) => {
                stored.attempts[0].events(&mut 0).last().map(|event| event.activity())
            }
        };
        latest.unwrap_or("starting")
    }

    /// What the operator has been warned of so far. These are among its events too.
    pub fn warnings(&self) -> Vec<String> {
        match &self.place {
            Place::Here { live, .. } => live.state.borrow().warnings.clone(),
            Place::Stored(stored) => stored.all_warnings(),
        }
    }

    /// Its events, from its start. Each call gives a stream of its own.
    pub fn events(&self) -> JobEvents {
        match &self.place {
            Place::Here { live, .. } => JobEvents::new(live.events()),
            Place::Stored(stored) => JobEvents::new(stored.events()),
        }
    }

    /// Waits for its result. In this process, and without a check or attempts, that
    /// does not wait for the teardown or the edits. It has the operator's cause; see [`StoredResult::for_parent`]. Cancel-safe.
    ///
    /// # Errors
    ///
    /// If its record is damaged or is removed.
    pub async fn answer(&self) -> Result<StoredResult, HostError> {
        match &self.place {
            Place::Here { live, .. } => Ok(live.wait_for(|state| state.answer.clone()).await),
            Place::Stored(stored) => Ok(stored.end().await?.0.result),
        }
    }

    /// Waits until its agents are gone and its edits are settled. Cancel-safe.
    ///
    /// An answer from a record has the values of passed variables again, if this host has the same
    /// ones. A credential stays masked.
    ///
    /// # Errors
    ///
    /// If its record is damaged or is removed.
    pub async fn ending(&self) -> Result<Ending, HostError> {
        let live = match &self.place {
            Place::Here { live, .. } => live,
            Place::Stored(stored) => return Ok(stored.end().await?.0),
        };
        let mut ending = live.end().await.ending;
        if let (Some(edits), Some(store)) = (&mut ending.edits, &live.store)
            && let Ok(changes) = store.open(&edits.id)
        {
            edits.refresh(&changes);
        }
        Ok(ending)
    }

    /// Asks it to end, in whichever process, and does not wait.
    ///
    /// # Errors
    ///
    /// If another process has it, and its record cannot be written.
    pub fn cancel(&self) -> Result<(), HostError> {
        match &self.place {
            Place::Here { live, .. } => live.cancel.cancel(),
            Place::Stored(stored) => stored.now()?.iter().try_for_each(Record::ask_to_stop)?,
        }
        Ok(())
    }

    /// Like [`cancel`](Self::cancel), and an agent of this process gets no grace, also if that has begun.
    ///
    /// # Errors
    ///
    /// As for `cancel`.
    pub fn kill(&self) -> Result<(), HostError> {
        if let Some(live) = self.live() {
            live.force_kill.cancel();
        }
        self.cancel()
    }

    /// Cancels it, and returns once its agents are gone. One that is over stays as it ended.
    ///
    /// # Errors
    ///
    /// If it cannot be told, or has not ended within two minutes.
    pub async fn stop(&self) -> Result<(), HostError> {
        self.cancel()?;
        self.wait_at_most(STOP_LIMIT).await
    }

    /// The record of the attempt that it reports, if it has one.
    ///
    /// # Errors
    ///
    /// If it is still at work, or a record is damaged.
    pub async fn record(&self) -> Result<Option<Record>, HostError> {
        self.settle().await?;
        match (&self.place, &self.records) {
            (Place::Here { live, .. }, Some(records)) => {
                let run = live.end().await.ending.run;
                Ok(run.map(|run| records.open(run)).transpose()?)
            }
            (Place::Here { .. }, None) => Ok(None),
            (Place::Stored(stored), _) => Ok(Some(stored.chosen().await?)),
        }
    }

    async fn wait(&self) -> Result<(), HostError> {
        match &self.place {
            Place::Here { live, .. } => live.wait_for(|state| state.is_over().then_some(())).await,
            Place::Stored(stored) => drop(stored.wait().await?),
        }
        Ok(())
    }

    async fn wait_at_most(&self, limit: Duration) -> Result<(), HostError> {
        timeout(limit, self.wait()).await.unwrap_or_else(|_| self.refuse_as_running())
    }

    /// Waits out the teardown of a job that has answered, and refuses one that has not.
    async fn settle(&self) -> Result<(), HostError> {
        let has_answered = match &self.place {
            Place::Here { live, .. } => live.state.borrow().answer.is_some(),
            Place::Stored(stored) => {
                let is_at_work =
                    |record: &Record| record.state() == RunState::Running && !record.has_answered();
                !stored.now()?.iter().any(is_at_work)
            }
        };
        if has_answered {
            self.wait_at_most(TEARDOWN_LIMIT).await
        } else {
            self.refuse_as_running()
        }
    }

    fn refuse_as_running(&self) -> Result<(), HostError> {
        match self.number() {
            Some(run) => Err(RecordError::Running(run).into()),
            None => refuse("that job is still running"),
        }
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job").field("number", &self.number()).finish_non_exhaustive()
    }
}
