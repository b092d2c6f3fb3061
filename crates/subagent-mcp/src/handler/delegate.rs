//! The calls that hand a task to an agent.

use std::num::NonZeroU8;
use std::path::{Path, PathBuf};
use std::process::Command;

use rmcp::model::JsonObject;
use serde::de::Error;
use subagent_core::jobs::JobError;
use subagent_core::{Diagnostic, RunResult, Workspace};
use subagent_host::{HostError, ImageFile, Job, Order, RecordError};
use subagent_worktree::Target;
use tokio::time::timeout;

use super::background::is_over;
use super::workspace::has_worktrees;
use super::{CallError, Context, Handler, logged, with_heartbeat};
use crate::arguments::{Delegate, Page, may_mistake_its_change, parse};
use crate::hosts::{self, LARGE_ANSWER_BYTES};
use crate::reply::{Finished, Reply, job_name};
use crate::{Tool, catalog};

const MAX_IMAGES: usize = 16;
const MAX_LABEL_BYTES: usize = 200;
const ONLY_UNCOMMITTED: &str = "An unknown argument had no effect, so this is about the uncommitted \
                                changes. For others, give base or commit.";

impl Handler {
    pub(super) async fn delegate(
        &self,
        tool: &Tool,
        input: JsonObject,
        workspace: Workspace,
        context: &Context,
    ) -> Result<Reply, CallError> {
        let is_in_doubt = tool.is_review() && may_mistake_its_change(&input);
        let mut reply = self.carry_out(tool, parse(input)?, workspace, context).await?;
        reply.texts.extend(is_in_doubt.then(|| ONLY_UNCOMMITTED.to_owned()));
        Ok(reply)
    }

    async fn carry_out(
        &self,
        tool: &Tool,
        arguments: Delegate,
        workspace: Workspace,
        context: &Context,
    ) -> Result<Reply, CallError> {
        if !self.server.may_delegate() {
            return Err(CallError::Refused(
                "the depth limit for delegation is reached. Do the task yourself",
            ));
        }
        let in_background = arguments.run_in_background == Some(true);
        let starting = async {
            let order = self.order(tool, &arguments, workspace.clone()).await?;
            Ok::<_, CallError>(match tool.owner.as_ref().filter(|_| in_background) {
                Some(owner) => self.detach(tool, order, owner()).await,
                None => self.server.host.start(order).await,
            })
        };
        let job = match with_heartbeat(starting, None, context).await? {
            Ok(job) => job,
            // A workspace that cannot be copied reads like any other failure to isolate a run.
            Err(HostError::Checkout(error)) if !tool.is_review() => {
                tracing::warn!(%error, "no copy was made");
                let result = RunResult::from(Diagnostic::from(error));
                return Ok(Finished::of(&result).reply(Page::default()));
            }
            Err(refusal) => return Err(refusal.into()),
        };

        let label = arguments.description.as_deref().unwrap_or(&tool.name);
        // A review of no change is over at once, and has no number.
        let was_never_begun = job.number().is_none() && is_over(&job) && tool.is_review();
        if in_background && !was_never_begun {
            return Ok(self.leave_running("Started", &job, label));
        }
        let call = Foreground(Some(&job));
        let waiting = timeout(self.foreground_limit(context), self.finished(&job));
        let finished = with_heartbeat(waiting, Some(&job), context).await;
        call.leave_its_job_alone();
        let Ok(finished) = finished else {
            return Ok(self.leave_running("Still at work, and going on", &job, label));
        };
        let mut finished = finished?;
        if finished.job.is_none() && finished.ending.result.text().len() > LARGE_ANSWER_BYTES {
            // Without a record, only memory can hold what the host may cut.
            let number = self.keep(&job, label);
            self.background().mark_read(number);
            finished = finished.or_named(number);
        }
        let mut reply = finished.reply(Page::default());
        if was_never_begun && has_worktrees(&workspace) {
            let folder = workspace.path().file_name().unwrap_or_default();
            reply
                .texts
                .push(format!("The repository has several worktrees. This is about {folder:?}."));
        }
        Ok(reply)
    }

