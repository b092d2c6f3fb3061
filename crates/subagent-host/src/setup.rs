//! All that decides a delegation but its task, in a form that can be stored or handed on.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use subagent_core::{ConversationId, Request, Workspace};
use subagent_worktree::{Store, Target};

use crate::{Agent, Checks, Isolation, Options, Overrides};

/// How a delegation is set up. It never serializes the value of a variable.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Setup {
    /// The profile's file, if one was named.
    pub profile: Option<PathBuf>,
    /// The provider's name in it.
    pub provider: String,
    /// The MCP tool that was called, if any.
    pub tool: Option<String>,
    /// A few words of the caller's that name the run.
    pub label: Option<String>,
    /// What is laid over the provider's keys.
    pub overrides: Overrides,
    /// The options, with those of the provider and the tool.
    pub options: Options,
    /// What is reviewed, if it is a review.
    pub review: Option<Target>,
    /// The priority from which a review's findings fail it.
    pub fail_on: Option<u8>,
    /// Whether the agent may write nothing, whatever its mode.
    pub read_only: bool,
    /// Whether the agent works in a copy.
    pub worktree: bool,
    /// Whether the edits of that copy are applied.
    pub apply: bool,
    /// Where their patch is saved.
    pub patch: Option<PathBuf>,
    /// Whether the conversation, and any copy, are kept.
    pub keep: bool,
    /// The conversation to continue.
    pub resume: Option<ConversationId>,
    /// The kept copy to continue in.
    pub copy: Option<String>,
    /// The run that this one replies to.
    pub reply_to: Option<u64>,
}

impl Setup {
    /// Makes it a review of `target`, and drops the options that a review cannot have.
    pub fn make_review(&mut self, target: Target) {
        (self.review, self.read_only, self.worktree, self.apply) =
            (Some(target), true, false, false);
        let options = &mut self.options;
        (options.output_schema, options.images, options.shell) = (None, None, None);
        (options.check, options.setup, options.attempts) = (None, None, None);
    }

    /// The request for `task`.
    pub fn request(&self, task: impl Into<String>, workspace: Workspace) -> Request {
        let mut request = self.options.request(task, workspace);
        if self.read_only {
            request = request.read_only();
        }
        match &self.resume {
            Some(conversation) => request.resume(conversation.clone()),
            None if self.keep => request.keep(),
            None => request,
        }
    }

    /// The copy that it asks for, in `store`. The credentials of `agent` are masked in a check's output.
    pub(crate) fn isolation(&self, store: Store, agent: Option<&Agent>) -> Isolation {
        let checks = Checks::of(&self.options, agent);
        Isolation {
            store,
            apply: self.apply,
            patch: self.patch.clone(),
            copy: self.copy.clone(),
            checks,
        }
    }
}
