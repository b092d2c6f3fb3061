//! One disposable copy.

use std::fs;
use std::path::PathBuf;

use subagent_core::{CancellationToken, Notice, NoticeKind, Origin, Request, Workspace};

use crate::checkout::Checkout;
use crate::collect::checkpoint;
use crate::copy::{self, Made, Snapshot};
use crate::error::{At, Error};
use crate::folder::Folder;
use crate::lock::Sharing;
use crate::reply::{self, old::Left};
use crate::saved::Saved;
use crate::{Changes, Store, collect, files};

/// A copy of a checkout, from [`Store::isolate`].
///
/// Dropping it removes it with its edits, and blocks while it does, unless
/// [`keep_if_dropped`](Self::keep_if_dropped) was called.
#[derive(Debug)]
#[must_use = "dropping a worktree removes it"]
pub struct Worktree {
    store: Store,
    snapshot: Snapshot,
    workspace: Workspace,
    pub(crate) warnings: Vec<String>,
    notices: Vec<Notice>,
    folder: Folder,
    phase: Phase,
    /// What the agent is told of changes since its last turn.
    news: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// It is the checkout alone, made anew for a reply. A set-up may have to be run again.
    Renewed {
        needs_setup: bool,
    },
    Ready,
}

impl Worktree {
    pub(crate) async fn create(
        store: &Store,
        checkout: Checkout,
        agent_files: &[&str],
        kept: bool,
        cancel: &CancellationToken,
    ) -> Result<Self, Error> {
        let mut worktree =
            Self::make(store, store.folder(cancel).await?, &checkout, agent_files, cancel).await?;
        worktree.snapshot.kept = kept;
        worktree.describe()?;
        Ok(worktree)
    }

    /// Copies the checkout anew into the `folder` of a kept copy, whose files are set aside.
    pub(crate) async fn renew(
        store: &Store,
        folder: Folder,
        old: Snapshot,
        agent_files: &[&str],
        cancel: &CancellationToken,
    ) -> Result<Self, Error> {
        let left = Left::read(&folder.path)?;
        let needs_setup = old.has_prepared_sources || left.is_dropped;
        let place = folder.path.clone();
        files::blocking(move || left.start_over(&place)).await?;

        let checkout =
            Checkout { prefix: old.prefix.to_path_buf(), ..Checkout::find(&old.checkout).await? };
        let mut names: Vec<_> =
            old.agent_files.iter().map(String::as_str).chain(agent_files.iter().copied()).collect();
        names.sort_unstable();
        names.dedup();
        let mut worktree = Self::make(store, folder, &checkout, &names, cancel).await?;
        worktree.phase = Phase::Renewed { needs_setup };
        worktree.snapshot = Snapshot { kept: true, earlier: old.earlier, ..worktree.snapshot };
        Ok(worktree)
    }

    async fn make(
        store: &Store,
        folder: Folder,
        checkout: &Checkout,
        agent_files: &[&str],
        cancel: &CancellationToken,
    ) -> Result<Self, Error> {
        let (no_apply, recovered) =
            store.guard(&checkout.root).lock(Sharing::Shared, cancel).await?;
        let Made { snapshot, warnings: gaps } =
            copy::make(checkout, &folder.path, agent_files, cancel).await?;
        drop(no_apply);
        for gap in &gaps {
            tracing::warn!("{gap}");
        }
        let workspace = snapshot.root.join(&snapshot.prefix);
        fs::create_dir_all(&workspace).at(&workspace)?;
        let workspace =
            Workspace::open(&workspace).map_err(|error| error.kind().into()).at(&workspace)?;
        let notices = Vec::from_iter(notice(NoticeKind::CopyIncomplete, &gaps));
        let (store, warnings) = (store.clone(), [recovered, gaps].concat());
        Ok(Self {
            store,
            snapshot,
            workspace,
            warnings,
            notices,
            folder,
            phase: Phase::Ready,
            news: None,
        })
    }

    /// From here on, its files count as someone's work. Until a reply's copy is ready, the old ones do.
    fn describe(&self) -> Result<(), Error> {
        match self.phase {
            Phase::Ready => files::write_json_lazily(&self.folder.description(), &self.snapshot),
            Phase::Renewed { .. } => Ok(()),
        }
    }

    /// Whether a set-up has to be run in it: it is new, or has lost what the first one made.
    #[doc(hidden)]
    pub fn needs_setup(&self) -> bool {
        self.snapshot.earlier.is_empty() || self.phase == Phase::Renewed { needs_setup: true }
    }

    /// Gives a copy from [`Store::renew`] the earlier runs' edits, and `request` the news of that.
    #[doc(hidden)]
    pub async fn carry_on(&mut self, request: Request) -> Result<Request, Error> {
        if self.phase == Phase::Ready {
            return Ok(request);
        }
        let news = reply::carry_on(&self.store, &self.folder.path, &mut self.snapshot).await?;
        fs::create_dir_all(self.workspace.path()).at(self.workspace.path())?;
        let unmerged = Vec::from_iter(news.unmerged.iter().map(|path| {
            format!("the earlier edit to {:?} cannot be merged with your change, so the agent has yours", &**path)
        }));
        self.notices.extend(notice(NoticeKind::EditsLeftBehind, &unmerged));
        self.warnings.extend(unmerged);
        self.phase = Phase::Ready;
        self.news = news.words();
        self.describe()?;
        self.folder.set_at_rest(false)?;
        let folder = self.folder.path.clone();
        files::blocking(move || Left::remove(&folder)).await?;
        Ok(self.take_in(request))
    }

