//! Something that can be handed a task.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;

use crate::session::Session;
use crate::{
    Capabilities, Request, RequestError, Run, RunResult, Sandbox, StartError, Workspace, lifecycle,
    supervisor,
};

/// A kind of agent with its settings.
///
/// Harnesses call [`run`](Self::run) or [`start`](Self::start). Providers implement the three
/// required methods and inherit the rest: refusals, rollback, deadlines, results and disposal.
///
/// A provider that wraps another forwards `task_limit`, `project_files`, `sandbox`, `warm`, `warm_for` and `shutdown` too, and may add to
/// `start`. Leave `check` and `run` as they are: not every caller goes through them. To act between
/// turns, wrap the [`Session`]: the deadline, the budget and the partial answer then cover it all.
#[async_trait]
pub trait Provider: fmt::Debug + Send + Sync {
    /// Its name in a [`Registry`](crate::Registry).
    fn name(&self) -> &str;

    /// What it can do beyond one unattended turn.
    fn capabilities(&self) -> Capabilities;

    /// The provider's side of one run. This must start nothing: [`Session::open`] does.
    ///
    /// # Errors
    ///
    /// If the provider cannot take `request`. Capabilities and the task's length are checked before.
    fn session(&self, request: &Request) -> Result<Box<dyn Session>, RequestError>;

    /// The most characters in a task, summed over its blocks. The default is 1,048,576.
    fn task_limit(&self) -> usize {
        1 << 20
    }

    /// The names of the files and folders in a project that its agent takes settings and
    /// instructions from. A copy has them even if git ignores them. The default is `AGENTS.md`.
    fn project_files(&self) -> &[&str] {
        &["AGENTS.md"]
    }

    /// The most that its agents can do, if its settings make that certain. The default is `None`.
    fn sandbox(&self) -> Option<Sandbox> {
        None
    }

    /// Prepares in the background for runs in `workspace`, if the provider is set up to.
    ///
    /// # Panics
    ///
    /// It may, outside a tokio runtime.
    fn warm(&self, workspace: &Workspace) {
        _ = workspace;
    }

    /// Like [`warm`](Self::warm), for runs with the options of `request`. Its task does not count.
    fn warm_for(&self, request: &Request) {
        self.warm(request.workspace());
    }

    /// Ends what the provider has prepared, for good, and returns once that is gone. Live runs go on,
    /// and new ones can start.
    async fn shutdown(&self) {}

    /// The refusal that starting `request` would meet, if any. This starts nothing.
    ///
    /// # Errors
    ///
    /// If the task is blank or too long, or the provider cannot do what is asked for.
    fn check(&self, request: &Request) -> Result<(), RequestError> {
        supervisor::admit(self, request).map(drop)
    }

    /// Starts the agent, and returns once it is ready. Dropping the future kills it.
    ///
    /// # Errors
    ///
    /// If the request is refused or cancelled, or the agent does not get ready. The agent's
    /// processes are gone by then.
    async fn start(&self, request: Request) -> Result<Run, StartError> {
        supervisor::start(self, request).await
    }

    /// One whole delegation: start, result, dispose. Dropping the future kills the agent.
    ///
    /// A failed start is a result like any other. A failed teardown is only logged; use
    /// [`start`](Self::start) to see it, or to have the result before the teardown.
    ///
    /// # Errors
    ///
    /// If the request is refused before anything starts.
    async fn run(&self, request: Request) -> Result<RunResult, RequestError> {
        Ok(lifecycle::run_to_end(self, request, &mut ()).await?.result)
    }
}

/// A shared provider is a provider, so `Arc<dyn Provider>` fits wherever one is wanted.
#[async_trait]
impl<P: Provider + ?Sized> Provider for Arc<P> {
    fn name(&self) -> &str {
        P::name(self)
    }

    fn capabilities(&self) -> Capabilities {
        P::capabilities(self)
    }

    fn session(&self, request: &Request) -> Result<Box<dyn Session>, RequestError> {
        P::session(self, request)
    }

    fn task_limit(&self) -> usize {
        P::task_limit(self)
    }

    fn project_files(&self) -> &[&str] {
        P::project_files(self)
    }

    fn sandbox(&self) -> Option<Sandbox> {
        P::sandbox(self)
    }

    fn warm(&self, workspace: &Workspace) {
        P::warm(self, workspace);
    }

    fn warm_for(&self, request: &Request) {
        P::warm_for(self, request);
    }

    async fn shutdown(&self) {
        P::shutdown(self).await;
    }

    fn check(&self, request: &Request) -> Result<(), RequestError> {
        P::check(self, request)
    }

    async fn start(&self, request: Request) -> Result<Run, StartError> {
        P::start(self, request).await
    }

    async fn run(&self, request: Request) -> Result<RunResult, RequestError> {
        P::run(self, request).await
    }
}
