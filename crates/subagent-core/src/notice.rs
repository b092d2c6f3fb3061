//! What a caller should know of a run beside its answer, also if it completed.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Remedy;

/// The most bytes of a notice's detail.
const MAX_DETAIL_BYTES: usize = 1024;

/// What a [`Notice`] is about. It displays as a fixed label, safe to show to a parent model.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum NoticeKind {
    /// The agent's sandbox cannot start, so its commands fail.
    SandboxBroken,
    /// The agent was refused something, so it may not have done all that it says.
    AgentRefused,
    /// One of the agent's MCP servers failed or was late, so its tools were missing.
    McpServerNotReady,
    /// The agent ran with other settings than were asked for.
    SettingOverridden,
    /// The agent's settings name a variable that was kept from it.
    VariableWithheld,
    /// The answer to a review cannot be read as findings.
    ReviewUnreadable,
    /// The first provider was out of reach, and its fallback took the task.
    FellBack,
    /// The agent's copy lacks something that the checkout has.
    CopyIncomplete,
    /// The edits conflict with the checkout, so they were checked on the files that they began from.
    CheckedApart,
    /// The agent is too old for its model, which then lacks tools or is refused.
    ModelUnknown,
    /// The reviewer's context was full, so it judged from a summary of the change.
    ReviewCompacted,
    /// Earlier edits of the conversation no longer fit the checkout, so this run began without them.
    EditsLeftBehind,
    /// The check passed, but with an outdated set-up or with protected files that had changed.
    PassInDoubt,
    /// A structured answer was read from a record, where a part of it is masked.
    ValueMasked,
}

impl NoticeKind {
    /// One fixed sentence for a parent model.
    pub fn meaning(self) -> &'static str {
        match self {
            Self::SandboxBroken => "the agent's sandbox cannot start, so its commands failed",
            Self::AgentRefused => "the agent was refused something, so the task may not be done",
            Self::McpServerNotReady => "one of the agent's MCP servers was not available",
            Self::SettingOverridden => "the agent ran with other settings than were asked for",
            Self::VariableWithheld => "a variable that the agent's settings name was kept from it",
            Self::ReviewUnreadable => "the review is only text, so do not take it for a clean one",
            Self::ReviewCompacted => {
                "the reviewer judged from a summary, so it may have missed problems"
            }
            Self::EditsLeftBehind => {
                "some earlier edits no longer fit the project, and are not among these"
            }
            Self::FellBack => "the usual agent was out of reach, so another one took the task",
            Self::CopyIncomplete => "the agent's copy lacked some of the project's files",
            Self::ModelUnknown => "the agent is too old for its model, which then lacks tools",
            Self::PassInDoubt => {
                "the check passed, but with an outdated set-up or with changed protected files"
            }
            Self::ValueMasked => "a part of the answer is masked, so it may not match its schema",
            Self::CheckedApart => {
                "the edits conflict with later changes, and were checked without them"
            }
        }
    }
}

impl fmt::Display for NoticeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Something that blocked or changed a run without failing it. `Debug` shows only its kind.
///
/// It serializes with its detail, so that is for the operator's own storage.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notice {
    kind: NoticeKind,
    detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    remedy: Option<Remedy>,
}

impl Notice {
    /// A notice with a detail for the operator, which is cut at 1,024 bytes. Mask credentials first.
    pub fn new(kind: NoticeKind, detail: impl AsRef<str>) -> Self {
        let detail = detail.as_ref();
        Self {
            kind,
            detail: detail[..detail.floor_char_boundary(MAX_DETAIL_BYTES)].to_owned(),
            remedy: None,
        }
    }

    /// Sets the operator's next step.
    #[must_use]
    pub fn with_remedy(self, remedy: Remedy) -> Self {
        Self { remedy: Some(remedy), ..self }
    }

    /// What it is about.
    pub fn kind(&self) -> NoticeKind {
        self.kind
    }

    /// What happened. It can hold upstream wording and paths. **Never show it to a parent model.**
    pub fn operator_detail(&self) -> &str {
        &self.detail
    }

    /// The operator's next step, where there is one.
    pub fn remedy(&self) -> Option<&Remedy> {
        self.remedy.as_ref()
    }
}

impl fmt::Debug for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Notice").field("kind", &self.kind).finish_non_exhaustive()
    }
}

/// What an agent's commands could do without asking.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Sandbox {
    /// They could not write.
    ReadOnly,
    /// They could write in the workspace, in temporary folders and in any added ones.
    WorkspaceWrite,
    /// They had no sandbox of the agent's own.
    FullAccess,
}

impl fmt::Display for Sandbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
