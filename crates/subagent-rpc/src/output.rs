//! The queue of lines for the client, and the task that writes them.

use std::io;

use serde::Serialize;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

/// The most bytes in one write, so that a slow reader of a long line is seen to make progress.
const WRITE_BYTES: usize = 64 << 10;

/// The queue has no bound of its own: its user watches [`unread`](Self::unread).
pub(crate) struct Output {
    lines: mpsc::UnboundedSender<Vec<u8>>,
    queued: u64,
    /// The running total of bytes written. It closes when a write fails.
    written: watch::Receiver<u64>,
    /// Dropping it stops the writing.
    _writer: JoinSet<io::Result<()>>,
}

impl Output {
    pub(crate) fn new(output: impl AsyncWrite + Send + Unpin + 'static) -> Self {
        let (lines, queue) = mpsc::unbounded_channel();
        let (total, written) = watch::channel(0);
        let mut writer = JoinSet::new();
        writer.spawn(write(queue, output, total));
        Self { lines, queued: 0, written, _writer: writer }
    }

    pub(crate) fn push(&mut self, message: &impl Serialize) {
        match serde_json::to_vec(message) {
            Ok(mut line) => {
                line.push(b'\n');
                self.queued += line.len() as u64;
                // `progress` tells of a writer that has failed.
                _ = self.lines.send(line);
            }
            Err(error) => tracing::error!(%error, "a message for the client could not be encoded"),
        }
    }

    /// How many bytes are queued and not yet written.
    pub(crate) fn unread(&self) -> usize {
        usize::try_from(self.queued - *self.written.borrow()).unwrap_or(usize::MAX)
    }

    /// Waits until more has been written. Fails if the client has closed its end. Cancel-safe.
    pub(crate) async fn progress(&mut self) -> Result<(), watch::error::RecvError> {
        self.written.changed().await
    }

    /// Waits until all that is queued now has been written, or cannot be.
    pub(crate) fn flushed(&self) -> impl Future<Output = ()> + use<> {
        let (mut written, goal) = (self.written.clone(), self.queued);
        async move { _ = written.wait_for(|&total| total >= goal).await }
    }
}

async fn write(
    mut queue: mpsc::UnboundedReceiver<Vec<u8>>,
    mut output: impl AsyncWrite + Unpin,
    written: watch::Sender<u64>,
) -> io::Result<()> {
    while let Some(mut lines) = queue.recv().await {
        // Short lines share a write, since each write to stdout is a trip to another thread.
        while lines.len() < WRITE_BYTES
            && let Ok(line) = queue.try_recv()
        {
            lines.extend(line);
        }
        for chunk in lines.chunks(WRITE_BYTES) {
            output.write_all(chunk).await?;
            output.flush().await?;
            written.send_modify(|total| *total += chunk.len() as u64);
        }
    }
    Ok(())
}
