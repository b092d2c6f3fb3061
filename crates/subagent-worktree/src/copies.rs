//! Copies that outlive their run: those that a killed host has left, and those that are kept.

use std::path::{Path, PathBuf};

use subagent_core::Request;

use crate::collect::{Survey, leftovers};
use crate::copy::Snapshot;
use crate::error::{At, Cause, Error};
use crate::folder::{self, Folder};
use crate::reply::old::Left;
use crate::{Changes, Store, Worktree, collect, files, saved};

impl Store {
    /// Moves `request` into the kept copy of that [id](Worktree::kept_as), which is made anew from the
    /// checkout as it is now. Earlier edits that are not applied are merged in, with markers where they
    /// conflict, and the agent is told what has changed. Its ignored files and repositories stay.
    ///
    /// # Errors
    ///
    /// If there is no such copy, another run is in it, or the checkout cannot be copied.
    pub async fn reenter(&self, id: &str, request: Request) -> Result<(Worktree, Request), Error> {
        let (mut worktree, request) = self.renew(id, request, &[]).await?;
        let request = worktree.carry_on(request).await?;
        Ok((worktree, request))
    }

    /// The first half of [`reenter`](Self::reenter). A set-up can come before [`Worktree::carry_on`],
    /// and so never runs the agent's code.
    #[doc(hidden)]
    pub async fn renew(
        &self,
        id: &str,
        request: Request,
        agent_files: &[&str],
    ) -> Result<(Worktree, Request), Error> {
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
        let mut old = if Left::is_aside(&folder.path) {
            files::read_json(&folder.description())?
        } else {
            self.set_aside(&folder, read_snapshot(&folder)?.ok_or_else(gone)?).await?
        };
        // The id of these edits is reserved now, so that it is not used again if this start fails.
        old.earlier.push(old.edits_id(id));
        files::write_json(&folder.description(), &old)?;
        let worktree =
            Worktree::renew(self, folder, old, agent_files, request.cancellation()).await?;
        let request = worktree.take_in(request);
        Ok((worktree, request))
    }

    /// Sets the files of a copy at rest aside. If they were edited by hand since, that is saved like a run.
    async fn set_aside(&self, folder: &Folder, mut old: Snapshot) -> Result<Snapshot, Error> {
        let (tree, aside) =
            (old.git("write-tree").line().await?, folder.path.join(saved::LEFTOVERS));
        let skipped = collect::record_edits(&old, &aside).await?;
        collect::bring_repositories_back(&old.root, &aside)?;
        if old.git("write-tree").line().await? != tree {
            old.earlier.push(old.edits_id(&folder.id()));
            let (carried, span, entangled) = Default::default();
            old = Snapshot { tree, is_renewed: true, carried, span, entangled, ..old };
            files::write_json(&folder.description(), &old)?;
            folder.set_at_rest(false)?;
            collect::save(folder, &old, &self.edits(&old.edits_id(&folder.id()))).await?;
            folder.set_at_rest(true)?;
        }
        let (left, place) = (Left::of(&old, skipped).await?, folder.path.clone());
        files::blocking(move || left.set_aside(&place)).await?;
        Ok(old)
    }

    /// Whether a run can go on in the kept copy of that [id](Worktree::kept_as).
    pub fn has_copy(&self, id: &str) -> bool {
        let path = Folder::path_of(&self.copies(), id);
        path.is_some_and(|path| path.join("files").exists() || Left::is_aside(&path))
    }

    /// The bytes that the kept copy of that id takes. This looks at every file.
    pub fn size_of_copy(&self, id: &str) -> u64 {
        let Some(path) = Folder::path_of(&self.copies(), id) else { return 0 };
        // Most of `git` is links to the checkout's own objects.
        ["files", "old", "scratch"].iter().map(|name| files::size(&path.join(name))).sum()
    }

    /// Whether the kept copy of that id holds nothing that is not saved, such as a stash, a commit, work
    /// in a submodule or a large ignored file. One that is in use does.
    pub async fn is_only_a_cache(&self, id: &str) -> bool {
        let Some(folder) = Folder::at_rest(&self.copies(), id) else { return !self.has_copy(id) };
        match read_snapshot(&folder) {
            _ if Left::is_aside(&folder.path) => {
                Left::read(&folder.path).is_ok_and(|left| left.is_dropped)
            }
            Ok(Some(snapshot)) => matches!(small_files_alone(&snapshot).await, Ok(Some(_))),
            _ => false,
        }
    }

    /// Frees the room of a kept copy that [is only a cache](Self::is_only_a_cache), and leaves any
    /// other alone. A reply makes it again.
    ///
    /// # Errors
    ///
    /// If the copy cannot be read or deleted.
    pub async fn drop_copy(&self, id: &str) -> Result<(), Error> {
        let folder = Folder::at_rest(&self.copies(), id).filter(|it| !Left::is_aside(&it.path));
        let Some(folder) = folder else { return Ok(()) };
        let Some(snapshot) = read_snapshot(&folder)? else { return Ok(()) };
        let Some(small) = small_files_alone(&snapshot).await? else { return Ok(()) };
        let left = Left::of(&snapshot, Vec::new()).await?;
        files::blocking(move || left.drop_all_but(&small, &folder.path)).await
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

/// The agent's small ignored files, unless a copy at rest has other work that is no saved edit.
async fn small_files_alone(snapshot: &Snapshot) -> Result<Option<Vec<PathBuf>>, Error> {
    let (root, survey) = (&snapshot.root, Survey::of(snapshot, &[]).await?);
    let unsaved = snapshot.git("ls-files").args(["--modified", "--others", "--exclude-standard"]);
    let is_in_a_cache = |path: &PathBuf| {
        let mut caches =
            survey.caches.iter().map(|it| &**it).chain(snapshot.prepared.iter().map(|it| &**it));
        caches.any(|cache| path.starts_with(cache))
    };
    // An earlier version saved no ignored file, and noted no set-up.
    let has_ignored_files = !survey.small.is_empty() || !survey.caches.is_empty();
    let has_more = !survey.large.is_empty()
        || leftovers::needs_its_repository(root)
        || !leftovers::strays(root).is_empty()
        || !unsaved.run().await?.is_empty()
        || !collect::repositories(root).await?.iter().all(is_in_a_cache)
        || (has_ignored_files && !snapshot.is_renewed);
    Ok((!has_more).then_some(survey.small))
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
