//! `job_diff` and `job_apply`.

use subagent_core::CancellationToken;
use subagent_host::{EditsReport, HostError, Job};
use subagent_worktree::{Changes, ErrorKind, Standing};

use super::history::UNREADABLE;
use super::{CallError, Handler, logged};
use crate::arguments::{JobDiff, OneJob};
use crate::hosts::LARGE_ANSWER_BYTES;
use crate::reply::{self, Reply};

/// The most bytes of a patch that is shown, since each page reads all of it.
const MAX_PATCH_BYTES: u64 = 64 << 20;
const ONLY_TAKES_BACK: &str = "that job has no patch: it takes back all edits of its earlier jobs";
const APPLIED_BEFORE: &str = "Nothing was written: that job was applied before.";
const UNCHECKED: &str =
    "The project has changed since the check passed, so this result was never checked.";

impl Handler {
    async fn edits(&self, name: &str) -> Result<(Job, Changes), CallError> {
        let job = self.find(name)?.1.job;
        let changes = match job.edits().await {
            Err(HostError::Checkout(error)) => return Err(logged(UNREADABLE)(error)),
            changes => changes?.filter(|changes| !changes.is_empty()),
        };
        Ok((job, changes.ok_or(CallError::Refused("that job has no edits"))?))
    }

    pub(super) async fn job_diff(
        &self,
        JobDiff { job_id, mut page }: JobDiff,
    ) -> Result<Reply, CallError> {
        let (_, changes) = self.edits(&job_id).await?;
        let path = changes.own_patch().ok_or(CallError::Refused(ONLY_TAKES_BACK))?;
        if path.metadata().map_err(logged(UNREADABLE))?.len() > MAX_PATCH_BYTES {
            return Err(CallError::Refused("the patch is larger than 64 MiB"));
        }
        let patch = std::fs::read(path).map_err(logged(UNREADABLE))?;
        page.limit.get_or_insert(LARGE_ANSWER_BYTES);
        Ok(Reply::page(String::from_utf8_lossy(&patch).into_owned(), page))
    }

    pub(super) async fn job_apply(&self, OneJob { job_id }: OneJob) -> Result<Reply, CallError> {
        let (job, changes) = self.edits(&job_id).await?;
        let finished = self.finished(&job).await?;
        let tool = self.tool_of(&job);
        let needs_check = tool.is_some_and(|tool| tool.setup().options.has_a_check());
        // If the checkout cannot be read, the apply says so.
        let standing = job.standing().await.unwrap_or(Standing::Outdated);
        if !finished.is_proposal || !finished.ending.is_fit_to_accept(standing, needs_check) {
            return Err(CallError::Refused(
                "only a completed proposal that passed any check can be applied; these edits are for the user to decide on",
            ));
        }
        let was_applied = changes.is_applied();
        let never = CancellationToken::new();
        let error = match changes.apply_with_standing(&[], changes.checkout(), &never).await {
            Ok((written, result)) => {
                let mut just_now = EditsReport::from(&changes);
                just_now.changes.written =
                    written.iter().map(|path| path.to_string_lossy().into_owned()).collect();
                let mut reply = Reply::text(match just_now.changes.count_written() {
                    0 if was_applied => APPLIED_BEFORE.to_owned(),
                    count => reply::counted("Applied", count, &just_now),
                });
                let is_unchecked = standing != Standing::Unchecked && result != Standing::Passed;
                reply.texts.extend(is_unchecked.then(|| UNCHECKED.to_owned()));
                reply.texts.extend(just_now.changes.caveats().map(|caveat| caveat.for_parent()));
                return Ok(reply);
            }
            Err(error) => error,
        };
        tracing::warn!(%error, "the edits were not applied");
        let mut reply = Reply::text(match error.kind() {
            ErrorKind::Conflict => reply::CONFLICT,
            ErrorKind::HalfApplied => reply::HALF_APPLIED,
            _ => reply::SAVED,
        });
        if error.kind() == ErrorKind::Conflict && finished.ending.result.conversation.is_some() {
            reply.texts.push(reply::RESOLVE.to_owned());
        }
        reply.is_error = true;
        Ok(reply)
    }
}
