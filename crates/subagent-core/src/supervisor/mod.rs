//! The lifecycle that every provider shares.
//!
//! ```text
//! check ─► open ─► turn ─► result ─┬─► close ─► teardown outcome
//!           │       ▲              │
//!           │       └─ follow-up ──┘
//!           └─ failed, late or cancelled ─► close ─► StartError
//! ```

mod open;
mod stop;

use std::pin::pin;
use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep};
use tracing::Instrument;

use self::open::open;
use self::stop::{Stop, first_limit, over_budget};
use crate::owned_task::OwnedTask;
use crate::request::check_text;
use crate::run::{Ack, Command, Settled};
use crate::session::{Control, Controls, Ending, Ready, Receipt, Reporter, Session, Turn};
use crate::unwind::unless_it_panics;
use crate::{
    CancellationToken, ControlError, Diagnostic, Event, FailureClass, Provider, Request,
    RequestError, Run, RunId, RunResult, StartError, StopReason, category,
};

/// How many commands may wait for the supervisor, and how many controls for the session.
const QUEUE_LENGTH: usize = 16;
/// How long an agent may take to stop an interrupted turn.
const INTERRUPT_LIMIT: Duration = Duration::from_secs(10);

/// Checks a request, and gives the session that would run it.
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
    // Taken first, so that a session which keeps the request does not keep the events open.
    let reporter = Reporter::new(&mut request);
    let mut session = admit(provider, &request)?;
    let (capabilities, task_limit) = (provider.capabilities(), provider.task_limit());

    let id = RunId::random();
    let span = tracing::info_span!("run", run = %id, provider = provider.name());
    let ready = open(&mut *session, &request).instrument(span.clone()).await?;

    let capabilities = capabilities.iter().filter(|&it| !ready.lacks.contains(it)).collect();

    let (commands, command_queue) = mpsc::channel(QUEUE_LENGTH);
    let (turn_result, latest_turn) = watch::channel(None);
    let (settle, settled) = watch::channel(Settled { latest_turn, teardown: None });
    let (cancel, force_kill) = (request.cancel.child_token(), CancellationToken::new());
    let lost = session
        .diagnostic(category::UNKNOWN)
        .with_cause("the provider panicked, or the runtime that drove the run was shut down");
    let supervisor = Supervisor {
        session,
        reporter,
        request,
        ready: ready.clone(),
        cancel: cancel.clone(),
        commands: command_queue,
        settle,
        turn_result,
    };
    let _supervisor = OwnedTask::spawn(supervisor.run(began, force_kill.clone()).instrument(span));
    Ok(Run {
        id,
        ready,
        capabilities,
        task_limit,
        cancel,
        force_kill,
        commands,
        settled,
        lost,
        _supervisor,
    })
}

/// The task that owns a live session.
struct Supervisor {
    session: Box<dyn Session>,
    request: Request,
    reporter: Reporter,
    ready: Ready,
    cancel: CancellationToken,
    commands: mpsc::Receiver<(Command, Ack)>,
    settle: watch::Sender<Settled>,
    turn_result: watch::Sender<Option<RunResult>>,
}

impl Supervisor {
    async fn run(mut self, began: Instant, force_kill: CancellationToken) {
        let mut next = Some((std::mem::take(&mut self.request.task), began));
        while let Some((input, began)) = next.take() {
            let stop = self.turn(input, began).await;
            let goes_on = self.request.follow_ups && stop.leaves_agent_usable();
            let result = self.result(stop).await;
            let stop_reason = result.stop_reason();
            self.turn_result.send_replace(Some(result));
            if self.request.follow_ups {
                self.reporter.event(Event::TurnEnded { stop_reason });
            }
            if goes_on {
                next = self.follow_up().await.map(|text| (vec![text], Instant::now()));
            }
        }
        self.reporter.close_events();
        drop(self.commands);
        let teardown = close(&mut *self.session, &force_kill).await;
        self.settle.send_modify(|settled| settled.teardown = Some(teardown));
    }

