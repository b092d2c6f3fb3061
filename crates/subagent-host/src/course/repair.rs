//! Checking the agent's edits, and having it repair them in the same conversation.

use subagent_core::{Diagnostic, Emitter, Event, Run, RunResult, StartError};
use subagent_worktree::Worktree;
use tokio::time::timeout_at;

use crate::checks::{Checked, Runner, late};

/// The check that a run's edits have to pass.
pub(super) struct Repairs<'a> {
    pub(super) runner: Runner<'a>,
    pub(super) worktree: &'a Worktree,
    pub(super) check: &'a str,
    /// How often the agent may repair.
    pub(super) allowed: u8,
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
        let Some(deadline) = self.runner.deadline else { return run.result().await };
        if let Ok(result) = timeout_at(deadline, run.result()).await {
            return result;
        }
        _ = run.dispose().await;
        run.result().await.into_failure(late("turn"))
    }

    /// Takes the run through turns and checks, until one passes or no repair is left.
    pub(super) async fn until_it_passes(&mut self, run: &Run) -> RunResult {
        let mut notices = Vec::new();
        loop {
            let mut result = self.result_in_time(run).await;
            result = notices.into_iter().fold(result, RunResult::with_notice);
            notices = result.notices().to_vec();
            if !result.is_completed() {
                return result;
            }

            let round = self.runner.next_round();
            self.emit(Event::check_started(round));
            let checked = self.runner.check(self.check, self.worktree).await;
            let exit_code = self.runner.rounds.last().and_then(|last| last.exit_code);
            self.emit(Event::check_finished(round, matches!(checked, Checked::Passed), exit_code));
            let (failure, output) = match checked {
                // The checkpoint stays, so that the edits are exactly those that have passed.
                Checked::Passed => return result,
                Checked::Failed { failure, output } => (failure, output),
                Checked::NotRun(StartError::Failed(failure)) => {
                    return result.into_failure(failure);
                }
                Checked::NotRun(_) => return result.into_aborted(),
            };
            if round > self.allowed.into() {
                return result.into_failure(failure);
            }
            if let Err(error) = self.worktree.restore().await {
                return result.into_failure(Diagnostic::from(error));
            }
            let text = format!(
                "Your edits must pass the user's check, `{}`, and they do not. Fix the cause without \
                 weakening the check, then give your final answer again. It does not see ignored files \
                 that you made. When it was run, {output}",
                self.check
            );
            if run.follow_up(text).await.is_err() {
                return if self.runner.cancel.is_cancelled() {
                    result.into_aborted()
                } else {
                    result.into_failure(failure)
                };
            }
        }
    }
}
