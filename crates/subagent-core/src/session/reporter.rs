//! What a session tells the core while a turn runs.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

use crate::approval::Approver;
use crate::event::EventSink;
use crate::{Approval, CancellationToken, Decision, Event, Notice, Request, Usage};

/// How many notices of one kind a turn keeps.
const MAX_NOTICES_OF_A_KIND: usize = 8;

/// The longest sleep between two looks at the idle time. A suspension shows as a late wake-up, so
/// this also bounds how much of one can go unnoticed.
const IDLE_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// A wake-up that is later than this means that the host was suspended.
const SUSPENSION_THRESHOLD: Duration = Duration::from_millis(250);

/// Takes the answer, events and usage of a run. Only [`ask`](Self::ask) ever waits.
#[derive(Debug, Clone)]
pub struct Reporter(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    state: Mutex<State>,
    approver: Option<Approver>,
    approval_timeout: Duration,
    token_budget: Option<u64>,
    spending: Arc<Spending>,
}

/// The tokens that count against one budget.
#[derive(Debug, Default)]
pub(crate) struct Spending {
    tokens: Mutex<u64>,
    over_budget: CancellationToken,
}

#[derive(Debug)]
struct State {
    events: Option<EventSink>,
    answer: Option<String>,
    notices: Vec<Notice>,
    usage: Option<Usage>,
    last_progress: Instant,
    /// When the agent last said that it would try again, and why.
    last_retry: Option<(Instant, String)>,
    open_approvals: usize,
}

impl Reporter {
    /// The agent did something, which restarts the idle limit.
    pub fn progress(&self) {
        self.state().last_progress = Instant::now();
    }

    /// Replaces the best answer so far, which is kept however the turn ends.
    pub fn answer(&self, text: String) {
        self.state().answer = Some(text);
        self.progress();
    }

    /// Adds to the best answer so far. Its length is for the provider to bound.
    pub fn extend_answer(&self, text: &str) {
        self.state().answer.get_or_insert_default().push_str(text);
        self.progress();
    }

    /// Passes `event` to the host, if it listens. All but retries and warnings are progress.
    pub fn event(&self, event: Event) {
        let mut state = self.state();
        match &event {
            Event::Retry { message } => state.last_retry = Some((Instant::now(), message.clone())),
            Event::Warning { .. } => {}
            _ => state.last_progress = Instant::now(),
        }
        if let Some(events) = &state.events {
            events.send(event);
        }
    }

    /// Adds a notice to the turn's result, unless that has the same one, or eight of its kind.
    pub fn notice(&self, notice: Notice) {
        let notices = &mut self.state().notices;
        let alike = notices.iter().filter(|other| other.kind() == notice.kind()).count();
        if alike < MAX_NOTICES_OF_A_KIND && !notices.contains(&notice) {
            notices.push(notice);
        }
    }

    /// Adds tokens to the run's usage.
    pub fn usage(&self, more: Usage) {
        let mut state = self.state();
        let before = state.usage;
        *state.usage.get_or_insert_default() += more;
        if let (Some(events), Some(usage)) =
            (&state.events, state.usage.filter(|now| Some(*now) != before))
        {
            events.send(Event::Usage { usage });
        }
        drop(state);
        let mut tokens = self.0.spending.tokens.lock().unwrap_or_else(PoisonError::into_inner);
        *tokens = tokens.saturating_add(more.total());
        if self.0.token_budget.is_some_and(|budget| *tokens > budget) {
            self.over_budget().cancel();
        }
    }

    /// Asks the host's handler. Without one, or if it panics or is late, the answer is a denial.
    ///
    /// Keep reading from the agent meanwhile. Dropping the future stops the handler.
    pub async fn ask(&self, approval: Approval) -> Decision {
        let Some(approver) = self.0.approver.clone() else { return Decision::Deny };
        let _open = OpenApproval::new(self);
        approver.decide(approval, self.0.approval_timeout).await
    }
}

impl Reporter {
    pub(crate) fn new(request: &mut Request) -> Self {
        Self(Arc::new(Shared {
            state: Mutex::new(State {
                events: request.events.take(),
                answer: None,
                notices: Vec::new(),
                usage: None,
                last_progress: Instant::now(),
                last_retry: None,
                open_approvals: 0,
            }),
            approver: request.approver.clone(),
            approval_timeout: request.approval_timeout,
            token_budget: request.token_budget,
            spending: request.shared_spending.clone().unwrap_or_default(),
        }))
    }

    /// Resolves once there has been no progress for `limit`. Time for which the host was
    /// suspended, as by Ctrl-Z, does not count: it could not have heard of any progress.
    pub(crate) async fn idle_for(&self, limit: Duration) {
        // The latest progress, moved on by each suspension since.
        let mut idle_since = self.state().last_progress;
        loop {
            idle_since = match &*self.state() {
                State { open_approvals: 0, last_progress, .. } => idle_since.max(*last_progress),
                _ => Instant::now(),
            };
            let left = limit.saturating_sub(idle_since.elapsed());
            if left.is_zero() {
                return;
            }
            let interval = left.min(IDLE_CHECK_INTERVAL);
            // The system's clock, since a jump of tokio's test clock is no suspension.
            let fell_asleep = std::time::Instant::now();
            tokio::time::sleep(interval).await;
            let slept = fell_asleep.elapsed();
            if slept > interval + SUSPENSION_THRESHOLD {
                let idle_before = idle_since.max(self.state().last_progress);
                idle_since = Instant::now().min(idle_before + slept);
            }
        }
    }

    /// What the agent is retrying, if it has made no progress since.
    pub(crate) fn latest_retry(&self) -> Option<String> {
        let mut state = self.state();
        let (at, message) = state.last_retry.take()?;
        (at >= state.last_progress).then_some(message)
    }

    pub(crate) fn over_budget(&self) -> &CancellationToken {
        &self.0.spending.over_budget
    }

    /// The turn's answer, unless it is blank, and the usage of the run so far.
    pub(crate) fn finish_turn(&self) -> (Option<String>, Option<Usage>) {
        let mut state = self.state();
        (state.answer.take().filter(|answer| !answer.trim().is_empty()), state.usage)
    }

    pub(crate) fn take_notices(&self) -> Vec<Notice> {
        std::mem::take(&mut self.state().notices)
    }

    pub(crate) fn close_events(&self) {
        self.state().events = None;
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Holds the idle limit off while the host, not the agent, is the one who is slow.
struct OpenApproval<'a>(&'a Reporter);

impl<'a> OpenApproval<'a> {
    fn new(reporter: &'a Reporter) -> Self {
        reporter.state().open_approvals += 1;
        Self(reporter)
    }
}

impl Drop for OpenApproval<'_> {
    fn drop(&mut self) {
        self.0.progress();
        self.0.state().open_approvals -= 1;
    }
}
