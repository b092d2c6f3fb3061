//! The tokio driver around the turn machine.

use std::future::pending;
use std::pin::{Pin, pin};
use std::sync::{Arc, Weak};

use codex_appserver_proto::RequestId;
use subagent_core::child::Broken;
use subagent_core::session::{
    Control, Controls, Ending, Ready, Receipt, Reporter, Session, Turn, async_trait,
};
use subagent_core::{
    CancellationToken, Capability, Diagnostic, Event, FailureClass, Remedy, Request, RequestError,
    Sandbox, category,
};
use tokio::task::JoinSet;
use tokio::time::{Sleep, sleep};
use tracing::{Instrument, Span, field};

use crate::checkup;
use crate::config::Config;
use crate::connection::{Connection, Listening};
use crate::failure::Stage;
use crate::spares::Spares;
use crate::thread::{OpenThread, ThreadPlan};
use crate::transcript::Transcript;
use crate::turn::{Action, Machine, TurnOptions};

/// The most that Codex takes in one turn, summed over all blocks.
const MAX_INPUT_CHARACTERS: usize = 1 << 20;
/// How many steering messages may wait for Codex's reply. Further ones are not taken.
const MAX_OPEN_STEERS: usize = 16;
/// Most lines handled before yielding. Below the event queue's length, so a burst cannot overflow it.
const MAX_BURST_LINES: usize = 256;

pub(crate) struct CodexSession {
    config: Arc<Config>,
    spares: Weak<Spares>,
    listening: Listening,
    plan: ThreadPlan,
    options: TurnOptions,
    /// What the agent is told before its first task.
    note: Option<String>,
    /// The thread's model, until the first turn has told of it.
    model: Option<String>,
    /// Only a resumed conversation has one.
    transcript: Option<Transcript>,
    stage: Stage,
    codex: Connection,
    machine: Option<Machine>,
}

impl CodexSession {
    pub(crate) fn new(
        config: Arc<Config>,
        spares: Weak<Spares>,
        request: &Request,
    ) -> Result<Self, RequestError> {
        if request.images().iter().any(|image| image.path().to_str().is_none()) {
            return Err(RequestError::Invalid(
                "Codex cannot name an image whose path is not UTF-8",
            ));
        }
        let watched = request.needs(Capability::Events) || request.idle_timeout().is_some();
        let is_review = request.needs(Capability::Review);
        let is_plain = request.images().is_empty()
            && request.output_schema().is_none()
            && request.resumes().is_none();
        let listening = match (is_review, watched) {
            (true, _) if !is_plain => {
                return Err(RequestError::Invalid(
                    "a review takes no image or output schema, and resumes no conversation",
                ));
            }
            (true, _) => Listening::ForAReview,
            (false, true) => Listening::ToDeltas,
            (false, false) => Listening::ToItemsOnly,
        };
        Ok(Self {
            plan: ThreadPlan::new(Arc::clone(&config), request)?,
            options: TurnOptions::new(&config, request),
            note: note(request),
            model: None,
            transcript: None,
            codex: Connection::new(&config, listening),
            spares,
            listening,
            config,
            stage: Stage::Initialize,
            machine: None,
        })
    }

    /// Tries a warm spare, and falls back to a new process.
    async fn open_thread(&mut self) -> Result<OpenThread, Diagnostic> {
        if self.listening != Listening::ForAReview
            && let Some(spares) = self.spares.upgrade()
            && let Some(spare) = spares.take(&self.plan).await
        {
            self.codex = spare.codex;
            if let Some(thread) = spare.thread {
                return Ok(thread);
            }
            if let Ok(thread) = self.start_thread().await {
                return Ok(thread);
            }
            self.codex.close(&CancellationToken::new()).await?;
            (self.codex, self.stage) =
                (Connection::new(&self.config, self.listening), Stage::Initialize);
        }
        self.codex.child.set_origin(self.plan.origin.clone());
        self.codex.open(&self.config, &self.plan.workspace).await?;
        self.start_thread().await
    }

