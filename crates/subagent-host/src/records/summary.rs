//! `run.json`, and how far a run is.

use std::fmt;

use serde::{Deserialize, Serialize};
use subagent_core::{ConversationId, StopReason, Usage, Workspace};

use super::{Waiting, disk};
use crate::checks::CheckRound;
use crate::ending::Ending;
use crate::secrets::Secrets;
use crate::setup::Setup;

/// The most characters of a title or a label.
const MAX_CHARACTERS: usize = 200;

/// A run that is about to be recorded.
pub(crate) struct NewRun {
    pub(crate) task: Vec<String>,
    pub(crate) workspace: Workspace,
    pub(crate) setup: Setup,
    pub(crate) fallback: Option<Setup>,
    pub(crate) secrets: Secrets,
}

/// The few facts of a run that a list shows. Times are in milliseconds since 1970.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Summary {
    /// Its number.
    pub run: u64,
    /// The start of its task.
    pub title: String,
    /// Where it was started.
    pub workspace: String,
    /// Its provider's name.
    pub provider: String,
    /// The MCP tool that was called, if any.
    pub tool: Option<String>,
    /// A few words of the caller's that name it.
    pub label: Option<String>,
    /// The caller's own name for its conversation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    /// The run that it replies to.
    pub reply_to: Option<u64>,
    /// When it began.
    pub started_at: u64,
    /// When all of it was over.
    pub ended_at: Option<u64>,
    /// How it ended, once all of it is over.
    pub stop_reason: Option<StopReason>,
    /// Its tokens.
    pub usage: Option<Usage>,
    /// Its conversation, if that is kept.
    pub conversation: Option<ConversationId>,
    /// The id of its edits in the store.
    pub edits: Option<String>,
    /// The id of its copy, if that is kept.
    pub copy: Option<String>,
    /// What the operator was warned of on the way.
    #[serde(default)]
    pub warnings: Vec<String>,
    /// The numbers of all attempts at its task, if there are several. The first names them as one job.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attempts: Vec<u64>,
    /// Whether it was the first of those attempts to pass the check.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_won: bool,
    /// Its model, as the agent named it, or else as it was asked for.
    pub model: Option<String>,
    /// The way from its checkout's root to its workspace, if those differ.
    pub subfolder: Option<String>,
    /// The category of its failure, such as `timeout`.
    pub category: Option<String>,
    /// The rounds of its check, once it is over.
    #[serde(default)]
    pub checks: Vec<CheckRound>,
    /// Its requests for approval that wait for an answer.
    #[serde(default)]
    pub waiting: Vec<Waiting>,
}

impl Summary {
    /// The summary of a run that begins now, and has no number yet.
    pub(crate) fn new(NewRun { task, workspace, setup, secrets, .. }: &NewRun) -> Self {
        // Masked first, since a secret that is cut would not be found.
        let short = |text: &str| secrets.hide(text).trim().chars().take(MAX_CHARACTERS).collect();
        Self {
            title: short(task.first().map_or("", String::as_str)),
            workspace: workspace.path().to_string_lossy().into_owned(),
            provider: setup.provider.clone(),
            tool: setup.tool.clone(),
            label: setup.label.as_deref().map(short),
            model: setup.options.model.as_deref().map(short),
            subfolder: subfolder(workspace),
            session: setup.session.clone(),
            reply_to: setup.reply_to,
            conversation: setup.resume.clone(),
            started_at: disk::now(),
            ..Self::default()
        }
    }

    pub(super) fn end(&mut self, Ending { result, checks, .. }: &Ending, at: u64) {
        self.ended_at = Some(at);
        self.stop_reason = Some(result.stop_reason);
        self.usage = result.usage.or(self.usage);
        self.category = result.failure.as_ref().map(|failure| failure.category.clone());
        self.checks.clone_from(checks);
    }
}

fn subfolder(workspace: &Workspace) -> Option<String> {
    let way = workspace.path().strip_prefix(workspace.checkout()?).ok()?;
    Some(way.to_string_lossy().into_owned()).filter(|way| !way.is_empty())
}

/// How far a recorded run is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum RunState {
    /// Its owner is at work.
    Running,
    /// Its owner is gone, and did not record an end.
    Lost,
    /// It is over.
    Ended(StopReason),
    /// It waits for its turn. Only a [`Job`](crate::Job) of this process tells that from running.
    Queued,
}

impl fmt::Display for RunState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Running => f.pad("running"),
            Self::Lost => f.pad("lost"),
            Self::Queued => f.pad("queued"),
            Self::Ended(reason) => f.pad(&reason.to_string()),
        }
    }
}