    async fn turn(&mut self, input: Vec<String>, began: Instant) -> Stop {
        let Self { session, request, reporter, cancel, commands, .. } = self;
        reporter.progress();
        let (controls, queue) = mpsc::channel(QUEUE_LENGTH);
        let turn = Turn { input, reporter: reporter.clone(), controls: Controls::new(queue) };
        let mut turn = pin!(unless_it_panics(session.turn(turn)));
        let mut limit = pin!(first_limit(request, reporter, began));
        let mut interrupted = false;
        let mut ignored_interrupt = pin!(sleep(INTERRUPT_LIMIT));

        let stop = loop {
            tokio::select! {
                biased;
                () = cancel.cancelled() => break Stop::Cancelled,
                stop = &mut limit => break stop,
                () = &mut ignored_interrupt, if interrupted => break Stop::Cancelled,
                Some((command, ack)) = commands.recv() => {
                    if forward(command, ack, &controls) && !interrupted {
                        interrupted = true;
                        ignored_interrupt.as_mut().reset(Instant::now() + INTERRUPT_LIMIT);
                    }
                }
                ending = &mut turn => break match ending {
                    None => Stop::Panicked,
                    Some(ending) if interrupted => Stop::Interrupted(ending),
                    Some(ending) => Stop::Agent(ending),
                },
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
            let command = tokio::select! {
                biased;
                () = self.cancel.cancelled() => return None,
                () = self.reporter.over_budget().cancelled() => return None,
                command = self.commands.recv() => command?,
                lost = unless_it_panics(self.session.idle(&self.reporter)) => {
                    if let Some(lost) = lost {
                        lost.log();
                    }
                    return None;
                }
            };
            match command {
                (Command::FollowUp(text), ack) => {
                    self.turn_result = watch::Sender::new(None);
                    let next_turn = self.turn_result.subscribe();
                    self.settle.send_modify(|settled| settled.latest_turn = next_turn);
                    _ = ack.send(Ok(()));
                    return Some(text);
                }
                (_, ack) => _ = ack.send(Err(ControlError::NotTaken)),
            }
        }
    }

    async fn result(&mut self, stop: Stop) -> RunResult {
        let (mut answer, usage) = self.reporter.finish_turn();
        let is_structured = self.request.output_schema().is_some();
        if let (Some(answer), Some(origin)) = (&mut answer, self.request.origin()) {
            *answer = origin.for_the_user(answer, is_structured);
        }
        #[cfg(feature = "structured")]
        let stop = self.check_answer(stop, answer.as_mut()).await;
        let error = |category, cause: &str| {
            (StopReason::Error, Some(self.session.diagnostic(category).with_cause(cause)))
        };
        let (stop_reason, diagnostic) = match stop {
            Stop::Interrupted(Ending::Lost(why)) => {
                why.log();
                (StopReason::Aborted, None)
            }
            Stop::Cancelled | Stop::Interrupted(_) => (StopReason::Aborted, None),
            Stop::Panicked => (StopReason::Error, Some(panicked(&*self.session))),
            Stop::Limit { category, cause } => match self.reporter.latest_retry() {
                Some(retry) => {
                    error(category, &format!("{cause}; the agent was retrying: {retry}"))
                }
                None => error(category, &cause),
            },
            Stop::Agent(Ending::Completed) if answer.is_some() => (StopReason::Completed, None),
            Stop::Agent(Ending::Completed) => {
                error(category::UNKNOWN, "the turn completed without an answer")
            }
            Stop::Agent(Ending::Interrupted) => {
                error(category::UNKNOWN, "the agent stopped the turn before it was done")
            }
            Stop::Agent(Ending::Failed(why) | Ending::Lost(why)) => (StopReason::Error, Some(why)),
            Stop::Agent(Ending::MaxTokens(why)) => {
                (StopReason::MaxTokens, Some(why.with_class(FailureClass::Task)))
            }
            Stop::Agent(Ending::Refusal(why)) => {
                (StopReason::Refusal, Some(why.with_class(FailureClass::Task)))
            }
        };
        if let Some(diagnostic) = &diagnostic {
            diagnostic.log();
        }
        tracing::debug!(%stop_reason, "the turn ended");
        let mut result = RunResult::new(stop_reason, answer, diagnostic);
        result.is_structured = is_structured;
        result.usage = usage;
        result.conversation.clone_from(&self.ready.conversation);
        result.sandbox = self.ready.sandbox;
        for notice in self.ready.notices.iter().cloned().chain(self.reporter.take_notices()) {
            let remedy = notice.remedy().map(tracing::field::display);
            tracing::warn!(notice = %notice.kind(), detail = notice.operator_detail(), remedy);
            result = result.with_notice(notice);
        }
        result
    }

    /// How the turn ends once a completed answer has been checked against the output schema.
    #[cfg(feature = "structured")]
    async fn check_answer(&mut self, stop: Stop, answer: Option<&mut String>) -> Stop {
        let (Stop::Agent(Ending::Completed), Some(answer), Some(schema)) =
            (&stop, answer, &self.request.output_schema)
        else {
            return stop;
        };
        match self.cancel.run_until_cancelled(schema.check(answer)).await {
            None => Stop::Cancelled,
            Some(Ok(())) => stop,
            Some(Err(cause)) => {
                let invalid = self.session.diagnostic(category::INVALID_OUTPUT);
                Stop::Agent(Ending::Failed(invalid.with_cause(cause)))
            }
        }
    }
}

/// Passes a command on to the running turn, and says whether that interrupted it.
fn forward(command: Command, ack: Ack, controls: &mpsc::Sender<Control>) -> bool {
    let mut receipt = Receipt(Some(ack));
    match (command, controls.try_reserve()) {
        (Command::Interrupt, Ok(room)) => {
            room.send(Control::Interrupt);
            receipt.taken();
            return true;
        }
        (Command::Steer(text), Ok(room)) => room.send(Control::Steer(text, receipt)),
        (Command::FollowUp(_), _) | (_, Err(_)) => receipt.settle(Err(ControlError::Busy)),
    }
    false
}

/// Closes a session, and logs a failure.
async fn close(
    session: &mut dyn Session,
    force_kill: &CancellationToken,
) -> Result<(), Diagnostic> {
    let closed = unless_it_panics(session.close(force_kill)).await;
    closed.unwrap_or_else(|| Err(panicked(session))).inspect_err(Diagnostic::log)
}

fn panicked(session: &dyn Session) -> Diagnostic {
    session.diagnostic(category::UNKNOWN).with_cause("the provider panicked")
}
