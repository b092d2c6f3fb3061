//! Checking the agent's edits, and having it repair them in the same conversation.

use subagent_core::{Emitter, Event, Run, RunResult, StartError};
use subagent_worktree::Worktree;
use tokio::time::timeout_at;

use crate::checks::{Checked, Checker, Edited, late};

/// The check that a run's edits have to pass.
pub(super) struct Repairs<'a> {
    pub(super) checker: &'a mut Checker,
    pub(super) worktree: &'a Worktree,
    /// How often the agent may repair.
    pub(super) allowed: u8,
    /// Whether an approval can let an agent with a read-only sandbox write.
    pub(super) can_ask: bool,
    /// Dropped with the result, so that the events can end.
    pub(super) emitter: Option<Emitter>,
}

impl Repairs<'_> {
    fn emit(&self, event: Event) {
        if let Some(emitter) = &self.emitter {
            emitter.send(event);
        }
    }

    /// The turn's result. A follow-up starts the run's own time limit again, so ours is kept here.
    async fn result_in_time(&mut self, run: &Run) -> RunResult {
        let Some(deadline) = self.checker.shell.deadline else { return run.result().await };
        if let Ok(result) = timeout_at(deadline, run.result()).await {
            return result;
        }
        _ = run.dispose().await;
        run.result().await.into_failure(late("turn"))
    }

    /// Takes the run through turns and checks, until one passes or no repair is left.
    pub(super) async fn until_it_passes(&mut self, run: &Run) -> RunResult {
        let can_write = self.can_ask || !run.ready().read_only;
        let mut notices = Vec::new();
        loop {
            let mut result = self.result_in_time(run).await;
            result = notices.into_iter().fold(result, RunResult::with_notice);
            notices = result.notices().to_vec();
            if !result.is_completed() {
                return result;
            }

            let round = self.checker.next_round();
            self.emit(Event::check_started(round));
            let checked = self.checker.check(Edited::Copy(self.worktree)).await;
            let exit_code = self.checker.rounds.last().and_then(|last| last.exit_code);
            self.emit(Event::check_finished(round, self.checker.has_passed(), exit_code));
            result = self.checker.notices.drain(..).fold(result, RunResult::with_notice);

            if let Checked::Failed { told, .. } = &checked
                && can_write
                && round <= self.allowed.into()
                && run.follow_up(told).await.is_ok()
            {
                continue;
            }
            return if self.checker.shell.cancel.is_cancelled() && !self.checker.has_passed() {
                result.into_aborted()
            } else {
                under_verdict(result, checked)
            };
        }
    }
}

/// The completed `result`, turned into a failure unless the check has passed.
pub(super) fn under_verdict(result: RunResult, checked: Checked) -> RunResult {
    match checked {
        Checked::Passed => result,
        Checked::Failed { failure, .. } | Checked::NotRun(StartError::Failed(failure)) => {
            result.into_failure(failure)
        }
        Checked::Conflict(error) => result.into_failure(error.into()),
        Checked::NotRun(_) => result.into_aborted(),
    }
}