    async fn start_thread(&mut self) -> Result<OpenThread, Diagnostic> {
        self.stage = Stage::ThreadStart;
        self.plan.open(&mut self.codex).await.map_err(|failure| {
            failure.with_permission(self.codex.denial.map(|denial| denial.fact(self.config.mode)))
        })
    }
}

#[async_trait]
impl Session for CodexSession {
    async fn open(&mut self) -> Result<Ready, Diagnostic> {
        let thread = self.open_thread().await?;
        if self.listening == Listening::ForAReview && self.codex.offers_raw_events() {
            // A reviewer that can read nothing finds nothing, and often does not say why.
            checkup::sandbox(&mut self.codex).await.map_err(without_a_sandbox)?;
        }
        let codex = &self.codex;
        tracing::debug!(thread = thread.id, "the thread is ready");

        let mut machine = Machine::new(thread.id, self.options.clone(), codex.calls.clone());
        machine.set_up(thread.confinement, codex.version());
        if let Some(denial) = codex.denial {
            machine.denied(denial);
        }
        self.machine = Some(machine);
        let mut ready = codex.child.ready();
        ready.read_only = thread.sandbox == Sandbox::ReadOnly;
        ready.sandbox = Some(thread.sandbox);
        ready.is_kept_out = thread.is_kept_out;
        self.model = Some(thread.model);
        self.transcript = (thread.transcript)
            .map(|path| Transcript::new(path, thread.confinement, self.config.child.clone()));
        ready.notices = thread.notices;
        ready.conversation = thread.conversation;
        Ok(ready)
    }

    async fn turn(&mut self, Turn { mut input, reporter, controls, .. }: Turn) -> Ending {
        let Some(machine) = &mut self.machine else {
            return Ending::Lost(self.stage.unknown("the session was not opened"));
        };
        let span = tracing::info_span!("turn", thread = machine.thread_id(), turn = field::Empty);
        if let Some(note) = self.note.take() {
            input.insert(0, note);
        }
        if let Some(model) = self.model.take() {
            reporter.event(Event::model(model));
        }
        let transcript = self.transcript.as_ref().map(Transcript::next_turn);
        machine.begin(input);
        let ending =
            drive(&mut self.codex, machine, &reporter, Some(controls)).instrument(span).await;
        if let Some(transcript) = transcript {
            transcript.notices().await.into_iter().for_each(|notice| reporter.notice(notice));
        }
        ending
    }

    /// Keeps reading between turns, since threads that Codex has spawned go on using tokens and asking.
    async fn idle(&mut self, reporter: &Reporter) -> Diagnostic {
        let Some(machine) = &mut self.machine else { return pending().await };
        match drive(&mut self.codex, machine, reporter, None).await {
            Ending::Lost(diagnostic) => diagnostic,
            _ => Stage::Turn.unknown("a turn ended that had not begun"),
        }
    }

    async fn close(&mut self, hurry: &CancellationToken) -> Result<(), Diagnostic> {
        if let Some(line) = self.machine.as_mut().and_then(Machine::interruption) {
            self.codex.child.send(&line);
        }
        self.codex.close(hurry).await
    }

    fn diagnostic(&self, category: &'static str) -> Diagnostic {
        let Some(machine) = &self.machine else {
            return self.stage.diagnostic(category);
        };
        let latest = self.codex.stderr_denials.peek().map(|denial| denial.fact(self.config.mode));
        machine.stage().diagnostic(category).with_permission(latest.or(machine.permission()))
    }
}

fn without_a_sandbox(failure: Diagnostic) -> Diagnostic {
    let cause = failure.operator_cause().unwrap_or_default();
    (Stage::ThreadStart.diagnostic("no-sandbox").with_class(FailureClass::Config))
        .with_cause(format!("the reviewer's sandbox cannot run a command: {cause}"))
        .with_remedy(Some(Remedy::RepairSandbox))
}

