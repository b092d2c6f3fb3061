//! What an agent may do, as one value that can be compared.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use subagent_core::Sandbox;

/// The most that an agent may do. The default is to read, and no more.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Rights {
    pub(crate) writing: Writing,
    pub(crate) approvals: Approvals,
    /// More folders to write in.
    pub(crate) folders: BTreeSet<PathBuf>,
    pub(crate) network: bool,
    /// A digest of the settings that we pass on unread, and that can add folders or the network. The
    /// same settings add the same.
    pub(crate) unread: Option<String>,
    /// Which of the shell, the web search and the subagents are switched off.
    pub(crate) tools_off: [bool; 3],
}

/// Where an agent can write without asking, from the narrowest to the widest.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Writing {
    #[default]
    Nowhere,
    Workspace,
    /// The agent's own settings decide.
    Uncertain,
    Anywhere,
}

/// Who can let an agent do more than its sandbox allows, from the narrowest to the widest.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Approvals {
    #[default]
    Nobody,
    Operator,
    /// A model, or a setting that allows whatever is asked.
    Automatic,
}

impl Rights {
    /// The name of the mode that has no limits, in each kind that has modes.
    pub(crate) const FULL_ACCESS_MODE: &str = "dangerously-bypass-approvals-and-sandbox";

    pub(crate) fn new(writing: Writing, approvals: Approvals) -> Self {
        Self { writing, approvals, ..Self::default() }
    }

    /// Whether these rights are no wider than `other`.
    pub(crate) fn is_within(&self, other: &Self) -> bool {
        let keeps_tools_off =
            self.tools_off.iter().zip(other.tools_off).all(|(&is_off, must_be)| is_off || !must_be);
        let adds_no_more = self.approvals <= other.approvals
            && self.folders.is_subset(&other.folders)
            && self.network <= other.network
            && (self.unread.is_none() || self.unread == other.unread);
        keeps_tools_off
            && self.writing <= other.writing
            && (adds_no_more || other.writing == Writing::Anywhere)
    }

    /// Takes out of `folders` and `network` what these rights lack, and says whether there was any.
    #[cfg(any(feature = "claude", feature = "codex"))]
    pub(crate) fn trim(&self, folders: &mut Vec<PathBuf>, network: &mut bool) -> bool {
        let before = (folders.len(), *network);
        folders.retain(|folder| self.folders.contains(folder));
        *network &= self.network;
        (folders.len(), *network) != before
    }

    /// The part that is sure to be granted. One agent's settings say nothing of another's, so this
    /// is all that another may be given in its place.
    pub(crate) fn certain_part(&self) -> Self {
        let writing = match self.writing {
            Writing::Uncertain => Writing::Nowhere,
            certain => certain,
        };
        Self { writing, ..self.clone() }
    }

    /// The sandbox that is never left, if there is one for certain.
    pub(crate) fn sandbox(&self) -> Option<Sandbox> {
        match (self.writing, self.approvals) {
            (Writing::Anywhere, _) => Some(Sandbox::FullAccess),
            (Writing::Nowhere, Approvals::Nobody) => Some(Sandbox::ReadOnly),
            (Writing::Workspace, Approvals::Nobody) => Some(Sandbox::WorkspaceWrite),
            _ => None,
        }
    }
}
