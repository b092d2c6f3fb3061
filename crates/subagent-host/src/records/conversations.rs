//! What holds for a whole conversation, whichever of its runs are still recorded.

use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

use subagent_core::ConversationId;

use super::Records;
use super::disk::{self, At, RecordError};

/// A process that is being forked can hold a released lock for a moment longer.
const LOCK_LIMIT: Duration = Duration::from_millis(100);

impl Records {
    /// Locks a conversation for one run. Two agents on it would each miss the other's turn.
    pub(super) fn lock_conversation(
        &self,
        conversation: &ConversationId,
        reply_to: Option<u64>,
    ) -> Result<File, RecordError> {
        let path = self.make_file_of(conversation, "")?;
        match (disk::lock_within(&path, LOCK_LIMIT), reply_to) {
            (Err(_), Some(run)) if disk::is_locked(&path) => {
                Err(RecordError::NoReply(run, "another reply to it is running".to_owned()))
            }
            (locked, _) => locked,
        }
    }

    /// Notes for good that the operator has written in a conversation, so that no parent model can
    /// go on with it and read that.
    pub(crate) fn take_over(&self, conversation: &ConversationId) -> Result<(), RecordError> {
        // Where nothing was ever recorded, no parent has a job to go on from.
        if self.folder.exists() {
            self.make_file_of(conversation, "operator")?;
        }
        Ok(())
    }

    pub(crate) fn is_taken_over(&self, conversation: &ConversationId) -> bool {
        self.file_of(conversation, "operator").exists()
    }

    fn make_file_of(&self, id: &ConversationId, extension: &str) -> Result<PathBuf, RecordError> {
        let path = self.file_of(id, extension);
        let folder = path.with_file_name("");
        disk::private_folder().recursive(true).create(&folder).at(&folder)?;
        disk::private_file().open(&path).at(&path)?;
        Ok(path)
    }

    fn file_of(&self, conversation: &ConversationId, extension: &str) -> PathBuf {
        let name = disk::stable_name(conversation.as_str().trim().as_bytes());
        self.folder.join("conversations").join(name).with_extension(extension)
    }
}
