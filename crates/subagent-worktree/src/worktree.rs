//! One disposable copy.

use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::Arc;

use subagent_core::{CancellationToken, Workspace};

use crate::apply::Edits;
use crate::checkout::Checkout;
use crate::error::{At, Error};
use crate::folder::{self, Folder};
use crate::snapshot::Snapshot;
use crate::{Changes, FileChange, Store, changes};

/// A copy of a checkout, from [`Store::isolate`].
///
/// Dropping it removes it with its edits, and blocks while it does.
#[derive(Debug)]
#[must_use = "dropping a worktree removes it"]
pub struct Worktree {
    store: Store,
    checkout: Checkout,
    snapshot: Snapshot,
    root: PathBuf,
    workspace: Workspace,
    folder: Folder,
}

impl Worktree {
    pub(crate) async fn create(
        store: &Store,
        checkout: Checkout,
        cancel: &CancellationToken,
    ) -> Result<Self, Error> {
        let folder = store.folder(cancel).await?;
        let no_apply =
            folder::lock(&store.lock_of(&checkout), File::try_lock_shared, cancel).await?;
        // Tools name things after their folder.
        let root = folder.path.join("files").join(checkout.root.file_name().unwrap_or_default());
        let agents_repository = root.join(".git");
        // Both are awaited, so that nothing still writes to a folder that a failure removes.
        let (snapshot, imitated) = tokio::join!(
            Snapshot::take(&checkout, folder.path.join("git"), &root, cancel),
            checkout.imitate_in(&agents_repository),
        );
        let snapshot = imitated.and(snapshot)?;
        drop(no_apply);

        let workspace = root.join(&checkout.prefix);
        fs::create_dir_all(&workspace).at(&workspace)?;
        let workspace =
            Workspace::open(&workspace).map_err(|error| error.kind().into()).at(&workspace)?;
        Ok(Self { store: store.clone(), checkout, snapshot, root, workspace, folder })
    }

    /// The folder of the copy that stands for the user's workspace.
    pub fn workspace(&self) -> &Workspace {
        &self.workspace
    }

    /// Saves what has changed as a patch, and removes the copy. Dispose of the run first.
    ///
    /// # Errors
    ///
    /// If the copy cannot be read, or the patch cannot be written.
    pub async fn finish(self) -> Result<Changes, Error> {
        let collected = self.collect().await;
        let Self { store, checkout, snapshot, root, folder, .. } = self;
        // What cannot be removed now is reported when the rest of the folder goes.
        folder::in_background(move || _ = folder::remove(&root)).await;
        let (files, skipped) = collected?;
        let edits = Edits { store, checkout, repository: snapshot.repository, files, folder };
        Changes::new(Arc::new(edits), skipped)
    }

    /// Writes the patch into the folder, and gives the files that are in it and those that are not.
    async fn collect(&self) -> Result<(Vec<FileChange>, Vec<PathBuf>), Error> {
        let skipped = self.snapshot.record_edits(&self.root).await?;
        let diff = || self.snapshot.diff(&self.root);
        let summary = diff().args(["--name-status", "-z"]).run().await?;
        diff().patch_to(&Edits::patch_in(&self.folder)).await?;
        Ok((changes::parse(&summary), skipped))
    }
}
