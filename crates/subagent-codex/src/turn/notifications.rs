//! What Codex's notifications mean for the turn.

use std::time::Duration;

use codex_appserver_proto::types::{
    CodexErrorInfo, CommandExecutionStatus, ErrorNotification, HookEventName, HookRunStatus,
    HookRunSummary, PatchApplyStatus, ThreadItem, Turn, TurnError, TurnStatus,
};
use codex_appserver_proto::{DecodeError, ServerNotification};
use serde_json::Value;
use serde_json::value::RawValue;
use subagent_core::child::error_chain;
use subagent_core::session::Ending;
use subagent_core::{Diagnostic, Event, Notice, NoticeKind, Remedy};

use super::{Action, Failing, Held, Machine, Phase, RAW_RESPONSE, events};
use crate::PermissionMode;
use crate::failure::{self, Stage};
use crate::notices;
use crate::permission::{self, Denial, DeniedBy};

/// How long our thread may be in a turn that is not ours.
const DISPLACED_LIMIT: Duration = Duration::from_secs(5);

impl Machine {
    pub(super) fn notification(&mut self, method: &str, params: Option<&RawValue>) {
        // Work in a thread that Codex spawned is progress too. Errors and warnings never are.
        if method.starts_with("item/") || method.starts_with("turn/") {
            self.act(Action::Progress);
            self.wait_for_the_end_again();
        }
        if !self.listens_to(method) {
            return;
        }
        if let (notices::RAW_ITEM, Some(params)) = (method, params) {
            self.notice(notices::of_raw_item(params, self.confinement, &self.options.settings));
            if self.turn.review.is_none() {
                return;
            }
        }
        let bytes = method.len() + params.map_or(0, |params| params.get().len());
        let held =
            || Held::Notification { method: method.into(), params: params.map(ToOwned::to_owned) };
        if self.hold(bytes, held) {
            return;
        }
        match ServerNotification::decode(method, params) {
            Ok(notification) => {
                if let Some(notification) = self.review(notification) {
                    self.handle(notification);
                }
            }
            Err(error) => self.malformed(method, params, &error),
        }
    }

    /// Everything else is skipped undecoded, which is most of what Codex sends.
    fn listens_to(&self, method: &str) -> bool {
        match method {
            "account/rateLimits/updated"
            | "error"
            | "hook/completed"
            | "item/completed"
            | "thread/tokenUsage/updated"
            | "turn/completed"
            | "turn/started"
            | notices::CONFIG_WARNING
            | notices::MCP_STATUS
            | notices::RAW_ITEM => true,
            RAW_RESPONSE => self.turn.review.is_some(),
            "item/started" => self.options.wants_events || self.options.mode == PermissionMode::Ask,
            "item/agentMessage/delta" | "turn/plan/updated" | "warning" => {
                self.options.wants_events
            }
            _ => false,
        }
    }

    fn handle(&mut self, notification: ServerNotification) {
        use ServerNotification as N;
        if self.options.mode == PermissionMode::Ask
            && let N::ItemStarted(started) = &notification
            && let ThreadItem::FileChange(change) = &started.item
        {
            self.turn.approvals.remember(change);
        }
        self.watch_for_another_turn(&notification);
        let notice = notices::of_set_up(&notification, &self.options.settings);
        self.notice(
            notice.filter(|notice| {
                self.confinement.files || notice.kind() != NoticeKind::SandboxBroken
            }),
        );
        match notification {
            N::TurnStarted(n) if self.is_ours(&n.thread_id, &n.turn.id) => {
                self.turn.underway = true;
            }
            N::TurnCompleted(n) if self.is_ours(&n.thread_id, &n.turn.id) => self.completed(n.turn),
            N::ItemStarted(n) if self.is_ours(&n.thread_id, &n.turn_id) => self.item(n.item, false),
            N::ItemCompleted(n) if self.is_ours(&n.thread_id, &n.turn_id) => {
                self.item(n.item, true)
            }
            N::HookCompleted(n) if n.thread_id == self.thread_id && has_blocked_a_text(&n.run) => {
                self.denied(Denial { request: permission::USER_INPUT, by: DeniedBy::Hook });
            }
            N::Error(n) if self.is_ours(&n.thread_id, &n.turn_id) => self.error(&n),
            N::ItemAgentMessageDelta(n) if self.is_ours(&n.thread_id, &n.turn_id) => {
                self.act(Action::Event(Event::message_delta(n.delta)));
            }
            N::TurnPlanUpdated(n) if self.is_ours(&n.thread_id, &n.turn_id) => {
                self.act(Action::Event(events::of_plan(n.plan)));
            }
            N::Warning(n) if n.thread_id.as_ref().is_none_or(|id| *id == self.thread_id) => {
                let message = self.options.settings.mask(&n.message);
                self.act(Action::Event(Event::warning(message)));
            }
            N::AccountRateLimitsUpdated(n) => {
                self.limit_resets_at = failure::reset_time(&n.rate_limits)
            }
            N::ThreadTokenUsageUpdated(n) => {
                let from_the_past =
                    n.thread_id == self.thread_id && !self.is_ours(&n.thread_id, &n.turn_id);
                if let Some(usage) = self.usage.read(n, from_the_past) {
                    self.act(Action::Usage(usage));
                }
            }
            _ => {}
        }
    }

    fn notice(&mut self, notice: Option<Notice>) {
        if let Some(notice) = notice {
            self.act(Action::Notice(notice));
        }
    }

