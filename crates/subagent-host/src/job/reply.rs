//! The order that continues a job.

use subagent_core::{Event, StopReason, Workspace};
use tokio::time::timeout;

use super::{Job, JobEvent, Live, Place, TEARDOWN_LIMIT};
use crate::error::{HostError, refuse};
use crate::order::{Earlier, Order, Preset};
use crate::records::{Records, RunState};
use crate::setup::Thread;

impl Job {
    /// The order for `task` as one more turn of this job: in its conversation and its copy, with its
    /// provider, its options and no more than its rights. Give that to the host.
    ///
    /// # Errors
    ///
    /// If the job is still at work or was not kept, or its options cannot be had exactly.
    pub async fn reply(&self, task: impl Into<String>) -> Result<Order, HostError> {
        self.continued_by(Order::new(task, self.workspace()?)).await
    }

    /// Like [`reply`](Self::reply), for an order with options of its own, which beat the job's. A
    /// record has only the names of variables, so their values come from this order or this process.
    /// An order [from a parent](Order::from_parent) has its tool's options, and none of the job's.
    ///
    /// # Errors
    ///
    /// As for `reply`, and if the order is for another workspace.
    pub async fn continued_by(&self, mut order: Order) -> Result<Order, HostError> {
        if order.workspace.path().to_string_lossy() != self.summary().workspace {
            return refuse("a reply goes on in the workspace of its job");
        }
        let inherits = !order.from_parent && order.preset.is_none();
        let mut setup = None;
        let thread = match &self.place {
            Place::Here { live, .. } => {
                self.settle().await?;
                let (thread, preset) = thread_of(live).await?;
                if inherits {
                    order.preset = Some(Box::new(preset));
                }
                // A job that has no record leaves no trace by its reply either.
                order.record &= thread.run.is_some();
                thread
            }
            Place::Stored(stored) => {
                let record = self.record().await?.unwrap_or_else(|| stored.attempts[0].clone());
                let thread = record.thread()?;
                if inherits {
                    setup = Some(record.replay(&order.overrides, &stored.known)?.for_a_reply());
                }
                thread
            }
        };
        let is_taken_over = match &self.records {
            Some(records) => await_later_turns(records, &thread, &order.workspace).await,
            None => false,
        };
        let tool = self.summary().tool.clone();
        let result = self.answer().await.ok();
        // A result names its conversation once the agent is ready. That of a lost run may not.
        let was_unheard = self.state() != RunState::Lost
            && result.as_ref().is_some_and(|result| result.conversation.is_none());
        let has_completed = result.is_some_and(|it| it.stop_reason == StopReason::Completed);
        let steering = if has_completed { Vec::new() } else { self.steering().await };
        let earlier = Earlier { thread, setup, tool, is_taken_over, was_unheard, steering };
        order.earlier = Some(Box::new(earlier));
        Ok(order)
    }

    /// The texts that this job, which is over, was steered with.
    async fn steering(&self) -> Vec<String> {
        let (mut events, mut texts) = (self.events(), Vec::new());
        while let Some(event) = events.next().await {
            if let JobEvent::Agent { event: Event::Steered { text, .. }, .. } = event
                && !texts.contains(&text)
            {
                texts.push(text);
            }
        }
        texts
    }
}

/// The conversation of a job of this process that is over, and the agent that answered in it.
async fn thread_of(live: &Live) -> Result<(Thread, Preset), HostError> {
    let end = live.end().await;
    let (attempt, result) = (&live.attempts[end.chosen], end.ending.result);
    let second = attempt.second().filter(|it| result.provider.as_ref() == Some(&it.agent.name));
    let answered = second.unwrap_or(&attempt.first);
    let Some(conversation) = result.conversation.or_else(|| answered.setup.resume.clone()) else {
        return refuse("that job's conversation was not kept");
    };
    let copy = end.kept_copy.or_else(|| answered.setup.copy.clone());
    if let (Some(copy), Some(store)) = (&copy, &live.store)
        && !store.has_copy(copy)
    {
        return refuse("that job's copy is gone; its saved edits can still be applied");
    }
    let provider = answered.setup.provider.clone();
    let setup = answered.setup.clone().for_a_reply();
    Ok((
        Thread { run: end.ending.run, provider, conversation, copy },
        Preset { agent: answered.agent.clone(), setup, store: live.store.clone() },
    ))
}

/// A conversation does not branch, so a reply comes after all later turns in it. This waits out the
/// teardown of those that have answered, and says whether the operator has had a turn.
async fn await_later_turns(records: &Records, thread: &Thread, workspace: &Workspace) -> bool {
    let mut is_taken_over = records.is_taken_over(&thread.conversation);
    let later: Vec<_> = (records.list(Some(workspace)).flatten())
        .take_while(|record| thread.run.is_some_and(|run| record.summary().run > run))
        .filter(|record| record.summary().conversation.as_ref() == Some(&thread.conversation))
        .collect();
    for turn in later {
        is_taken_over |= turn.summary().tool.is_none();
        if turn.state() == RunState::Running && turn.has_answered() {
            _ = timeout(TEARDOWN_LIMIT, turn.wait()).await;
        }
    }
    is_taken_over
}
