//! What a check is to see, and whether the checkout has moved on since.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use super::Stage;
use super::sources::{Sources, has_changed_since, is_newer};
use crate::apply::{self, Merging, Write, Writes};
use crate::error::{Error, ErrorKind};
use crate::files::blocking;
use crate::lock::Sharing;
use crate::saved::{Blobs, Saved};
use crate::{Changes, Worktree};

/// The checkout at one moment, and what an apply would write to it.
#[derive(Debug)]
pub struct Scene {
    began: SystemTime,
    pub(super) sources: Sources,
    pub(super) writes: Arc<Writes>,
    pub(super) blobs: Blobs,
    /// The paths of the run's own edits.
    pub edited: Vec<PathBuf>,
    /// Those that only earlier runs of its conversation have edited, and that the checkout has from them.
    pub edited_earlier: Vec<PathBuf>,
    /// Names the resulting sources, for [`Changes::apply_as_checked`].
    pub seal: String,
    /// Names the run's own edits.
    pub edits_seal: String,
    /// The edited files that still hold the markers of a conflict.
    pub unresolved: Vec<PathBuf>,
    /// Whether the edits conflict with the checkout, so that this has the files that they began from.
    pub is_apart: bool,
}

/// What has changed in the checkout since a [`Scene`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Disturbance {
    /// Nothing.
    None,
    /// Only ignored files.
    Ignored,
    /// Sources that are as they were again, as after a stash and its pop.
    Passing,
    /// This source, and perhaps others.
    Source(PathBuf),
}

impl Stage {
    /// The scene for saved edits, or for none.
    ///
    /// # Errors
    ///
    /// Of the kind [`Conflict`](ErrorKind::Conflict) if they no longer fit.
    pub async fn scene(&self, changes: Option<&Changes>) -> Result<Scene, Error> {
        self.compose(changes.map(Changes::saved), Merging::ThreeWays).await
    }

    /// The scene for the edits that are in `worktree` now. If they conflict with the checkout, it has
    /// the files that they began from.
    ///
    /// # Errors
    ///
    /// If the copy or the checkout cannot be read.
    pub async fn scene_of_copy(&self, worktree: &Worktree) -> Result<Scene, Error> {
        let draft = Arc::new(worktree.draft(self.path("draft")).await?);
        let conflict = match self.compose(Some(&draft), Merging::ThreeWays).await {
            Err(error) if error.kind() == ErrorKind::Conflict => error,
            scene => return scene,
        };
        let in_copy = Sources::of_index(&worktree.staged_files().await?);
        let differing = in_copy.differing(&self.sources().await?).collect();
        let whole = Arc::new(worktree.draft_of_files(differing, self.path("draft")).await?);
        let scene = match self.compose(Some(&whole), Merging::Overwriting).await {
            // The first conflict is the one that an apply would meet.
            Err(error) if error.kind() == ErrorKind::Conflict => return Err(conflict),
            scene => scene?,
        };
        Ok(Scene {
            edited: edited(&draft),
            edited_earlier: edited_earlier(&draft),
            edits_seal: draft.seal(),
            unresolved: unresolved(&draft),
            is_apart: true,
            ..scene
        })
    }

    async fn compose(&self, saved: Option<&Arc<Saved>>, how: Merging) -> Result<Scene, Error> {
        let guard = self.store.guard(self.checkout());
        let _no_apply = guard.lock(Sharing::Shared, &self.cancel).await?;
        let (began, sources) = (SystemTime::now(), self.sources().await?);
        let writes = match saved {
            Some(saved) => apply::preview(saved, how).await?,
            None => Writes::new(),
        };
        Ok(Scene {
            began,
            seal: sources.seal(&writes),
            sources,
            writes: Arc::new(writes),
            blobs: saved.map_or(Blobs { folder: PathBuf::new(), hash: self.hash }, |it| it.blobs()),
            edited: saved.map(|saved| edited(saved)).unwrap_or_default(),
            edited_earlier: saved.map(|saved| edited_earlier(saved)).unwrap_or_default(),
            edits_seal: saved.map(|saved| saved.seal()).unwrap_or_default(),
            unresolved: saved.map(|saved| unresolved(saved)).unwrap_or_default(),
            is_apart: false,
        })
    }

    /// Whether any file of the checkout, ignored or not, was touched from `moment` on.
    ///
    /// # Errors
    ///
    /// If the search is cut short.
    pub async fn has_changed_since(&self, moment: SystemTime) -> Result<bool, Error> {
        let (root, store) = (self.checkout().to_owned(), self.store().to_owned());
        blocking(move || Ok(has_changed_since(&root, &store, moment))).await
    }

    /// What has changed in the checkout since `scene`.
    ///
    /// # Errors
    ///
    /// If the checkout cannot be read.
    pub async fn disturbance(&self, scene: &Scene) -> Result<Disturbance, Error> {
        let began = scene.began;
        if !self.has_changed_since(began).await? {
            return Ok(Disturbance::None);
        }
        if let Some(path) = scene.sources.differing(&self.sources().await?).min() {
            return Ok(Disturbance::Source(path));
        }
        let paths: Vec<_> = scene.sources.paths().map(|path| self.checkout().join(path)).collect();
        let was_written = move |path: &PathBuf| is_newer(path.symlink_metadata(), began);
        let were_any = blocking(move || Ok(paths.iter().any(was_written))).await?;
        Ok(if were_any { Disturbance::Passing } else { Disturbance::Ignored })
    }
}

impl Scene {
    /// Whether `name`, at the top of the checkout, is a source or holds one.
    pub fn has_sources_under(&self, name: &str) -> bool {
        self.sources.paths().any(|path| path.starts_with(name))
    }

    /// Names the checkout's own sources, without the edits.
    pub fn checkout_seal(&self) -> String {
        self.sources.seal(&Writes::new())
    }

    /// The edited paths in which it differs from the checkout.
    pub fn merged_in(&self) -> Vec<PathBuf> {
        self.edited.iter().filter(|path| self.writes.contains_key(&***path)).cloned().collect()
    }

    /// The sources that the checkout has changed since `start`, in order.
    pub fn changed_since(&self, start: &Self) -> Vec<PathBuf> {
        let mut changed: Vec<_> = start.sources.differing(&self.sources).collect();
        changed.sort();
        changed
    }

    /// The files of the checkout that its edits delete or move away.
    pub fn removed(&self) -> Vec<PathBuf> {
        let is_removed =
            |path: &&PathBuf| matches!(self.writes.get(&***path), Some(Write::Removal));
        self.edited.iter().filter(is_removed).cloned().collect()
    }

    /// Whether the run has no edits.
    pub fn is_unedited(&self) -> bool {
        self.edited.is_empty()
    }
}

fn unresolved(saved: &Saved) -> Vec<PathBuf> {
    saved.manifest.unresolved.iter().map(|path| path.to_path_buf()).collect()
}

fn edited(saved: &Saved) -> Vec<PathBuf> {
    saved.manifest.edits.keys().map(|path| path.to_path_buf()).collect()
}

fn edited_earlier(saved: &Saved) -> Vec<PathBuf> {
    let (own, (all, _)) = (&saved.manifest.edits, saved.manifest.shown());
    all.keys().filter(|path| !own.contains_key(*path)).map(|path| path.to_path_buf()).collect()
}
