//! The files for a check: the user's checkout as it is at one moment, with a run's edits merged in.
//!
//! This is for `subagent-host`, which has the sandboxes. It is no part of the API.

mod copied;
mod ignored;
pub(crate) mod layer;
mod patterns;
mod scene;
pub(crate) mod sources;
mod spelling;
mod trees;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use subagent_core::{CancellationToken, Workspace};

pub use self::layer::{Surface, whiteout};
pub use self::scene::{Disturbance, Scene};
use self::sources::Sources;
use crate::Store;
use crate::checkout::Checkout;
use crate::copy::transfer;
use crate::error::{At, Error};
use crate::files::{self, blocking};
use crate::folder::Folder;
use crate::saved::HashKind;

/// A place for the checks of one run. Dropping it removes all that was made there.
#[derive(Debug)]
pub struct Stage {
    store: Store,
    checkout: Checkout,
    hash: HashKind,
    /// Holds the fresh trees. The store would not do: tools pass over files below a hidden folder.
    trees: Option<tempfile::TempDir>,
    folder: Folder,
    cancel: CancellationToken,
}

impl Stage {
    /// A stage in `store` for the checkout of `workspace`. It removes those that killed hosts have left.
    ///
    /// # Errors
    ///
    /// If there is no checkout, or the store cannot be written.
    pub async fn new(
        store: &Store,
        workspace: &Workspace,
        cancel: &CancellationToken,
    ) -> Result<Self, Error> {
        let checkout = Checkout::find(workspace.path()).await?;
        let stages = store.path().join("checks");
        files::make_private_folder(&stages)?;
        for abandoned in Folder::abandoned_in(&stages) {
            trees::remove_those_of(&abandoned).await;
            abandoned.remove().await;
        }
        let folder = Folder::new_in(&stages, cancel).await?;
        Ok(Self {
            store: Store::at(dunce::canonicalize(store.path()).at(store.path())?)?,
            hash: HashKind::named(&checkout.object_format)?,
            checkout,
            trees: None,
            folder,
            cancel: cancel.clone(),
        })
    }

    /// The root of the checkout.
    pub fn checkout(&self) -> &Path {
        &self.checkout.root
    }

    /// From there to the workspace.
    pub fn prefix(&self) -> &Path {
        &self.checkout.prefix
    }

    /// The folder of the repository, if that is outside the checkout, as for a linked worktree.
    pub fn repository_elsewhere(&self) -> Option<&Path> {
        Some(&*self.checkout.common_dir).filter(|folder| !folder.starts_with(self.checkout()))
    }

    /// The store's folder, without symlinks.
    pub fn store(&self) -> &Path {
        self.store.path()
    }

    /// The place of that name among the stage's own.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path.join(name)
    }

    /// Makes that place a new folder: an empty one, or a copy of the place `from`.
    ///
    /// # Errors
    ///
    /// If the store cannot be written.
    pub async fn renew(&self, name: &str, from: Option<&str>) -> Result<PathBuf, Error> {
        let (place, from) = (self.path(name), from.map(|from| self.path(from)));
        blocking(move || {
            files::remove(&place)?;
            match from {
                Some(from) => transfer::tree(&from, &place).at(&place)?,
                None => files::make_private_folder(&place)?,
            }
            Ok(place)
        })
        .await
    }

    async fn sources(&self) -> Result<Sources, Error> {
        Sources::read(self.checkout(), self.hash, self.store()).await
    }

    /// Makes the writes of `scene` on `surface`, with times that are `ahead` of now.
    ///
    /// # Errors
    ///
    /// If that cannot be written.
    pub async fn write(
        &self,
        scene: &Scene,
        surface: Surface<'_>,
        ahead: Duration,
    ) -> Result<(), Error> {
        let (writes, blobs) = (Arc::clone(&scene.writes), scene.blobs.clone());
        let (checkout, is_tree) = (self.checkout().to_owned(), matches!(surface, Surface::Tree(_)));
        let (Surface::Overlay(root) | Surface::Tree(root)) = surface;
        let root = root.to_owned();
        blocking(move || {
            let surface = if is_tree { Surface::Tree(&root) } else { Surface::Overlay(&root) };
            layer::write(&writes, &blobs, &checkout, surface, ahead)
        })
        .await
    }

    /// Those of the checkout's files at `paths` of which the place `name` holds a copy.
    ///
    /// # Errors
    ///
    /// If the search is cut short.
    pub async fn copied_into(
        &self,
        name: &str,
        paths: Vec<PathBuf>,
    ) -> Result<Vec<PathBuf>, Error> {
        let (checkout, place, hash) = (self.checkout().to_owned(), self.path(name), self.hash);
        blocking(move || Ok(Vec::from_iter(copied::copied(&checkout, &paths, &place, hash)))).await
    }

    /// The edited files of `scene` that nothing has read since they were [written](Self::write) on
    /// `surface`.
    ///
    /// # Errors
    ///
    /// If the search is cut short.
    pub async fn unread(&self, scene: &Scene, surface: Surface<'_>) -> Result<Vec<PathBuf>, Error> {
        let (Surface::Overlay(root) | Surface::Tree(root)) = surface;
        let (root, is_overlay) = (root.to_owned(), matches!(surface, Surface::Overlay(_)));
        let (mut paths, hash) = (scene.merged_in(), self.hash);
        blocking(move || {
            paths.retain(|path| layer::is_unread(&root.join(path)));
            if is_overlay {
                // An overlay records no reading if the kernel copies a file, as it does for `cp`.
                let copied = copied::copied(&root, &paths, &root, hash);
                paths.retain(|path| !copied.contains(path));
            }
            Ok(paths)
        })
        .await
    }

    /// Removes all from the place `name` that the checkout would not ignore, and gives those of the
    /// files that the checkout does not have so.
    ///
    /// # Errors
    ///
    /// If the checkout or that place cannot be read.
    pub async fn keep_only_ignored(&self, name: &str) -> Result<Vec<PathBuf>, Error> {
        ignored::keep_only(&self.checkout, &self.sources().await?, &self.path(name), self.hash)
            .await
    }

    /// Removes it off the runtime's threads, since that can take seconds.
    pub async fn remove(self) {
        _ = tokio::task::spawn_blocking(|| drop(self)).await;
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        // A build can leave folders that have to be made writable first.
        if let Some(trees) = &self.trees {
            _ = files::remove(trees.path());
        }
    }
}
