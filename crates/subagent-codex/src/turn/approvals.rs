//! Codex's requests: refused at once or, during a turn in the mode `ask`, put to the host.

use std::collections::{BTreeMap, VecDeque};

use codex_appserver_proto::RequestId;
use codex_appserver_proto::types::{FileChangeThreadItem, FileUpdateChange, PatchChangeKind};
use serde_json::value::RawValue;
use subagent_core::session::Ending;
use subagent_core::{Approval, ApprovalKind, Decision, Event};

use super::{Action, Machine, Phase, events};
use crate::PermissionMode;
use crate::permission::{Denial, DeniedBy};
use crate::replies::{Question, Topic};

/// How many requests may wait for the host, and how many file changes are remembered for them.
const MAX_OPEN: usize = 32;
const MAX_DIFF_BYTES: usize = 64 << 10;

/// Names a question that was put to the host.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(u64);

#[derive(Debug, Default)]
pub(super) struct OpenApprovals {
    waiting: BTreeMap<Ticket, Question>,
    last_ticket: Ticket,
    /// A request to change files names only the item, whose start said the rest.
    changes: VecDeque<Change>,
}

#[derive(Debug)]
struct Change {
    item_id: String,
    files: String,
    diff: String,
}

impl OpenApprovals {
    pub(super) fn remember(&mut self, item: &FileChangeThreadItem) {
        // All the headings come first, so that cutting a long diff hides none.
        let headings = item.changes.iter().map(heading);
        let diffs =
            item.changes.iter().map(|change| format!("{}:\n{}", heading(change), change.diff));
        let headings = headings.filter(|_| item.changes.len() > 1);
        let mut diff = headings.chain(diffs).collect::<Vec<_>>().join("\n");
        if diff.len() > MAX_DIFF_BYTES {
            diff =
                format!("{}\n(the rest is cut)", &diff[..diff.floor_char_boundary(MAX_DIFF_BYTES)]);
        }
        let files = events::paths(&item.changes).join("\n");
        self.changes.truncate(MAX_OPEN - 1);
        self.changes.push_front(Change { item_id: item.id.clone(), files, diff });
    }

    fn subject(&self, question: &Question) -> String {
        self.describe(&question.topic).map(|approval| approval.subject).unwrap_or_default()
    }

    /// What to show the host. Nobody can approve what is not named, so that is refused.
    fn describe(&self, topic: &Topic) -> Option<Approval> {
        let mut approval;
        match topic {
            Topic::Command(params) => {
                let network = params.network_approval_context.as_ref();
                let network =
                    network.map(|context| format!("(network access to {})", context.host));
                let subject = params.command.clone().into_iter().chain(network);
                let subject = subject.reduce(|command, network| format!("{command}\n{network}"))?;
                approval = Approval::new(ApprovalKind::Command, subject, params.reason.clone());
                approval.directory.clone_from(&params.cwd);
            }
            Topic::FileChange(params) => {
                let change = self.changes.iter().find(|change| change.item_id == params.item_id)?;
                let subject = match &params.grant_root {
                    Some(root) => format!("{}\n(and anything under {root})", change.files),
                    None => change.files.clone(),
                };
                approval = Approval::new(ApprovalKind::FileChange, subject, params.reason.clone());
                approval.diff = Some(change.diff.clone());
            }
            Topic::Permissions(params) => {
                let subject = serde_json::to_string(&params.permissions).ok()?;
                approval = Approval::new(ApprovalKind::Permissions, subject, params.reason.clone());
                approval.directory = Some(params.cwd.clone());
            }
            Topic::ToolCall(form) => {
                let subject = format!("{}\n{}", form.message, form.meta.as_ref()?["tool_params"]);
                approval = Approval::new(ApprovalKind::Tool, subject, None);
            }
            Topic::UserInput | Topic::Elicitation => return None,
        }
        Some(approval)
    }
}

/// What is to become of a file. Codex gives an added and a deleted one alike, as its bare text.
fn heading(change: &FileUpdateChange) -> String {
    let path = &change.path;
    match &change.kind {
        PatchChangeKind::Add(_) => format!("add {path}"),
        PatchChangeKind::Delete(_) => format!("delete {path}"),
        PatchChangeKind::Update(update) => match &update.move_path {
            Some(target) => format!("move {path} to {target}"),
            None => format!("change {path}"),
        },
        _ => format!("change {path}"),
    }
}

impl Machine {
    /// A request from a thread that Codex spawned is treated as one from ours.
    pub(super) fn request(&mut self, id: RequestId, method: &str, params: Option<&RawValue>) {
        let refused = match Question::decode(id, method, params) {
            Ok(question) if self.options.mode == PermissionMode::Ask => return self.ask(question),
            question => {
                question.and_then(|it| Ok((self.turn.approvals.subject(&it), it.refuse()?)))
            }
        };
        match refused {
            Ok((subject, (line, denial))) => {
                self.act(Action::Send(line));
                self.act(Action::Event(
                    Event::permission(denial.request, false).with_detail(subject),
                ));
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
        let may_ask = open.waiting.len() < MAX_OPEN && !matches!(self.phase, Phase::Idle);
        let Some(approval) = open.describe(&question.topic).filter(|_| may_ask) else {
            return self.answer(question, Decision::Deny, DeniedBy::Unattended);
        };
        open.last_ticket.0 += 1;
        let ticket = open.last_ticket;
        open.waiting.insert(ticket, question);
        self.act(Action::Ask(ticket, approval));
    }

    pub(crate) fn decided(&mut self, ticket: Ticket, decision: Decision) {
        if let Some(question) = self.turn.approvals.waiting.remove(&ticket) {
            self.answer(question, decision, DeniedBy::Host);
        }
        // A `cancel` ends only the turn that asked, and not every kind of request has one.
        if decision == Decision::EndTurn {
            self.interrupt();
        }
    }

    /// A thread that Codex spawned can outlive the turn, and would wait for its answer for ever.
    pub(super) fn deny_open_requests(&mut self) {
        for question in std::mem::take(&mut self.turn.approvals.waiting).into_values() {
            self.answer(question, Decision::Deny, DeniedBy::Host);
        }
    }

    fn answer(&mut self, question: Question, decision: Decision, by: DeniedBy) {
        let (request, allowed) = (question.label(), decision == Decision::Allow);
        let subject = self.turn.approvals.subject(&question);
        self.act(Action::Send(question.answer(decision)));
        self.act(Action::Event(Event::permission(request, allowed).with_detail(subject)));
        if !allowed {
            self.denied(Denial { request, by });
        }
    }
}
