//! The driver: it passes lines, controls and decisions to the turn machine, and carries out its actions.

use std::collections::HashMap;

use subagent_core::child::{Broken, FirstStep};
use subagent_core::session::{
    Control, Ending, Ready, Receipt, Reporter, Session, Turn, async_trait,
};
use subagent_core::{CancellationToken, Decision, Diagnostic, Sandbox, category};
use tokio::task::{AbortHandle, JoinSet};

use crate::connection::Connection;
use crate::failure::Stage;
use crate::outgoing::{self, Part};
use crate::plan::Plan;
use crate::sandbox::is_pattern;
use crate::turn::{Action, Machine};
use crate::{id, wire};

pub(crate) struct ClaudeSession {
    plan: Plan,
    claude: Connection,
    machine: Machine,
    stage: Stage,
    /// What goes before the first task.
    preface: Vec<Part>,
}

/// What a turn waits for beside Claude Code. Dropping it stops the handlers and fails the receipts.
#[derive(Default)]
struct Waiting {
    decisions: JoinSet<(String, Decision)>,
    handlers: HashMap<String, AbortHandle>,
    receipts: HashMap<String, Receipt>,
}

impl ClaudeSession {
    pub(crate) fn new(plan: Plan) -> Self {
        let mut machine =
            Machine::new(plan.mode, plan.writable_folders(), plan.config.child.clone());
        machine.lacks_network = !plan.config.network;
        Self {
            claude: Connection::new(&plan),
            machine,
            plan,
            stage: Stage::Initialize,
            preface: Vec::new(),
        }
    }

    /// Carries out the machine's actions, and gives the ending if there is one.
    fn act(&mut self, reporter: &Reporter, waiting: &mut Waiting) -> Option<Ending> {
        let mut ending = None;
        for action in self.machine.take_actions() {
            match action {
                Action::Send(line) => self.claude.child.send(&line),
                Action::Progress => reporter.progress(),
                Action::Answer(text) => reporter.answer(text),
                Action::ExtendAnswer(text) => reporter.extend_answer(&text),
                Action::Event(event) => reporter.event(event),
                Action::Notice(notice) => reporter.notice(notice),
                Action::Usage(usage) => reporter.usage(usage),
                Action::Ask(id, approval) => {
                    let (reporter, key) = (reporter.clone(), id.clone());
                    let deciding = async move { (id, reporter.ask(approval).await) };
                    waiting.handlers.insert(key, waiting.decisions.spawn(deciding));
                }
                Action::Withdraw(id) => {
                    if let Some(handler) = waiting.handlers.remove(&id) {
                        handler.abort();
                    }
                }
                Action::Taken(uuid) => {
                    if let Some(receipt) = waiting.receipts.remove(&uuid) {
                        receipt.taken();
                    }
                }
                Action::End(end) => ending = Some(end),
            }
        }
        ending
    }

    async fn explain(&mut self, broken: Broken) -> Diagnostic {
        let diagnostic = match broken {
            Broken::Exited(_) => Stage::Process
                .diagnostic(category::PROCESS_EXIT)
                .with_permission(self.machine.denial()),
            _ => self.diagnostic(category::UNKNOWN),
        };
        self.claude.child.explain(broken, diagnostic).await
    }
}

#[async_trait]
impl Session for ClaudeSession {
    async fn open(&mut self) -> Result<Ready, Diagnostic> {
        self.preface.extend(self.plan.note.take().map(|text| Part::Text { text }));
        for image in &self.plan.images {
            self.preface.push(Part::image(image).map_err(|error| {
                let path = image.path().display();
                Stage::Initialize.misconfigured(format!("cannot read {path}: {error}"))
            })?);
        }
        let opened = self.claude.open(&mut self.plan).await?;
        self.stage = Stage::Turn;

        let (mut ready, sandbox) = (self.claude.child.ready(), self.plan.mode.sandbox());
        ready.read_only = sandbox == Sandbox::ReadOnly;
        ready.sandbox = Some(sandbox);
        // In the other modes, a command or an edit is either impossible or has to be approved.
        ready.is_kept_out = match sandbox {
            Sandbox::ReadOnly => true,
            Sandbox::WorkspaceWrite => {
                !self.plan.forbidden_folder.as_deref().is_some_and(is_pattern)
            }
            _ => false,
        };
        ready.notices = opened.notices;
        ready.conversation = self.plan.conversation();
        Ok(ready)
    }

    async fn turn(&mut self, Turn { input, reporter, mut controls, .. }: Turn) -> Ending {
        let mut content = std::mem::take(&mut self.preface);
        // The API refuses a blank block.
        let blocks = input.into_iter().filter(|text| !text.trim().is_empty());
        content.extend(blocks.map(|text| Part::Text { text }));
        self.machine.begin(id::uuid(), content);

        let mut waiting = Waiting::default();
        loop {
            if let Some(ending) = self.act(&reporter, &mut waiting) {
                return ending;
            }
            tokio::select! {
                line = self.claude.child.recv() => match line.map(wire::decode) {
                    Ok(line) => self.machine.read(line),
                    Err(broken) => return Ending::Lost(self.explain(broken).await),
                },
                control = controls.next() => match control {
                    Control::Steer(text, receipt) => {
                        let uuid = id::uuid();
                        if self.machine.steer(uuid.clone(), text) {
                            waiting.receipts.insert(uuid, receipt);
                        }
                    }
                    Control::Interrupt => self.machine.interrupt(),
                    _ => {}
                },
                Some(decided) = waiting.decisions.join_next() => {
                    // A handler that was withdrawn has no decision.
                    if let Ok((id, decision)) = decided {
                        waiting.handlers.remove(&id);
                        self.machine.decided(&id, decision);
                    }
                }
            }
        }
    }

    /// What it says between turns is no part of the next answer, and nothing is allowed.
    async fn idle(&mut self, reporter: &Reporter) -> Diagnostic {
        loop {
            match self.claude.child.recv().await.map(wire::decode) {
                Ok(line) => self.machine.read(line),
                Err(broken) => return self.explain(broken).await,
            }
            if let Some(Ending::Lost(why)) = self.act(reporter, &mut Waiting::default()) {
                return why;
            }
        }
    }

    async fn close(&mut self, hurry: &CancellationToken) -> Result<(), Diagnostic> {
        let step = if self.machine.is_running() {
            // Closing stdin stops no turn.
            self.claude.child.send(&outgoing::interrupt());
            FirstStep::None
        } else if self.stage == Stage::Turn && self.plan.conversation().is_some() {
            // It may still be writing the conversation.
            FirstStep::AwaitExit
        } else {
            FirstStep::None
        };
        self.claude.close(step, hurry).await
    }

    fn diagnostic(&self, category: &'static str) -> Diagnostic {
        self.stage.diagnostic(category).with_permission(self.machine.denial())
    }
}
