//! What becomes of the edits of a run in a copy.

use std::path::PathBuf;

use subagent_core::lifecycle::Ended;
use subagent_core::{CancellationToken, Provider, Request};
use subagent_worktree::{Error, Store, Worktree};

use crate::checks::Checks;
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

    /// Makes or reenters the copy, and moves `request` there.
    pub(super) async fn enter(
        &self,
        provider: &dyn Provider,
        request: Request,
    ) -> Result<(Worktree, Request), Error> {
        let (mut worktree, request) = match &self.copy {
            Some(id) => self.store.reenter(id, request).await?,
            None => self.store.isolate_for(provider, request).await?,
        };
        worktree.keep_if_dropped();
        Ok((worktree, request))
    }

    /// Collects the edits, and applies them if that is wanted and safe.
    pub(super) async fn settle(
        &self,
        worktree: Worktree,
        ended: &Ended,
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
        let fate = if changes.files().is_empty() {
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
            match changes.apply_unless(cancel).await {
                Ok(()) => Fate::Applied,
                Err(error) => Fate::Failed(error),
            }
        };
        if !self.names_its_patch && matches!(fate, Fate::Applied) {
            _ = changes.file_away();
        }
        Ok(Edits { changes, saved, fate })
    }
}
