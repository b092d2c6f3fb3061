//! Attending to a live run's record: what other processes ask of the run, and what they wait to read.

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{MissedTickBehavior, interval};

use super::watch::Remote;
use crate::records::{Message, POLL_INTERVAL, Recording};

/// Passes each message on, and resolves when another process has asked the run to end. One timer
/// serves all of this, so that an idle run wakes no more often for it.
pub(super) async fn attend(recording: &Recording, remote: &Remote) {
    let (mut ticks, mut steering) = (interval(POLL_INTERVAL), FuturesUnordered::new());
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    while !recording.is_asked_to_stop() {
        recording.flush_events();
        for (message, receipt) in recording.take_messages() {
            match message {
                Message::Decide { request, allow } => {
                    receipt.answer(recording.decide(request, allow))
                }
                // These need no bound here, since the queue of commands that they come from has
                // one.
                Message::Steer { text } => {
                    steering.push(async move { receipt.answer(remote.steer(text).await) });
                }
            }
        }
        loop {
            tokio::select! {
                biased;
                Some(()) = steering.next() => {}
                _ = ticks.tick() => break,
            }
        }
    }
}
