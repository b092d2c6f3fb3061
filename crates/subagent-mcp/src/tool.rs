//! One provider under one tool name.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use subagent_core::{Provider, Request, Workspace};
use subagent_host::{Delegator, Setup};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3600);

/// A tool that delegates its prompt to a provider. Its runs are limited to one hour by default.
#[must_use]
pub struct Tool {
    pub(crate) name: String,
    pub(crate) description: Option<String>,
    pub(crate) delegator: Delegator,
    /// Starts the owner of a background job, if those outlive the host.
    pub(crate) owner: Option<Box<dyn Fn() -> std::process::Command + Send + Sync>>,
    shape: Box<dyn Fn(Request) -> Request + Send + Sync>,
}

impl Tool {
    /// A tool with a description of what it may do.
    pub fn new(name: impl Into<String>, provider: Arc<dyn Provider>) -> Self {
        Self::of(name, Delegator::new(provider))
    }

    /// A tool with all that the set-up of `delegator` asks for. Following up on a kept call, and
    /// applying edits that were only proposed, need [`Server::with_records`](crate::Server::with_records).
    pub fn of(name: impl Into<String>, delegator: Delegator) -> Self {
        let shape = Box::new(|request| request);
        Self { name: name.into(), description: None, delegator, owner: None, shape }
    }

    /// Sets what the parent model is told about the tool.
    pub fn with_description(self, description: impl Into<String>) -> Self {
        Self { description: Some(description.into()), ..self }
    }

    /// Passes each request through `shape`, after any earlier one, to set deadlines, a persona and
    /// the like.
    pub fn map_request(self, shape: impl Fn(Request) -> Request + Send + Sync + 'static) -> Self {
        let earlier = self.shape;
        Self { shape: Box::new(move |request| shape(earlier(request))), ..self }
    }

    /// Runs each call in a copy of the checkout, and applies its edits if it completes. A fixed line
    /// after the answer says how that went. A patch that is not applied is kept, and logged.
    #[cfg(feature = "worktree")]
    pub fn in_worktree(self, store: crate::Store) -> Self {
        Self { delegator: self.delegator.in_copy(store), ..self }
    }

    /// Has its background jobs [detached](subagent_host::detach) to the command that `owner` gives.
    /// That builds them from the profile and the set-up alone, without [`map_request`](Self::map_request).
    pub fn outliving_host(
        self,
        owner: impl Fn() -> std::process::Command + Send + Sync + 'static,
    ) -> Self {
        Self { owner: Some(Box::new(owner)), ..self }
    }

    pub(crate) fn setup(&self) -> &Setup {
        self.delegator.setup()
    }

    pub(crate) fn is_review(&self) -> bool {
        self.setup().review.is_some()
    }

    /// Whether its edits wait for `job_apply`.
    pub(crate) fn proposes(&self) -> bool {
        self.setup().worktree && !self.setup().apply
    }

    /// The request of one call, whose set-up is `setup`.
    pub(crate) fn request(&self, setup: &Setup, task: String, workspace: Workspace) -> Request {
        let request = setup.request(task, workspace);
        let limit = request.timeout().unwrap_or(DEFAULT_TIMEOUT);
        (self.shape)(request.with_timeout(limit))
    }
}

impl fmt::Debug for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tool")
            .field("name", &self.name)
            .field("provider", self.delegator.provider())
            .finish_non_exhaustive()
    }
}
