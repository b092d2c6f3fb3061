//! One recorded run, as another process sees it.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;
use subagent_core::{Diagnostic, Event, Notice, NoticeKind, RunResult, StopReason, StoredResult};
use subagent_worktree::{Changes, ErrorKind};

use super::asked::Asked;
use super::disk::{self, At, RecordError};
use super::masks::{self, Mask};
use super::{LOST, Records, RunState, Summary};
use crate::ending::{EditsReport, Ending};
use crate::options::Options;
use crate::secrets::Secrets;
use crate::setup::Setup;

/// How often a lock or a file of another process is looked at. Neither can be awaited.
pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How long a run may take to end once it was asked to, its teardown and edits included.
const STOP_LIMIT: Duration = Duration::from_secs(120);

/// A run's record as it was when it was opened.
#[derive(Debug, Clone)]
pub struct Record {
    pub(super) records: Records,
    pub(super) folder: PathBuf,
    summary: Summary,
    state: RunState,
}

impl Record {
    pub(super) fn open(records: Records, run: u64) -> Result<Self, RecordError> {
        let folder = records.folder_of(run);
        let path = folder.join(disk::SUMMARY);
        if !path.try_exists().at(&path)? {
            return Err(RecordError::NotFound(run));
        }
        let mut summary: Summary = disk::read_json(&path)?;
        let is_live = summary.stop_reason.is_none() && disk::is_locked(&folder.join(disk::LOCK));
        if summary.stop_reason.is_none() && !is_live {
            // It may have ended between the read and the look at its lock.
            summary = disk::read_json(&path)?;
            // Without a copy, only the teardown follows the answer. The owner's death also ends its
            // agent, so the run is complete.
            let answer = folder.join(disk::ENDING);
            if summary.stop_reason.is_none()
                && summary.edits.is_none()
                && let Ok(ending) = disk::read_json::<Ending>(&answer)
            {
                summary.end(&ending, disk::changed_at(&answer));
            }
        }
        if !is_live {
            summary.waiting.clear();
        }
        // An earlier version has the category only in the result.
        if let (Some(StopReason::Error), None, Some(at)) =
            (summary.stop_reason, &summary.category, summary.ended_at)
            && let Ok(ending) = disk::read_json::<Ending>(&folder.join(disk::ENDING))
        {
            summary.end(&ending, at);
        }
        let unended = if is_live { RunState::Running } else { RunState::Lost };
        let state = summary.stop_reason.map_or(unended, RunState::Ended);
        Ok(Self { records, folder, summary: Summary { run, ..summary }, state })
    }

    /// Its main facts.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// How far it is.
    pub fn state(&self) -> RunState {
        self.state
    }

    /// Whether it has a result. Its teardown and its edits may still be to come.
    pub fn has_answered(&self) -> bool {
        self.folder.join(disk::ENDING).exists()
    }

    /// The blocks of its task.
    ///
    /// # Errors
    ///
    /// If the record is damaged.
    pub fn task(&self) -> Result<Vec<String>, RecordError> {
        Ok(self.asked()?.task)
    }

    /// How it was set up, without the values of its variables.
    ///
    /// # Errors
    ///
    /// If the record is damaged, or a file that it names is gone.
    pub fn setup(&self) -> Result<Setup, RecordError> {
        serde_json::from_value(self.asked()?.setup).at(&self.folder.join(disk::REQUEST))
    }

    /// How it was set up, as far as that can still be read.
    pub(crate) fn readable_setup(&self) -> Result<Setup, RecordError> {
        self.setup().or_else(|_| {
            let mut setup = self.asked()?.setup;
            if let Some(setup) = setup.as_object_mut() {
                setup.retain(|_, value| value.is_boolean() || value.is_number());
            }
            serde_json::from_value(setup).at(&self.folder.join(disk::REQUEST))
        })
    }

    pub(crate) fn options_for_a_check(
        &self,
        given: Options,
        known: &Secrets,
    ) -> Result<Options, RecordError> {
        let options = self.asked()?.options_for_a_check(given, known);
        options.map_err(|reason| RecordError::NoCheck(self.summary.run, reason))
    }

