//! One host's session: each call is routed, kept alive, and answered.

mod background;
mod delegate;
mod history;
mod jobs;
mod proposals;
mod workspace;

use std::future::pending;
use std::pin::Pin;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, Implementation, JsonObject, ListToolsResult,
    PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use subagent_core::RequestError;
use subagent_core::jobs::JobError;
use subagent_host::{DetachError, HostError, Job, JobEvent, JobEvents, NotTaken, RecordError};
use tokio::time::timeout;

use self::background::Background;
use self::workspace::Places;
use crate::arguments::parse;
use crate::reply::Reply;
use crate::{Server, Tool, catalog};

/// The longest silence in a call. Some hosts give up on one that reports no progress.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(5);

type Context = RequestContext<RoleServer>;

pub(crate) struct Handler {
    server: Server,
    places: Places,
    background: Mutex<Background>,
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
    NotTaken(NotTaken),
    #[error("Refused: {0}.")]
    Refused(&'static str),
    /// No refusal: the host is to repeat the call.
    #[error("The host has to name its roots.")]
    NeedsRoots,
}

impl From<HostError> for CallError {
    fn from(error: HostError) -> Self {
        match error {
            HostError::Refused(refusal) => Self::Request(refusal),
            HostError::NeedsCopy(refusal) => Self::Refused(refusal),
            HostError::NotTaken(refusal) => Self::NotTaken(refusal),
            HostError::Full(refusal) => Self::Job(refusal),
            HostError::Record(RecordError::Running(_)) => {
                Self::Refused("that job is still running")
            }
            HostError::Record(RecordError::NoReply(..)) => {
                Self::Refused("another follow-up to that job is running")
            }
            HostError::Record(_) => logged("that job's record cannot be used")(error),
            HostError::Checkout(_) => logged(
                "the project is in no git repository, or has no such revision or too little history",
            )(error),
            HostError::Detach(DetachError::Io(_)) => logged(
                "the job could not be started; ask the user to restart this server, which may have \
                 been upgraded",
            )(error),
            _ => {
                logged("the job could not be started; ask the user to run `subagent doctor`")(error)
            }
        }
    }
}

/// Logs a cause that can name paths, and gives the refusal to show in its place.
fn logged<E: std::fmt::Display>(refusal: &'static str) -> impl FnOnce(E) -> CallError {
    move |error| {
        tracing::warn!(%error, "{refusal}");
        CallError::Refused(refusal)
    }
}

impl Handler {
    pub(crate) fn new(server: Server) -> Self {
        Self { server, places: Places::default(), background: Mutex::default() }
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
        let location = self.locate(call.input_responses.as_ref(), context).await?;
        let (tool, workspace) = (self.tool(&call.name), location.workspace.clone());
        let place = self.place_named_in(&input).or_else(|| tool.map(|_| workspace.clone()));
        let mut reply = match tool {
            Some(tool) => Some(self.delegate(tool, input, workspace, context).await?),
            None => with_heartbeat(self.job_tool(&call.name, input), None, context).await?,
        };
        if let Some(reply) = &mut reply {
            reply.texts.extend(place.and_then(|place| location.warning(&place)));
        }
        Ok(reply)
    }

    /// Calls one of the tools that are about jobs, unless there is none of that `name`.
    async fn job_tool(&self, name: &str, input: JsonObject) -> Result<Option<Reply>, CallError> {
        let proposes = self.server.tools.iter().any(Tool::proposes);
        Ok(Some(match name {
            catalog::JOB_OUTPUT => self.job_output(parse(input)?).await?,
            catalog::JOB_KILL => self.job_kill(parse(input)?).await?,
            catalog::JOB_STEER => self.job_steer(parse(input)?).await?,
            catalog::JOB_LIST => self.job_list(parse(input)?),
            catalog::JOB_DIFF if proposes => self.job_diff(parse(input)?).await?,
            catalog::JOB_APPLY if proposes => self.job_apply(parse(input)?).await?,
            _ => return Ok(None),
        }))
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
        // Boxed, or its depth would count towards the compiler's limit in every embedder.
        let routing: Pin<Box<dyn Future<Output = _> + Send>> = Box::pin(self.route(call, &context));
        // Dropping a call in the foreground ends its job.
        let mut reply = match context.ct.run_until_cancelled(routing).await {
            None => return Err(ErrorData::internal_error("the call was cancelled", None)),
            Some(Ok(None)) => return Err(ErrorData::invalid_params("there is no such tool", None)),
            Some(Ok(Some(reply))) => reply,
            Some(Err(CallError::NeedsRoots)) => {
                return Ok(CallToolResponse::InputRequired(workspace::question_for_the_roots()));
            }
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

/// Awaits `work`, and meanwhile tells the host of each new kind of activity of `job`, or repeats the last.
async fn with_heartbeat<T>(
    work: impl Future<Output = T>,
    job: Option<&Job>,
    context: &Context,
) -> T {
    let Some(token) = context.meta.get_progress_token() else { return work.await };
    let beating = async {
        let (mut count, mut latest, mut events) = (0.0, "waiting", job.map(Job::events));
        loop {
            if let Ok(activity) =
                timeout(HEARTBEAT_INTERVAL, next_activity(&mut events, latest)).await
            {
                latest = activity;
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

/// The next kind of activity other than `latest`.
async fn next_activity(events: &mut Option<JobEvents>, latest: &str) -> &'static str {
    if let Some(events) = events {
        while let Some(event) = events.next().await {
            if let JobEvent::Agent { event, .. } = event
                && event.activity() != latest
            {
                return event.activity();
            }
        }
    }
    pending().await
}
