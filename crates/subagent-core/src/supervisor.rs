//! The lifecycle that every provider shares.
//!
//! ```text
//! check ─► open ─► turn ─► result ─┬─► close ─► teardown outcome
//!           │       ▲              │
//!           │       └─ follow-up ──┘
//!           └─ failed, late or cancelled ─► close ─► StartError
//! ```

use std::future::pending;
use std::pin::pin;
use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, timeout};
use tracing::Instrument;

use crate::owned_task::OwnedTask;
use crate::request::check_text;
use crate::run::{Ack, Order, Settled};
use crate::session::{Control, Controls, Ending, Ready, Receipt, Reporter, Session, Turn};
use crate::{
    CancellationToken, ControlError, ConversationId, Diagnostic, Event, Provider, Request,
    RequestError, Run, RunId, RunResult, StartError, StopReason, category,
};

/// How many orders may wait for the supervisor, and how many controls for the session.
const QUEUE_LENGTH: usize = 16;
/// How long an agent may take to stop an interrupted turn.
const INTERRUPT_LIMIT: Duration = Duration::from_secs(10);

pub(crate) fn admit<P: Provider + ?Sized>(
    provider: &P,
    request: &Request,
) -> Result<Box<dyn Session>, RequestError> {
    check_text(request.task(), provider.task_limit())?;
    request.check(provider.capabilities())?;
    provider.session(request)
}

pub(crate) async fn start<P: Provider + ?Sized>(
    provider: &P,
    mut request: Request,
) -> Result<Run, StartError> {
    let began = Instant::now();
    let mut session = admit(provider, &request)?;
    let (capabilities, task_limit) = (provider.capabilities(), provider.task_limit());

    let id = RunId::random();
    let span = tracing::info_span!("run", run = %id, provider = provider.name());
    let ready = open(&mut *session, &request).instrument(span.clone()).await?;

    let (orders, order_queue) = mpsc::channel(QUEUE_LENGTH);
    let (settle, settled) = watch::channel(Settled::default());
    let (cancel, hurry) = (request.cancel.child_token(), CancellationToken::new());
    let lost = session
        .diagnostic(category::UNKNOWN)
        .with_cause("the provider panicked, or the runtime that drove the run was shut down");
    let supervisor = Supervisor {
        session,
        reporter: Reporter::new(&mut request),
        request,
        conversation: ready.conversation.clone(),
        cancel: cancel.clone(),
        orders: order_queue,
        settle,
    };
    let _supervisor = OwnedTask::spawn(supervisor.run(began, hurry.clone()).instrument(span));
    Ok(Run {
        id,
        ready,
        capabilities,
        task_limit,
        cancel,
        hurry,
        orders,
        settled,
        lost,
        _supervisor,
    })
}

/// Gets the agent ready, or rolls the start back.
async fn open(session: &mut dyn Session, request: &Request) -> Result<Ready, StartError> {
    let limit = request.startup_timeout().min(request.timeout.unwrap_or(Duration::MAX));
    let opened = tokio::select! {
        biased;
        () = request.cancel.cancelled() => None,
        opened = timeout(limit, session.open()) => Some(opened),
    };
    let failure = match opened.filter(|_| !request.cancel.is_cancelled()) {
        Some(Ok(Ok(ready))) => return Ok(ready),
        Some(Ok(Err(failure))) => Some(failure),
        Some(Err(_)) => Some(
            session.diagnostic(category::TIMEOUT).with_cause(format!("not ready within {limit:?}")),
        ),
        None => None,
    };
    let rollback = session.close(&CancellationToken::new()).await.err();
    failure.iter().chain(&rollback).for_each(Diagnostic::log);
    Err(match (failure, rollback) {
        (Some(failure), rollback) => failure.with_rollback(rollback).into(),
        (None, Some(rollback)) => rollback.into(),
        (None, None) => StartError::Cancelled,
    })
}

/// What ended a turn.
enum Stop {
    /// The agent did, by itself.
    Agent(Ending),
    /// The agent did, after the host interrupted it.
    Interrupted(Ending),
    Cancelled,
    Limit {
        category: &'static str,
        cause: String,
    },
}

impl Stop {
    fn leaves_agent_usable(&self) -> bool {
        match self {
            Self::Agent(ending) | Self::Interrupted(ending) => !matches!(ending, Ending::Lost(_)),
            Self::Cancelled | Self::Limit { .. } => false,
        }
    }
}

struct Supervisor {
    session: Box<dyn Session>,
    request: Request,
    reporter: Reporter,
    conversation: Option<ConversationId>,
    cancel: CancellationToken,
    orders: mpsc::Receiver<(Order, Ack)>,
    settle: watch::Sender<Settled>,
}

impl Supervisor {
    async fn run(mut self, began: Instant, hurry: CancellationToken) {
        let mut next = Some((std::mem::take(&mut self.request.task), began));
        while let Some((input, began)) = next.take() {
            let stop = self.turn(input, began).await;
            let goes_on = self.request.follow_ups && stop.leaves_agent_usable();
            let result = self.result(stop);
            let stop_reason = result.stop_reason();
            self.settle.send_modify(|settled| settled.result = Some(result));
            if self.request.follow_ups {
                self.reporter.event(Event::TurnEnded { stop_reason });
            }
            if goes_on {
                next = self.follow_up().await.map(|text| (vec![text], Instant::now()));
            }
        }
        self.reporter.close_events();
        drop(self.orders);
        let teardown = self.session.close(&hurry).await.inspect_err(Diagnostic::log);
        self.settle.send_modify(|settled| settled.teardown = Some(teardown));
    }