    /// The tool's order with what the parent model may add to it.
    async fn order(
        &self,
        tool: &Tool,
        arguments: &Delegate,
        mut workspace: Workspace,
    ) -> Result<Order, CallError> {
        let Delegate { prompt, focus, continue_job, images, base, commit, description, .. } =
            arguments;
        let images = images.as_deref().unwrap_or_default();
        if continue_job.is_some() && !catalog::offers(tool, "continue_job") {
            return Err(CallError::Refused(
                "this tool keeps no conversation, so put all in one prompt",
            ));
        }
        let max_images = if catalog::offers(tool, "images") { MAX_IMAGES } else { 0 };
        if images.len() > max_images {
            return Err(CallError::Refused("this tool does not take that many images"));
        }

        let is_review = tool.is_review() && continue_job.is_none();
        if tool.is_review() && !is_review && (base.is_some() || commit.is_some()) {
            return Err(CallError::Refused(
                "a follow-up is given no change; for a new review, leave continue_job out",
            ));
        }
        let task = if tool.is_review() && (is_review || focus.is_some()) {
            let parts: Vec<_> = focus.iter().chain(prompt).map(String::as_str).collect();
            parts.join("\n\n")
        } else {
            prompt.clone().ok_or_else(|| serde_json::Error::missing_field("prompt"))?
        };
        let earlier = continue_job.as_ref().map(|name| self.find(name)).transpose()?;
        if let Some((_, earlier)) = &earlier {
            // The host may have moved to another worktree since.
            workspace = self.place_of(&earlier.job).unwrap_or(workspace);
        }
        let mut order = tool.order(task, workspace);
        order.label = description.clone();
        for path in images {
            let own = || tool.setup().options.images.clone().unwrap_or_default();
            order
                .options
                .images
                .get_or_insert_with(own)
                .push(Self::image(order.workspace.path(), path)?);
        }
        if is_review {
            order.review = Some(match (base.clone(), commit.clone()) {
                (None, None) => Target::Uncommitted,
                (Some(base), None) => Target::Base(base),
                (None, Some(commit)) => Target::Commit(commit),
                _ => return Err(CallError::Refused("give base or commit, and not both")),
            });
        }
        let Some((_, earlier)) = earlier else { return Ok(order) };
        let continued = earlier.job.continued_by(order).await;
        continued.map_err(|error| match error {
            HostError::Refused(_) | HostError::Record(RecordError::Running(_)) => error.into(),
            error => logged("that job cannot be continued; start a new one")(error),
        })
    }

    /// One refusal covers every cause, so that it tells nothing of files outside the workspace.
    fn image(workspace: &Path, path: &str) -> Result<ImageFile, CallError> {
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

    fn foreground_limit(&self, context: &Context) -> std::time::Duration {
        let host = context.client_info().map(|host| host.name).unwrap_or_default();
        let takes_progress = context.meta.get_progress_token().is_some();
        self.server
            .foreground_limit
            .unwrap_or_else(|| hosts::foreground_limit(&host, takes_progress))
    }

    /// Lets a job go on without its call, and gives the number that it goes by.
    fn keep(&self, job: &Job, label: &str) -> u64 {
        let label = label[..label.floor_char_boundary(MAX_LABEL_BYTES)].to_owned();
        self.background().insert(job.clone(), label, self.server.job_limits.finished.into())
    }

    fn leave_running(&self, how: &str, job: &Job, label: &str) -> Reply {
        let name = job_name(self.keep(job, label));
        let text =
            format!("{how} in the background as {name}. Call job_output with wait for its answer.");
        Reply::text(text).about(&name)
    }

    async fn detach(&self, tool: &Tool, order: Order, owner: Command) -> Result<Job, HostError> {
        let attempts = tool.setup().options.attempts.map_or(1, NonZeroU8::get);
        let _place = Place::take(self, attempts.into())?;
        self.server.host.detach(order, owner).await
    }
}

/// A call that waits for its job. If the host cancels the call, this is dropped, and ends the job.
struct Foreground<'a>(Option<&'a Job>);

impl Foreground<'_> {
    fn leave_its_job_alone(mut self) {
        self.0 = None;
    }
}

impl Drop for Foreground<'_> {
    fn drop(&mut self) {
        if let Some(job) = self.0 {
            _ = job.cancel();
        }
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
