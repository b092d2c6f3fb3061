//! Writing a run's record as it happens. No failure here costs the run anything.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};
use subagent_core::child::Settings;
use subagent_core::{ConversationId, Event, Events, Request, RunResult, StoredResult};

use super::Records;
use super::disk::{self, At, RecordError};
use super::record::{Asked, POLL_INTERVAL, Summary, Variable};
use crate::{Agent, Ending, Setup};

const MAX_TITLE_CHARACTERS: usize = 200;
/// The most bytes of a run's events. Later ones are only counted.
const MAX_EVENT_BYTES: usize = 8 << 20;
/// The most bytes of a message that are gathered into one event.
const MAX_MESSAGE_BYTES: usize = 1 << 20;
/// A process that is being forked can hold a released lock for a moment longer.
const CONVERSATION_LOCK_LIMIT: Duration = Duration::from_millis(100);
const MAX_WARNINGS: usize = 32;
/// The keys whose values are our own labels and ids. A very short key could be found in them.
const UNMASKED_KEYS: [&str; 15] = [
    "category",
    "change",
    "class",
    "conversation",
    "hold",
    "id",
    "kind",
    "location",
    "notices",
    "permissionMode",
    "sandbox",
    "status",
    "stopReason",
    "type",
    "verdict",
];

/// Records runs that have the same set-up.
#[derive(Debug, Clone)]
pub(crate) struct Recorder {
    records: Records,
    setup: Setup,
    secrets: Settings,
}

impl Recorder {
    /// A recorder for runs of `setup`. The credentials that `agent` is given are masked.
    pub(crate) fn new(records: Records, setup: Setup, agent: Option<&Agent>) -> Self {
        Self { records, setup, secrets: agent.map(Agent::secrets).unwrap_or_default() }
    }

    /// Gives a run of `request` its number and its record.
    ///
    /// # Errors
    ///
    /// If the record cannot be written, or another run is continuing the same conversation.
    pub(crate) fn begin(&self, request: &Request) -> Result<Recording, RecordError> {
        let conversation =
            self.setup.resume.as_ref().map(|id| self.lock_conversation(id)).transpose()?;
        let run = self.records.allocate(request.workspace())?;
        let folder = self.records.folder_of(run);
        let begun = self.write_first_files(run, request);
        let (lock, summary) = begun.inspect_err(|_| _ = fs::remove_dir_all(&folder))?;
        Ok(Recording {
            records: self.records.clone(),
            secrets: self.secrets.clone(),
            state: Mutex::new(State { summary, is_started: false, failure: None, conversation }),
            folder,
            _lock: lock,
        })
    }

    /// Two agents on one conversation would each miss the other's turn.
    fn lock_conversation(&self, conversation: &ConversationId) -> Result<File, RecordError> {
        let folder = self.records.folder.join("conversations");
        disk::private_folder().recursive(true).create(&folder).at(&folder)?;
        let path = folder.join(disk::stable_name(conversation.as_str().trim().as_bytes()));
        match (disk::lock_within(&path, CONVERSATION_LOCK_LIMIT), self.setup.reply_to) {
            (Err(_), Some(run)) if disk::is_locked(&path) => {
                Err(RecordError::NoReply(run, "another reply to it is running".to_owned()))
            }
            (locked, _) => locked,
        }
    }

    fn write_first_files(
        &self,
        run: u64,
        request: &Request,
    ) -> Result<(File, Summary), RecordError> {
        let folder = self.records.folder_of(run);
        let lock = disk::lock_briefly(&folder.join(disk::LOCK))?;

        // Attachments are in the task, and a reply takes neither them nor the images.
        let mut setup = self.setup.clone();
        (setup.options.attachments, setup.options.images) = (None, None);
        let variables = setup.overrides.env.iter().map(|(name, value)| Variable {
            name: name.clone(),
            replaced_the_hosts: std::env::var_os(name).is_some_and(|hosts| hosts != *value),
        });
        let asked = Asked {
            task: request.task().iter().map(|block| self.secrets.hide(block)).collect(),
            variables: variables.collect(),
            setup: masked(&setup, &self.secrets),
        };
        disk::write_json(&folder.join(disk::REQUEST), &asked)?;

        let first_block = asked.task.first().map(|block| block.trim()).unwrap_or_default();
        let summary = Summary {
            run,
            title: first_block.chars().take(MAX_TITLE_CHARACTERS).collect(),
            workspace: request.workspace().path().to_string_lossy().into_owned(),
            provider: setup.provider,
            tool: setup.tool,
            label: setup.label.map(|label| self.secrets.hide(&label)),
            reply_to: setup.reply_to,
            conversation: setup.resume,
            started_at: disk::now(),
            ..Summary::default()
        };
        disk::write_json(&folder.join(disk::SUMMARY), &summary)?;
        Ok((lock, summary))
    }
}

