//! The command's own writes to stderr.
//!
//! A thread makes them. A write to a full pipe blocks, and on the runtime's only thread that would
//! also hold up time limits, signals and the teardown.

use std::io::{self, Write};
use std::sync::{Condvar, LazyLock, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;

/// Once this many bytes are waiting, further messages are dropped.
const QUEUE_BYTES: u64 = 4 << 20;
/// The longest wait for the reader to take what is queued.
const CATCH_UP_LIMIT: Duration = Duration::from_secs(1);

static QUEUE: LazyLock<mpsc::Sender<Vec<u8>>> = LazyLock::new(start_writer);
static TOTALS: Mutex<Totals> = Mutex::new(Totals { queued: 0, written: 0, stalled_at: None });
static WRITTEN: Condvar = Condvar::new();

/// Running totals of bytes.
struct Totals {
    queued: u64,
    written: u64,
    /// The value of `written` when a wait last ran out.
    stalled_at: Option<u64>,
}

/// Queues `message`, or drops it if the queue is full. It never waits.
pub(crate) fn send(message: Vec<u8>) {
    let length = message.len() as u64;
    let mut totals = totals();
    if totals.queued - totals.written >= QUEUE_BYTES {
        return;
    }
    match QUEUE.send(message) {
        Ok(()) => totals.queued += length,
        // No thread could be started, which may be the very error that is being told.
        Err(mpsc::SendError(message)) => _ = io::stderr().write_all(&message),
    }
}

/// Waits until all that is queued has been written, for at most [`CATCH_UP_LIMIT`]. A reader that
/// has taken nothing since the last such wait is not waited for again.
pub(crate) fn catch_up() {
    let totals = totals();
    if totals.stalled_at == Some(totals.written) {
        return;
    }
    let goal = totals.queued;
    let (mut totals, wait) = WRITTEN
        .wait_timeout_while(totals, CATCH_UP_LIMIT, |totals| totals.written < goal)
        .unwrap_or_else(PoisonError::into_inner);
    if wait.timed_out() {
        totals.stalled_at = Some(totals.written);
    }
}

fn start_writer() -> mpsc::Sender<Vec<u8>> {
    let (queue, messages) = mpsc::channel::<Vec<u8>>();
    _ = std::thread::Builder::new().name("stderr".into()).spawn(move || {
        for message in messages {
            _ = io::stderr().write_all(&message);
            totals().written += message.len() as u64;
            WRITTEN.notify_all();
        }
    });
    queue
}

fn totals() -> MutexGuard<'static, Totals> {
    TOTALS.lock().unwrap_or_else(PoisonError::into_inner)
}
