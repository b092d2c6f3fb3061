//! Attending to one live agent: its events go out, and the caller's controls come in.

use std::future::pending;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use subagent_core::lifecycle::Hooks;
use subagent_core::session::async_trait;
use subagent_core::{CancellationToken, Event, Events, Notice, Run, RunResult};
use tokio::task::coop::unconstrained;

use super::repair::Repairs;
use super::watch::{Call, Control, Watch};
use crate::outcome::Progress;
use crate::review::Change;

/// Gives the result to tell as the answer, or `None` if another provider may still replace it.
pub(super) type Release<'a> = &'a mut (dyn FnMut(&RunResult) -> Option<RunResult> + Send);

/// What an agent was seen to do. It decides whether another may take over.
#[derive(Default)]
pub(super) struct Trace {
    pub(super) was_ready: bool,
    /// Whether any event came but for retries, warnings and the model's name.
    pub(super) has_acted: bool,
    /// Whether it has replaced its history with a summary.
    has_compacted: bool,
    /// The texts that it was steered with.
    pub(super) steering: Vec<String>,
}

/// Passes an agent's events to the [`Watch`], and the watch's controls to the agent.
pub(super) struct Relay<'a> {
    pub(super) watch: &'a mut Watch,
    pub(super) events: Option<Events>,
    pub(super) release: Release<'a>,
    pub(super) trace: &'a mut Trace,
}

impl Relay<'_> {
    /// Passes events and commands between the run and its job, until this future is dropped.
    async fn attend(&mut self, run: &Run) -> RunResult {
        // Several at once, so that an interrupt need not wait for a text to be taken.
        let mut sent = FuturesUnordered::new();
        loop {
            let (events, controls) = (self.events.as_mut(), self.watch.controls.as_mut());
            tokio::select! {
                biased;
                Some(taken) = sent.next() => self.steered(taken),
                Some(call) = async { controls?.recv().await } => sent.push(send(run, call)),
                Some(event) = async { events?.next().await } => self.event(event),
                else => return pending().await,
            }
        }
    }

    fn steered(&mut self, taken: Option<String>) {
        if let Some(text) = taken {
            self.watch.event(Event::steered(text.clone()));
            self.trace.steering.push(text);
        }
    }

    fn event(&mut self, event: Event) {
        self.trace.has_acted |=
            !matches!(event, Event::Retry { .. } | Event::Warning { .. } | Event::Model { .. });
        self.trace.has_compacted |= matches!(event, Event::Compacted { .. });
        self.watch.event(event);
    }

    /// Passes on the events that are waiting.
    pub(super) fn catch_up(&mut self) {
        while let Some(events) = &mut self.events
            && let Some(Some(event)) = unconstrained(events.next()).now_or_never()
        {
            self.event(event);
        }
    }

    /// Tells the result, after all the events that led to it.
    pub(super) fn answer(&mut self, result: &RunResult) {
        self.catch_up();
        if let Some(result) = (self.release)(result) {
            self.watch.answer(&result);
        }
    }
}

/// Gives a control to the agent, and returns the text if it was steered with one.
async fn send(run: &Run, (control, ack): Call) -> Option<String> {
    let (taken, text) = match control {
        Control::Steer(text) => (run.steer(&text).await, Some(text)),
        Control::Interrupt => (run.interrupt().await, None),
    };
    let text = text.filter(|_| taken.is_ok());
    _ = ack.send(taken);
    text
}

/// The hooks of one run: its turns, with any repairs, and then the reading of any review.
pub(super) struct Conversation<'a, 'b> {
    pub(super) relay: &'a mut Relay<'b>,
    pub(super) repairs: Option<Repairs<'a>>,
    pub(super) review: Option<&'a Change>,
    /// What was known before the start that the result has to say.
    pub(super) notices: Vec<Notice>,
}

#[async_trait]
impl Hooks for Conversation<'_, '_> {
    async fn converse(&mut self, run: &Run) -> RunResult {
        self.relay.trace.was_ready = true;
        self.relay.watch.tell(Progress::Ready(run.ready()));
        if let Some(conversation) = &run.ready().conversation {
            self.relay.watch.update(|summary| summary.conversation = Some(conversation.clone()));
        }

        let turns = async {
            match &mut self.repairs {
                Some(repairs) => repairs.until_it_passes(run).await,
                None => run.result().await,
            }
        };
        // The relay comes first, so that a text which was taken just before the end is confirmed.
        let result = tokio::select! {
            biased;
            never = self.relay.attend(run) => never,
            result = turns => result,
        };
        let result = self.notices.drain(..).fold(result, RunResult::with_notice);
        let Some(change) = self.review else { return result };
        self.relay.catch_up();
        change.read(result, self.relay.trace.has_compacted).await
    }

    fn on_result(&mut self, result: &RunResult) {
        if let Some(repairs) = &mut self.repairs {
            repairs.emitter = None;
        }
        self.relay.answer(result);
    }

    fn force_kill(&self) -> CancellationToken {
        self.relay.watch.force_kill.clone()
    }
}
