//! `inbox/`: how another process steers a run, or answers its requests for approval.
//!
//! The sender writes `ID.message`. The owner takes it by renaming it, and leaves `ID.answer`. A sender
//! that gives up removes the message, and since only one of the two can succeed, it knows whether
//! the run ever got it. A socket would be open to any agent that has the network; a folder can be denied.

use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::disk::{self, At, RecordError};
use super::record::POLL_INTERVAL;
use super::{Record, RunState};

const FOLDER: &str = "inbox";
/// How long an owner may take to notice a message.
const PICK_UP_LIMIT: Duration = Duration::from_secs(5);
/// The most bytes of a message, which holds a text of a million characters.
const MAX_BYTES: u64 = 8 << 20;
/// The most messages that are taken at one look.
const MAX_AT_ONCE: usize = 16;

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub(crate) enum Message {
    Steer { text: String },
    Decide { request: Option<u32>, allow: bool },
}

/// Why a run did not take a text or a decision. Each says what to do instead, and is safe to show to
/// a parent model.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum NotTaken {
    /// The run has ended, or its owner has died.
    #[error("that run is over; reply to it if it was kept, or start a new one")]
    Over,
    /// The agent's turn has ended, and its edits are being checked.
    #[error("that run is in its check; wait for it, and then reply to it or start a new one")]
    InCheck,
    /// Some attempts have the text, and another could not take it.
    #[error(
        "only some attempts have taken the text; another is over or in its check, and may be chosen"
    )]
    OnlySome,
    /// The agent is between turns, or has too many texts waiting.
    #[error("that run's agent cannot take a text just now; try again")]
    NotNow,
    /// The agent has no way to take one.
    #[error(
        "that run's agent cannot be steered; stop it and start a new one, or reply when it is over"
    )]
    Unsupported,
    /// The text is blank, or longer than the agent takes.
    #[error("the text is empty or too long")]
    BadText,
    /// Its owner has no inbox.
    #[error(
        "that run was started by an earlier version, which takes no messages; stop it and start a new one"
    )]
    EarlierOwner,
    /// Its owner did not look into its inbox.
    #[error("that run does not respond, as when it is queued or suspended; try again, or stop it")]
    Unheard,
    /// It has no such request for approval, or that was answered or ran out of time.
    #[error("no such request of that run is waiting; `subagent show` has those that are")]
    NotWaiting,
    /// It has asked more than once, so the request that was seen may no longer be the one that waits.
    #[error("that run has made several requests, so give the number of the one that you mean")]
    WhichRequest,
}

#[derive(Serialize, Deserialize)]
struct Answer {
    refusal: Option<NotTaken>,
}

/// The owner's end.
#[derive(Debug)]
pub(super) struct Inbox {
    path: PathBuf,
    /// Which folder it is. It is `None` once that has been found moved.
    identity: Option<(u64, u64)>,
}

/// The duty to answer one message.
pub(crate) struct Receipt(PathBuf);

impl Inbox {
    pub(super) fn create(record: &Path) -> Result<Self, RecordError> {
        let path = record.join(FOLDER);
        disk::private_folder().create(&path).at(&path)?;
        Ok(Self { identity: Some(identity(&path.metadata().at(&path)?)), path })
    }

    /// The messages that have come, oldest first.
    pub(super) fn take(&mut self) -> Vec<(Message, Receipt)> {
        // An agent that can write above the records could move them, and make its own in their place.
        if self.path.metadata().ok().as_ref().map(identity) != self.identity {
            self.identity = None;
        }
        let entries = self.identity.and_then(|_| fs::read_dir(&self.path).ok());
        let paths = entries.into_iter().flatten().flatten().map(|entry| entry.path());
        let messages = paths.filter(|path| path.extension().is_some_and(|it| it == "message"));
        let mut messages: Vec<_> = messages.take(MAX_AT_ONCE).collect();
        messages.sort();
        messages.into_iter().filter_map(claim).collect()
    }
}

fn claim(path: PathBuf) -> Option<(Message, Receipt)> {
    let (taken, receipt) = (path.with_extension("taken"), Receipt(path.with_extension("answer")));
    fs::rename(&path, &taken).ok()?;
    let is_small = taken.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_BYTES);
    let message = is_small.then(|| disk::read_json(&taken).ok()).flatten();
    _ = fs::remove_file(&taken);
    if message.is_none() {
        receipt.answer(Err(NotTaken::BadText));
        return None;
    }
    Some((message?, receipt))
}

fn identity(_folder: &Metadata) -> (u64, u64) {
    cfg_select! {
        unix => {
            use std::os::unix::fs::MetadataExt;
            (_folder.dev(), _folder.ino())
        }
        _ => (0, 0),
    }
}

impl Receipt {
    pub(crate) fn answer(self, outcome: Result<(), NotTaken>) {
        if let Err(error) = disk::write_json(&self.0, &Answer { refusal: outcome.err() }) {
            tracing::warn!(%error, "a message was not answered");
        }
    }
}

/// A message that its sender takes back on leaving, unless the owner has it.
struct Sent(PathBuf);

impl Drop for Sent {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.0);
    }
}

impl Record {
    /// Gives `message` to the run's owner, and waits for its answer. Once the owner has the message,
    /// the run's own limits bound that.
    pub(crate) async fn send(
        &self,
        message: &Message,
    ) -> Result<Result<(), NotTaken>, RecordError> {
        let inbox = self.folder.join(FOLDER);
        if self.refreshed()?.state() != RunState::Running {
            return Ok(Err(NotTaken::Over));
        } else if !inbox.is_dir() {
            return Ok(Err(NotTaken::EarlierOwner));
        }
        let sent =
            Sent(inbox.join(format!("{:016}-{:016x}.message", disk::now(), fastrand::u64(..))));
        disk::write_json(&sent.0, message)?;

        let (answer, began) = (sent.0.with_extension("answer"), Instant::now());
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            // Whether the owner lives is read before its answer. In the other order, an answer that
            // it wrote just before it ended could be missed.
            let is_over = self.refreshed()?.state() != RunState::Running;
            if answer.exists() {
                let Answer { refusal } = disk::read_json(&answer)?;
                _ = fs::remove_file(&answer);
                return Ok(refusal.map_or(Ok(()), Err));
            } else if is_over {
                return Ok(Err(NotTaken::Over));
            } else if began.elapsed() > PICK_UP_LIMIT && fs::remove_file(&sent.0).is_ok() {
                return Ok(Err(NotTaken::Unheard));
            }
        }
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_folder_in_the_place_of_the_inbox_is_never_read() -> Result<(), Box<dyn std::error::Error>>
    {
        let record = tempfile::tempdir()?;
        let (path, aside) = (record.path().join(FOLDER), record.path().join("aside"));
        let post = || {
            disk::write_json(
                &path.join("1.message"),
                &Message::Decide { request: None, allow: true },
            )
        };
        let mut inbox = Inbox::create(record.path())?;
        post()?;
        assert_eq!(inbox.take().len(), 1);

        fs::rename(&path, &aside)?;
        fs::create_dir(&path)?;
        post()?;
        assert!(inbox.take().is_empty());
        // Once the record was moved, the inbox is never trusted again: whoever moved it could have
        // written there.
        fs::remove_dir_all(&path)?;
        fs::rename(&aside, &path)?;
        post()?;
        assert!(inbox.take().is_empty());
        Ok(())
    }
}
