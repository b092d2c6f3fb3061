//! The operator's log on stderr.

use std::io::{self, Write};

use anyhow::Context;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::terminal::stderr;

/// A server has no other way to tell the operator why a run failed.
const SERVER_FILTER: &str = "subagent=warn,proc_tree=warn";

/// Dropping it gives the log's last lines a bounded time to be written.
pub(crate) struct Flusher;

impl Drop for Flusher {
    fn drop(&mut self) {
        stderr::catch_up();
    }
}

/// Logs what `SUBAGENT_LOG` asks for. It drops lines rather than wait for an unread stderr.
pub(crate) fn start(server: bool) -> anyhow::Result<Option<Flusher>> {
    let filter = std::env::var("SUBAGENT_LOG").ok();
    let Some(filter) = filter.as_deref().or(server.then_some(SERVER_FILTER)) else {
        return Ok(None);
    };
    let targets: Targets = filter.parse().context("SUBAGENT_LOG is not a log filter")?;
    let log = tracing_subscriber::fmt::layer().with_writer(|| Queued).log_internal_errors(false);
    tracing_subscriber::registry().with(log).with(targets).init();
    Ok(Some(Flusher))
}

/// Passes each line to the queue for stderr.
struct Queued;

impl Write for Queued {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        stderr::send(line.to_vec());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
