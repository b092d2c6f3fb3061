//! What each call does, and the text that the parent model gets for it.

use std::future::pending;
use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    JsonObject, ListToolsResult, PaginatedRequestParams, ProgressNotificationParam,
    ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde::de::DeserializeOwned;
use subagent_core::jobs::{JobError, JobInfo, Jobs};
use subagent_core::{Block, Capability, Events, RunResult};
use tokio::time::{sleep, timeout};

use crate::arguments::{self, Delegate, JobKill, JobList, JobOutput, MAX_WAIT};
use crate::{Server, Tool};

/// The blocks of a reply.
type Texts = Vec<String>;
type Context = RequestContext<RoleServer>;

pub(crate) struct Handler {
    pub(crate) server: Server,
    pub(crate) jobs: Arc<Jobs>,
}

/// Why a call is an error. Each of these is safe to show to the parent model.
#[derive(Debug, thiserror::Error)]
enum CallError {
    #[error("The arguments are not valid: {0}")]
    Arguments(#[from] serde_json::Error),
    #[error("Refused: {0}.")]
    Job(#[from] JobError),
    #[error("Refused: the depth limit for delegation is reached. Do the task yourself.")]
    TooDeep,
    #[error("{0}")]
    Stopped(Box<RunResult>),
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("subagent", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListToolsResult, ErrorData> {
        let describe = |tool: &Tool| arguments::describe::<Delegate>(&tool.name, &tool.description);
        let tools = self.server.tools.iter().map(describe).chain(arguments::job_tools());
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: Context,
    ) -> Result<CallToolResponse, ErrorData> {
        let input = call.arguments.unwrap_or_default();
        let answering = async {
            Ok(match &*call.name {
                arguments::JOB_OUTPUT => self.job_output(input).await,
                arguments::JOB_KILL => self.job_kill(input).await,
                arguments::JOB_LIST => self.job_list(input),
                name => match self.server.tools.iter().find(|tool| tool.name == name) {
                    Some(tool) => self.delegate(tool, input, &context).await,
                    None => return Err(ErrorData::invalid_params("there is no such tool", None)),
                },
            })
        };
        // Dropping the call drops its job's handle, which ends the run.
        let Some(outcome) = context.ct.run_until_cancelled(answering).await else {
            return Err(ErrorData::internal_error("the call was cancelled", None));
        };
        let mut result = match outcome? {
            Ok(texts) => {
                CallToolResult::success(texts.into_iter().map(ContentBlock::text).collect())
            }
            Err(error) => {
                let mut texts = vec![error.to_string()];
                if let CallError::Stopped(result) = &error {
                    texts.extend(notices(result));
                }
                CallToolResult::error(texts.into_iter().map(ContentBlock::text).collect())
            }
        };
        // In blocks of their own, so that the answer stays exact.
        let finished = self.jobs.take_notices().into_iter();
        result.content.extend(finished.map(|job| {
            ContentBlock::text(format!("Finished, to be read with job_output: {}", line(&job)))
        }));
        Ok(result.into())
    }
}

impl Handler {
    async fn delegate(
        &self,
        tool: &Tool,
        input: JsonObject,
        context: &Context,
    ) -> Result<Texts, CallError> {
        let Delegate { prompt, description, run_in_background } = parse(input)?;
        if !self.server.may_delegate() {
            return Err(CallError::TooDeep);
        }
        let in_foreground = run_in_background != Some(true);
        let mut request = tool.request(prompt, self.server.workspace.clone());
        // Attempts that shared a subscriber would each record the events of all.
        let watched = in_foreground
            && tool.attempts.is_none()
            && context.meta.get_progress_token().is_some()
            && tool.provider.capabilities().contains(Capability::Events);
        let events = watched.then(|| request.subscribe());
        let (job, number) = tool.start(&self.jobs, request)?;

        if in_foreground {
            tokio::select! {
                result = job.result() => return answer(result),
                () = report_progress(events, context) => {}
                () = sleep(self.server.foreground_limit) => {}
            }
        }
        let id = self.jobs.detach_as(job, description.as_deref().unwrap_or(&tool.name), number);
        let how = if in_foreground { "Still at work, and going on" } else { "Started" };
        Ok(vec![format!(
            "{how} in the background as {id}. Call job_output with wait for its answer."
        )])
    }

    async fn job_output(&self, input: JsonObject) -> Result<Texts, CallError> {
        let arguments: JobOutput = parse(input)?;
        let id = arguments.job_id.parse()?;
        match timeout(arguments.patience(), self.jobs.wait(id)).await {
            Ok(result) => answer(result?),
            Err(_) => Ok(vec![line(&self.jobs.info(id)?)]),
        }
    }

    async fn job_kill(&self, input: JsonObject) -> Result<Texts, CallError> {
        let id = parse::<JobKill>(input)?.job_id.parse()?;
        // A teardown that takes longer goes on by itself.
        timeout(MAX_WAIT, self.jobs.cancel(id)).await.ok().transpose()?;
        Ok(vec![line(&self.jobs.info(id)?)])
    }

    fn job_list(&self, input: JsonObject) -> Result<Texts, CallError> {
        let JobList {} = parse(input)?;
        let lines: Vec<_> = self.jobs.list().iter().map(line).collect();
        Ok(vec![if lines.is_empty() { "There are no jobs.".to_owned() } else { lines.join("\n") }])
    }
}

fn parse<T: DeserializeOwned>(input: JsonObject) -> serde_json::Result<T> {
    serde_json::from_value(input.into())
}

fn answer(result: RunResult) -> Result<Texts, CallError> {
    if result.value().is_some() {
        // Anything after it in the same block would keep it from being parsed.
        let text = |block: &Block| match block {
            Block::Text { text, .. } => Some(text.clone()),
            _ => None,
        };
        Ok(result.output().iter().filter_map(text).chain(notices(&result)).collect())
    } else if result.is_completed() {
        Ok([result.to_string()].into_iter().chain(notices(&result)).collect())
    } else {
        Err(CallError::Stopped(Box::new(result)))
    }
}

/// The block with a result's notices, if it has any.
fn notices(result: &RunResult) -> Option<String> {
    let kinds = result.notice_kinds();
    let lines: Vec<_> =
        kinds.iter().map(|kind| format!("Notice ({kind}): {}.", kind.meaning())).collect();
    (!lines.is_empty()).then(|| lines.join("\n"))
}

fn line(job: &JobInfo) -> String {
    format!("{}: {} ({})", job.id, job.status, job.label.replace(char::is_control, " "))
}

/// Tells the host of each new kind of activity, and never returns.
async fn report_progress(events: Option<Events>, context: &Context) {
    if let (Some(mut events), Some(token)) = (events, context.meta.get_progress_token()) {
        let (mut count, mut latest) = (0.0, "");
        while let Some(event) = events.next().await {
            if std::mem::replace(&mut latest, event.activity()) != latest {
                count += 1.0;
                let progress = ProgressNotificationParam::new(token.clone(), count);
                _ = context.peer.notify_progress(progress.with_message(latest)).await;
            }
        }
    }
    pending().await
}