    pub(super) fn asked(&self) -> Result<Asked, RecordError> {
        disk::read_json(&self.folder.join(disk::REQUEST))
    }

    /// Its events from the byte `offset` of their file on, which is moved past them. A line that
    /// cannot be read is passed over.
    pub fn events(&self, offset: &mut u64) -> Vec<Event> {
        let Ok(mut file) = File::open(self.folder.join(disk::EVENTS)).map(BufReader::new) else {
            return Vec::new();
        };
        let (mut events, mut line) = (Vec::new(), Vec::new());
        _ = file.seek(SeekFrom::Start(*offset));
        while file.read_until(b'\n', &mut line).is_ok() && line.ends_with(b"\n") {
            *offset += line.len() as u64;
            events.extend(serde_json::from_slice(&line).ok());
            line.clear();
        }
        events
    }

    /// Its edits, as far as they are saved. For a lost run, see [`collect_edits`](Self::collect_edits).
    ///
    /// # Errors
    ///
    /// If they are damaged or of a later version.
    pub fn edits(&self) -> Result<Option<Changes>, RecordError> {
        let Some(id) = &self.summary.edits else { return Ok(None) };
        match self.records.store.open(id) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            changes => Ok(Some(changes?)),
        }
    }

    /// Its edits, which are first collected if its owner could not do that.
    ///
    /// # Errors
    ///
    /// If it is still running, or they cannot be collected or read.
    pub async fn collect_edits(&self) -> Result<Option<Changes>, RecordError> {
        if self.state == RunState::Running {
            return Err(RecordError::Running(self.summary.run));
        }
        if let Some(id) = &self.summary.edits {
            self.records.store.collect(id).await?;
        }
        self.edits()
    }

    /// How it ended, with its edits as they are now. That of a lost run is a failure that says so.
    ///
    /// # Errors
    ///
    /// If it is still running, or the record is damaged.
    pub async fn ending(&self) -> Result<Ending, RecordError> {
        self.ending_knowing(None).await
    }

    /// With `known`, the answer has the values of variables again, as far as they can be found.
    pub(crate) async fn ending_knowing(
        &self,
        known: Option<&Secrets>,
    ) -> Result<Ending, RecordError> {
        let mut ending = match self.state {
            RunState::Running | RunState::Queued => {
                return Err(RecordError::Running(self.summary.run));
            }
            RunState::Ended(_) => self.read_ending(known)?,
            RunState::Lost => self.lost(self.read_ending(known).ok()),
        };
        match (self.collect_edits().await, &mut ending.edits) {
            (Ok(Some(now)), Some(then)) => then.refresh(&now),
            (Ok(Some(now)), then @ None) => *then = Some(EditsReport::from(&now)),
            (Ok(None), _) => {}
            (Err(error), _) => ending.errors.push(error.to_string()),
        }
        Ok(ending)
    }

    fn read_ending(&self, known: Option<&Secrets>) -> Result<Ending, RecordError> {
        let path = self.folder.join(disk::ENDING);
        let mut json: Value = disk::read_json(&path)?;
        let masks: Vec<Mask> = serde_json::from_value(json["masks"].take()).unwrap_or_default();
        let mut is_value_masked = false;
        if let Some(known) = known.filter(|_| !masks.is_empty()) {
            let left = masks::unmask(&mut json, &masks, known);
            is_value_masked = json["result"].get("value").is_some()
                && left.iter().any(|mask| mask.pointer.starts_with("/result/output/"));
            let answer = json["result"]["output"][0]["text"].as_str().map(serde_json::from_str);
            if let (Some(Ok(answer)), Some(value)) = (answer, json["result"].get_mut("value")) {
                *value = answer;
            }
        }
        let mut ending: Ending = serde_json::from_value(json).at(&path)?;
        if is_value_masked {
            let kind = NoticeKind::ValueMasked;
            ending.result.notices.push(kind);
            ending.result.notice_details.push(Notice::new(kind, kind.meaning()));
        }
        Ok(ending)
    }

    /// The ending of a lost run. It may have got as far as its result.
    fn lost(&self, so_far: Option<Ending>) -> Ending {
        const CAUSE: &str = "the process that owned the run was ended before it was over";
        if let Some(mut ending) = so_far {
            ending.errors.push(CAUSE.to_owned());
            return ending;
        }
        let lost = RunResult::from(Diagnostic::new("The run", "record", LOST).with_cause(CAUSE));
        let mut result = StoredResult::for_operator(&lost);
        result.conversation.clone_from(&self.summary.conversation);
        result.usage = self.summary.usage;
        Ending::of(result)
    }

    /// The record as it is after a short pause.
    ///
    /// # Errors
    ///
    /// If it was removed or damaged meanwhile.
    pub async fn poll(&self) -> Result<Self, RecordError> {
        tokio::time::sleep(POLL_INTERVAL).await;
        self.records.open(self.summary.run)
    }

    /// The record once the run is over or lost. The run's own limits bound this.
    ///
    /// # Errors
    ///
    /// If it was removed or damaged meanwhile.
    pub async fn wait(mut self) -> Result<Self, RecordError> {
        while self.state == RunState::Running {
            self = self.poll().await?;
        }
        Ok(self)
    }

    /// Asks the run to end, in whichever process, and returns once its agent is gone.
    ///
    /// # Errors
    ///
    /// If its owner cannot be told, or has not ended it within two minutes.
    pub async fn stop(self) -> Result<Self, RecordError> {
        self.ask_to_stop()?;
        let run = self.summary.run;
        tokio::time::timeout(STOP_LIMIT, self.wait())
            .await
            .unwrap_or(Err(RecordError::Running(run)))
    }

    pub(crate) fn ask_to_stop(&self) -> Result<(), RecordError> {
        let stop = self.folder.join(disk::STOP);
        if self.state == RunState::Running {
            disk::private_file().open(&stop).at(&stop)?;
        }
        Ok(())
    }

    /// The record as it is now.
    pub(crate) fn refreshed(&self) -> Result<Self, RecordError> {
        match self.state {
            RunState::Running => self.records.open(self.summary.run),
            _ => Ok(self.clone()),
        }
    }

    /// Deletes the record and its edits, and its copy unless another run shares that.
    ///
    /// # Errors
    ///
    /// If it is still running, or something cannot be deleted.
    pub(super) async fn remove(self) -> Result<(), RecordError> {
        if let Some(changes) = self.collect_edits().await? {
            changes.discard()?;
        }
        if let Some(copy) = &self.summary.copy {
            let mut others = self
                .records
                .list(None)
                .flatten()
                .filter(|other| other.summary.run != self.summary.run);
            if !others.any(|other| other.summary.copy.as_ref() == Some(copy)) {
                self.records.store.remove_copy(copy).await?;
            }
        }
        // Older versions did not note this when the run began, so this record may be the only sign
        // of it.
        if let (Some(conversation), Some(_), None) =
            (&self.summary.conversation, self.summary.reply_to, &self.summary.tool)
        {
            self.records.take_over(conversation)?;
        }
        // Without its summary, what is left is no record.
        fs::remove_file(self.folder.join(disk::SUMMARY)).at(&self.folder)?;
        fs::remove_dir_all(&self.folder).at(&self.folder)
    }
}

impl Records {
    /// Deletes the record of `run` with its edits. Of a damaged one, only the record goes.
    ///
    /// # Errors
    ///
    /// If there is none, it is still running or of a later version, or something cannot be deleted.
    pub async fn remove(&self, run: u64) -> Result<(), RecordError> {
        let folder = self.folder_of(run);
        match self.open(run) {
            Err(RecordError::Io { .. }) if disk::is_locked(&folder.join(disk::LOCK)) => {
                Err(RecordError::Running(run))
            }
            Err(RecordError::Io { .. }) => fs::remove_dir_all(&folder).at(&folder),
            record => record?.remove().await,
        }
    }
}
