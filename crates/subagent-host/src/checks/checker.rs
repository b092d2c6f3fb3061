//! The rounds of one run's check, each repeated until its verdict holds for the checkout as it is.

use std::path::{Path, PathBuf};
use std::time::Duration;

use subagent_core::{Diagnostic, FailureClass, Notice, NoticeKind, StartError, Workspace};
use subagent_worktree::stage::{Disturbance, Scene, Stage};
use subagent_worktree::{Changes, Error, ErrorKind, Store, Worktree};
use tokio::time::Instant;

use super::place::Place;
use super::set_up::SetUp;
use super::shell::{self, Finished, Ran, Shell};
use super::{CheckRound, doubts, list, not_run};

/// How often a check is run, at most, while the checkout's sources keep changing under it.
const MAX_TRIES: u32 = 3;
/// How many unread files a round keeps.
const MAX_UNREAD: usize = 1000;

/// [`Checks`](super::Checks) at work on the edits of one run.
pub(crate) struct Checker {
    pub(crate) shell: Shell,
    stage: Stage,
    /// There is none if files are only protected.
    place: Option<Place>,
    set_up: SetUp,
    /// The checkout before the agent began, if files are protected or there is a set-up.
    start: Option<Scene>,
    pub(crate) rounds: Vec<CheckRound>,
    /// What the caller should know of the latest round.
    pub(crate) notices: Vec<Notice>,
    /// The files of the latest round.
    pub(crate) latest: Option<Scene>,
    /// What the operator should know before the first round.
    pub(crate) warnings: Vec<String>,
}

