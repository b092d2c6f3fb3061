//! `subagent install`, and installing on first use.

use subagent_codex::{CodexProvider, InstallError, Runtime};
use subagent_core::session::{Session, async_trait};
use subagent_core::{
    Capabilities, Diagnostic, Provider, Request, RequestError, Run, StartError, Workspace,
};

use crate::describe;
use crate::exit::Exit;
use crate::terminal::tell;

pub(crate) async fn install() -> Exit {
    let Some(runtime) = installed().await else { return Exit::Failed };
    tell(format_args!("Codex {} is installed", Runtime::VERSION));
    describe::print(&[runtime.executable().as_os_str().as_encoded_bytes(), b"\n"].concat())
}

/// The runtime, or else the user has been told why not.
pub(crate) async fn installed() -> Option<Runtime> {
    let runtime = ensure_installed().await.map_err(anyhow::Error::new);
    runtime.inspect_err(|error| tell(format_args!("error: {error:#}"))).ok()
}

async fn ensure_installed() -> Result<Runtime, InstallError> {
    let runtime = Runtime::in_user_cache()?;
    if !runtime.is_installed() {
        tell(format_args!("installing Codex {} with npm (once; about 300 MB)", Runtime::VERSION));
        runtime.install().await?;
    }
    Ok(runtime)
}

/// A provider on the pinned Codex whose runs wait for its install. Their deadlines begin after it.
#[derive(Debug)]
pub(crate) struct InstallFirst(pub(crate) CodexProvider);

#[async_trait]
impl Provider for InstallFirst {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn capabilities(&self) -> Capabilities {
        self.0.capabilities()
    }

    fn session(&self, request: &Request) -> Result<Box<dyn Session>, RequestError> {
        self.0.session(request)
    }

    fn task_limit(&self) -> usize {
        self.0.task_limit()
    }

    fn warm(&self, workspace: &Workspace) {
        self.0.warm(workspace);
    }

    async fn shutdown(&self) {
        self.0.shutdown().await;
    }

    async fn start(&self, request: Request) -> Result<Run, StartError> {
        self.check(&request)?;
        let installed = request.cancellation().run_until_cancelled(ensure_installed()).await;
        installed.ok_or(StartError::Cancelled)?.map_err(Diagnostic::from)?;
        self.0.start(request).await
    }
}