    async fn turn(&mut self, input: Vec<String>, began: Instant) -> Stop {
        let Self { session, request, reporter, cancel, orders, .. } = self;
        reporter.progress();
        let (controls, queue) = mpsc::channel(QUEUE_LENGTH);
        let mut turn =
            session.turn(Turn { input, reporter: reporter.clone(), controls: Controls(queue) });
        let mut limit = pin!(first_limit(request, reporter, began));
        let mut interrupted = false;
        let mut ignored_interrupt = pin!(sleep(INTERRUPT_LIMIT));

        let stop = loop {
            tokio::select! {
                biased;
                () = cancel.cancelled() => break Stop::Cancelled,
                stop = &mut limit => break stop,
                () = &mut ignored_interrupt, if interrupted => break Stop::Cancelled,
                Some((order, ack)) = orders.recv() => {
                    if forward(order, ack, &controls) && !interrupted {
                        interrupted = true;
                        ignored_interrupt.as_mut().reset(Instant::now() + INTERRUPT_LIMIT);
                    }
                }
                ending = &mut turn => {
                    break if interrupted { Stop::Interrupted(ending) } else { Stop::Agent(ending) };
                }
            }
        };
        // These two can happen within the very poll that ends the turn, and still win.
        if cancel.is_cancelled() {
            Stop::Cancelled
        } else if reporter.over_budget().is_cancelled() {
            over_budget()
        } else {
            stop
        }
    }

    /// Waits between turns. `None` ends the conversation.
    async fn follow_up(&mut self) -> Option<String> {
        loop {
            let order = tokio::select! {
                biased;
                () = self.cancel.cancelled() => return None,
                () = self.reporter.over_budget().cancelled() => return None,
                order = self.orders.recv() => order?,
                lost = self.session.idle(&self.reporter) => {
                    lost.log();
                    return None;
                }
            };
            match order {
                (Order::FollowUp(text), ack) => {
                    self.settle.send_modify(|settled| settled.result = None);
                    _ = ack.send(Ok(()));
                    return Some(text);
                }
                (_, ack) => _ = ack.send(Err(ControlError::NotTaken)),
            }
        }
    }

    fn result(&self, stop: Stop) -> RunResult {
        let (answer, usage) = self.reporter.finish_turn();
        let error = |category, cause: &str| {
            (StopReason::Error, Some(self.session.diagnostic(category).with_cause(cause)))
        };
        let (stop_reason, diagnostic) = match stop {
            Stop::Interrupted(Ending::Lost(why)) => {
                why.log();
                (StopReason::Aborted, None)
            }
            Stop::Cancelled | Stop::Interrupted(_) => (StopReason::Aborted, None),
            Stop::Limit { category, cause } => match self.reporter.latest_retry() {
                Some(retry) => {
                    error(category, &format!("{cause}; the agent was retrying: {retry}"))
                }
                None => error(category, &cause),
            },
            Stop::Agent(Ending::Completed) => match self.check_answer(answer.as_deref()) {
                Ok(()) => (StopReason::Completed, None),
                Err((category, cause)) => error(category, &cause),
            },
            Stop::Agent(Ending::Interrupted) => {
                error(category::UNKNOWN, "the agent stopped the turn before it was done")
            }
            Stop::Agent(Ending::Failed(why) | Ending::Lost(why)) => (StopReason::Error, Some(why)),
            Stop::Agent(Ending::MaxTokens(why)) => (StopReason::MaxTokens, Some(why)),
            Stop::Agent(Ending::Refusal(why)) => (StopReason::Refusal, Some(why)),
        };
        diagnostic.iter().for_each(Diagnostic::log);
        tracing::debug!(%stop_reason, "the turn ended");
        let mut result = RunResult::new(stop_reason, answer, diagnostic);
        result.usage = usage;
        result.conversation.clone_from(&self.conversation);
        result
    }

    fn check_answer(&self, answer: Option<&str>) -> Result<(), (&'static str, String)> {
        #[cfg(feature = "structured")]
        if let (Some(answer), Some(schema)) = (answer, &self.request.output_schema) {
            return schema.check(answer).map_err(|cause| (category::INVALID_OUTPUT, cause));
        }
        match answer {
            Some(_) => Ok(()),
            None => Err((category::UNKNOWN, "the turn completed without an answer".to_owned())),
        }
    }
}

/// Passes an order on to the running turn, and says whether that interrupted it.
fn forward(order: Order, ack: Ack, controls: &mpsc::Sender<Control>) -> bool {
    let mut receipt = Receipt(Some(ack));
    match (order, controls.try_reserve()) {
        (Order::Interrupt, Ok(room)) => {
            room.send(Control::Interrupt);
            receipt.taken();
            return true;
        }
        (Order::Steer(text), Ok(room)) => room.send(Control::Steer(text, receipt)),
        (Order::FollowUp(_), _) | (_, Err(_)) => receipt.settle(Err(ControlError::Busy)),
    }
    false
}

/// Resolves when the turn reaches any limit of its request.
async fn first_limit(request: &Request, reporter: &Reporter, began: Instant) -> Stop {
    let overall = async {
        let Some(limit) = request.timeout else { return pending().await };
        sleep(limit.saturating_sub(began.elapsed())).await;
        Stop::Limit { category: category::TIMEOUT, cause: format!("no result within {limit:?}") }
    };
    let idle = async {
        let Some(limit) = request.idle_timeout else { return pending().await };
        reporter.idle_for(limit).await;
        Stop::Limit {
            category: category::IDLE_TIMEOUT,
            cause: format!("no progress for {limit:?}"),
        }
    };
    tokio::select! {
        stop = overall => stop,
        stop = idle => stop,
        () = reporter.over_budget().cancelled() => over_budget(),
    }
}

fn over_budget() -> Stop {
    let cause = "the run used more tokens than its budget".to_owned();
    Stop::Limit { category: category::TOKEN_BUDGET, cause }
}
