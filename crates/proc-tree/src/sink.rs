//! Forwarding stderr to a writer that may be slow, blocked or closed.

use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, mpsc};
use std::time::Duration;
use std::{fmt, thread};

use tokio::sync::watch;
use tokio::time::timeout;

use crate::platform::HostStderr;

const QUEUE_LIMIT: u64 = 4 << 20;
/// Charged for each chunk on top of its bytes, so that tiny chunks cannot outgrow the limit.
const CHUNK_OVERHEAD: u64 = 64;
const FLUSH_LIMIT: Duration = Duration::from_secs(1);
/// A writer that finishes no chunk for this long counts as blocked.
const STALL_LIMIT: Duration = Duration::from_millis(250);

static HOST: LazyLock<Queue> = LazyLock::new(|| Queue::start(HostStderr));

/// Where a tree's stderr goes, byte for byte. The default is [`StderrSink::host`].
///
/// Each sink has one thread and one queue of 4 MiB, shared by its clones. The child never waits
/// for it: what does not fit the queue is dropped, as is what the writer refuses.
/// [`stop`](crate::ProcessTree::stop) gives a slow writer one second to catch up. A blocked one
/// gets 250 ms, once, and does not keep the host from exiting.
#[derive(Debug, Clone, Default)]
pub struct StderrSink(Target);

#[derive(Debug, Clone, Default)]
enum Target {
    #[default]
    Host,
    Discard,
    Writer(Arc<Queue>),
}

impl StderrSink {
    /// The host's own stderr. All trees share one thread, which starts with the first byte and
    /// never takes the lock of [`std::io::stderr`].
    pub fn host() -> Self {
        Self(Target::Host)
    }

    /// Nowhere. The tail is still kept.
    pub fn discard() -> Self {
        Self(Target::Discard)
    }

    /// Any writer. It is flushed after each chunk, and dropped once the sink's clones, commands and
    /// trees are gone and the queue is written.
    pub fn writer(writer: impl Write + Send + 'static) -> Self {
        Self(Target::Writer(Arc::new(Queue::start(writer))))
    }

    pub(crate) fn send(&self, chunk: &[u8]) {
        if let Some(queue) = self.queue() {
            queue.push(chunk);
        }
    }

    /// Waits, within the limits above, until what was sent so far has been written.
    pub(crate) async fn flush(&self) {
        if let Some(queue) = self.queue()
            && timeout(FLUSH_LIMIT, queue.catch_up()).await.is_err()
        {
            tracing::debug!("the stderr sink is still behind");
        }
    }

    fn queue(&self) -> Option<&Queue> {
        match &self.0 {
            Target::Host => Some(&HOST),
            Target::Discard => None,
            Target::Writer(queue) => Some(queue),
        }
    }
}

/// The counters are running totals of [`cost`].
struct Queue {
    chunks: mpsc::Sender<Box<[u8]>>,
    accepted: AtomicU64,
    written: watch::Receiver<u64>,
    /// The value of `written` at which the writer was last found blocked.
    stalled_at: AtomicU64,
}

fn cost(chunk: &[u8]) -> u64 {
    chunk.len() as u64 + CHUNK_OVERHEAD
}

impl Queue {
    fn start(mut writer: impl Write + Send + 'static) -> Self {
        let (chunks, queued) = mpsc::channel::<Box<[u8]>>();
        let (progress, written) = watch::channel(0);
        let forward = move || {
            for chunk in queued {
                // A failure costs this chunk only: a full disk can recover. It is not logged,
                // since the log may well go to the same place.
                let _ = writer.write_all(&chunk).and_then(|()| writer.flush());
                progress.send_modify(|written| *written += cost(&chunk));
            }
        };
        if let Err(error) = thread::Builder::new().name("stderr-sink".into()).spawn(forward) {
            tracing::warn!(%error, "cannot start a thread, so stderr is not forwarded");
        }
        Self { chunks, accepted: AtomicU64::new(0), written, stalled_at: AtomicU64::new(u64::MAX) }
    }

    fn push(&self, chunk: &[u8]) {
        let limit = *self.written.borrow() + QUEUE_LIMIT;
        let reserve = |accepted| Some(accepted + cost(chunk)).filter(|total| *total <= limit);
        if self.accepted.fetch_update(Relaxed, Relaxed, reserve).is_ok() {
            // Fails only if the writer panicked, which closes the sink.
            let _ = self.chunks.send(chunk.into());
        }
    }

    async fn catch_up(&self) {
        let goal = self.accepted.load(Relaxed);
        let mut progress = self.written.clone();
        loop {
            let written = *progress.borrow_and_update();
            if written >= goal || written == self.stalled_at.load(Relaxed) {
                return;
            }
            if !matches!(timeout(STALL_LIMIT, progress.changed()).await, Ok(Ok(()))) {
                self.stalled_at.store(written, Relaxed);
            }
        }
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queue").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use std::io::{self, Read};

    use super::*;

    /// Sends `input` while nobody reads, and returns what a late reader gets.
    async fn through_a_blocked_writer(input: &[u8]) -> Vec<u8> {
        let (mut reader, writer) = io::pipe().unwrap();
        let sink = StderrSink::writer(writer);
        input.chunks(8192).for_each(|chunk| sink.send(chunk));
        sink.flush().await;
        drop(sink);
        let mut output = Vec::new();
        reader.read_to_end(&mut output).unwrap();
        output
    }

    #[tokio::test]
    async fn a_late_reader_loses_nothing_within_the_limit() {
        let input: Vec<u8> = (0..=250).cycle().take(3 << 20).collect();
        assert!(through_a_blocked_writer(&input).await == input);
    }

    #[tokio::test]
    async fn the_queue_is_bounded() {
        let kept = through_a_blocked_writer(&vec![b'x'; 16 << 20]).await.len();
        assert!((3 << 20..=5 << 20).contains(&kept), "{kept}");
    }
}
