//! What Claude Code may do without asking.

use std::fmt;
use std::str::FromStr;

use subagent_core::Sandbox;

/// What Claude Code may do. Each mode holds whatever the user's allow rules and default mode say,
/// and the user's deny rules still apply.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PermissionMode {
    /// It can read and search files. It has no other tool, and so no shell.
    #[default]
    ReadOnly,
    /// It can also edit files in the workspace, and run commands in a sandbox without the network.
    /// Where that sandbox would not hold, it has no shell, and the result has a notice.
    WorkspaceWrite,
    /// The request's [approval handler](subagent_core::Request::with_approvals) decides every
    /// command, edit, web request, subagent and call of an MCP tool.
    Ask,
    /// No approvals: it can do all that the host's user can. Claude Code refuses this as root.
    DangerouslyBypassApprovalsAndSandbox,
}

/// A name that is no [`PermissionMode`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error(
    "Claude Code has no permission mode {0:?}, expected one of: {names}",
    names = PermissionMode::ALL.iter().map(|mode| mode.as_str()).collect::<Vec<_>>().join(", ")
)]
pub struct UnknownMode(String);

impl PermissionMode {
    /// Every mode.
    pub const ALL: &[Self] = &[
        Self::ReadOnly,
        Self::WorkspaceWrite,
        Self::Ask,
        Self::DangerouslyBypassApprovalsAndSandbox,
    ];

    /// The name used in profiles, on the command line and in diagnostics.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::ReadOnly => "read-only",
            Self::WorkspaceWrite => "workspace-write",
            Self::Ask => "ask",
            Self::DangerouslyBypassApprovalsAndSandbox => {
                "dangerously-bypass-approvals-and-sandbox"
            }
        }
    }

    /// Claude Code's own mode. Without one, the user's settings would choose.
    pub(crate) fn native(self) -> &'static str {
        match self {
            Self::ReadOnly | Self::WorkspaceWrite | Self::Ask => "default",
            Self::DangerouslyBypassApprovalsAndSandbox => "bypassPermissions",
        }
    }

    /// The built-in tools on offer. None of them can outlive a turn, as `Monitor` and `CronCreate`
    /// do, or change the mode or the directory.
    pub(crate) fn tools(self) -> Vec<&'static str> {
        let mut tools = vec!["Read", "Glob", "Grep"];
        if self != Self::ReadOnly {
            tools.extend(["Edit", "Write", "NotebookEdit", "Bash"]);
        }
        if !self.is_confined() {
            tools.extend(["WebFetch", "WebSearch", "Agent"]);
        }
        if self == Self::DangerouslyBypassApprovalsAndSandbox {
            tools.push("Skill");
        }
        tools
    }

    /// Whether `tool` is one that a wider mode would have.
    pub(crate) fn withholds(self, tool: &str) -> bool {
        Self::DangerouslyBypassApprovalsAndSandbox.tools().contains(&tool)
            && !self.tools().contains(&tool)
    }

    /// The tools that have to come to us. A rule that asks outranks any rule that allows.
    pub(crate) fn ask_rules(self) -> Vec<&'static str> {
        let mut rules = Vec::new();
        if matches!(self, Self::WorkspaceWrite | Self::Ask) {
            rules.extend(["Bash", "Edit", "Write", "NotebookEdit"]);
        }
        if self == Self::Ask {
            rules.extend(["WebFetch", "WebSearch", "Agent", "mcp__*"]);
        }
        rules
    }

    /// Whether nothing may reach beyond the workspace. That rules out MCP servers, and subagents,
    /// which can have a worktree and servers of their own.
    pub(crate) fn is_confined(self) -> bool {
        matches!(self, Self::ReadOnly | Self::WorkspaceWrite)
    }

    /// What it can do without asking.
    pub(crate) fn sandbox(self) -> Sandbox {
        match self {
            Self::ReadOnly | Self::Ask => Sandbox::ReadOnly,
            Self::WorkspaceWrite => Sandbox::WorkspaceWrite,
            Self::DangerouslyBypassApprovalsAndSandbox => Sandbox::FullAccess,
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