/// The note on being in a copy, if there is room for it. Codex counts it as part of the task.
fn note(request: &Request) -> Option<String> {
    let note = request.origin()?.note();
    let blocks = request.task().iter().chain([&note]);
    (blocks.map(|block| block.chars().count()).sum::<usize>() <= MAX_INPUT_CHARACTERS)
        .then_some(note)
}

/// Feeds the machine and does what it says. Nothing here waits on the host, so reading never stops.
async fn drive(
    codex: &mut Connection,
    machine: &mut Machine,
    reporter: &Reporter,
    mut controls: Option<Controls>,
) -> Ending {
    let mut steers: Vec<(RequestId, Receipt)> = Vec::new();
    let mut approvals = JoinSet::new();
    let mut timer = pin!(None);
    let mut flooded = false;

    loop {
        while let Some(action) = machine.next_action() {
            match action {
                Action::Send(line) => codex.child.send(&line),
                Action::Accepted(turn_id) => _ = Span::current().record("turn", turn_id),
                Action::Progress => reporter.progress(),
                Action::Answer(text) => reporter.answer(text),
                Action::Event(event) => reporter.event(event),
                Action::Notice(notice) => reporter.notice(notice),
                Action::Usage(usage) => reporter.usage(usage),
                Action::SetTimer(after) => timer.set(after.map(sleep)),
                Action::Ask(ticket, approval) => {
                    let reporter = reporter.clone();
                    approvals.spawn(async move { (ticket, reporter.ask(approval).await) });
                }
                Action::Replied { id, taken } => {
                    for (_, receipt) in steers.extract_if(.., |(steer, _)| *steer == id) {
                        if taken {
                            receipt.taken();
                        }
                    }
                }
                Action::End(ending) => return ending,
            }
        }
        if std::mem::take(&mut flooded) {
            // On one thread, this is when the consumer of events gets to run.
            tokio::task::yield_now().await;
        }
        tokio::select! {
            biased;
            () = expiry(timer.as_mut()) => machine.timer_fired(),
            Some(Ok((ticket, decision))) = approvals.join_next() => machine.decided(ticket, decision),
            control = next(&mut controls), if machine.is_underway() => match control {
                Control::Steer(text, receipt) if steers.len() < MAX_OPEN_STEERS => {
                    steers.extend(machine.steer(text).map(|id| (id, receipt)));
                }
                Control::Interrupt => machine.interrupt(),
                _ => {}
            },
            line = codex.child.recv() => {
                if let Some(denial) = codex.stderr_denials.take() { machine.denied(denial); }
                match line {
                    Ok(line) => machine.receive(line),
                    Err(broken) => return Ending::Lost(explain(codex, machine, broken).await),
                }
                flooded = receive_more(codex, machine);
            }
        }
    }
}

/// Feeds the machine the lines that are there already, and says whether there were any. Events
/// then go out in a burst, which wakes their consumer once and not for each.
fn receive_more(codex: &mut Connection, machine: &mut Machine) -> bool {
    let mut lines = 0;
    while lines < MAX_BURST_LINES
        && machine.can_wait()
        && let Some(line) = codex.child.try_recv()
    {
        machine.receive(line);
        lines += 1;
    }
    lines > 0
}

async fn expiry(timer: Pin<&mut Option<Sleep>>) {
    match timer.as_pin_mut() {
        Some(timer) => timer.await,
        None => pending().await,
    }
}

async fn next(controls: &mut Option<Controls>) -> Control {
    match controls {
        Some(controls) => controls.next().await,
        None => pending().await,
    }
}

async fn explain(codex: &mut Connection, machine: &mut Machine, broken: Broken) -> Diagnostic {
    let diagnostic = match broken {
        Broken::Exited(_) => Stage::Process.diagnostic(category::PROCESS_EXIT),
        _ => machine.stage().diagnostic(category::UNKNOWN),
    };
    let diagnostic = codex.child.explain(broken, diagnostic).await;
    if let Some(denial) = codex.stderr_denials.take() {
        machine.denied(denial);
    }
    diagnostic.with_permission(machine.permission())
}