/// Where the edits to check are.
#[derive(Clone, Copy)]
pub(crate) enum Edited<'a> {
    /// In the agent's copy, where it can repair them.
    Copy(&'a Worktree),
    /// In the store, unless there are none.
    Saved(Option<&'a Changes>),
}

/// What came of a round.
pub(crate) enum Checked {
    Passed,
    /// The agent may be able to repair this, if it is `told`. That is masked.
    Failed {
        failure: Diagnostic,
        told: String,
    },
    /// Saved edits no longer fit the checkout.
    Conflict(Error),
    /// It could not be run, or was cancelled.
    NotRun(StartError),
}

impl Checker {
    /// Gets a place ready for the checks of edits to the checkout of `workspace`.
    pub(crate) async fn prepare(
        shell: Shell,
        store: &Store,
        workspace: &Workspace,
    ) -> Result<Self, StartError> {
        let mut stage = Stage::new(store, workspace, &shell.cancel).await?;
        let mut place = None;
        if shell.checks.check.is_some() {
            place = Some(Place::prepare(&mut stage, &shell).await?);
        }
        let mut checker = Self {
            shell,
            stage,
            place,
            set_up: SetUp::default(),
            start: None,
            rounds: Vec::new(),
            notices: Vec::new(),
            latest: None,
            warnings: Vec::new(),
        };
        let checks = &checker.shell.checks;
        if checks.setup.is_none() && checks.protect.is_empty() {
            return Ok(checker);
        }
        let start = checker.stage.scene(None).await?;
        for pattern in checker.stage.naming_nothing(&start, &checks.protect).await? {
            checker.warnings.push(format!(
                "no file matches the protected pattern {pattern:?}, so it only forbids new ones"
            ));
        }
        // A set-up that fails should do so before a model is called.
        checker.set_up_for(&start).await?;
        checker.start = Some(start);
        Ok(checker)
    }

    async fn set_up_for(&mut self, scene: &Scene) -> Result<(), StartError> {
        self.set_up.update(self.place.as_mut(), &mut self.stage, &self.shell, scene).await
    }

    pub(crate) fn next_round(&self) -> u32 {
        self.rounds.last().map_or(1, |last| last.round + 1)
    }

    pub(crate) fn has_passed(&self) -> bool {
        self.rounds.last().is_some_and(|round| round.passed)
    }

    /// Runs one more round, on the checkout as it is now with the edits merged in.
    pub(crate) async fn check(&mut self, edited: Edited<'_>) -> Checked {
        let (began, round) = (Instant::now(), self.next_round());
        self.latest = None;
        let (mut checked, finished) = match self.until_it_holds(edited).await {
            Ok(verdict) => verdict,
            Err(error) => (Checked::NotRun(error), None),
        };
        match self.notices_of(&checked).await {
            Ok(notices) => self.notices = notices,
            Err(error) => checked = Checked::NotRun(error.into()),
        }
        if matches!(checked, Checked::NotRun(_)) && self.shell.cancel.is_cancelled() {
            // A round that was stopped has no verdict to store.
            self.latest = None;
        }
        let passed = matches!(checked, Checked::Passed);
        let unread = finished.iter().filter(|_| passed).flat_map(|finished| &finished.unread);
        self.rounds.push(CheckRound {
            round,
            passed,
            exit_code: finished.as_ref().and_then(Finished::exit_code),
            unread: unread.take(MAX_UNREAD).map(|it| it.to_string_lossy().into_owned()).collect(),
            milliseconds: began.elapsed().as_millis().try_into().unwrap_or(u64::MAX),
        });
        checked
    }

    /// The notices for the latest round, of which `checked` came.
    async fn notices_of(&self, checked: &Checked) -> Result<Vec<Notice>, Error> {
        let Some(scene) = &self.latest else { return Ok(Vec::new()) };
        let mut notices = Vec::new();
        if scene.is_apart {
            let detail = "the edits conflict with your checkout, so they were checked on the files \
                          that they began from";
            notices.push(Notice::new(NoticeKind::CheckedApart, detail));
        }
        if matches!(checked, Checked::Passed) {
            let (checks, start) = (&self.shell.checks, self.start.as_ref());
            notices.extend(doubts::of_a_pass(&self.stage, checks, start, scene).await?);
            notices.extend(self.set_up.doubt.clone());
        }
        Ok(notices)
    }

    /// Gives the verdict, and the command if that was run.
    ///
    /// The repetitions send no event. Those may be going to a file in the checkout.
    async fn until_it_holds(
        &mut self,
        edited: Edited<'_>,
    ) -> Result<(Checked, Option<Finished>), StartError> {
        self.set_up.begin_round(&self.stage).await?;
        let (mut tries, mut ahead) = (0, Duration::ZERO);
        loop {
            let scene = match edited {
                Edited::Copy(worktree) => self.stage.scene_of_copy(worktree).await,
                Edited::Saved(changes) => self.stage.scene(changes).await,
            };
            let scene = match scene {
                Err(error) if error.kind() == ErrorKind::Conflict => {
                    return Ok((Checked::Conflict(error), None));
                }
                scene => scene?,
            };
            if !scene.unresolved.is_empty() {
                let verdict = self.verdict_on_markers(&scene.unresolved);
                self.latest = Some(scene);
                return Ok((verdict, None));
            }
            self.set_up_for(&scene).await?;
            let patterns = &self.shell.checks.protect;
            let protected = self.stage.named_among(&scene, &scene.edited, patterns).await?;
            let (Some(place), Some(line), []) =
                (&self.place, &self.shell.checks.check, &protected[..])
            else {
                self.latest = Some(scene);
                return Ok((self.verdict_on_protected(&protected), None));
            };

            let finished = place.run(&mut self.stage, &self.shell, line, &scene, ahead).await?;
            let mut disturbance = Disturbance::None;
            if matches!(finished.ran, Ran::Exited(_)) {
                disturbance = self.stage.disturbance(&scene).await?;
            }
            match disturbance {
                // A build in the checkout may have left output that is newer than the edits, so
                // that the check rebuilt nothing. The round is tried once more with the edits dated
                // ahead of any output.
                Disturbance::Ignored | Disturbance::Passing
                    if place.is_live() && ahead.is_zero() && !scene.is_unedited() =>
                {
                    ahead = self.shell.checks.timeout.min(Duration::from_hours(24)) * 2;
                    continue;
                }
                // The check may have seen other sources. If that goes on, a tool is writing the
                // same ones again and again, and the verdict stands.
                Disturbance::Passing if place.is_live() && tries + 1 < MAX_TRIES => {
                    tries += 1;
                    continue;
                }
                Disturbance::Source(path) => {
                    tries += 1;
                    if tries < MAX_TRIES {
                        continue;
                    }
                    if finished.exit_code() == Some(0) {
                        return Err(kept_changing(Some(&path)).into());
                    }
                }
                Disturbance::Ignored | Disturbance::Passing | Disturbance::None => {}
            }
            let verdict = self.verdict_on(&finished, line);
            self.latest = Some(scene);
            return Ok((verdict, Some(finished)));
        }
    }

    fn failure(&self) -> Diagnostic {
        let failure = Diagnostic::new("The check", "check", "check-failed");
        failure.with_class(FailureClass::Task).with_rounds(self.next_round())
    }

    fn verdict_on_markers(&self, marked: &[PathBuf]) -> Checked {
        let files = list(marked);
        Checked::Failed {
            failure: self
                .failure()
                .with_cause(format!("the markers of a conflict are left in:{files}")),
            told: format!(
                "Your edits must pass the user's check, and they do not: these files still hold the \
                 markers of a conflict. Resolve each, then give your final answer again:{files}"
            ),
        }
    }

    fn verdict_on_protected(&self, changed: &[PathBuf]) -> Checked {
        if changed.is_empty() {
            return Checked::Passed;
        }
        let files = list(changed);
        Checked::Failed {
            failure: self
                .failure()
                .with_cause(format!("the agent changed protected files:{files}")),
            told: format!(
                "Your edits must pass the user's check, and they do not: you have changed, added or \
                 removed files that the user protects. Put these back as they were, do the task \
                 without changing them, then give your final answer again:{files}"
            ),
        }
    }

    fn verdict_on(&self, finished: &Finished, line: &str) -> Checked {
        let Finished { ran, output, .. } = finished;
        let is_ours =
            matches!(ran, Ran::Broken(_)) || shell::is_mistyped(finished.exit_code(), output);
        let failure = if is_ours { not_run() } else { self.failure() };
        match self.shell.judge(finished, "check", failure) {
            Ok(()) => Checked::Passed,
            Err(StartError::Failed(mut failure)) if failure.category() == "check-failed" => {
                if let Some(doubt) = &self.set_up.doubt {
                    let cause = failure.operator_cause().unwrap_or_default();
                    let cause = format!("{cause}\n{}", doubt.operator_detail());
                    failure = failure.with_cause(cause);
                }
                let told = format!(
                    "Your edits must pass the user's check, `{line}`, and they do not. Fix the cause in \
                     your copy without weakening the check, then give your final answer again. It ran \
                     on the user's checkout with your edits merged in, so it names that folder, and \
                     does not see ignored files that you made. When it was run, {}. The end of its \
                     output:\n\n{output}",
                    self.shell.ending(ran)
                );
                Checked::Failed { failure, told }
            }
            Err(error) => Checked::NotRun(error),
        }
    }

    /// Checks `changes` once more unless they are exactly what has passed. A process of the agent's
    /// can have gone on writing after the last round.
    pub(crate) async fn confirm(&mut self, changes: &Changes) -> Checked {
        if self.latest.as_ref().is_some_and(|scene| scene.edits_seal == changes.seal()) {
            return Checked::Passed;
        }
        self.check(Edited::Saved(Some(changes))).await
    }

    /// One more round for `changes`, unless the checkout has outdated too many `passes` already.
    pub(crate) async fn check_again(&mut self, changes: &Changes, passes: u32) -> Checked {
        if passes >= MAX_TRIES {
            return Checked::NotRun(kept_changing(None).into());
        }
        self.check(Edited::Saved(Some(changes))).await
    }

    /// Stores the latest verdict with `changes`, if it was on them, for whoever applies them later.
    pub(crate) fn note_verdict(&self, changes: &Changes) {
        if let Some(scene) = self.latest.as_ref().filter(|it| it.edits_seal == changes.seal())
            && let Err(error) = changes.note_verdict(self.has_passed(), &scene.seal)
        {
            tracing::warn!(%error, "the check's verdict is not stored");
        }
    }

    /// Removes all that the checks have written, and gives their rounds.
    pub(crate) async fn finish(self) -> Vec<CheckRound> {
        self.stage.remove().await;
        self.rounds
    }
}

fn kept_changing(latest: Option<&Path>) -> Diagnostic {
    let latest =
        latest.map(|path| format!(", last in {path:?}; if a tool writes that, have git ignore it"));
    let cause = format!(
        "it passed {MAX_TRIES} times, but each time the checkout had changed meanwhile{}",
        latest.unwrap_or_default()
    );
    Diagnostic::new("The check", "check", "checkout-changed").with_cause(cause)
}
