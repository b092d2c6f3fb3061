//! One disposable copy.

use std::fs;
use std::path::PathBuf;

use subagent_core::Workspace;

use crate::checkout::Checkout;
use crate::error::{At, Error};
use crate::folder::{self, Folder};
use crate::snapshot::Snapshot;
use crate::{Changes, Store, changes};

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
    pub(crate) async fn create(store: &Store, checkout: Checkout) -> Result<Self, Error> {
        let (folder, no_apply) = store.folder(false).await?;
        // Tools name things after their folder.
        let root = folder.path.join("files").join(checkout.root.file_name().unwrap_or_default());
        let agents_repository = root.join(".git");
        // Both are awaited, so that nothing still writes to a folder that a failure removes.
        let (snapshot, imitated) = tokio::join!(
            Snapshot::take(&checkout, folder.path.join("git"), &root),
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
        let changes = self.changes().await;
        folder::dispose(vec![self.folder]).await;
        changes
    }

    async fn changes(&self) -> Result<Changes, Error> {
        self.snapshot.record_edits(&self.root).await?;
        let summary = self.snapshot.diff(&self.root).args(["--name-status", "-z"]).run().await?;
        let files = changes::parse(&summary);
        let mut patch = None;
        if !files.is_empty() {
            let path = self.store.new_patch()?;
            let diff =
                self.snapshot.diff(&self.root).args(["--binary", "--full-index", "--output"]);
            diff.args([&path]).run().await?;
            patch = Some(path.keep().map_err(|failed| failed.error).at(&self.root)?);
        }
        Ok(Changes { store: self.store.clone(), checkout: self.checkout.clone(), files, patch })
    }
}
