//! One provider under one tool name.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use subagent_core::jobs::{JobError, JobHandle, Jobs};
use subagent_core::{Provider, Request, Workspace};
use subagent_host::{Delegation, Isolation};

use crate::isolated;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3600);
const DEFAULT_DESCRIPTION: &str = "Delegate a self-contained task to a separate coding agent that \
    works in this project's directory, and get back its final answer. The agent sees nothing of \
    this conversation, so put all that it needs in the prompt. Calls may overlap.";

/// A tool that delegates its prompt to a provider. Its runs are limited to one hour by default.
#[must_use]
pub struct Tool {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) provider: Arc<dyn Provider>,
    isolation: Option<Isolation>,
    shape: Box<dyn Fn(Request) -> Request + Send + Sync>,
}

impl Tool {
    /// A tool with a general description.
    pub fn new(name: impl Into<String>, provider: Arc<dyn Provider>) -> Self {
        let description = DEFAULT_DESCRIPTION.to_owned();
        Self {
            name: name.into(),
            description,
            provider,
            isolation: None,
            shape: Box::new(|request| request),
        }
    }

    /// Sets what the parent model is told about the tool.
    pub fn with_description(self, description: impl Into<String>) -> Self {
        Self { description: description.into(), ..self }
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
        let mut isolation = Isolation::new(store);
        isolation.apply = true;
        Self { isolation: Some(isolation), ..self }
    }

    pub(crate) fn start(&self, jobs: &Jobs, request: Request) -> Result<JobHandle, JobError> {
        let provider = Arc::clone(&self.provider);
        let Some(isolation) = self.isolation.clone() else { return jobs.start(provider, request) };
        provider.check(&request)?;
        jobs.spawn(request, async move |request, worker| {
            let outcome = Delegation::new(provider, request).in_copy(isolation).run().await;
            worker.finish(isolated::for_parent(outcome));
        })
    }

    pub(crate) fn request(&self, prompt: String, workspace: Workspace) -> Request {
        (self.shape)(Request::new(prompt, workspace).with_timeout(DEFAULT_TIMEOUT))
    }
}

impl fmt::Debug for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tool")
            .field("name", &self.name)
            .field("provider", &self.provider)
            .finish_non_exhaustive()
    }
}
