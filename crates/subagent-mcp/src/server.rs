//! The server's settings and its lifetime.

use std::process::Command;
use std::time::Duration;

use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use subagent_core::jobs::JobLimits;
use subagent_core::{CancellationToken, Workspace};
use subagent_host::{Host, Order, ProfileError, Records};
use tokio::io::{AsyncRead, AsyncWrite};

use crate::Tool;
use crate::catalog::{JOB_APPLY, JOB_DIFF, JOB_KILL, JOB_LIST, JOB_OUTPUT};
use crate::handler::Handler;
use crate::tool::called_as;
use crate::transport::Watched;

const MAX_NAME_LENGTH: usize = 64;

/// An MCP server whose tools all work in one workspace.
#[derive(Debug)]
#[must_use]
pub struct Server {
    pub(crate) workspace: Workspace,
    pub(crate) tools: Vec<Tool>,
    pub(crate) foreground_limit: Option<Duration>,
    pub(crate) max_depth: u32,
    pub(crate) job_limits: JobLimits,
    pub(crate) host: Host,
    pub(crate) prefers_hosts_root: bool,
    pub(crate) follows_worktrees: bool,
}

/// Why a tool was not added.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ToolNameError {
    /// Model endpoints would refuse the name.
    #[error("the tool name {0:?} must be 1 to {MAX_NAME_LENGTH} ASCII letters, digits, `_` or `-`")]
    Invalid(String),
    /// Another tool has the name, perhaps one of those for jobs.
    #[error("there is already a tool named {0:?}")]
    Taken(String),
}

/// The host did not begin a session as MCP asks.
#[derive(Debug, thiserror::Error)]
#[error("the MCP handshake failed")]
pub struct ServeError(#[source] Box<ServerInitializeError>);

impl Server {
    /// A server with only the tools for jobs.
    pub fn new(workspace: Workspace) -> Self {
        Self {
            workspace,
            tools: Vec::new(),
            foreground_limit: None,
            host: Host::default(),
            prefers_hosts_root: false,
            follows_worktrees: false,
            max_depth: 1,
            job_limits: JobLimits::default(),
        }
    }

    /// A server with the tools and the limits of the host's profile. It shuts `host` down when it
    /// ends. `owner` gives the command for a background job of a tool that has `outliveHost`.
    ///
    /// # Errors
    ///
    /// If the profile offers no tool, or one of its tools cannot be served.
    pub fn of_host(
        host: Host,
        workspace: Workspace,
        owner: impl Fn() -> Command + Clone + Send + Sync + 'static,
    ) -> Result<Self, ProfileError> {
        let (profile, plain) = (host.profile(), Self::new(workspace));
        let mut server = Self {
            host: host.clone(),
            foreground_limit: profile.server().foreground_limit,
            max_depth: profile.server().max_depth.unwrap_or(plain.max_depth),
            job_limits: profile.server().job_limits,
            ..plain
        };
        for row in profile.tools()? {
            if row.needs_records() && !profile.records_runs() {
                return Err(
                    row.error("keep, apply = false and outliveHost need records, which are off")
                );
            }
            let plan = host.plan(&called_as(&row.name, Order::new("", server.workspace.clone())));
            let mut tool = Tool::of_profile(row.name.clone(), plan.map_err(|why| row.error(why))?);
            tool.description.clone_from(&row.description);
            if row.outlives_host {
                tool = tool.outliving_host(owner.clone());
            }
            server.add(tool).map_err(|error| row.error(error))?;
        }
        Ok(server)
    }

    /// Adds a tool.
    ///
    /// # Errors
    ///
    /// If its name is not acceptable, or is taken.
    pub fn add(&mut self, tool: Tool) -> Result<(), ToolNameError> {
        let name = tool.name.as_str();
        let allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
        if !(1..=MAX_NAME_LENGTH).contains(&name.len()) || !name.chars().all(allowed) {
            return Err(ToolNameError::Invalid(tool.name));
        }
        let ours = self.tools.iter().map(|other| other.name.as_str());
        if ours.chain([JOB_OUTPUT, JOB_KILL, JOB_LIST]).any(|taken| taken == name) {
            return Err(ToolNameError::Taken(tool.name));
        }
        // These two names are free for as long as no tool proposes edits.
        let all = || self.tools.iter().chain([&tool]);
        if let Some(clash) = all().find(|other| [JOB_DIFF, JOB_APPLY].contains(&&*other.name))
            && all().any(Tool::proposes)
        {
            return Err(ToolNameError::Taken(clash.name.clone()));
        }
        self.tools.push(tool);
        Ok(())
    }

    /// Sets how long a foreground call may take before it becomes a job and returns its id. Hosts
    /// abandon long calls without cancelling them. The default fits the host that names
    /// itself, and is otherwise 4 minutes.
    pub fn with_foreground_limit(self, limit: Duration) -> Self {
        Self { foreground_limit: Some(limit), ..self }
    }

    /// Sets the [depth](subagent_core::delegation_depth) at which calls are refused. With the
    /// default, 1, a delegated agent that loads this server cannot delegate again.
    pub fn with_max_depth(self, max_depth: u32) -> Self {
        Self { max_depth, ..self }
    }

    /// Sets how many calls run and wait, and how many results are kept.
    pub fn with_job_limits(self, job_limits: JobLimits) -> Self {
        Self { job_limits, host: self.host.with_job_limits(job_limits), ..self }
    }

    /// Records each call. Its job is then named after the run's number, and later servers can read it.
    pub fn with_records(self, records: Records) -> Self {
        Self { host: self.host.with_records(records), ..self }
    }

    /// Works in the first root that the host offers. Without one, it logs a warning. It then keeps its
    /// workspace for a host of an MCP revision before 2026-07-28, and refuses the calls of any other.
    pub fn in_hosts_root(self) -> Self {
        Self { prefers_hosts_root: true, ..self }
    }

    /// Has each call work in the git worktree that the host's roots name, if that is one of the
    /// workspace's own repository.
    pub fn following_worktrees(self) -> Self {
        Self { follows_worktrees: true, ..self }
    }

    /// Whether calls would be let through at this process's depth.
    pub fn may_delegate(&self) -> bool {
        subagent_core::delegation_depth() < self.max_depth
    }

    /// Serves one host until `input` ends or `stop` is cancelled, and returns once every run is
    /// gone. Dropping the future kills the runs, unless a clone of their [`Host`] is left. A message may be up to 16 MiB long.
    ///
    /// # Errors
    ///
    /// If the handshake fails. A host that leaves before it is no error.
    pub async fn serve(
        self,
        input: impl AsyncRead + Send + Unpin + 'static,
        output: impl AsyncWrite + Send + Unpin + 'static,
        stop: CancellationToken,
    ) -> Result<(), ServeError> {
        let host = self.host.clone();
        let gone = CancellationToken::new();
        let transport = Watched::new(input, output, gone.clone());
        let handler = Handler::new(self);
        let serving = async {
            let _gone = gone.clone().drop_guard();
            match handler.serve_with_ct(transport, stop.child_token()).await {
                Ok(service) => drop(service.waiting().await),
                Err(
                    ServerInitializeError::Cancelled | ServerInitializeError::ConnectionClosed(_),
                ) => {}
                Err(error) => return Err(ServeError(Box::new(error))),
            }
            Ok(())
        };
        let closing = async {
            stop.run_until_cancelled(gone.cancelled()).await;
            host.shutdown().await;
        };
        tokio::join!(serving, closing).0
    }
}
