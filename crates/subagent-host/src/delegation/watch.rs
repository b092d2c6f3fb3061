//! Who hears of a delegation's steps: its caller, and its record.

use std::sync::Arc;

use subagent_core::lifecycle::Hooks;
use subagent_core::session::async_trait;
use subagent_core::{CancellationToken, Run, RunResult, StoredResult};
use subagent_worktree::Worktree;

use super::attempts::Entrant;
use super::fallback::Handover;
use super::{Ending, Progress};
use crate::{Change, Recording};

pub(super) struct Watch {
    pub(super) observer: Box<dyn FnMut(Progress<'_>) + Send>,
    pub(super) recording: Option<Arc<Recording>>,
    /// Its place among other attempts, if it is one.
    pub(super) entrant: Option<Entrant>,
    /// The change, if it is a review.
    pub(super) review: Option<Change>,
    /// It is there if the delegation has a fallback.
    pub(super) handover: Option<Handover>,
    pub(super) was_ready: bool,
    pub(super) kept_copy: Option<String>,
    pub(super) force_kill: CancellationToken,
}

impl Watch {
    pub(super) fn ready(&mut self, run: &Run) {
        self.was_ready = true;
        (self.observer)(Progress::Ready(run.ready()));
        if let (Some(recording), Some(conversation)) = (&self.recording, &run.ready().conversation)
        {
            recording.update(|summary| summary.conversation = Some(conversation.clone()));
        }
    }

    /// Whether this delegation may apply its edits. Among attempts, only the first to pass may.
    pub(super) fn may_apply(&self, has_passed: bool) -> bool {
        self.entrant.as_ref().is_none_or(|entrant| has_passed && entrant.claim())
    }

    pub(super) fn entered(&mut self, worktree: &Worktree) {
        self.kept_copy = worktree.kept_as();
        for warning in worktree.warnings() {
            (self.observer)(Progress::Warning(warning));
        }
        if let Some(recording) = &self.recording {
            recording.update(|summary| {
                (summary.edits, summary.copy) = (Some(worktree.id()), worktree.kept_as());
                summary.warnings.extend_from_slice(worktree.warnings());
            });
        }
    }
}

#[async_trait]
impl Hooks for Watch {
    async fn converse(&mut self, run: &Run) -> RunResult {
        self.ready(run);
        let result = run.result().await;
        match &self.review {
            Some(change) => change.read(result).await,
            None => result,
        }
    }

    fn on_result(&mut self, result: &RunResult) {
        let released = match &mut self.handover {
            Some(handover) => handover.release(result),
            None => Some(result.clone()),
        };
        let Some(result) = &released else { return };
        // Written now, the answer outlives a host that is killed during the teardown.
        if let Some(recording) = &self.recording {
            recording.write_ending(&Ending::of(StoredResult::for_operator(result)));
        }
        (self.observer)(Progress::Answered(result));
    }

    fn force_kill(&self) -> CancellationToken {
        self.force_kill.clone()
    }
}
