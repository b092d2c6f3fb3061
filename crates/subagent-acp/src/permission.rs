//! Answering the agent's requests for permission.

use agent_client_protocol::v1::schema::{
    PermissionOptionKind, RequestPermissionOutcome, RequestPermissionRequest,
    RequestPermissionResponse, SelectedPermissionOutcome, ToolKind,
};
use subagent_core::PermissionFact;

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
}

/// What became of one request.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Ruling {
    pub(crate) request: &'static str,
    pub(crate) allowed: bool,
}

impl Permission {
    /// Options are chosen by kind, because their ids differ from agent to agent.
    pub(crate) fn answer(
        self,
        request: &RequestPermissionRequest,
        interrupted: bool,
    ) -> (RequestPermissionResponse, Ruling) {
        let wanted = match self {
            Self::Reject => PermissionOptionKind::RejectOnce,
            Self::Allow => PermissionOptionKind::AllowOnce,
        };
        let chosen = request.options.iter().find(|option| option.kind == wanted && !interrupted);
        let outcome = chosen.map_or(RequestPermissionOutcome::Cancelled, |option| {
            RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(
                option.option_id.clone(),
            ))
        });
        let ruling = Ruling {
            request: match request.tool_call.fields.kind {
                Some(ToolKind::Execute) => "command execution",
                Some(ToolKind::Edit | ToolKind::Delete | ToolKind::Move) => "file change",
                _ => "tool call",
            },
            allowed: self == Self::Allow && chosen.is_some(),
        };
        (RequestPermissionResponse::new(outcome), ruling)
    }

    pub(crate) fn denial(self, request: &'static str) -> PermissionFact {
        let (mode, reason) = match self {
            Self::Reject => ("reject", "the run is unattended, so nobody could be asked"),
            Self::Allow => ("allow", "it could not be allowed just once"),
        };
        PermissionFact::new(mode, request, "denied", reason)
    }
}
