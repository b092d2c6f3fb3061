//! The turns of one thread as a synchronous state machine: lines in, [`Action`]s out.
//!
//! ```text
//! Idle ─ begin ─► Starting ─ reply to turn/start ─► Running ─ turn/completed ─► Idle
//!                 (holds notifications back,        (timer: silence after a fatal error)
//!                  timer: the start-up limit)
//! ```

mod answer;
mod approvals;
mod events;
mod notifications;
mod review;
#[cfg(test)]
pub(crate) mod tests;
mod usage;

use std::collections::VecDeque;
use std::time::{Duration, SystemTime};

use codex_appserver_proto::types::{
    CustomReviewTarget, LocalImageUserInput, ReviewStartParams, ReviewTarget, TextUserInput,
    TurnInterruptParams, TurnStartParams, TurnSteerParams, UserInput,
};
use codex_appserver_proto::{ClientMethod, Frame, RequestId, decode_response};
use serde_json::Value;
use serde_json::value::RawValue;
use subagent_core::child::{Settings, error_chain};
use subagent_core::json::shortened;
use subagent_core::session::Ending;
use subagent_core::{
    Approval, Capability, Diagnostic, Event, FailureClass, Notice, PermissionFact, Request, Usage,
    category,
};

use self::answer::AnswerChoice;
use self::approvals::{OpenApprovals, Ticket};
pub(crate) use self::review::RAW_RESPONSE;
use self::review::ReviewState;
use self::usage::UsageMeter;
use crate::PermissionMode;
use crate::config::Config;
use crate::connection::Calls;
use crate::failure::Stage;
use crate::notices::{self, Confinement};
use crate::permission::Denial;

/// The most memory for notifications that arrive before the reply to `turn/start`.
const MAX_HELD_BYTES: usize = 64 << 20;

/// One of the [`Ending`]s that carry a diagnostic.
type Failing = fn(Diagnostic) -> Ending;

/// What is the same for every turn of a run.
#[derive(Debug, Clone)]
pub(crate) struct TurnOptions {
    mode: PermissionMode,
    settings: Settings,
    /// The paths of the images for the first turn.
    images: Vec<String>,
    effort: Option<String>,
    output_schema: Option<Value>,
    startup_timeout: Duration,
    wants_events: bool,
    /// Whether the next turn is a review.
    review: bool,
}

impl TurnOptions {
    pub(crate) fn new(config: &Config, request: &Request) -> Self {
        Self {
            mode: config.mode,
            settings: config.child.clone(),
            images: request
                .images()
                .iter()
                .map(|image| image.path().to_string_lossy().into_owned())
                .collect(),
            effort: request.effort().map(str::to_owned),
            output_schema: request.strict_output_schema().cloned(),
            startup_timeout: request.startup_timeout(),
            wants_events: request.needs(Capability::Events),
            review: request.needs(Capability::Review),
        }
    }
}

/// What the driver is to do.
#[derive(Debug)]
pub(crate) enum Action {
    Send(Vec<u8>),
    /// Codex took the turn, under this id.
    Accepted(String),
    Progress,
    Answer(String),
    Event(Event),
    Notice(Notice),
    Usage(Usage),
    /// Call [`Machine::timer_fired`] after this long, in place of any earlier timer.
    SetTimer(Option<Duration>),
    /// Ask the host, then call [`Machine::decided`].
    Ask(Ticket, Approval),
    /// Codex replied to a steering message or an interruption.
    Replied {
        id: RequestId,
        taken: bool,
    },
    End(Ending),
}

#[derive(Debug)]
enum Phase {
    Idle,
    Starting { call: RequestId, held: Vec<Held>, held_bytes: usize },
    Running { turn_id: String },
}

/// What came before we knew our turn's id, in arrival order.
#[derive(Debug)]
enum Held {
    Notification { method: String, params: Option<Box<RawValue>> },
    Denial(Denial),
}

/// What is forgotten between turns.
#[derive(Debug, Default)]
struct TurnState {
    begun: bool,
    accepted: bool,
    underway: bool,
    answer: AnswerChoice,
    /// An error that Codex will not retry. `turn/completed` should follow it.
    fatal: Option<Diagnostic>,
    /// Whether our thread was last heard in a turn that is not ours.
    displaced: bool,
    denial: Option<Denial>,
    approvals: OpenApprovals,
    review: Option<ReviewState>,
}

