//! What a caller asks of a host.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use subagent_core::{ConversationId, McpServer, Request, Workspace};
use subagent_worktree::{Store, Target};

use crate::agent::Agent;
use crate::kinds::Overrides;
use crate::options::Options;
use crate::setup::{Setup, Thread};

/// A task, and how it is to be done. What it leaves unset comes from its tool, and then from its
/// provider's row of the profile.
#[derive(Debug, Clone)]
#[must_use]
#[non_exhaustive]
pub struct Order {
    /// What to do. For a review, it is what to pay attention to, and may be blank.
    pub task: String,
    /// Where to do it.
    pub workspace: Workspace,
    /// Providers of the profile, by name. Several work side by side, as attempts. With none, it is
    /// the tool's provider or the profile's default.
    pub providers: Vec<String>,
    /// A `[[tool]]` of the profile to take as a preset.
    pub tool: Option<String>,
    /// Limits, the model, the check and the like.
    pub options: Options,
    /// The permission mode, variables and keys for the provider. A mode that is named here bounds
    /// any fallback and any reply too. `stderr` and `on_install` are always the host's own.
    pub overrides: Overrides,
    /// MCP servers to lend the agent. A record has only their names, so a reply to it needs them again.
    pub mcp_servers: Vec<McpServer>,
    /// Whether the agent may write nothing, whatever its mode.
    pub read_only: bool,
    /// The change to review, which makes it read-only.
    pub review: Option<Target>,
    /// The files and folders to which that review is limited, as git takes them. Empty means all.
    pub review_paths: Vec<PathBuf>,
    /// The priority from which a review's findings fail it. It is kept for whoever waits for the job.
    pub fail_on: Option<u8>,
    /// Whether the agent works in a copy of the checkout.
    pub worktree: bool,
    /// Whether the edits of that copy are applied if the run completes.
    pub apply: bool,
    /// Where their patch is saved, in place of the store.
    pub patch: Option<PathBuf>,
    /// Whether the conversation, and any copy, are kept for a reply.
    pub keep: bool,
    /// A kept conversation to continue. [`Job::reply`](crate::Job::reply) brings its options too.
    pub resume: Option<ConversationId>,
    /// A few words that name the job.
    pub label: Option<String>,
    /// The caller's own name for its conversation, by which it can find the job's record again.
    pub session: Option<String>,
    /// The names of that session's options which this order replaces, for whoever takes it up again.
    #[doc(hidden)]
    pub replaced_in_session: Vec<String>,
    /// A `[[tool]]` of the profile that bounds it: it is refused if it could do more than that.
    pub within_tool: Option<String>,
    /// Whether it is recorded, if the host keeps records. The default is true.
    pub record: bool,
    /// Whether a parent model has called `tool`. The tool then decides if edits are applied, and
    /// the record names it. Such an order can continue only a job of the same tool.
    pub from_parent: bool,
    pub(crate) is_detached: bool,
    pub(crate) preset: Option<Box<Preset>>,
    pub(crate) earlier: Option<Box<Earlier>>,
    pub(crate) shape: Option<Shape>,
    /// What whoever made the order has to tell the operator.
    pub(crate) warnings: Vec<String>,
}

/// An agent and its set-up that an order brings along, in place of those of the host's profile.
#[derive(Debug, Clone)]
pub(crate) struct Preset {
    pub(crate) agent: Agent,
    pub(crate) setup: Setup,
    pub(crate) store: Option<Store>,
}

/// What a reply needs to know of the run that it follows.
#[derive(Debug, Clone)]
pub(crate) struct Earlier {
    pub(crate) thread: Thread,
    /// Its recorded set-up, if the reply inherits that.
    pub(crate) setup: Option<Setup>,
    /// The tool that a parent model called for it, if any.
    pub(crate) tool: Option<String>,
    /// Whether the operator has written in its conversation.
    pub(crate) is_taken_over: bool,
    /// Whether it is a reply that ended before its agent got the task.
    pub(crate) was_unheard: bool,
    /// What it was steered with, if it ended early. An agent drops such a text until its model has read it.
    pub(crate) steering: Vec<String>,
}

/// An embedder's last word on each request.
#[derive(Clone)]
pub(crate) struct Shape(pub(crate) Arc<dyn Fn(Request) -> Request + Send + Sync>);

impl Order {
    /// One plain run of the default provider, in the workspace itself.
    pub fn new(task: impl Into<String>, workspace: Workspace) -> Self {
        Self {
            task: task.into(),
            workspace,
            providers: Vec::new(),
            tool: None,
            options: Options::default(),
            overrides: Overrides::default(),
            mcp_servers: Vec::new(),
            read_only: false,
            review: None,
            review_paths: Vec::new(),
            fail_on: None,
            worktree: false,
            apply: false,
            patch: None,
            keep: false,
            resume: None,
            label: None,
            session: None,
            replaced_in_session: Vec::new(),
            within_tool: None,
            record: true,
            from_parent: false,
            is_detached: false,
            preset: None,
            earlier: None,
            shape: None,
            warnings: Vec::new(),
        }
    }

    /// Passes the request through `shape` once it has its options, in place of any earlier such
    /// function. A detached job goes without, since a function cannot be handed to another process.
    pub fn map_request(self, shape: impl Fn(Request) -> Request + Send + Sync + 'static) -> Self {
        Self { shape: Some(Shape(Arc::new(shape))), ..self }
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Shape(..)")
    }
}
