//! Writing a run's record as it happens. No failure here costs the run anything.

use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::json;
use subagent_core::child::is_credential;
use subagent_core::{CancellationToken, Event, RunResult, StoredResult};

use super::asked::Asked;
use super::disk::{self, RecordError};
use super::event_log::EventLog;
use super::inbox::{Inbox, Message, Receipt};
use super::summary::{NewRun, Summary};
use super::waiting::Desk;
use super::{Records, masks};
use crate::ending::Ending;
use crate::secrets::Secrets;

/// How many warnings of a run are kept.
pub(crate) const MAX_WARNINGS: usize = 32;

impl Records {
    /// Gives each attempt of a job its record, which names the others.
    pub(crate) fn begin_attempts(&self, new: Vec<NewRun>) -> Result<Vec<Recording>, RecordError> {
        let recordings =
            new.into_iter().map(|new| self.begin(new)).collect::<Result<Vec<_>, _>>()?;
        if recordings.len() > 1 {
            let runs: Vec<_> = recordings.iter().map(Recording::run).collect();
            for recording in &recordings {
                recording.update(|summary| summary.attempts.clone_from(&runs));
            }
        }
        Ok(recordings)
    }

    /// Gives a run its number and its record. This can block on a lock for a moment.
    ///
    /// # Errors
    ///
    /// If the record cannot be written, or another run is continuing the same conversation.
    pub(crate) fn begin(&self, new: NewRun) -> Result<Recording, RecordError> {
        let summary = Summary::new(&new);
        let NewRun { task, workspace, setup, fallback, secrets } = new;
        let mut conversation = None;
        if let Some(id) = &setup.resume {
            conversation = Some(self.lock_conversation(id, setup.reply_to)?);
            if setup.tool.is_none() {
                self.take_over(id)?;
            }
        }
        let run = self.allocate(&workspace)?;
        let folder = self.folder_of(run);
        let summary = Summary { run, ..summary };
        let write_first_files = || {
            let lock = disk::lock_briefly(&folder.join(disk::LOCK))?;
            let asked = Asked::new(&task, &setup, fallback.as_ref(), &secrets);
            disk::write_json(&folder.join(disk::REQUEST), &asked)?;
            let inbox = Inbox::create(&folder)?;
            disk::write_json(&folder.join(disk::SUMMARY), &summary)?;
            Ok((lock, inbox))
        };
        let (lock, inbox) =
            write_first_files().inspect_err(|_: &RecordError| _ = fs::remove_dir_all(&folder))?;

        let events = EventLog::new(folder.join(disk::EVENTS), secrets.clone());
        let state = State {
            summary,
            events,
            inbox,
            desk: Desk::default(),
            is_started: false,
            failure: None,
            conversation,
        };
        Ok(Recording { records: self.clone(), folder, secrets, state: state.into(), _lock: lock })
    }
}

/// The record of one live run, from [`Delegator::record`](crate::Delegator::record).
///
/// If it is dropped before its run has started, that is recorded as aborted; after, as lost.
#[derive(Debug)]
pub struct Recording {
    records: Records,
    folder: PathBuf,
    pub(super) secrets: Secrets,
    state: Mutex<State>,
    _lock: File,
}

#[derive(Debug)]
pub(super) struct State {
    summary: Summary,
    events: EventLog,
    inbox: Inbox,
    pub(super) desk: Desk,
    is_started: bool,
    /// The first write that failed.
    failure: Option<RecordError>,
    /// The lock on the conversation that it continues.
    conversation: Option<File>,
}

impl State {
    /// Remembers a failure to write, and says whether there was none.
    fn note(&mut self, written: Result<(), RecordError>) -> bool {
        let is_ok = written.is_ok();
        self.failure = self.failure.take().or(written.err());
        is_ok
    }
}

impl Recording {
    /// The run's number.
    pub fn run(&self) -> u64 {
        self.state().summary.run
    }

    pub(crate) fn start(&self) {
        self.state().is_started = true;
    }

    /// Changes the summary, and writes it.
    pub(crate) fn update(&self, change: impl FnOnce(&mut Summary)) {
        let mut state = self.state();
        change(&mut state.summary);
        let written = disk::write_json(&self.folder.join(disk::SUMMARY), &state.summary);
        state.note(written);
    }

    pub(crate) fn warn(&self, warning: &str) {
        if self.state().summary.warnings.len() < MAX_WARNINGS {
            self.update(|summary| summary.warnings.push(warning.to_owned()));
        }
    }

    pub(crate) fn write_event(&self, event: &Event) {
        let mut state = self.state();
        let written = state.events.push(event);
        state.note(written);
        drop(state);
        match event {
            Event::Model { name, .. } => self.update(|it| it.model = Some(self.secrets.hide(name))),
            Event::Usage { usage, .. } => self.update(|it| it.usage = Some(*usage)),
            _ => {}
        }
    }

    /// Writes the part of a message that has come so far, for whoever follows the run.
    pub(crate) fn flush_events(&self) {
        let mut state = self.state();
        let written = state.events.write_message();
        state.note(written);
    }

    pub(crate) fn take_messages(&self) -> Vec<(Message, Receipt)> {
        self.state().inbox.take()
    }

    /// Writes how far the run has ended, after its events, and says whether that worked.
    pub(crate) fn write_ending(&self, ending: &Ending) -> bool {
        // The edits stay exact. The keys of an answer's value are masked too, so that goes as text.
        let mut json = json!(Ending { edits: None, ..ending.clone() });
        if let Some(value) = json["result"].get_mut("value") {
            value.take();
        }
        let mut masks = masks::mask(&mut json, &self.secrets);
        json["edits"] = json!(ending.edits);
        if let Some(value) = &ending.result.value {
            let hidden = self.secrets.hide(&value.to_string());
            json["result"]["value"] = serde_json::from_str(&hidden).unwrap_or_default();
        }
        // Only the answer is given back as it was, and never with a credential.
        masks.retain(|mask| {
            ["/result/output/", "/result/review/"].iter().any(|at| mask.pointer.starts_with(at))
                && mask.variable.as_ref().is_some_and(|name| !is_credential(name.as_ref()))
        });
        if !masks.is_empty() {
            json["masks"] = json!(masks);
        }

        let mut state = self.state();
        let closed = state.events.close();
        state.note(closed);
        state.note(disk::write_json(&self.folder.join(disk::ENDING), &json))
    }

    /// Ends the record, and gives the first failure to write it.
    pub(crate) fn finish(&self, ending: &Ending) -> Option<RecordError> {
        // Released before the record ends, so that whoever sees the end can reply at once.
        self.state().conversation = None;
        if self.write_ending(ending) {
            self.update(|summary| summary.end(ending, disk::now()));
        }
        self.state().failure.take()
    }

    /// Counts the finished record, and removes old ones if it is time for that. Dropping the future,
    /// or `closing`, ends that after the record that is being removed.
    pub(crate) fn tidy(&self, closing: CancellationToken) -> impl Future<Output = ()> + use<> {
        self.records.clone().tidy(self.run(), closing)
    }

    /// Whether another process has asked the run to end.
    pub(crate) fn is_asked_to_stop(&self) -> bool {
        self.folder.join(disk::STOP).exists()
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        if !self.state().is_started {
            self.finish(&Ending::of(StoredResult::from(&RunResult::aborted())));
        }
    }
}