#[derive(Debug)]
pub(crate) struct Machine {
    thread_id: String,
    options: TurnOptions,
    calls: Calls,
    confinement: Confinement,
    /// The version of Codex, for a remedy.
    version: String,
    usage: UsageMeter,
    /// When the rate limits that are used up will all be lifted.
    limit_resets_at: Option<SystemTime>,
    phase: Phase,
    turn: TurnState,
    actions: VecDeque<Action>,
}

impl Machine {
    pub(crate) fn new(thread_id: String, options: TurnOptions, calls: Calls) -> Self {
        Self {
            thread_id,
            options,
            calls,
            confinement: Confinement::default(),
            version: String::new(),
            usage: UsageMeter::default(),
            limit_resets_at: None,
            phase: Phase::Idle,
            turn: TurnState::default(),
            actions: VecDeque::new(),
        }
    }

    /// Tells it what was learnt when the thread was opened.
    pub(crate) fn set_up(&mut self, confinement: Confinement, version: &str) {
        (self.confinement, self.version) = (confinement, version.to_owned());
    }

    pub(crate) fn next_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    pub(crate) fn thread_id(&self) -> &str {
        &self.thread_id
    }

    pub(crate) fn stage(&self) -> Stage {
        if self.turn.accepted { Stage::Turn } else { Stage::TurnStart }
    }

    pub(crate) fn permission(&self) -> Option<PermissionFact> {
        self.turn.denial.map(|denial| denial.fact(self.options.mode))
    }

    /// Whether Codex has been heard working on the turn. Before that, it refuses to change it.
    pub(crate) fn is_underway(&self) -> bool {
        self.turn.underway
    }

    pub(crate) fn begin(&mut self, input: Vec<String>) {
        // The first turn keeps a denial from start-up.
        if self.turn.begun {
            self.turn = TurnState::default();
        }
        self.turn.begun = true;
        let call = if std::mem::take(&mut self.options.review) {
            self.turn.review = Some(ReviewState::default());
            let target = ReviewTarget::Custom(CustomReviewTarget::new(input.join("\n\n")));
            self.call(&ReviewStartParams::new(target, self.thread_id.clone()))
        } else {
            self.start_turn(input)
        };
        self.phase = Phase::Starting { call, held: Vec::new(), held_bytes: 0 };
        self.act(Action::SetTimer(Some(self.options.startup_timeout)));
    }

    fn start_turn(&mut self, input: Vec<String>) -> RequestId {
        let mut params = TurnStartParams::new(text_input(input), self.thread_id.clone());
        let images = self.options.images.drain(..).map(LocalImageUserInput::new);
        params.input.extend(images.map(UserInput::LocalImage));
        params.effort.clone_from(&self.options.effort);
        params.output_schema.clone_from(&self.options.output_schema);
        self.call(&params)
    }

    pub(crate) fn receive(&mut self, line: &[u8]) {
        match Frame::parse(&shortened(line)) {
            Ok(Frame::Notification { method, params }) => self.notification(&method, params),
            Ok(Frame::Request { id, method, params }) => self.request(id, &method, params),
            Ok(Frame::Response { id, result }) => self.reply(id, Ok(result)),
            Ok(Frame::Error { id, error }) => self.reply(id, Err(error.message)),
            Err(_) => tracing::warn!(bytes = line.len(), "skipped a line that is no frame"),
        }
    }

    pub(crate) fn timer_fired(&mut self) {
        if let Some(fatal) = self.turn.fatal.take() {
            return self.fail(notifications::ending_for(&fatal, Ending::Lost), fatal);
        }
        if self.turn.displaced {
            return self.fail_because(
                Ending::Lost,
                "Codex went on with another turn in the place of ours",
            );
        }
        let cause =
            format!("Codex did not take the turn within {:?}", self.options.startup_timeout);
        self.fail(
            Ending::Lost,
            Stage::TurnStart
                .diagnostic(category::TIMEOUT)
                .with_class(FailureClass::Transient)
                .with_cause(cause),
        );
    }

