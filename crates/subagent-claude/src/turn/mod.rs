//! The turn as a state machine: lines, controls and decisions in, [`Action`]s out.
//!
//! One turn of ours can be several of Claude Code's, since a steering message that comes during the
//! last reply gets a result of its own. So a turn ends when none of our messages is unanswered.

mod answer;
mod approvals;
mod structured;
#[cfg(test)]
mod tests;
mod tools;
mod usage;

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

use subagent_core::child::Settings;
use subagent_core::session::Ending;
use subagent_core::{Approval, Event, Notice, NoticeKind, PermissionFact, Usage};

use self::answer::Answer;
use self::tools::Call;
use self::usage::Meter;
use crate::PermissionMode;
use crate::failure::{self, Evidence, Stage};
use crate::outgoing::{self, Part};
use crate::wire::{
    Assistant, Block, Content, Line, Message, Outcome, RateLimit, StreamEvent, System, ToolQuestion,
};

/// The most messages of ours that may wait for a result.
const MAX_UNANSWERED: usize = 64;

/// What the driver is to do.
#[derive(Debug, PartialEq)]
pub(crate) enum Action {
    Send(Vec<u8>),
    Progress,
    Answer(String),
    ExtendAnswer(String),
    Event(Event),
    Notice(Notice),
    Usage(Usage),
    /// Ask the host, and pass the decision to [`Machine::decided`] under this id.
    Ask(String, Approval),
    /// Stop asking.
    Withdraw(String),
    /// Claude Code has the message of this id.
    Taken(String),
    End(Ending),
}

pub(crate) struct Machine {
    mode: PermissionMode,
    /// Where its mode may let it write.
    folders: Vec<PathBuf>,
    /// Whether its sandbox keeps commands from the network.
    pub(crate) lacks_network: bool,
    settings: Settings,
    meter: Meter,
    turn: TurnState,
    actions: Vec<Action>,
}

#[derive(Default)]
struct TurnState {
    /// Our messages that have no result yet. It is empty between turns.
    unanswered: HashMap<String, Delivery>,
    /// The ending by the latest result, which counts once nothing is unanswered.
    ending: Option<Ending>,
    interrupted: bool,
    answer: Answer,
    inputs: structured::Streamed,
    evidence: Evidence,
    /// The tools that are running, by the id of their use.
    calls: HashMap<String, Call>,
    /// What the host is being asked, by the id of the request.
    questions: HashMap<String, ToolQuestion>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Delivery {
    Queued,
    Started,
    /// Claude Code is done with it. Unless a result names it, a hook has kept it from the model.
    Completed,
}

impl Machine {
    pub(crate) fn new(mode: PermissionMode, folders: Vec<PathBuf>, settings: Settings) -> Self {
        Self {
            mode,
            folders,
            lacks_network: true,
            settings,
            meter: Meter::default(),
            turn: TurnState::default(),
            actions: Vec::new(),
        }
    }

    pub(crate) fn take_actions(&mut self) -> Vec<Action> {
        std::mem::take(&mut self.actions)
    }

    pub(crate) fn is_running(&self) -> bool {
        !self.turn.unanswered.is_empty()
    }

    /// The latest thing that was denied in this turn.
    pub(crate) fn denial(&self) -> Option<PermissionFact> {
        self.turn.evidence.denial
    }

    pub(crate) fn begin(&mut self, uuid: String, content: Vec<Part>) {
        self.turn = TurnState::default();
        self.send_message(uuid, content);
    }

    /// Sends a steering message, and says whether it did.
    pub(crate) fn steer(&mut self, uuid: String, text: String) -> bool {
        let has_room = self.turn.unanswered.len() < MAX_UNANSWERED;
        let may_steer = self.is_running() && !self.turn.interrupted && has_room;
        if may_steer {
            self.send_message(uuid, vec![Part::Text { text }]);
        }
        may_steer
    }

    pub(crate) fn interrupt(&mut self) {
        if self.is_running() && !self.turn.interrupted {
            self.turn.interrupted = true;
            self.act(Action::Send(outgoing::interrupt()));
            self.deny_open_questions();
        }
    }

