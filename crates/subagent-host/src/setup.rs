//! All that decides a delegation but its task, in a form that can be stored or handed on.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use subagent_core::{ConversationId, McpServer, Request, Workspace};
use subagent_worktree::Target;

use crate::rights::Rights;
use crate::{Options, Overrides};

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
    /// The caller's own name for its conversation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    /// The names of that session's options which this run has replaced.
    #[doc(hidden)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub replaced_in_session: Vec<String>,
    /// What is laid over the provider's keys.
    pub overrides: Overrides,
    /// The options, with those of the provider and the tool.
    pub options: Options,
    /// What is reviewed, if it is a review.
    pub review: Option<Target>,
    /// The paths to which that review is limited.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub review_paths: Vec<PathBuf>,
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
    /// The MCP servers that are lent to its agent, and their names, which are all that is stored of them.
    #[serde(skip)]
    pub(crate) mcp_servers: Vec<McpServer>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) mcp_server_names: Vec<String>,
    /// What its agent may do, once a plan has settled that. A reply under a named mode gets no more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) rights: Option<Rights>,
}

/// The conversation and the copy of a run that is over, for a reply to go on in.
#[derive(Debug, Clone)]
pub(crate) struct Thread {
    /// The number of that run, if it was recorded.
    pub(crate) run: Option<u64>,
    /// The provider that answered.
    pub(crate) provider: String,
    pub(crate) conversation: ConversationId,
    pub(crate) copy: Option<String>,
}

impl Thread {
    /// Whether a run of `setup` can go on here.
    pub(crate) fn fits(&self, setup: &Setup) -> bool {
        self.provider == setup.provider && self.copy.is_some() == setup.worktree
    }
}

impl Setup {
    /// Makes it a review of `target`, and drops the options that a review cannot have.
    pub fn make_review(&mut self, target: Target) {
        self.review = Some(target);
        self.read_only = true;
        self.worktree = false;
        self.apply = false;
        self.options.output_schema = None;
        self.options.images = None;
        self.options.shell = None;
        self.options.check = None;
        self.options.protect = None;
        self.options.setup = None;
        self.options.attempts = None;
    }

    /// The request for `task`.
    pub fn request(&self, task: impl Into<String>, workspace: Workspace) -> Request {
        self.apply_to(Request::new(task, workspace))
    }

    /// Gives a plain request all that this asks for.
    pub(crate) fn apply_to(&self, request: Request) -> Request {
        let request = self.mcp_servers.iter().cloned().fold(request, Request::with_mcp_server);
        let mut request = self.options.apply_to(request);
        if self.read_only {
            request = request.read_only();
        }
        match &self.resume {
            Some(conversation) => request.resume(conversation.clone()),
            None if self.keep => request.keep(),
            None => request,
        }
    }

    /// Without the images and the attachments, which belong to one task.
    pub(crate) fn without_inputs(mut self) -> Self {
        self.options.attachments = None;
        self.options.images = None;
        self
    }

    /// What a reply of the operator's inherits.
    pub(crate) fn for_a_reply(self) -> Self {
        Self { patch: None, tool: None, label: None, ..self.without_inputs() }
    }

    /// The same for one more turn in `thread`. That is one attempt, and no review.
    pub(crate) fn continuing(mut self, thread: &Thread) -> Self {
        self.options.attempts = None;
        Self {
            review: None,
            review_paths: Vec::new(),
            fail_on: None,
            resume: Some(thread.conversation.clone()),
            copy: thread.copy.clone(),
            reply_to: thread.run,
            ..self
        }
    }
}
