//! What goes to stdout.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;
use subagent_core::{CancellationToken, StoredResult};
use subagent_host::Report;
use tokio::io::AsyncWriteExt;

use super::findings::for_terminal;
use super::line::last_line;
use crate::args::OutputArgs;
use crate::terminal;

/// How long a write may wait for its reader once a signal has asked us to end.
const PATIENCE_AFTER_SIGNAL: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Format {
    #[default]
    Answer,
    Json,
    Events,
}

impl Format {
    pub(crate) fn of(args: &OutputArgs) -> Self {
        match (args.events, args.json) {
            (true, _) => Self::Events,
            (_, true) => Self::Json,
            _ => Self::Answer,
        }
    }
}

pub(crate) struct Output {
    pub(crate) format: Format,
    /// Whether the agent works in a copy, where `--resume` cannot follow it.
    pub(crate) is_for_a_copy: bool,
    /// The priority from which a review's findings fail it.
    pub(crate) fail_on: Option<u8>,
    /// Where a review's findings are written as SARIF.
    pub(crate) sarif: Option<PathBuf>,
    cancelled: CancellationToken,
    /// The first error. Nothing is written after it.
    outcome: io::Result<()>,
}

impl Output {
    pub(crate) fn new(format: Format, cancelled: CancellationToken) -> Self {
        Self {
            format,
            is_for_a_copy: false,
            fail_on: None,
            sarif: None,
            cancelled,
            outcome: Ok(()),
        }
    }

    pub(crate) async fn event(&mut self, event: &impl Serialize) {
        if self.format == Format::Events {
            self.json_line(event).await;
        }
    }

    /// Prints the result. A reader that left early, like `head`, is no error.
    pub(crate) async fn finish(
        &mut self,
        report: &Report,
        result: &StoredResult,
    ) -> io::Result<()> {
        match self.format {
            Format::Json => self.json_line(report).await,
            Format::Events => self.line(last_line(report)).await,
            Format::Answer if result.output.is_empty() => {}
            Format::Answer if io::stdout().is_terminal() => {
                let text =
                    result.review.as_ref().map_or_else(|| result.text().into_owned(), for_terminal);
                self.line(terminal::plain(&text)).await;
            }
            Format::Answer => match &result.review {
                Some(review) => self.line(format!("{review:#}")).await,
                None => self.line(result.text().into_owned()).await,
            },
        }
        match std::mem::replace(&mut self.outcome, Ok(())) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            outcome => outcome,
        }
    }

    async fn json_line(&mut self, value: &impl Serialize) {
        match serde_json::to_string(value) {
            Ok(json) => self.line(json).await,
            Err(error) => self.outcome = Err(error.into()),
        }
    }

    async fn line(&mut self, mut text: String) {
        if self.outcome.is_err() {
            return;
        }
        if !text.ends_with('\n') {
            text.push('\n');
        }
        let mut stdout = tokio::io::stdout();
        self.outcome = tokio::select! {
            written = async {
                stdout.write_all(text.as_bytes()).await?;
                stdout.flush().await
            } => written,
            () = async {
                self.cancelled.cancelled().await;
                tokio::time::sleep(PATIENCE_AFTER_SIGNAL).await;
            } => Err(io::Error::other("it is not being read")),
        };
    }
}
