//! One way of delegating, under one tool name.

use std::fmt;
use std::process::Command;
use std::sync::Arc;

use subagent_core::{Capabilities, Provider, Request, Sandbox, Workspace};
use subagent_host::{Delegator, Order, Plan, Setup};

/// A tool that delegates its prompt to a provider. Its runs are limited to one hour by default.
#[must_use]
pub struct Tool {
    pub(crate) name: String,
    pub(crate) description: Option<String>,
    source: Source,
    /// Starts the owner of a background job, if those outlive the host.
    pub(crate) owner: Option<Box<dyn Fn() -> Command + Send + Sync>>,
    shape: Arc<dyn Fn(Request) -> Request + Send + Sync>,
}

/// Where a tool's provider and options come from.
enum Source {
    /// The tool of the same name in the host's profile, with the plan that a plain call comes to.
    Profile(Box<Plan>),
    Delegator(Box<Delegator>),
}

impl Tool {
    /// A tool with a description of what it may do.
    pub fn new(name: impl Into<String>, provider: Arc<dyn Provider>) -> Self {
        Self::of(name, Delegator::new(provider))
    }

    /// A tool with all that the set-up of `delegator` asks for. Following up on a kept call, and
    /// applying edits that were only proposed, need [`Server::with_records`](crate::Server::with_records).
    pub fn of(name: impl Into<String>, delegator: Delegator) -> Self {
        Self::from_source(name.into(), Source::Delegator(Box::new(delegator)))
    }

    pub(crate) fn of_profile(name: String, plan: Plan) -> Self {
        Self::from_source(name, Source::Profile(Box::new(plan)))
    }

    fn from_source(name: String, source: Source) -> Self {
        Self { name, description: None, source, owner: None, shape: Arc::new(|request| request) }
    }

    /// Sets what the parent model is told about the tool.
    pub fn with_description(self, description: impl Into<String>) -> Self {
        Self { description: Some(description.into()), ..self }
    }

    /// Passes each request through `shape`, after any earlier one, to set deadlines, a persona and
    /// the like.
    pub fn map_request(self, shape: impl Fn(Request) -> Request + Send + Sync + 'static) -> Self {
        let earlier = self.shape;
        Self { shape: Arc::new(move |request| shape(earlier(request))), ..self }
    }

    /// Runs each call in a copy of the checkout, and applies its edits if it completes. A fixed line
    /// after the answer says how that went. A patch that is not applied is kept, and logged.
    #[cfg(feature = "worktree")]
    pub fn in_worktree(mut self, store: crate::Store) -> Self {
        // No caller can hold a tool of the profile.
        if let Source::Delegator(delegator) = self.source {
            self.source = Source::Delegator(Box::new(delegator.in_copy(store)));
        }
        self
    }

    /// Has its background jobs [detached](subagent_host::Host::detach) to the command that `owner`
    /// gives. They go without [`map_request`](Self::map_request). A provider that no profile describes
    /// cannot be handed over, so the one of its name in the user's profile stands in for it.
    pub fn outliving_host(self, owner: impl Fn() -> Command + Send + Sync + 'static) -> Self {
        Self { owner: Some(Box::new(owner)), ..self }
    }

    pub(crate) fn setup(&self) -> &Setup {
        match &self.source {
            Source::Profile(plan) => plan.setup(),
            Source::Delegator(delegator) => delegator.setup(),
        }
    }

    /// The most that its agent or any fallback can do, if that is certain.
    pub(crate) fn sandbox(&self) -> Option<Sandbox> {
        match &self.source {
            Source::Profile(plan) => plan.sandbox(),
            Source::Delegator(delegator) => delegator.sandbox(),
        }
    }

    pub(crate) fn capabilities(&self) -> Capabilities {
        match &self.source {
            Source::Profile(plan) => plan.capabilities(),
            Source::Delegator(delegator) => delegator.provider().capabilities(),
        }
    }

    pub(crate) fn is_review(&self) -> bool {
        self.setup().review.is_some()
    }

    /// Whether its edits wait for `job_apply`.
    pub(crate) fn proposes(&self) -> bool {
        self.setup().worktree && !self.setup().apply
    }

    /// The order for a call with `task`.
    pub(crate) fn order(&self, task: String, workspace: Workspace) -> Order {
        let order = match &self.source {
            Source::Profile(_) => Order::new(task, workspace),
            Source::Delegator(delegator) => delegator.order(task, workspace),
        };
        let shape = Arc::clone(&self.shape);
        called_as(&self.name, order.map_request(move |request| shape(request)))
    }
}

/// `order` as a parent model's call of the tool `name`.
pub(crate) fn called_as(name: &str, mut order: Order) -> Order {
    order.tool = Some(name.to_owned());
    order.from_parent = true;
    order
}

impl fmt::Debug for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tool")
            .field("name", &self.name)
            .field("provider", &self.setup().provider)
            .finish_non_exhaustive()
    }
}