    /// Moves `request` into the copy.
    pub(crate) fn take_in(&self, request: Request) -> Request {
        request.with_workspace(self.workspace.clone()).with_origin(self.origin())
    }

    /// Its root, and that of the checkout.
    pub fn origin(&self) -> Origin {
        let mut origin = self.snapshot.origin(&self.folder.path);
        origin.news.clone_from(&self.news);
        origin
    }

    /// A place beside the copy for the host's own use. It is not made, and goes with the copy.
    pub fn scratch(&self) -> PathBuf {
        self.folder.path.join("scratch")
    }

    /// Says that a new copy is being prepared, and holds nobody's work until
    /// [`start_from_here`](Self::start_from_here). If the host dies before that, it is removed.
    ///
    /// # Errors
    ///
    /// If the store cannot be written.
    pub fn begin_setup(&self) -> Result<(), Error> {
        if self.phase == Phase::Ready { files::remove(&self.folder.description()) } else { Ok(()) }
    }

    /// Makes the files as they are now the start, so that all that was made so far is no edit.
    ///
    /// # Errors
    ///
    /// If the copy cannot be read.
    pub async fn start_from_here(&mut self) -> Result<(), Error> {
        let tree = checkpoint::restart(&self.folder.path, &self.snapshot).await?;
        if tree != self.snapshot.tree {
            self.snapshot.has_prepared_sources = true;
            let unprepared = std::mem::replace(&mut self.snapshot.tree, tree);
            self.snapshot.unprepared_tree.get_or_insert(unprepared);
        }
        self.snapshot.prepared =
            collect::unrecorded(&self.snapshot).await?.into_iter().map(Into::into).collect();
        self.describe()
    }

    /// Notes the files as they are now. [`restore`](Self::restore) goes back to them, and so does
    /// any collection, also after a crash. What can be no edit, such as an ignored file or work in a
    /// submodule, is not noted, so a command that must not see or change that belongs elsewhere.
    ///
    /// # Errors
    ///
    /// If the copy cannot be read.
    pub async fn checkpoint(&self) -> Result<(), Error> {
        checkpoint::set(&self.folder.path, &self.snapshot).await
    }

    /// Puts all that is not ignored back as it was at the checkpoint, and ends that.
    ///
    /// # Errors
    ///
    /// If the copy cannot be written.
    pub async fn restore(&self) -> Result<(), Error> {
        checkpoint::restore(&self.folder.path, &self.snapshot).await
    }

    /// Its edits so far, with their contents in `folder`.
    pub(crate) async fn draft(&self, folder: PathBuf) -> Result<Saved, Error> {
        collect::draft(&self.folder, &self.snapshot, self.store.edits(&self.id()), folder).await
    }

    /// Edits that make `paths` what they were here at the latest draft.
    pub(crate) async fn draft_of_files(
        &self,
        paths: Vec<PathBuf>,
        folder: PathBuf,
    ) -> Result<Saved, Error> {
        collect::draft_of_files(&self.snapshot, paths, folder).await
    }

    /// Its files at the latest draft, as `ls-files -z -v --stage` lists them.
    pub(crate) async fn staged_files(&self) -> Result<Vec<u8>, Error> {
        self.snapshot.git("ls-files").args(["-z", "-v", "--stage"]).run().await
    }

    /// Those of its [`warnings`](Self::warnings) that say what the copy lacks, for the run's result.
    #[doc(hidden)]
    pub fn notices(&self) -> &[Notice] {
        &self.notices
    }

    /// Removes it with its edits, even if it was to be kept.
    pub async fn discard(self) {
        self.folder.remove().await;
    }

    /// The [id](Changes::id) that its edits will have.
    pub fn id(&self) -> String {
        self.snapshot.edits_id(&self.folder.id())
    }

    /// Its id for [`Store::reenter`], if it stays after [`finish`](Self::finish).
    pub fn kept_as(&self) -> Option<String> {
        self.snapshot.kept.then(|| self.folder.id())
    }

    /// The folder of the copy that stands for the user's workspace.
    pub fn workspace(&self) -> &Workspace {
        &self.workspace
    }

    /// What the operator should know: how the copy differs from the checkout, and what was
    /// recovered on the way. These name paths, and were also logged.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Leaves the copy on disk if this is dropped, for a later [`Store::isolate`] to collect.
    pub fn keep_if_dropped(&mut self) {
        self.folder.keep = true;
    }

    /// Saves what has changed, and removes the copy unless it is kept. Dispose of the run first. If this fails or is
    /// dropped, the copy stays for a later [`Store::isolate`] to collect.
    ///
    /// # Errors
    ///
    /// If the copy cannot be read, or its edits cannot be written. The error says where it is.
    pub async fn finish(self) -> Result<Changes, Error> {
        let id = self.id();
        let saved = collect::collect(self.folder, &self.snapshot, &self.store.edits(&id)).await?;
        Ok(Changes::collected(self.store, id, saved))
    }
}

/// One notice with all of `details`, if there are any.
fn notice(kind: NoticeKind, details: &[String]) -> Option<Notice> {
    (!details.is_empty()).then(|| Notice::new(kind, details.join("; ")))
}
