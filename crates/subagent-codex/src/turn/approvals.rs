//! Codex's requests during a turn: refused at once or, in the mode `ask`, put to the host.

use std::collections::VecDeque;

use codex_appserver_proto::RequestId;
use codex_appserver_proto::types::FileChangeThreadItem;
use serde_json::value::RawValue;
use subagent_core::session::Ending;
use subagent_core::{Approval, ApprovalKind, Decision, Event};

use super::{Action, Machine, events};
use crate::PermissionMode;
use crate::permission::{Denial, DeniedBy};
use crate::replies::{Question, Topic};

/// How many requests may wait for the host, and how many file changes are remembered for them.
const MAX_OPEN: usize = 32;

#[derive(Debug, Default)]
pub(super) struct OpenApprovals {
    waiting: usize,
    /// A request to change files names only the item, whose start named the files.
    files_by_item: VecDeque<(String, String)>,
}

impl OpenApprovals {
    pub(super) fn remember(&mut self, change: &FileChangeThreadItem) {
        self.files_by_item.truncate(MAX_OPEN - 1);
        self.files_by_item
            .push_front((change.id.clone(), events::paths(&change.changes).join("\n")));
    }

    /// What to show the host. Nobody can approve what is not named, so that is refused.
    fn describe(&self, topic: &Topic) -> Option<Approval> {
        let (kind, subject, reason, directory) = match topic {
            Topic::Command(params) => {
                let network = params.network_approval_context.as_ref();
                let network =
                    network.map(|context| format!("(network access to {})", context.host));
                let subject = params.command.clone().into_iter().chain(network);
                let subject = subject.reduce(|command, network| format!("{command}\n{network}"))?;
                (ApprovalKind::Command, subject, &params.reason, params.cwd.clone())
            }
            Topic::FileChange(params) => {
                let (_, files) = self.files_by_item.iter().find(|(id, _)| *id == params.item_id)?;
                let subject = match &params.grant_root {
                    Some(root) => format!("{files}\n(and anything under {root})"),
                    None => files.clone(),
                };
                (ApprovalKind::FileChange, subject, &params.reason, None)
            }
            Topic::Permissions(params) => {
                let subject = serde_json::to_string(&params.permissions).ok()?;
                (ApprovalKind::Permissions, subject, &params.reason, Some(params.cwd.clone()))
            }
            Topic::UserInput | Topic::Elicitation => return None,
        };
        let mut approval = Approval::new(kind, subject, reason.clone());
        approval.directory = directory;
        Some(approval)
    }
}

impl Machine {
    /// A request from a thread that Codex spawned is treated as one from ours.
    pub(super) fn request(&mut self, id: RequestId, method: &str, params: Option<&RawValue>) {
        let refused = match Question::decode(id, method, params) {
            Ok(question) if self.options.mode == PermissionMode::Ask => return self.ask(question),
            question => question.and_then(Question::refuse),
        };
        match refused {
            Ok((line, denial)) => {
                self.act(Action::Send(line));
                self.act(Action::Event(Event::Permission {
                    request: denial.request,
                    allowed: false,
                }));
                self.denied(denial);
            }
            Err(unanswerable) => {
                self.act(Action::Send(unanswerable.line));
                self.fail_because(Ending::Lost, &unanswerable.cause);
            }
        }
    }

    fn ask(&mut self, question: Question) {
        let open = &mut self.turn.approvals;
        open.waiting += 1;
        match open.describe(&question.topic).filter(|_| open.waiting <= MAX_OPEN) {
            Some(approval) => self.act(Action::Ask(question, approval)),
            None => self.decided(question, Decision::Deny),
        }
    }

    pub(crate) fn decided(&mut self, question: Question, decision: Decision) {
        self.turn.approvals.waiting -= 1;
        let (request, allowed) = (question.label(), decision == Decision::Allow);
        self.act(Action::Send(question.answer(decision)));
        self.act(Action::Event(Event::Permission { request, allowed }));
        if !allowed {
            self.denied(Denial { request, by: DeniedBy::Host });
        }
        // A `cancel` ends only the turn that asked, and not every kind of request has one.
        if decision == Decision::EndTurn {
            self.interrupt();
        }
    }
}
