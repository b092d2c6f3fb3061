//! Claude Code's questions, each of which is answered once.

use subagent_core::{Decision, Event, Notice, NoticeKind, PermissionFact, Remedy};

use super::{Action, Machine};
use crate::policy::{self, Ruling, Tool};
use crate::wire::{Question, ToolQuestion};
use crate::{PermissionMode, outgoing};

/// The most questions that the host is asked at once. Further ones are denied.
const MAX_OPEN: usize = 32;

// Why something was denied. The model and the parent model are both told.
pub(super) const BY_MODE: &str = "this mode does not allow it, and nobody can be asked";
const BY_ANALYSIS: &str = "it is not certain to stay in the sandbox; plain commands can run";
const BY_HOST: &str = "the host did not allow it";
pub(super) const BY_RULE: &str = "it was declined before it ran";
pub(super) const BY_SANDBOX: &str = "the sandbox blocked it";

impl Machine {
    /// A subagent's question is treated as the main agent's.
    pub(super) fn question(&mut self, id: String, question: Question) {
        let mut question = match question {
            Question::CanUseTool(question) => question,
            Question::Elicitation => {
                return self.act(Action::Send(outgoing::decline_elicitation(&id)));
            }
            Question::Other => return self.act(Action::Send(outgoing::unsupported(&id))),
        };
        if !self.is_running() || self.turn.interrupted {
            return self.act(Action::Send(outgoing::deny(&id, BY_HOST)));
        }
        let open = &self.turn.questions;
        match policy::rule(self.mode, &self.folders, &question) {
            Ruling::Allow => self.act(Action::Send(outgoing::allow(&id))),
            // The decision on the first would otherwise be taken for this one.
            Ruling::Ask(_) if open.contains_key(&id) => self.lose("it asked twice under one id"),
            Ruling::Ask(approval) if open.len() < MAX_OPEN => {
                question.input.take();
                self.turn.questions.insert(id.clone(), question);
                self.act(Action::Ask(id, approval));
            }
            Ruling::Deny
                if self.mode == PermissionMode::WorkspaceWrite
                    && Tool::named(&question.tool_name) == Tool::Shell =>
            {
                self.deny(&id, &question, BY_ANALYSIS);
            }
            Ruling::Ask(_) | Ruling::Deny => self.deny(&id, &question, BY_MODE),
        }
    }

    pub(crate) fn decided(&mut self, id: &str, decision: Decision) {
        let Some(question) = self.turn.questions.remove(id) else { return };
        if decision == Decision::Allow {
            self.act(Action::Send(outgoing::allow(id)));
            return self.tell_of_decision(
                &question.tool_name,
                question.tool_use_id.as_deref(),
                true,
            );
        }
        // The interrupt goes first, so that the model is not called again with the denial.
        if decision == Decision::EndTurn {
            self.interrupt();
        }
        self.deny(id, &question, BY_HOST);
    }

    pub(super) fn withdraw(&mut self, id: String) {
        if self.turn.questions.remove(&id).is_some() {
            self.act(Action::Withdraw(id));
        }
    }

    pub(super) fn deny_open_questions(&mut self) {
        for (id, question) in std::mem::take(&mut self.turn.questions) {
            self.deny(&id, &question, BY_HOST);
            self.act(Action::Withdraw(id));
        }
    }

    fn deny(&mut self, id: &str, question: &ToolQuestion, reason: &'static str) {
        self.act(Action::Send(outgoing::deny(id, reason)));
        self.denied(&question.tool_name, question.tool_use_id.as_deref(), reason);
    }

    pub(super) fn denied(&mut self, tool: &str, use_id: Option<&str>, reason: &'static str) {
        if let Some(call) = use_id.and_then(|id| self.turn.calls.get_mut(id)) {
            call.is_declined = true;
        }
        self.tell_of_decision(tool, use_id, false);
        self.note_denial(Tool::named(tool).label(), reason, tool);
    }

    fn tell_of_decision(&mut self, tool: &str, use_id: Option<&str>, allowed: bool) {
        let call =
            use_id.and_then(|id| self.turn.calls.get(id)).filter(|it| !it.subject.is_empty());
        let subject = call.map_or(tool, |call| &call.subject);
        self.act(Action::Event(
            Event::permission(Tool::named(tool).label(), allowed).with_detail(subject),
        ));
    }

    /// A denial fails no turn, so the result says that the task may not be done. Only the operator
    /// is told the `subject`.
    pub(super) fn note_denial(
        &mut self,
        request: &'static str,
        reason: &'static str,
        subject: &str,
    ) {
        let mode = self.mode.as_str();
        self.turn.evidence.denial = Some(PermissionFact::new(mode, request, "denied", reason));
        let detail = format!("{request} was denied in the mode {mode}: {reason} ({subject})");
        let notice = Notice::new(NoticeKind::AgentRefused, self.settings.mask(&detail));
        self.act(Action::Notice(notice.with_remedy(Remedy::AllowMore)));
    }
}
