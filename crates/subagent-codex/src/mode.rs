//! What Codex may do without asking.

use std::fmt;
use std::str::FromStr;

use codex_appserver_proto::types::{ApprovalsReviewer, AskForApproval, SandboxMode};

/// What Codex may do, fixed for every thread of a provider.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PermissionMode {
    /// Codex never asks, and has the sandbox of the user's own settings. That is read-only by
    /// default, but **can write in a project that has a trust entry**, and saved rules can leave it.
    #[default]
    Never,
    /// Codex can write in the workspace, and its automatic reviewer decides anything beyond that.
    ApproveForMe,
    /// No sandbox and no approvals: Codex can do all that the host's user can.
    DangerouslyBypassApprovalsAndSandbox,
    /// Codex stays in the sandbox of the user's own settings, and the request's
    /// [approval handler](subagent_core::Request::with_approvals) decides anything beyond that.
    Ask,
    /// Codex never asks and cannot write, whatever the user's trust entries, sandbox or saved rules.
    ReadOnly,
    /// Codex never asks, and can write only in the workspace, in temporary folders and in added
    /// ones, whatever the user's trust entries, sandbox or saved rules.
    WorkspaceWrite,
}

/// A name that is no [`PermissionMode`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error(
    "unknown permission mode {0:?}, expected one of: {names}",
    names = PermissionMode::ALL.iter().map(|mode| mode.as_str()).collect::<Vec<_>>().join(", ")
)]
pub struct UnknownMode(String);

impl PermissionMode {
    /// Every mode.
    pub const ALL: &[Self] = &[
        Self::Never,
        Self::ApproveForMe,
        Self::DangerouslyBypassApprovalsAndSandbox,
        Self::Ask,
        Self::ReadOnly,
        Self::WorkspaceWrite,
    ];

    /// The name used in profiles, on the command line and in diagnostics.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Never => "never",
            Self::ApproveForMe => "approve-for-me",
            Self::DangerouslyBypassApprovalsAndSandbox => {
                "dangerously-bypass-approvals-and-sandbox"
            }
            Self::Ask => "ask",
            Self::ReadOnly => "read-only",
            Self::WorkspaceWrite => "workspace-write",
        }
    }

    /// Whether it holds against the user's saved rules, through a profile of permissions.
    pub(crate) fn is_strict(self) -> bool {
        matches!(self, Self::ReadOnly | Self::WorkspaceWrite)
    }

    pub(crate) fn approval_policy(self) -> AskForApproval {
        match self {
            Self::Never
            | Self::DangerouslyBypassApprovalsAndSandbox
            | Self::ReadOnly
            | Self::WorkspaceWrite => AskForApproval::Never,
            Self::ApproveForMe | Self::Ask => AskForApproval::OnRequest,
        }
    }

    pub(crate) fn reviewer(self) -> Option<ApprovalsReviewer> {
        match self {
            Self::Never | Self::DangerouslyBypassApprovalsAndSandbox => None,
            Self::ApproveForMe => Some(ApprovalsReviewer::AutoReview),
            Self::Ask | Self::ReadOnly | Self::WorkspaceWrite => Some(ApprovalsReviewer::User),
        }
    }

    /// The `sandbox` of a thread. A strict mode has none, since that would replace its profile.
    pub(crate) fn sandbox(self) -> Option<SandboxMode> {
        match self {
            Self::Never | Self::Ask | Self::ReadOnly | Self::WorkspaceWrite => None,
            Self::ApproveForMe => Some(SandboxMode::WorkspaceWrite),
            Self::DangerouslyBypassApprovalsAndSandbox => Some(SandboxMode::DangerFullAccess),
        }
    }
}

impl fmt::Display for PermissionMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl FromStr for PermissionMode {
    type Err = UnknownMode;

    fn from_str(name: &str) -> Result<Self, UnknownMode> {
        let found = Self::ALL.iter().find(|mode| mode.as_str() == name);
        found.copied().ok_or_else(|| UnknownMode(name.to_owned()))
    }
}
