//! The file in which Codex keeps a conversation, read for the blocks of a resumed turn.
//!
//! A resumed thread sends no raw items. Its commands' own items are not enough: they can come after
//! the turn's end, and on a busy machine they lack some or all of the output. This file has each
//! output as the model got it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::PathBuf;

use codex_appserver_proto::types::ResponseItem;
use serde::Deserialize;
use subagent_core::Notice;
use subagent_core::child::Settings;

use crate::notices::{self, Confinement};

/// The most of one turn that is read.
const MAX_TURN_BYTES: u64 = 64 << 20;
/// The most notices that are taken from one turn.
const MAX_NOTICES: usize = 16;

/// The file from some point on, with what is needed to tell a block in it.
#[derive(Debug, Clone)]
pub(crate) struct Transcript {
    path: PathBuf,
    start: u64,
    confinement: Confinement,
    settings: Settings,
}

/// A line of the file that holds an item. Other lines do not parse as this.
#[derive(Deserialize)]
struct Line {
    payload: ResponseItem,
}

impl Transcript {
    pub(crate) fn new(path: PathBuf, confinement: Confinement, settings: Settings) -> Self {
        Self { path, start: 0, confinement, settings }
    }

    /// The part that a turn will add which is about to begin.
    pub(crate) fn next_turn(&self) -> Self {
        Self { start: self.path.metadata().map_or(0, |file| file.len()), ..self.clone() }
    }

    /// The notices for the tools that were blocked, once the turn has ended.
    pub(crate) async fn notices(self) -> Vec<Notice> {
        let reading = tokio::task::spawn_blocking(move || self.read());
        reading.await.unwrap_or_else(|error| Err(error.into())).unwrap_or_else(|error| {
            tracing::warn!(%error, "cannot read the conversation, so a block may go unnoticed");
            Vec::new()
        })
    }

    fn read(&self) -> io::Result<Vec<Notice>> {
        let mut file = File::open(&self.path)?;
        file.seek(io::SeekFrom::Start(self.start))?;
        let mut found = Vec::new();
        for line in BufReader::new(file.take(MAX_TURN_BYTES)).split(b'\n') {
            if let Some(Line { payload }) = notices::parse_if_tool_output(&line?) {
                found.extend(notices::of_item(payload, self.confinement, &self.settings));
            }
            if found.len() == MAX_NOTICES {
                break;
            }
        }
        Ok(found)
    }
}