    pub(crate) fn read(&mut self, line: Line) {
        let message = match line {
            Line::Message(message) => *message,
            Line::Malformed(why) => return self.lose(&why),
            Line::Noise => return,
        };
        match message {
            Message::ControlRequest { request_id, request } => self.question(request_id, request),
            Message::ControlCancelRequest { request_id } => self.withdraw(request_id),
            Message::Result(outcome) => self.result(outcome),
            _ if !self.is_running() => {}
            Message::Assistant(assistant) => self.assistant(assistant),
            Message::User { message, tool_result_meta, is_synthetic, tool_use_result } => {
                if is_synthetic {
                    self.turn.answer.prompted();
                }
                self.tool_fates(tool_result_meta);
                if let Content::Blocks(blocks) = message.content {
                    self.tool_results(blocks, tool_use_result["persistedOutputPath"].as_str());
                }
            }
            Message::StreamEvent { event, parent_tool_use_id: None } => self.stream_event(event),
            Message::StreamEvent { .. } => self.act(Action::Progress),
            Message::System(system) => self.system(system),
            Message::CommandLifecycle { command_uuid, state } => {
                self.delivery(command_uuid, &state)
            }
            Message::RateLimitEvent { rate_limit_info } => self.rate_limit(&rate_limit_info),
            Message::ControlResponse { .. } | Message::Other => {}
        }
    }

    fn act(&mut self, action: Action) {
        self.actions.push(action);
    }

    fn notice(&mut self, kind: NoticeKind, detail: &str) {
        self.act(Action::Notice(Notice::new(kind, self.settings.mask(detail))));
    }

    fn lose(&mut self, cause: &str) {
        let failure = Stage::Turn.unknown(self.settings.mask(cause));
        self.act(Action::End(Ending::Lost(failure.with_permission(self.denial()))));
    }

    fn send_message(&mut self, uuid: String, content: Vec<Part>) {
        self.act(Action::Send(outgoing::user(&uuid, content)));
        self.turn.unanswered.insert(uuid, Delivery::Queued);
    }

    fn delivery(&mut self, uuid: String, state: &str) {
        let Some(delivery) = self.turn.unanswered.get_mut(&uuid) else { return };
        match state {
            "queued" => self.act(Action::Taken(uuid)),
            "started" => *delivery = Delivery::Started,
            "completed" => *delivery = Delivery::Completed,
            // A message that is dropped before it starts gets no result.
            "cancelled" | "discarded" | "refused" if *delivery == Delivery::Queued => {
                self.turn.unanswered.remove(&uuid);
                self.end_if_answered();
            }
            _ => {}
        }
    }

    fn stream_event(&mut self, event: StreamEvent) {
        match event {
            StreamEvent::MessageStart { message } => {
                self.turn.inputs.begin();
                let usage = self.meter.start(&message.id, message.usage.unwrap_or_default());
                self.report_usage(usage);
            }
            StreamEvent::ContentBlockDelta { delta } => {
                self.turn.inputs.add(&delta.partial_json.unwrap_or_default());
                self.act(match delta.text {
                    Some(text) => Action::Event(Event::message_delta(text)),
                    None => Action::Progress,
                });
            }
            StreamEvent::MessageDelta { delta, usage } => {
                self.turn.answer.stopped(delta.stop_reason.as_deref());
                if delta.stop_reason.as_deref() == Some("end_turn") {
                    self.act(Action::Event(Event::message_ended()));
                }
                let usage = self.meter.update(usage.unwrap_or_default());
                self.report_usage(usage);
            }
            StreamEvent::Other => {}
        }
    }

