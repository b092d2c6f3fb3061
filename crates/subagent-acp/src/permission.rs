//! Answering the agent's requests for permission.

use agent_client_protocol::RawJsonRpcId;
use agent_client_protocol::v1::schema::{
    PermissionOptionKind, RequestPermissionOutcome, RequestPermissionRequest,
    RequestPermissionResponse, SelectedPermissionOutcome, ToolCallContent, ToolKind,
};
use serde_json::Value;
use subagent_core::{Approval, ApprovalKind, Decision, PermissionFact};

const MAX_DIFF_BYTES: usize = 64 << 10;

/// The answer to whatever the agent asks permission for. It is never one that the agent would
/// remember: where the agent offers only "always", the request is cancelled.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Permission {
    /// Reject each request.
    #[default]
    Reject,
    /// Allow each request.
    Allow,
    /// Let the request's [approval handler](subagent_core::Request::with_approvals) decide.
    Ask,
}

impl Permission {
    pub(crate) fn denial(self, request: &'static str) -> PermissionFact {
        let (mode, reason) = match self {
            Self::Reject => ("reject", "the run is unattended, so nobody could be asked"),
            Self::Allow => ("allow", "it could not be allowed just once"),
            Self::Ask => ("ask", "the host did not allow it"),
        };
        PermissionFact::new(mode, request, "denied", reason)
    }
}

/// A request for permission that has no answer yet.
pub(crate) struct Question {
    pub(crate) id: RawJsonRpcId,
    pub(crate) request: RequestPermissionRequest,
}

impl Question {
    fn kind(&self) -> ApprovalKind {
        match self.request.tool_call.fields.kind {
            Some(ToolKind::Execute) => ApprovalKind::Command,
            Some(ToolKind::Edit | ToolKind::Delete | ToolKind::Move) => ApprovalKind::FileChange,
            _ => ApprovalKind::Tool,
        }
    }

    /// What is asked for, as a fixed label.
    pub(crate) fn label(&self) -> &'static str {
        match self.kind() {
            ApprovalKind::Command => "command execution",
            ApprovalKind::FileChange => "file change",
            _ => "tool call",
        }
    }

    /// Nobody can approve what is not named.
    pub(crate) fn can_be_judged(&self) -> bool {
        !self.approval().subject.trim().is_empty()
    }

    /// What to show the host. A title can be a summary, so the call's own input comes first.
    pub(crate) fn approval(&self) -> Approval {
        let (kind, fields) = (self.kind(), &self.request.tool_call.fields);
        let title = fields.title.clone().unwrap_or_default();
        let input = fields.raw_input.as_ref().unwrap_or(&Value::Null);
        let places =
            fields.locations.iter().flatten().map(|place| place.path.display().to_string());
        let subject = match (kind, &input["command"]) {
            (ApprovalKind::Command, Value::String(command)) => command.clone(),
            (ApprovalKind::Command, words @ Value::Array(_)) => words.to_string(),
            (ApprovalKind::FileChange, _) => {
                places.fold(title, |text, path| format!("{text}\n{path}"))
            }
            _ if input.is_null() => title,
            _ => format!("{title}\n{input}"),
        };
        let mut approval = Approval::new(kind, subject, None);
        approval.directory = input["cwd"].as_str().map(str::to_owned);
        approval.diff = diff(fields.content.as_deref().unwrap_or_default());
        approval
    }

    /// The reply for `decision`, which cancels without one, and whether it allows. Options are chosen
    /// by kind, because their ids differ from agent to agent.
    pub(crate) fn reply(&self, decision: Option<Decision>) -> (RequestPermissionResponse, bool) {
        let wanted = decision.map(|decision| match decision {
            Decision::Allow => PermissionOptionKind::AllowOnce,
            _ => PermissionOptionKind::RejectOnce,
        });
        let chosen = self.request.options.iter().find(|option| Some(option.kind) == wanted);
        let outcome = chosen.map_or(RequestPermissionOutcome::Cancelled, |option| {
            RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(
                option.option_id.clone(),
            ))
        });
        (
            RequestPermissionResponse::new(outcome),
            decision == Some(Decision::Allow) && chosen.is_some(),
        )
    }
}

fn diff(contents: &[ToolCallContent]) -> Option<String> {
    let mut diff = String::new();
    for content in contents {
        let ToolCallContent::Diff(file) = content else { continue };
        diff += &format!("change {}:\n", file.path.display());
        for (sign, text) in
            [('-', file.old_text.as_deref().unwrap_or_default()), ('+', &file.new_text)]
        {
            diff.extend(text.lines().map(|line| format!("{sign}{line}\n")));
        }
    }
    if diff.len() > MAX_DIFF_BYTES {
        diff.truncate(diff.floor_char_boundary(MAX_DIFF_BYTES));
        diff += "\n[cut at 64 KiB]\n";
    }
    Some(diff).filter(|diff| !diff.is_empty())
}