/// `value` as JSON in whose texts every secret is masked.
fn masked(value: &impl Serialize, secrets: &Settings) -> Value {
    fn mask(value: &mut Value, secrets: &Settings) {
        match value {
            Value::String(text) => *text = secrets.hide(text),
            Value::Array(list) => {
                for value in list {
                    mask(value, secrets);
                }
            }
            Value::Object(object) => {
                for (_, value) in
                    object.iter_mut().filter(|(key, _)| !UNMASKED_KEYS.contains(&key.as_str()))
                {
                    mask(value, secrets);
                }
            }
            _ => {}
        }
    }
    let mut value = serde_json::to_value(value).unwrap_or_default();
    mask(&mut value, secrets);
    value
}

/// The record of one live run, from [`Delegator::record`](crate::Delegator::record).
///
/// If it is dropped before its run has started, that is recorded as aborted; after, as lost.
#[derive(Debug)]
pub struct Recording {
    records: Records,
    folder: PathBuf,
    secrets: Settings,
    state: Mutex<State>,
    _lock: File,
}

#[derive(Debug)]
struct State {
    summary: Summary,
    is_started: bool,
    /// The first write that failed.
    failure: Option<RecordError>,
    /// The lock on the conversation that it continues.
    conversation: Option<File>,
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
        state.summary.warnings.truncate(MAX_WARNINGS);
        let written = disk::write_json(&self.folder.join(disk::SUMMARY), &state.summary);
        state.failure = state.failure.take().or(written.err());
    }

    /// Writes how far the run has ended, and says whether that worked.
    pub(crate) fn write_ending(&self, ending: &Ending) -> bool {
        let mut json = masked(ending, &self.secrets);
        // The edits stay exact, and an answer's own keys are no labels of ours.
        json["edits"] = json!(ending.edits);
        if let Some(value) = &ending.result.value {
            json["result"]["value"] =
                serde_json::from_str(&self.secrets.hide(&value.to_string())).unwrap_or_default();
        }
        self.note(disk::write_json(&self.folder.join(disk::ENDING), &json))
    }

    fn note(&self, written: Result<(), RecordError>) -> bool {
        let (mut state, is_ok) = (self.state(), written.is_ok());
        state.failure = state.failure.take().or(written.err());
        is_ok
    }

    /// Ends the record, and gives the first failure to write it.
    pub(crate) fn finish(&self, ending: &Ending) -> Option<RecordError> {
        // First, so that whoever sees the end can reply at once.
        self.state().conversation = None;
        if self.write_ending(ending) {
            self.update(|summary| {
                summary.ended_at = Some(disk::now());
                summary.stop_reason = Some(ending.result.stop_reason);
                summary.usage = ending.result.usage;
            });
        }
        self.state().failure.take()
    }

    /// Removes old records if it is time for that.
    pub(crate) async fn tidy(&self) {
        let added = disk::size_of(&self.folder);
        if let Err(error) = self.records.tidy(added, self.run()).await {
            tracing::debug!(%error, "old records were not removed");
        }
    }

    /// Takes back the record of a run that was refused.
    pub(crate) fn discard(&self) {
        _ = fs::remove_dir_all(&self.folder);
    }

    /// Resolves when another process has asked the run to end.
    pub(crate) async fn stop_is_asked(&self) {
        while !self.folder.join(disk::STOP).exists() {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// Writes `events` until they end. The pieces of a message are joined, since a secret could
    /// be split between them.
    pub(crate) async fn write_events(&self, mut events: Events) {
        let mut log = EventLog { recording: self, file: None, bytes: 0, dropped: 0 };
        let mut message = String::new();
        while let Some(event) = events.next().await {
            if let Event::MessageDelta { text, .. } = &event {
                message += text;
                if message.len() >= MAX_MESSAGE_BYTES {
                    log.write_message(&mut message);
                }
            } else {
                log.write_message(&mut message);
                log.write(&event);
            }
        }
        log.write_message(&mut message);
        if log.dropped > 0 {
            log.append(&json!({"type": "missed", "count": log.dropped}));
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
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

struct EventLog<'a> {
    recording: &'a Recording,
    file: Option<File>,
    bytes: usize,
    dropped: u64,
}

impl EventLog<'_> {
    fn write_message(&mut self, message: &mut String) {
        if !message.is_empty() {
            self.write(&Event::message_delta(std::mem::take(message)));
        }
    }

    fn write(&mut self, event: &Event) {
        if self.bytes < MAX_EVENT_BYTES {
            self.append(&masked(event, &self.recording.secrets));
        } else {
            self.dropped += 1;
        }
    }

    fn append(&mut self, event: &Value) {
        let (path, line) = (self.recording.folder.join(disk::EVENTS), format!("{event}\n"));
        self.bytes += line.len();
        let file =
            self.file.take().map_or_else(|| disk::private_file().append(true).open(&path), Ok);
        let written = file.and_then(|file| self.file.insert(file).write_all(line.as_bytes()));
        self.recording.note(written.at(&path));
    }
}