    /// A thread runs one turn at a time. If ours is heard in another, and not in our own again
    /// soon, Codex has put our task into that one, and our turn will never end.
    fn watch_for_another_turn(&mut self, notification: &ServerNotification) {
        use ServerNotification as N;
        let (thread_id, turn_id) = match notification {
            N::TurnStarted(n) => (&n.thread_id, &n.turn.id),
            N::TurnCompleted(n) => (&n.thread_id, &n.turn.id),
            N::ItemCompleted(n) => (&n.thread_id, &n.turn_id),
            _ => return,
        };
        if *thread_id != self.thread_id || self.turn_id().is_none() || self.turn.fatal.is_some() {
            return;
        }
        let displaced = !self.is_ours(thread_id, turn_id);
        if displaced != self.turn.displaced {
            self.turn.displaced = displaced;
            self.act(Action::SetTimer(displaced.then_some(DISPLACED_LIMIT)));
        }
    }

    fn is_ours(&self, thread_id: &str, turn_id: &str) -> bool {
        thread_id == self.thread_id && Some(turn_id) == self.turn_id()
    }

    fn item(&mut self, item: ThreadItem, finished: bool) {
        match item {
            ThreadItem::AgentMessage(message) if finished => {
                if let Some(text) = self.turn.answer.offer(message) {
                    self.act(Action::Answer(text));
                }
                return self.act(Action::Event(Event::message_ended()));
            }
            ThreadItem::CommandExecution(ref command)
                if command.status == CommandExecutionStatus::Declined =>
            {
                self.declined(permission::COMMAND);
            }
            ThreadItem::CommandExecution(ref command) if finished => {
                let (output, failed) = (
                    command.aggregated_output.as_deref().unwrap_or_default(),
                    command.exit_code != Some(0),
                );
                self.notice(notices::of_output(
                    output,
                    failed,
                    self.confinement,
                    &self.options.settings,
                ));
            }
            ThreadItem::FileChange(ref change) if change.status == PatchApplyStatus::Declined => {
                self.declined(permission::FILE_CHANGE);
            }
            _ => {}
        }
        if let Some(event) = events::of_item(item, finished) {
            self.act(Action::Event(event));
        }
    }

    fn declined(&mut self, request: &'static str) {
        // Here the decision was the automatic reviewer's. Our own were reported when they were made.
        if self.options.mode == PermissionMode::ApproveForMe {
            self.act(Action::Event(Event::permission(request, false)));
        }
        self.denied(Denial { request, by: DeniedBy::Codex });
    }

    fn error(&mut self, notification: &ErrorNotification) {
        if notification.will_retry {
            let message = self.options.settings.mask(&failure::describe(&notification.error));
            self.act(Action::Event(Event::retry(message)));
        } else {
            self.turn.fatal = Some(self.diagnose(&notification.error));
            self.wait_for_the_end_again();
        }
    }

    /// After a fatal error, Codex may be silent for one grace period before it ends the turn.
    fn wait_for_the_end_again(&mut self) {
        if self.turn.fatal.is_some() {
            self.act(Action::SetTimer(Some(self.options.settings.dispose_grace())));
        }
    }

    fn diagnose(&mut self, error: &TurnError) -> Diagnostic {
        if error.codex_error_info == Some(CodexErrorInfo::SandboxError) {
            self.denied(Denial::SANDBOX);
        }
        let failure = failure::from_turn_error(error, &self.options.settings, self.limit_resets_at);
        if error.message.contains("newer version of Codex") {
            return failure.with_remedy(Some(Remedy::UseLaterVersion(self.version.clone())));
        }
        failure
    }

    fn completed(&mut self, turn: Turn) {
        self.phase = Phase::Idle;
        if let Some(text) = self.turn.answer.offer_summary(turn.items) {
            self.act(Action::Answer(text));
        }
        let reported = turn.error.map(|error| self.diagnose(&error)).or(self.turn.fatal.take());
        match (turn.status, reported) {
            (TurnStatus::Completed, _) => self.end(Ending::Completed),
            (TurnStatus::Interrupted, None) => self.end(Ending::Interrupted),
            (_, Some(diagnostic)) => self.fail(ending_for(&diagnostic, Ending::Failed), diagnostic),
            (status, None) => {
                self.fail_because(Ending::Failed, &format!("the turn ended as {status:?}"));
            }
        }
    }

    /// A message that decides the result must not be passed over. Any other can be.
    fn malformed(&mut self, method: &str, params: Option<&RawValue>, error: &DecodeError) {
        let params: Value =
            params.and_then(|params| serde_json::from_str(params.get()).ok()).unwrap_or_default();
        let names_another = |pointer, ours: Option<&str>| {
            params.pointer(pointer).and_then(Value::as_str).is_some_and(|id| Some(id) != ours)
        };
        let foreign = names_another("/threadId", Some(&self.thread_id))
            || names_another("/turnId", self.turn_id())
            || names_another("/turn/id", self.turn_id());
        let cause = self.options.settings.mask(&error_chain(error));
        tracing::warn!(method, cause, "a notification is malformed");
        match method {
            _ if foreign => {}
            "turn/completed" => self.fail_because(Ending::Lost, &cause),
            "item/completed" if params["item"]["type"] == "agentMessage" => {
                self.fail_because(Ending::Lost, &cause);
            }
            "error" if params["willRetry"] != true => {
                self.turn.fatal = Some(Stage::Turn.unknown(cause));
                self.wait_for_the_end_again();
            }
            _ => {}
        }
    }
}

/// Whether a hook has kept the task or a steering text from the model.
fn has_blocked_a_text(run: &HookRunSummary) -> bool {
    run.event_name == HookEventName::UserPromptSubmit
        && matches!(run.status, HookRunStatus::Blocked | HookRunStatus::Stopped)
}

pub(super) fn ending_for(diagnostic: &Diagnostic, otherwise: Failing) -> Failing {
    if Some(diagnostic.category()) == CodexErrorInfo::ContextWindowExceeded.tag() {
        Ending::MaxTokens
    } else {
        otherwise
    }
}
