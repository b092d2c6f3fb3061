//! The calls that hand a task to an agent.

use std::num::NonZeroU8;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use rmcp::model::JsonObject;
use serde::de::Error;
use subagent_core::jobs::{JobError, JobHandle, JobId};
use subagent_core::{Request, StoredResult};
use subagent_host::{Change, Delegator, Ending, ImageFile, RecordError, Recording, Setup, detach};
use subagent_worktree::Target;
use tokio::time::timeout;

use super::{CallError, Context, Handler, logged, with_heartbeat};
use crate::arguments::{Delegate, Page, parse};
use crate::call::{Call, job_name};
use crate::hosts::{self, LARGE_ANSWER_BYTES};
use crate::reply::{Finished, Reply};
use crate::{Tool, catalog};

const MAX_IMAGES: usize = 16;
const MAX_LABEL_CHARACTERS: usize = 200;

impl Handler {
    pub(super) async fn delegate(
        &self,
        tool: &Tool,
        input: JsonObject,
        context: &Context,
    ) -> Result<Reply, CallError> {
        let arguments: Delegate = parse(input)?;
        if !self.server.may_delegate() {
            return Err(CallError::Refused(
                "the depth limit for delegation is reached. Do the task yourself",
            ));
        }
        let setup = self.setup(tool, &arguments).await?;
        let delegator = tool.delegator.clone().with_setup(setup);
        let mut delegator = delegator.map_err(logged("there is no place for a copy"))?;
        let task = if delegator.setup().review.is_some() {
            let change = delegator.find_change(self.workspace()).await;
            let change = change
                .map_err(logged("the project is in no git repository, or has no such revision"))?;
            let Some(change) = change else { return Ok(nothing_to_review()) };
            change.task(&arguments.focus.or(arguments.prompt).unwrap_or_default())
        } else {
            arguments.prompt.ok_or_else(|| serde_json::Error::missing_field("prompt"))?
        };
        let request = tool.request(delegator.setup(), task.clone(), self.workspace().clone());
        delegator.provider().check(&request)?;

        let in_background = arguments.run_in_background == Some(true);
        if let Some(owner) = tool.owner.as_ref().filter(|_| in_background) {
            return with_heartbeat(self.detach(owner(), delegator.setup(), task), None, context)
                .await;
        }
        let recording = self.record(&delegator, &request)?;
        let (run, records) = (recording.as_ref().map(Recording::run), self.server.records.clone());
        let (job, call) = Call::start(&self.jobs, delegator, request, records, recording)?;
        let label = arguments.description.as_deref().unwrap_or(&tool.name);
        if in_background {
            return Ok(going_on("Started", &self.keep(job, call, label, run).to_string()));
        }

        let waiting = timeout(self.foreground_limit(context), job.result());
        let Ok(result) = with_heartbeat(waiting, Some(call.activities.subscribe()), context).await
        else {
            return Ok(going_on(
                "Still at work, and going on",
                &self.keep(job, call, label, run).to_string(),
            ));
        };
        let mut name = None;
        if run.is_none() && result.text().len() > LARGE_ANSWER_BYTES {
            // Without a record, only memory can hold what the host may cut. Waiting marks it as read.
            let id = self.keep(job, Arc::clone(&call), label, None);
            name = self.jobs.wait(id).await.map(|_| id.to_string()).ok();
        }
        Ok(call.finished(&result, name).reply(Page::default()))
    }

    /// The tool's set-up with what the parent model may add to it.
    async fn setup(&self, tool: &Tool, arguments: &Delegate) -> Result<Setup, CallError> {
        let Delegate { continue_job, images, base, commit, description, .. } = arguments;
        let images = images.as_deref().unwrap_or_default();
        if continue_job.is_some() && !catalog::offers(tool, "continue_job") {
            return Err(CallError::Refused(
                "this tool keeps no conversation, so put all in one prompt",
            ));
        }
        if images.len() > if catalog::offers(tool, "images") { MAX_IMAGES } else { 0 } {
            return Err(CallError::Refused("this tool does not take that many images"));
        }

        let mut setup = tool.setup().clone();
        setup.tool = Some(tool.name.clone());
        setup.label =
            description.as_ref().map(|text| text.chars().take(MAX_LABEL_CHARACTERS).collect());
        for path in images {
            setup.options.images.get_or_insert_default().push(self.image(path)?);
        }
        if let Some(target) = &mut setup.review {
            *target = match (base.clone(), commit.clone()) {
                (None, None) => Target::Uncommitted,
                (Some(base), None) => Target::Base(base),
                (None, Some(commit)) => Target::Commit(commit),
                _ => return Err(CallError::Refused("give base or commit, and not both")),
            };
        }
        let Some(job) = continue_job else { return Ok(setup) };
        let record = self.settled(self.recorded(job)?).await?;
        if record.summary().tool != setup.tool {
            return Err(CallError::Refused("that job belongs to another tool"));
        }
        self.check_later_turns(&record).await?;
        if tool.delegator.has_provider(&record.summary().provider) {
            setup.provider.clone_from(&record.summary().provider);
        }
        record.continued_by(setup).map_err(|error| match error {
            RecordError::Running(_) => CallError::Refused("that job is still running"),
            error => logged("that job cannot be continued; start a new one")(error),
        })
    }

