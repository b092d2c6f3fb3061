//! `events.jsonl`: a run's events, without any part of a secret.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use serde_json::{Value, json};
use subagent_core::Event;

use super::disk::{self, At, RecordError};
use super::masks::{self, MASK};
use crate::secrets::Secrets;

/// The most bytes of a run's events. Later ones are only counted.
const MAX_LOG_BYTES: usize = 8 << 20;
/// The most bytes of a message that are gathered into one event.
const MAX_MESSAGE_BYTES: usize = 1 << 20;
/// A text of this many bytes or more may have been cut, at the last character before 4,096.
const MAYBE_CUT_BYTES: usize = 4096 - (char::MAX_LEN_UTF8 - 1);

#[derive(Debug)]
pub(super) struct EventLog {
    path: PathBuf,
    file: Option<File>,
    secrets: Secrets,
    /// The pieces of the latest message. They are joined, since a secret could be split between them.
    message: String,
    bytes: usize,
    dropped: u64,
}

impl EventLog {
    pub(super) fn new(path: PathBuf, secrets: Secrets) -> Self {
        Self { path, file: None, secrets, message: String::new(), bytes: 0, dropped: 0 }
    }

    pub(super) fn push(&mut self, event: &Event) -> Result<(), RecordError> {
        if let Event::MessageDelta { text, .. } = event {
            self.message += text;
            return if self.message.len() < MAX_MESSAGE_BYTES {
                Ok(())
            } else {
                self.write_message()
            };
        }
        self.write_message()?;
        let mut event = json!(event);
        if let Some(Value::String(output)) = event.get_mut("output")
            && output.len() >= MAYBE_CUT_BYTES
            && let end @ 1.. = self.secrets.cut_off_until(output)
        {
            // An output is cut at its start.
            output.replace_range(..end, MASK);
        }
        mask_cuts(&mut event, &self.secrets);
        self.write(event)
    }

    /// Writes what is still held back.
    pub(super) fn close(&mut self) -> Result<(), RecordError> {
        let message = std::mem::take(&mut self.message);
        if !message.is_empty() {
            self.write(json!(Event::message_delta(message)))?;
        }
        match std::mem::take(&mut self.dropped) {
            0 => Ok(()),
            count => self.append(&json!({"type": "missed", "count": count})),
        }
    }

    /// Writes the message so far, but for an end that may turn out to be the start of a secret.
    pub(super) fn write_message(&mut self) -> Result<(), RecordError> {
        if self.message.is_empty() {
            return Ok(());
        }
        let safe: String = self.message.drain(..self.secrets.cut_off_at(&self.message)).collect();
        if safe.is_empty() { Ok(()) } else { self.write(json!(Event::message_delta(safe))) }
    }

    fn write(&mut self, mut event: Value) -> Result<(), RecordError> {
        if self.bytes >= MAX_LOG_BYTES {
            self.dropped += 1;
            return Ok(());
        }
        masks::mask(&mut event, &self.secrets);
        self.append(&event)
    }

    fn append(&mut self, event: &Value) -> Result<(), RecordError> {
        let line = format!("{event}\n");
        self.bytes += line.len();
        let file = match self.file.take() {
            Some(file) => file,
            None => disk::private_file().append(true).open(&self.path).at(&self.path)?,
        };
        self.file.insert(file).write_all(line.as_bytes()).at(&self.path)
    }
}

/// Masks the start of a secret at the end of each text that was cut.
fn mask_cuts(value: &mut Value, secrets: &Secrets) {
    match value {
        Value::String(text) if text.len() >= MAYBE_CUT_BYTES => {
            let start = secrets.cut_off_at(text);
            if start < text.len() {
                text.replace_range(start.., MASK);
            }
        }
        Value::Array(list) => list.iter_mut().for_each(|value| mask_cuts(value, secrets)),
        Value::Object(object) => object.values_mut().for_each(|value| mask_cuts(value, secrets)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_part_of_a_key_is_left_by_a_cut_or_between_two_pieces()
    -> Result<(), Box<dyn std::error::Error>> {
        let folder = tempfile::tempdir()?;
        let (path, mut secrets) = (folder.path().join("events"), Secrets::default());
        secrets.add(None, "sk-0123456789");
        let mut log = EventLog::new(path.clone(), secrets);
        for event in [
            Event::command_started("1".to_owned(), "x".repeat(4088) + "sk-01234"),
            Event::command_finished("1".to_owned(), subagent_core::Status::Completed, None)
                .with_detail("sk-0123456789".to_owned() + &"x".repeat(4088)),
            Event::message_delta("It is sk-012".to_owned()),
            Event::warning("meanwhile".to_owned()),
            Event::message_delta("3456789, as".to_owned()),
        ] {
            log.push(&event)?;
        }
        log.close()?;
        let written = std::fs::read_to_string(path)?;
        assert!(written.contains("x[masked]") && written.contains("[masked], as"), "{written}");
        assert!(!written.contains("012") && !written.contains("789"), "{written}");
        Ok(())
    }
}
