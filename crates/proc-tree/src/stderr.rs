//! Reading a tree's stderr as it comes, so that the tree never blocks on it.

use std::collections::VecDeque;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::process::ChildStderr;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::StderrSink;

const TAIL_LIMIT: usize = 8 << 10;
const CHUNK_SIZE: usize = 8 << 10;
/// How long the end of the stream is awaited once the tree is gone. A process outside the tree
/// can hold the pipe open for ever.
const DRAIN_LIMIT: Duration = Duration::from_millis(250);

pub(crate) type Inspector = Box<dyn FnMut(&[u8]) + Send>;

/// Dropping it lets its task drain the pipe and end.
#[derive(Debug)]
pub(crate) struct StderrReader {
    tail: Arc<Tail>,
    tree_alive: Option<oneshot::Sender<()>>,
    task: Option<JoinHandle<()>>,
}

impl StderrReader {
    pub(crate) fn start(pipe: ChildStderr, sink: StderrSink, inspector: Option<Inspector>) -> Self {
        let tail = Arc::<Tail>::default();
        let (tree_alive, tree_gone) = oneshot::channel();
        let task = tokio::spawn(forward(pipe, Arc::clone(&tail), inspector, sink, tree_gone));
        Self { tail, tree_alive: Some(tree_alive), task: Some(task) }
    }

    pub(crate) fn tail(&self) -> Vec<u8> {
        self.tail.to_vec()
    }

    /// Waits for the rest of the stream. Cancel-safe and repeatable.
    pub(crate) async fn drain(&mut self) {
        self.tree_alive = None;
        if let Some(task) = &mut self.task
            && let Err(error) = task.await
        {
            tracing::warn!(%error, "stderr was not read to its end");
        }
        self.task = None;
    }
}

async fn forward(
    mut pipe: ChildStderr,
    tail: Arc<Tail>,
    mut inspector: Option<Inspector>,
    sink: StderrSink,
    tree_gone: oneshot::Receiver<()>,
) {
    let mut forwarded = false;
    {
        let mut copy = std::pin::pin!(async {
            let mut buffer = vec![0; CHUNK_SIZE];
            while let Ok(length @ 1..) = pipe.read(&mut buffer).await {
                let chunk = &buffer[..length];
                tail.push(chunk);
                if let Some(inspect) = &mut inspector {
                    inspect(chunk);
                }
                sink.send(chunk);
                forwarded = true;
            }
        });
        tokio::select! {
            () = &mut copy => {}
            _ = tree_gone => if timeout(DRAIN_LIMIT, copy).await.is_err() {
                tracing::debug!("a process outside the tree holds its stderr open");
            }
        }
    }
    if forwarded {
        sink.flush().await;
    }
}

/// The last [`TAIL_LIMIT`] bytes of a stream.
#[derive(Default)]
struct Tail(Mutex<VecDeque<u8>>);

impl Tail {
    fn push(&self, chunk: &[u8]) {
        let chunk = &chunk[chunk.len().saturating_sub(TAIL_LIMIT)..];
        let mut bytes = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let excess = (bytes.len() + chunk.len()).saturating_sub(TAIL_LIMIT);
        bytes.drain(..excess);
        bytes.extend(chunk);
    }

    fn to_vec(&self) -> Vec<u8> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).make_contiguous().to_vec()
    }
}

/// Hides the bytes, which can hold secrets.
impl fmt::Debug for Tail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tail").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_tail_is_the_end_of_the_stream_wherever_chunks_break(
            lengths in prop::collection::vec(prop_oneof![0..9_usize, 0..2 * TAIL_LIMIT], 0..8),
        ) {
            let tail = Tail::default();
            let mut source = (0..=250).cycle();
            let mut stream = Vec::new();
            for length in lengths {
                let chunk: Vec<u8> = source.by_ref().take(length).collect();
                tail.push(&chunk);
                stream.extend(chunk);
            }
            prop_assert_eq!(tail.to_vec(), &stream[stream.len().saturating_sub(TAIL_LIMIT)..]);
        }
    }
}
