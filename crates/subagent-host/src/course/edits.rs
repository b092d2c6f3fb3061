//! What becomes of the edits of a run in a copy.

use std::path::PathBuf;

use subagent_core::lifecycle::Ended;
use subagent_core::{CancellationToken, Provider, Request};
use subagent_worktree::{Changes, Error, Store, Worktree};

use super::repair::under_verdict;
use crate::checks::{Checked, Checker, Checks};
use crate::outcome::{Edits, Fate, Hold};

/// Where a copy is made, and what is done with its edits. By default they are only kept.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Isolation {
    /// Where the copy and its edits are kept.
    pub store: Store,
    /// Whether to apply the edits to the checkout, unless there is a reason to [`Hold`] them.
    pub apply: bool,
    /// Where to save the patch, in place of the store.
    pub patch: Option<PathBuf>,
    /// The [kept copy](Worktree::kept_as) to go on in, in place of a new one.
    pub copy: Option<String>,
    /// The commands that prepare the copy and check its edits.
    pub checks: Option<Checks>,
    /// Whether somebody is told where the patch is. If not, that of applied edits need not stay.
    pub(crate) names_its_patch: bool,
}

impl Isolation {
    /// A copy in `store`.
    pub fn new(store: Store) -> Self {
        Self { store, apply: false, patch: None, copy: None, checks: None, names_its_patch: true }
    }

    /// Makes the copy, or makes a kept one anew, and moves `request` there.
    pub(super) async fn enter(
        &self,
        provider: &dyn Provider,
        request: Request,
    ) -> Result<(Worktree, Request), Error> {
        let (mut worktree, request) = match &self.copy {
            Some(id) => self.store.renew(id, request, provider.project_files()).await?,
            None => self.store.isolate_for(provider, request).await?,
        };
        worktree.keep_if_dropped();
        Ok((worktree, request))
    }

    /// Collects the edits, and applies them if that is wanted and safe. If a check no longer holds
    /// for them and then fails, the run has failed after all.
    pub(super) async fn settle(
        &self,
        worktree: Worktree,
        ended: &mut Ended,
        mut checker: Option<&mut Checker>,
        cancel: &CancellationToken,
    ) -> Result<Edits, Error> {
        let mut changes = worktree.finish().await.inspect_err(|_| {
            // An earlier run's patch would be taken for this one's.
            if let Some(path) = self.patch.as_ref().filter(|path| path.is_file()) {
                _ = std::fs::File::create(path);
            }
        })?;
        let saved = match &self.patch {
            Some(path) => changes.save_patch(path),
            None => Ok(()),
        };
        if let Some(checker) = checker.as_mut().filter(|_| ended.result.is_completed()) {
            ended.result = under_verdict(ended.result.clone(), checker.confirm(&changes).await);
        }
        let fate = if changes.is_empty() {
            Fate::Unchanged
        } else if !self.apply {
            Fate::Kept
        } else if !ended.result.is_completed() {
            Fate::Held(Hold::Incomplete)
        } else if ended.teardown.is_err() {
            Fate::Held(Hold::AgentNotGone)
        } else if changes.has_stash() {
            Fate::Held(Hold::Stash)
        } else if saved.is_err() {
            Fate::Held(Hold::PatchNotSaved)
        } else {
            apply(&changes, checker.as_deref_mut(), ended, cancel).await
        };
        if let Some(checker) = checker {
            checker.note_verdict(&changes);
        }
        if !self.names_its_patch && matches!(fate, Fate::Applied) {
            _ = changes.file_away();
        }
        Ok(Edits { changes, saved, fate })
    }
}

/// Applies `changes` on the branch that they began on and, with a `checker`, only where that gives
/// sources that have passed. If the checkout has changed since the last round, they are checked again.
async fn apply(
    changes: &Changes,
    mut checker: Option<&mut Checker>,
    ended: &mut Ended,
    cancel: &CancellationToken,
) -> Fate {
    let mut tries = 0;
    loop {
        if changes.has_left_their_branch().await {
            return Fate::Held(Hold::OtherBranch);
        }
        let Some(checker) = &mut checker else {
            return changes
                .apply_unless(cancel)
                .await
                .map_or_else(Fate::Failed, |()| Fate::Applied);
        };
        let seal = checker.latest.as_ref().map_or("", |scene| &scene.seal);
        match changes.apply_as_checked(seal, cancel).await {
            Ok(true) => return Fate::Applied,
            Ok(false) => tries += 1,
            Err(error) => return Fate::Failed(error),
        }
        match checker.check_again(changes, tries).await {
            Checked::Passed => {}
            Checked::Conflict(error) => return Fate::Failed(error),
            failed => {
                ended.result = under_verdict(ended.result.clone(), failed);
                return Fate::Held(Hold::Incomplete);
            }
        }
    }
}
