//! Copies that outlive their run: those that a killed host has left, and those that are kept.

use std::path::Path;

use subagent_core::Request;

use crate::copy::Snapshot;
use crate::error::{At, Cause, Error};
use crate::folder::{self, Folder};
use crate::{Changes, Store, Worktree, collect, files};

impl Store {
    /// Moves `request` into the kept copy of that [id](Worktree::kept_as), as the last run left it.
    /// The edits of this run will include the earlier ones.
    ///
    /// # Errors
    ///
    /// If there is no such copy, or another run is in it.
    pub async fn reenter(&self, id: &str, request: Request) -> Result<(Worktree, Request), Error> {
        let gone = || Cause::NoSuchCopy(id.to_owned());
        let open = async || {
            Ok::<_, Error>(
                Folder::open(&self.copies(), id, request.cancellation()).await?.ok_or_else(gone)?,
            )
        };
        let mut folder = open().await?;
        if !Folder::is_at_rest(&folder.path) {
            self.collect_folder(folder).await?;
            folder = open().await?;
        }
        let snapshot = read_snapshot(&folder)?.ok_or_else(gone)?;
        let worktree = Worktree::reenter(self, folder, snapshot)?;
        let request = worktree.take_in(request);
        Ok((worktree, request))
    }

    /// Whether the kept copy of that [id](Worktree::kept_as) is still there.
    pub fn has_copy(&self, id: &str) -> bool {
        Folder::path_of(&self.copies(), id).is_some_and(|path| path.join("files").exists())
    }

    /// Saves the edits of that [id](Worktree::id), if their host has left them in their copy.
    ///
    /// # Errors
    ///
    /// If they cannot be collected, or their run is not over.
    pub async fn collect(&self, id: &str) -> Result<(), Error> {
        let copy = id.get(..folder::ID_LENGTH).unwrap_or(id);
        let Some(path) = Folder::path_of(&self.copies(), copy) else { return Ok(()) };
        let snapshot = files::read_json::<Snapshot>(&path.join(folder::DESCRIPTION));
        if Folder::is_at_rest(&path)
            || !snapshot.is_ok_and(|snapshot| snapshot.edits_id(copy) == id)
        {
            return Ok(());
        }
        match Folder::open(&self.copies(), copy, &Default::default()).await? {
            Some(folder) if !Folder::is_at_rest(&folder.path) => {
                self.collect_folder(folder).await.map(drop)
            }
            _ => Ok(()),
        }
    }

    /// Deletes a kept copy. The edits that were saved from it stay.
    ///
    /// # Errors
    ///
    /// If a run is in it.
    pub async fn remove_copy(&self, id: &str) -> Result<(), Error> {
        if let Some(folder) = Folder::open(&self.copies(), id, &Default::default()).await? {
            folder.remove().await;
        }
        Ok(())
    }

    /// Saves the edits of the copies whose hosts are gone, and says what became of each.
    pub(crate) async fn collect_abandoned(&self) -> Vec<String> {
        let mut notes = Vec::new();
        for folder in Folder::abandoned_in(&self.copies()) {
            let note = match self.collect_folder(folder).await {
                Ok(Some(changes))
                    if !changes.files().is_empty() || changes.leftovers().is_some() =>
                {
                    let checkout = changes.checkout().display();
                    let place =
                        changes.patch().map_or_else(|| self.edits(changes.id()), Path::to_owned);
                    format!(
                        "an earlier run in {checkout} did not end; its edits are now {}",
                        place.display()
                    )
                }
                Ok(_) => continue,
                Err(error) => format!("an earlier run did not end, and {error}"),
            };
            tracing::warn!("{note}");
            notes.push(note);
        }
        notes
    }

    async fn collect_folder(&self, folder: Folder) -> Result<Option<Changes>, Error> {
        let Some(snapshot) = read_snapshot(&folder)? else {
            folder.remove().await;
            return Ok(None);
        };
        let id = snapshot.edits_id(&folder.id());
        let saved = collect::collect(folder, &snapshot, &self.edits(&id)).await?;
        Ok(Some(Changes::collected(self.clone(), id, saved)))
    }
}

/// The description of the copy in `folder`, unless that was never finished or its files are gone.
fn read_snapshot(folder: &Folder) -> Result<Option<Snapshot>, Error> {
    let description = folder.description();
    if !description.try_exists().at(&description)? {
        return Ok(None);
    }
    let snapshot: Snapshot = files::read_json(&description)?;
    // A store that was moved still names its old place.
    let root = folder.path.join("files").join(snapshot.root.file_name().unwrap_or_default());
    let git_dir = folder.path.join("git").into();
    collect::refuse_if_moved(&root)?;
    Ok(root.try_exists().at(&root)?.then(|| Snapshot { root: root.into(), git_dir, ..snapshot }))
}
