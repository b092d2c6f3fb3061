//! A provider whose runs wait for the install of its pinned program.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;

use subagent_core::session::{Session, async_trait};
use subagent_core::{
    Capabilities, Diagnostic, Provider, Request, RequestError, Run, Sandbox, StartError, Workspace,
};

use super::Announce;

type Installing<'a> = Pin<Box<dyn Future<Output = Result<(), Diagnostic>> + Send + 'a>>;

/// The deadlines of its runs begin after the install.
pub(super) struct InstallFirst<P> {
    pub(super) provider: P,
    pub(super) announce: Arc<Announce>,
    /// The version to install, unless it is the default.
    pub(super) version: Option<String>,
    pub(super) install: for<'a> fn(Option<&'a str>, &'a Announce) -> Installing<'a>,
}

impl<P: Provider> fmt::Debug for InstallFirst<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.provider.fmt(f)
    }
}

#[async_trait]
impl<P: Provider> Provider for InstallFirst<P> {
    fn name(&self) -> &str {
        self.provider.name()
    }

    fn capabilities(&self) -> Capabilities {
        self.provider.capabilities()
    }

    fn session(&self, request: &Request) -> Result<Box<dyn Session>, RequestError> {
        self.provider.session(request)
    }

    fn task_limit(&self) -> usize {
        self.provider.task_limit()
    }

    fn project_files(&self) -> &[&str] {
        self.provider.project_files()
    }

    fn sandbox(&self) -> Option<Sandbox> {
        self.provider.sandbox()
    }

    fn warm(&self, workspace: &Workspace) {
        self.provider.warm(workspace);
    }

    fn warm_for(&self, request: &Request) {
        self.provider.warm_for(request);
    }

    async fn shutdown(&self) {
        self.provider.shutdown().await;
    }

    async fn start(&self, request: Request) -> Result<Run, StartError> {
        self.check(&request)?;
        let installing = (self.install)(self.version.as_deref(), &*self.announce);
        let installed = request.cancellation().run_until_cancelled(installing).await;
        installed.ok_or(StartError::Cancelled)??;
        self.provider.start(request).await
    }
}
