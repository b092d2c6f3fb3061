//! The check's own set-up, which is run again whenever its output may be out of date.
//!
//! Output from other files, such as an older lock file or `.env`, would hide what the user has since.

use std::time::SystemTime;

use subagent_core::{Notice, StartError};
use subagent_worktree::stage::{Disturbance, Scene, Stage};

use super::doubts;
use super::place::Place;
use super::shell::Shell;

#[derive(Default)]
pub(super) struct SetUp {
    /// What its output was made from, unless there is none or that is not known.
    basis: Option<Basis>,
    /// What to say of any verdict, if it has changed files that git does not ignore.
    pub(super) doubt: Option<Notice>,
}

struct Basis {
    /// Names the sources of the checkout.
    seal: String,
    /// Ignored files have no seal, so their times are compared with this.
    began: SystemTime,
}

impl SetUp {
    /// Has it run again if any file of the checkout was touched since, as it may read ignored ones too.
    /// This is asked once in a round, so that a dev server's log does not repeat it for every try.
    pub(super) async fn begin_round(&mut self, stage: &Stage) -> Result<(), StartError> {
        if let Some(basis) = &self.basis
            && stage.has_changed_since(basis.began).await?
        {
            self.basis = None;
        }
        Ok(())
    }

    /// Runs it in `place`, unless there is none or its output is from the sources of `scene`.
    pub(super) async fn update(
        &mut self,
        place: Option<&mut Place>,
        stage: &mut Stage,
        shell: &Shell,
        scene: &Scene,
    ) -> Result<(), StartError> {
        let (Some(place), Some(line)) = (place, &shell.checks.setup) else { return Ok(()) };
        let basis = Basis { seal: scene.checkout_seal(), began: SystemTime::now() };
        if self.basis.as_ref().is_some_and(|latest| latest.seal == basis.seal) {
            return Ok(());
        }
        self.basis = None;
        let dropped = place.set_up(stage, shell, line, scene).await?;
        self.doubt = doubts::of_a_set_up(stage, scene, dropped).await?;
        // If the sources changed meanwhile, it is not known which ones it has seen.
        if matches!(stage.disturbance(scene).await?, Disturbance::None | Disturbance::Ignored) {
            self.basis = Some(basis);
        }
        Ok(())
    }
}
