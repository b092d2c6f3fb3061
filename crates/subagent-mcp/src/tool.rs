//! One provider under one tool name.

use std::fmt;
use std::num::NonZeroU8;
use std::sync::Arc;
use std::time::Duration;

use subagent_core::jobs::{JobError, JobHandle, Jobs, Worker};
use subagent_core::{Provider, Request, Workspace};
use subagent_host::{Delegation, Isolation, Progress, Recorder, Recording, run_attempts};
use tokio::sync::oneshot;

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
    pub(crate) attempts: Option<NonZeroU8>,
    recorder: Option<Recorder>,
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
            attempts: None,
            recorder: None,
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

    /// Has the edits of a tool [in a copy](Self::in_worktree) pass `checks`, in that many `attempts`.
    #[cfg(feature = "worktree")]
    pub fn with_checks(
        mut self,
        checks: Option<subagent_host::Checks>,
        attempts: Option<NonZeroU8>,
    ) -> Self {
        if let Some(isolation) = &mut self.isolation {
            isolation.checks = checks;
        }
        Self { attempts, ..self }
    }

    /// Records each call. Its job is then named after the run's number, which never repeats.
    pub fn recorded(self, recorder: Recorder) -> Self {
        Self { recorder: Some(recorder), ..self }
    }

    /// Starts a call, and also gives its number if it is recorded.
    pub(crate) fn start(
        &self,
        jobs: &Jobs,
        request: Request,
    ) -> Result<(JobHandle, Option<u64>), JobError> {
        let (provider, isolation) = (Arc::clone(&self.provider), self.isolation.clone());
        provider.check(&request)?;
        let (recorder, attempts) = (self.recorder.clone(), self.attempts);
        let mut first = begin(recorder.as_ref(), &request);
        let number = first.as_ref().map(Recording::run);
        let job = jobs.spawn(request, async move |request: Request, worker: Worker| {
            let is_isolated = isolation.is_some();
            let mut make = move |request: Request| {
                let recording = first.take().or_else(|| begin(recorder.as_ref(), &request));
                let mut delegation = Delegation::new(Arc::clone(&provider), request);
                if let Some(recording) = recording {
                    delegation = delegation.recorded(recording);
                }
                match isolation.clone() {
                    Some(isolation) => delegation.in_copy(isolation),
                    None => delegation,
                }
            };
            let outcome = match attempts {
                _ if !is_isolated => return answer_early(make(request), worker).await,
                Some(count) => run_attempts(request, count, make)
                    .await
                    .map(|mut all| all.outcomes.swap_remove(all.chosen)),
                None => make(request).run().await,
            };
            worker.finish(isolated::for_parent(outcome));
        })?;
        Ok((job, number))
    }

    pub(crate) fn request(&self, prompt: String, workspace: Workspace) -> Request {
        (self.shape)(Request::new(prompt, workspace).with_timeout(DEFAULT_TIMEOUT))
    }
}

/// The record of a call. One that cannot be made costs the call only a warning.
fn begin(recorder: Option<&Recorder>, request: &Request) -> Option<Recording> {
    recorder?
        .begin(request)
        .inspect_err(|error| tracing::warn!(%error, "a call is not recorded"))
        .ok()
}

/// Runs a delegation without edits, whose answer need not wait for its teardown.
async fn answer_early(delegation: Delegation, worker: Worker) {
    let (answer, answered) = oneshot::channel();
    let mut answer = Some(answer);
    let delegation = delegation.on_progress(move |progress| {
        if let Progress::Answered(result) = progress
            && let Some(answer) = answer.take()
        {
            _ = answer.send(result.clone());
        }
    });
    let handing_over = async {
        match answered.await {
            Ok(result) => worker.finish(result),
            Err(_) => return Some(worker),
        }
        None
    };
    if let (Err(refusal), Some(worker)) = tokio::join!(delegation.run(), handing_over) {
        worker.finish(refusal.into());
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