    pub(crate) fn denied(&mut self, denial: Denial) {
        let PermissionFact { request, reason, .. } = denial.fact(self.options.mode);
        self.act(Action::Notice(notices::refused(&format!("{request}: {reason}"))));
        self.turn.denial = Some(denial);
        self.hold(0, || Held::Denial(denial));
    }

    pub(crate) fn steer(&mut self, text: String) -> Option<RequestId> {
        let turn_id = self.turn_id()?.to_owned();
        Some(self.call(&TurnSteerParams::new(turn_id, text_input([text]), self.thread_id.clone())))
    }

    pub(crate) fn interrupt(&mut self) {
        let line = self.interruption();
        self.actions.extend(line.map(Action::Send));
    }

    /// The `turn/interrupt` for the live turn, if there is one.
    pub(crate) fn interruption(&mut self) -> Option<Vec<u8>> {
        let ours = self.turn_id()?;
        let turn_id = self.turn.review.as_ref().map_or(ours, |review| &review.inner_turn);
        let params = TurnInterruptParams::new(self.thread_id.clone(), turn_id.to_owned());
        Some(self.calls.encode(&params).1)
    }

    fn reply(&mut self, id: RequestId, outcome: Result<&RawValue, String>) {
        let held = match &mut self.phase {
            Phase::Starting { call, held, .. } if *call == id => std::mem::take(held),
            _ => return self.act(Action::Replied { id, taken: outcome.is_ok() }),
        };
        // The reply to `review/start` has the same `turn`.
        let decode =
            |result| decode_response::<TurnStartParams>(result).map_err(|e| error_chain(&e));
        let turn_id = match outcome.and_then(decode) {
            Ok(response) => response.turn.id,
            Err(cause) => {
                self.phase = Phase::Idle;
                return self.fail_because(Ending::Failed, &cause);
            }
        };
        self.act(Action::Accepted(turn_id.clone()));
        self.act(Action::SetTimer(None));
        self.turn.accepted = true;
        self.phase = Phase::Running { turn_id };
        for held in held {
            match held {
                _ if self.has_ended() => break,
                Held::Denial(denial) => self.denied(denial),
                Held::Notification { method, params } => {
                    self.notification(&method, params.as_deref());
                }
            }
        }
    }

    /// Keeps something for when the turn's id is known, and says whether that is still to come.
    fn hold(&mut self, bytes: usize, item: impl FnOnce() -> Held) -> bool {
        let Phase::Starting { held, held_bytes, .. } = &mut self.phase else { return false };
        *held_bytes += bytes + size_of::<Held>();
        if *held_bytes <= MAX_HELD_BYTES {
            held.push(item());
        } else {
            let limit = MAX_HELD_BYTES >> 20;
            let cause = format!("Codex sent over {limit} MiB before it replied to turn/start");
            self.fail_because(Ending::Lost, &cause);
        }
        true
    }

    fn turn_id(&self) -> Option<&str> {
        match &self.phase {
            Phase::Running { turn_id } => Some(turn_id),
            _ => None,
        }
    }

    /// Whether the latest line asked for nothing that should be done before the next is read.
    pub(crate) fn can_wait(&self) -> bool {
        matches!(self.actions.back(), None | Some(Action::Progress | Action::Event(_)))
    }

    fn has_ended(&self) -> bool {
        matches!(self.actions.back(), Some(Action::End(_)))
    }

    fn call(&mut self, params: &impl ClientMethod) -> RequestId {
        let (id, line) = self.calls.encode(params);
        self.act(Action::Send(line));
        id
    }

    /// Nothing follows the end of a turn.
    fn act(&mut self, action: Action) {
        if !self.has_ended() {
            self.actions.push_back(action);
        }
    }

    fn end(&mut self, ending: Ending) {
        self.deny_open_requests();
        self.act(Action::End(ending));
    }

    fn fail(&mut self, ending: Failing, diagnostic: Diagnostic) {
        self.end(ending(diagnostic.with_permission(self.permission())));
    }

    fn fail_because(&mut self, ending: Failing, cause: &str) {
        self.fail(ending, self.stage().unknown(self.options.settings.mask(cause)));
    }
}

fn text_input(blocks: impl IntoIterator<Item = String>) -> Vec<UserInput> {
    blocks.into_iter().map(|text| UserInput::Text(TextUserInput::new(text))).collect()
}
