//! Who hears of a delegation's steps: its caller, and its record.

use std::sync::Arc;

use subagent_core::lifecycle::Hooks;
use subagent_core::session::async_trait;
use subagent_core::{CancellationToken, Run, RunResult, StoredResult};
use subagent_worktree::Worktree;

use super::{Ending, Progress};
use crate::Recording;

pub(super) struct Watch {
    pub(super) observer: Box<dyn FnMut(Progress<'_>) + Send>,
    pub(super) recording: Option<Arc<Recording>>,
    pub(super) force_kill: CancellationToken,
}

impl Watch {
    pub(super) fn entered(&mut self, worktree: &Worktree) {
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
        (self.observer)(Progress::Ready(run.ready()));
        if let (Some(recording), Some(conversation)) = (&self.recording, &run.ready().conversation)
        {
            recording.update(|summary| summary.conversation = Some(conversation.clone()));
        }
        run.result().await
    }

    fn on_result(&mut self, result: &RunResult) {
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
