//! One host's session: each call is routed, kept alive, and answered.

mod delegate;
mod history;
mod jobs;
mod proposals;
mod workspace;

use std::collections::{BTreeMap, HashMap};
use std::future::pending;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, Implementation, ListToolsResult,
    PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use subagent_core::jobs::{JobError, JobId, Jobs};
use subagent_core::{RequestError, Workspace};
use tokio::sync::{OnceCell, broadcast};
use tokio::time::timeout;

use crate::arguments::parse;
use crate::call::Call;
use crate::reply::Reply;
use crate::{Server, Tool, catalog};

/// The longest silence in a call. Some hosts give up on one that reports no progress.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(5);

type Context = RequestContext<RoleServer>;

pub(crate) struct Handler {
    server: Server,
    jobs: Arc<Jobs>,
    workspace: OnceCell<Workspace>,
    background: Mutex<Background>,
}

/// The background jobs of this session.
#[derive(Default)]
struct Background {
    /// Those in this process. `Jobs` decides how long they are kept.
    calls: HashMap<JobId, Arc<Call>>,
    /// Those that outlive the host, with whether the parent has heard of their end.
    detached: BTreeMap<u64, bool>,
    /// How many are being handed to their owners.
    detaching: usize,
}

/// Why a call is refused. Each of these is safe to show to the parent model.
#[derive(Debug, thiserror::Error)]
enum CallError {
    #[error("The arguments are not valid: {0}")]
    Arguments(#[from] serde_json::Error),
    #[error("Refused: {0}.")]
    Job(#[from] JobError),
    #[error("Refused: {0}.")]
    Request(#[from] RequestError),
    #[error("Refused: {0}.")]
    Refused(&'static str),
}

/// Logs a cause that can name paths, and gives the refusal to show in its place.
fn logged<E: std::fmt::Display>(refusal: &'static str) -> impl FnOnce(E) -> CallError {
    move |error| {
        tracing::warn!(%error, "{refusal}");
        CallError::Refused(refusal)
    }
}

impl Handler {
    pub(crate) fn new(server: Server, jobs: Arc<Jobs>) -> Self {
        Self { server, jobs, workspace: OnceCell::new(), background: Mutex::default() }
    }

    fn tool(&self, name: &str) -> Option<&Tool> {
        self.server.tools.iter().find(|tool| tool.name == name)
    }

    fn background(&self) -> MutexGuard<'_, Background> {
        self.background.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `None` if there is no such tool.
    async fn route(
        &self,
        call: CallToolRequestParams,
        context: &Context,
    ) -> Result<Option<Reply>, CallError> {
        let input = call.arguments.unwrap_or_default();
        self.find_workspace(context).await;
        if let Some(tool) = self.tool(&call.name) {
            return self.delegate(tool, input, context).await.map(Some);
        }
        let proposes = self.server.tools.iter().any(Tool::proposes);
        let answering = async {
            Ok(Some(match &*call.name {
                catalog::JOB_OUTPUT => self.job_output(parse(input)?).await?,
                catalog::JOB_KILL => self.job_kill(parse(input)?).await?,
                catalog::JOB_LIST => self.job_list(parse(input)?),
                catalog::JOB_DIFF if proposes => self.job_diff(parse(input)?).await?,
                catalog::JOB_APPLY if proposes => self.job_apply(parse(input)?).await?,
                _ => return Ok(None),
            }))
        };
        with_heartbeat(answering, None, context).await
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("subagent", env!("CARGO_PKG_VERSION")))
            .with_instructions(catalog::instructions(&self.server.tools))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(catalog::listings(&self.server.tools)))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: Context,
    ) -> Result<CallToolResponse, ErrorData> {
        // Dropping the call drops its job's handle, which ends the run.
        let mut reply = match context.ct.run_until_cancelled(self.route(call, &context)).await {
            None => return Err(ErrorData::internal_error("the call was cancelled", None)),
            Some(Ok(None)) => return Err(ErrorData::invalid_params("there is no such tool", None)),
            Some(Ok(Some(reply))) => reply,
            Some(Err(refusal)) => {
                let mut reply = Reply::text(refusal.to_string());
                reply.is_error = true;
                reply
            }
        };
        let finished = self.newly_finished().into_iter();
        reply
            .texts
            .extend(finished.map(|line| format!("Finished, to be read with job_output: {line}")));
        Ok(reply.into_result().into())
    }
}

/// Awaits `work`, and meanwhile tells the host of each new kind of activity, or repeats the last.
async fn with_heartbeat<T>(
    work: impl Future<Output = T>,
    mut activities: Option<broadcast::Receiver<&'static str>>,
    context: &Context,
) -> T {
    let Some(token) = context.meta.get_progress_token() else { return work.await };
    let beating = async {
        let (mut count, mut latest) = (0.0, "waiting");
        loop {
            let next = async {
                match &mut activities {
                    Some(activities) => activities.recv().await,
                    None => pending().await,
                }
            };
            match timeout(HEARTBEAT_INTERVAL, next).await {
                Ok(Ok(activity)) => latest = activity,
                Ok(Err(broadcast::error::RecvError::Closed)) => activities = None,
                _ => {}
            }
            count += 1.0;
            let progress = ProgressNotificationParam::new(token.clone(), count);
            _ = context.peer.notify_progress(progress.with_message(latest)).await;
        }
    };
    tokio::select! {
        biased;
        done = work => done,
        never = beating => never,
    }
}
