//! What is known of a job that this process carries out. Its task writes, and its handles read.

use std::collections::VecDeque;

use futures_util::{Stream, stream};
use subagent_core::{CancellationToken, Event, StoredResult};
use subagent_worktree::Store;
use tokio::sync::watch;

use super::events::JobEvent;
use crate::course::Remote;
use crate::ending::Ending;
use crate::plan::Attempt;
use crate::records::{MAX_WARNINGS, RunState, Summary};

/// How many of a job's latest events are kept for a reader that comes late or falls behind.
const KEPT_EVENTS: usize = 2048;

pub(crate) struct Live {
    /// The number of each attempt, if it is recorded.
    pub(crate) runs: Vec<Option<u64>>,
    pub(crate) attempts: Vec<Attempt>,
    /// That of the first attempt, as it began.
    pub(crate) summary: Summary,
    /// Where its copies and edits are, if it has any.
    pub(crate) store: Option<Store>,
    pub(crate) remotes: Vec<Remote>,
    pub(crate) cancel: CancellationToken,
    pub(crate) force_kill: CancellationToken,
    pub(crate) state: watch::Sender<State>,
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) is_queued: bool,
    /// For each attempt that has its copy, or will never have one, its index.
    pub(crate) begun: Vec<usize>,
    /// The index of each attempt that has ended without completing, and so will not be applied.
    pub(crate) failed: Vec<usize>,
    pub(super) activity: Option<&'static str>,
    events: VecDeque<JobEvent>,
    /// How many events have left the front of `events`.
    dropped: u64,
    /// Apart from the events, so that no flood can push one out.
    pub(super) warnings: Vec<String>,
    pub(super) answer: Option<StoredResult>,
    pub(super) end: Option<End>,
}

/// How a job ended, and what a reply to it needs.
#[derive(Clone)]
pub(crate) struct End {
    pub(crate) ending: Ending,
    /// The index of the attempt that is reported.
    pub(crate) chosen: usize,
    /// The id of that attempt's copy, if it is kept.
    pub(crate) kept_copy: Option<String>,
}

impl State {
    pub(crate) fn push(&mut self, event: JobEvent) {
        if let JobEvent::Agent { event, .. } = &event {
            self.activity = Some(event.activity());
        }
        if self.events.len() == KEPT_EVENTS {
            self.events.pop_front();
            self.dropped += 1;
        }
        self.events.push_back(event);
    }

    /// Keeps a warning, once. Each attempt's copy has the same ones.
    pub(crate) fn warn(&mut self, warning: &str) {
        if self.warnings.len() < MAX_WARNINGS && !self.warnings.iter().any(|kept| kept == warning) {
            self.warnings.push(warning.to_owned());
        }
    }

    /// Sets the answer, unless there is one.
    pub(crate) fn answer(&mut self, result: StoredResult) {
        if self.answer.is_none() {
            self.answer = Some(result);
            self.push(JobEvent::Answered);
        }
    }

    /// Sets the end, unless there is one.
    pub(crate) fn end(&mut self, end: End) {
        self.answer(end.ending.result.clone());
        self.end.get_or_insert(end);
    }

    pub(crate) fn is_over(&self) -> bool {
        self.end.is_some()
    }
}

impl Live {
    /// Waits until `find` gives something.
    pub(crate) async fn wait_for<T>(&self, find: impl Fn(&State) -> Option<T>) -> T {
        let mut state = self.state.subscribe();
        loop {
            if let Some(found) = find(&state.borrow_and_update()) {
                return found;
            }
            // This holds the sender, so the channel stays open.
            _ = state.changed().await;
        }
    }

    pub(super) async fn end(&self) -> End {
        self.wait_for(|state| state.end.clone()).await
    }

    /// Without a copy, a job counts as ended with its answer, since only the teardown follows.
    pub(super) fn run_state(&self) -> RunState {
        let state = self.state.borrow();
        match (&state.end, &state.answer) {
            (Some(end), _) => RunState::Ended(end.ending.result.stop_reason),
            (None, Some(answer)) if self.store.is_none() => RunState::Ended(answer.stop_reason),
            _ if state.is_queued => RunState::Queued,
            _ => RunState::Running,
        }
    }

    pub(super) fn has_failed(&self, attempt: usize) -> bool {
        self.state.borrow().failed.contains(&attempt)
    }

    /// Its warnings and its events, from the earliest that is kept until it is over.
    pub(super) fn events(&self) -> impl Stream<Item = JobEvent> + Send + use<> {
        let reader = Reader { state: self.state.subscribe(), events_read: 0, warnings_read: 0 };
        stream::unfold(reader, async |mut reader| Some((reader.next().await?, reader)))
    }
}

struct Reader {
    state: watch::Receiver<State>,
    events_read: u64,
    warnings_read: usize,
}

impl Reader {
    async fn next(&mut self) -> Option<JobEvent> {
        loop {
            {
                let state = self.state.borrow_and_update();
                if let Some(warning) = state.warnings.get(self.warnings_read) {
                    self.warnings_read += 1;
                    return Some(JobEvent::Warning(warning.clone()));
                }
                if self.events_read < state.dropped {
                    let event = Event::missed(state.dropped - self.events_read);
                    self.events_read = state.dropped;
                    return Some(JobEvent::Agent { attempt: None, event });
                }
                let index = usize::try_from(self.events_read - state.dropped).ok()?;
                if let Some(event) = state.events.get(index) {
                    self.events_read += 1;
                    return Some(event.clone());
                }
                if state.is_over() {
                    return None;
                }
            }
            self.state.changed().await.ok()?;
        }
    }
}
