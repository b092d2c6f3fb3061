//! The operator's log on stderr.

use anyhow::Context;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::prelude::*;

/// A server has no other way to tell the operator why a run failed.
const SERVER_FILTER: &str = "subagent=warn,proc_tree=warn";
const SERVER_QUEUE_LINES: usize = 1024;

/// Logs what `SUBAGENT_LOG` asks for. A server drops lines rather than wait for an unread stderr.
pub(crate) fn start(server: bool) -> anyhow::Result<Option<WorkerGuard>> {
    let filter = std::env::var("SUBAGENT_LOG").ok();
    let Some(filter) = filter.as_deref().or(server.then_some(SERVER_FILTER)) else {
        return Ok(None);
    };
    let targets: Targets = filter.parse().context("SUBAGENT_LOG is not a log filter")?;
    let (writer, flusher) = if server {
        let queue = NonBlockingBuilder::default().buffered_lines_limit(SERVER_QUEUE_LINES);
        let (writer, flusher) = queue.finish(std::io::stderr());
        (BoxMakeWriter::new(writer), Some(flusher))
    } else {
        (BoxMakeWriter::new(std::io::stderr), None)
    };
    let log = tracing_subscriber::fmt::layer().with_writer(writer).log_internal_errors(false);
    tracing_subscriber::registry().with(log).with(targets).init();
    Ok(flusher)
}
