//! Running a job's check again, on the checkout as it is today.

use std::path::PathBuf;
use std::sync::Arc;

use subagent_core::{CancellationToken, Diagnostic, Notice, StartError, Workspace};
use subagent_worktree::Changes;
use subagent_worktree::stage::Scene;

use super::Host;
use crate::checks::{CheckRound, Checked, Checker, Checks, Edited, Shell, describe_place};
use crate::checkup::Check;
use crate::error::{HostError, refuse};
use crate::job::Job;
use crate::options::Options;

/// What came of [`Host::check`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Recheck {
    /// Nothing if the edits passed, and else why they did not. Its cause has the end of the output.
    pub verdict: Result<(), Diagnostic>,
    /// The round, unless the sandbox or the set-up failed before it.
    pub round: Option<CheckRound>,
    /// The files in which the checkout has lost edits that were applied. The check has run with those
    /// put back, so its verdict is not one on the checkout as it is.
    pub put_back: Vec<PathBuf>,
    /// Why a pass may not hold.
    pub notices: Vec<Notice>,
}

impl Host {
    /// Checks the edits of `job`, which is over, on today's checkout. No model is called.
    ///
    /// `options` are laid over the job's own. Unless they name another check, set-up or protected
    /// files, the verdict is stored with the edits; see [`Changes::standing`](subagent_worktree::Changes::standing).
    ///
    /// # Errors
    ///
    /// If the job is still at work or had no copy, there is no check, the edits conflict with the
    /// checkout, or `cancel` is cancelled.
    pub async fn check(
        &self,
        job: &Job,
        options: Options,
        cancel: &CancellationToken,
    ) -> Result<Recheck, HostError> {
        let is_own =
            options.check.is_none() && options.setup.is_none() && options.protect.is_none();
        let changes = job.edits().await?;
        if !job.setup()?.worktree {
            return refuse("that run did not work in a copy, so it has no edits to check");
        }
        let (options, secrets) = job.options_for_a_check(options).await?;
        if let Some(problem) = options.problem(true) {
            return refuse(problem);
        }
        let Some(mut checks) = Checks::of(&options, None).filter(Checks::judges) else {
            return refuse("that run had no check; give one");
        };
        checks.secrets.extend(secrets);
        checks.announce = Arc::clone(&self.announce);

        let (store, workspace) = (self.store()?, job.workspace()?);
        let preparing = async {
            let shell = Shell::new(&checks, cancel, None).await?;
            Checker::prepare(shell, &store, &workspace).await
        };
        let mut checker = match Box::pin(preparing).await {
            Ok(checker) => checker,
            Err(error) => {
                return Ok(Recheck {
                    verdict: Err(failure_of(error)?),
                    round: None,
                    put_back: Vec::new(),
                    notices: Vec::new(),
                });
            }
        };
        let checked = Box::pin(checker.check(Edited::Saved(changes.as_ref()))).await;
        if let Some(changes) = changes.as_ref().filter(|_| is_own) {
            checker.note_verdict(changes);
        }
        let is_applied = changes.as_ref().is_some_and(Changes::is_applied);
        let scene = checker.latest.as_ref().filter(|_| is_applied);
        let put_back = scene.map(Scene::merged_in).unwrap_or_default();
        let notices = std::mem::take(&mut checker.notices);
        let round = checker.finish().await.pop();
        let verdict = match checked {
            Checked::Passed => Ok(()),
            Checked::Failed { failure, .. } => Err(failure),
            Checked::NotRun(error) => Err(failure_of(error)?),
            Checked::Conflict(error) => return Err(error.into()),
        };
        Ok(Recheck { verdict, round, put_back, notices })
    }

    /// Finds out whether a check in `workspace` would get a view or a fresh tree, and why.
    pub async fn checkup(&self, workspace: &Workspace) -> Check {
        match self.store() {
            Ok(store) => Box::pin(describe_place(&store, workspace)).await,
            Err(error) => Check::warning("checks", error, "this matters only to copies"),
        }
    }
}

fn failure_of(error: StartError) -> Result<Diagnostic, HostError> {
    match error {
        StartError::Failed(failure) => Ok(failure),
        StartError::Refused(refusal) => Err(refusal.into()),
        _ => refuse("the check was cancelled"),
    }
}