    fn assistant(&mut self, Assistant { message, parent_tool_use_id, error }: Assistant) {
        let (is_main, is_failure) = (parent_tool_use_id.is_none(), error.is_some());
        if is_main {
            self.turn.evidence.error = error;
        }
        // Its text is upstream's wording, and never an answer.
        if is_failure {
            return;
        }
        self.act(Action::Progress);
        let usage = self.meter.unstreamed(&message.id, message.usage.unwrap_or_default());
        self.report_usage(usage);
        for block in message.content {
            match block {
                Block::Text { text } if is_main => match self.turn.answer.add(&message.id, text) {
                    Some(action) => self.act(action),
                    None => return self.lose("the answer is over the limit of 64 MiB"),
                },
                Block::ToolUse { id, name, input } => {
                    if is_main {
                        self.turn.inputs.end(name == tools::ANSWER_TOOL);
                        let action = self.turn.answer.discard();
                        self.act(action);
                    }
                    self.tool_use(id, name, &input);
                }
                _ => {}
            }
        }
        if is_main && message.stop_reason.is_some() {
            self.turn.answer.stopped(message.stop_reason.as_deref());
        }
    }

    fn system(&mut self, system: System) {
        match system {
            System::Init { mcp_servers, model } => {
                self.actions.extend(model.map(|name| Action::Event(Event::model(name))));
                for server in mcp_servers {
                    if !matches!(&*server.status, "connected" | "disabled") {
                        let detail = format!("the MCP server {}: {}", server.name, server.status);
                        self.notice(NoticeKind::McpServerNotReady, &detail);
                    }
                }
            }
            System::ApiRetry { error, error_status, attempt } => {
                let status = error_status.map(|status| format!(" (HTTP {status})"));
                let (error, status) = (error.unwrap_or_default(), status.unwrap_or_default());
                let message = format!("retry {} after {error}{status}", attempt.unwrap_or(1));
                self.act(Action::Event(Event::retry(self.settings.mask(&message))));
            }
            System::ModelFallback { content } => {
                self.notice(NoticeKind::SettingOverridden, &content)
            }
            System::PermissionDenied { tool_name, tool_use_id } => {
                self.denied(&tool_name, tool_use_id.as_deref(), approvals::BY_RULE);
            }
            System::TaskProgress => self.act(Action::Progress),
            System::CompactBoundary => self.act(Action::Event(Event::compacted())),
            System::Other => {}
        }
    }

    fn rate_limit(&mut self, limit: &RateLimit) {
        let seconds = limit.resets_at.filter(|_| limit.status == "rejected");
        self.turn.evidence.limit_resets_at = seconds
            .and_then(|seconds| UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(seconds).ok()?));
    }

    fn report_usage(&mut self, usage: Usage) {
        if usage != Usage::default() {
            self.act(Action::Usage(usage));
        }
    }

    fn result(&mut self, outcome: Outcome) {
        if !outcome.model_usage_since_last_result.is_empty() {
            let rest = self.meter.settle(outcome.model_usage_since_last_result.values());
            self.act(Action::Usage(rest));
        }
        let (unanswered, named) = (&mut self.turn.unanswered, &outcome.user_message_uuids);
        let before = unanswered.len();
        unanswered.retain(|uuid, _| !named.contains(uuid));
        // A failure that names no message is one of the whole process.
        if named.is_empty() && outcome.is_error && outcome.origin.is_none() {
            unanswered.clear();
        }
        if unanswered.len() == before {
            return;
        }
        if unanswered.extract_if(|_, delivery| *delivery == Delivery::Completed).count() > 0 {
            self.notice(NoticeKind::AgentRefused, "a hook kept a steering text from the model");
        }
        let ending = failure::ending(&outcome, &self.turn.evidence, &self.settings);
        if ending == Ending::Completed {
            let text = match outcome.structured_output {
                Some(value) => self.turn.inputs.exact(value),
                None => self.turn.answer.whole(outcome.result.unwrap_or_default()),
            };
            self.act(Action::Answer(text));
        }
        (self.turn.answer, self.turn.evidence.error) = (Answer::default(), None);
        self.turn.ending = Some(ending);
        self.end_if_answered();
    }

    fn end_if_answered(&mut self) {
        if self.is_running() {
            return;
        }
        self.deny_open_questions();
        // A handler that ends the turn stops it too, and what came before is then no answer.
        let ending = self.turn.ending.take().filter(|_| !self.turn.interrupted);
        self.act(Action::End(ending.unwrap_or(Ending::Interrupted)));
    }
}