    /// One refusal covers every cause, so that it tells nothing of files outside the workspace.
    fn image(&self, path: &str) -> Result<ImageFile, CallError> {
        let workspace = self.workspace().path();
        // On Windows a long path has no plain form, so both are compared with their `\\?\`.
        let is_inside =
            |path: &PathBuf| workspace.canonicalize().is_ok_and(|root| path.starts_with(root));
        let path = workspace.join(path).canonicalize().ok().filter(is_inside);
        let image =
            path.and_then(|path| ImageFile::try_from(dunce::simplified(&path).to_owned()).ok());
        image.ok_or(CallError::Refused(
            "an image must be a PNG, JPEG, GIF or WebP file within the project",
        ))
    }

    /// The record of a call. One that cannot be made costs only a warning, unless it is a follow-up.
    fn record(
        &self,
        delegator: &Delegator,
        request: &Request,
    ) -> Result<Option<Recording>, CallError> {
        let Some(records) = &self.server.records else { return Ok(None) };
        match delegator.record(records, request) {
            Ok(recording) => Ok(Some(recording)),
            Err(RecordError::NoReply(..)) => {
                Err(CallError::Refused("another follow-up to that job is running"))
            }
            Err(error) if delegator.setup().reply_to.is_some() => {
                Err(logged("a follow-up cannot be recorded")(error))
            }
            Err(error) => {
                tracing::warn!(%error, "a call is not recorded");
                Ok(None)
            }
        }
    }

    fn foreground_limit(&self, context: &Context) -> std::time::Duration {
        let host = context.client_info().map(|host| host.name).unwrap_or_default();
        let takes_progress = context.meta.get_progress_token().is_some();
        self.server
            .foreground_limit
            .unwrap_or_else(|| hosts::foreground_limit(&host, takes_progress))
    }

    /// Lets a job go on without its call.
    fn keep(&self, job: JobHandle, call: Arc<Call>, label: &str, run: Option<u64>) -> JobId {
        let id = self.jobs.detach_as(job, label, run);
        let calls = &mut self.background().calls;
        calls.retain(|id, _| self.jobs.info(*id).is_ok());
        calls.insert(id, call);
        id
    }

    async fn detach(
        &self,
        owner: Command,
        setup: &Setup,
        task: String,
    ) -> Result<Reply, CallError> {
        let _place = Place::take(self, setup.options.attempts.map_or(1, NonZeroU8::get).into())?;
        let runs = detach(owner, setup.clone(), task, self.workspace()).await;
        let runs = runs.map_err(logged(
            "the job could not be started; ask the user to run `subagent doctor`",
        ))?;
        self.background().detached.extend(runs.iter().map(|&run| (run, false)));
        let names: Vec<_> = runs.into_iter().map(job_name).collect();
        let mut reply = going_on("Started", names.first().map_or("", String::as_str));
        if let [_, _, ..] = names[..] {
            reply.texts.push(format!("Each attempt is a job of its own: {}.", names.join(", ")));
        }
        Ok(reply)
    }
}

/// Room for runs that are being detached. Those have no queue, so past the limit they are refused.
struct Place<'a>(&'a Handler, usize);

impl<'a> Place<'a> {
    fn take(handler: &'a Handler, count: usize) -> Result<Self, JobError> {
        let (mut limits, running) = (handler.server.job_limits, handler.running_detached().count());
        let mut background = handler.background();
        if running + background.detaching >= limits.running.into() {
            limits.queued = 0;
            return Err(JobError::Full(limits));
        }
        background.detaching += count;
        Ok(Self(handler, count))
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.0.background().detaching -= self.1;
    }
}

fn going_on(how: &str, job: &str) -> Reply {
    Reply::text(format!(
        "{how} in the background as {job}. Call job_output with wait for its answer."
    ))
    .about(job)
}

fn nothing_to_review() -> Reply {
    let ending = Ending::of(StoredResult::from(&Change::nothing_to_review()));
    let finished = Finished {
        ending,
        job: None,
        in_copy: false,
        is_proposal: false,
        other_attempts: Vec::new(),
    };
    finished.reply(Page::default())
}
