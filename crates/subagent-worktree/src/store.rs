//! Where copies, edits and patches are kept.

use std::fs;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use subagent_core::lifecycle::run_to_end;
use subagent_core::{
    CancellationToken, Capability, Provider, Request, RequestError, RunResult, Workspace,
};

use crate::apply::{self, Guard, Slot};
use crate::checkout::Checkout;
use crate::error::{At, Cause, Error};
use crate::folder::Folder;
use crate::lock::{self, Sharing};
use crate::saved::Saved;
use crate::{Changes, Worktree, files};

/// A directory for copies, edits and patches. Any number of processes can share one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Store(PathBuf);

/// What came of [`Store::run`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// How the run ended.
    pub result: RunResult,
    /// What the agent changed, however the run ended. Nothing is applied yet.
    pub changes: Result<Changes, Error>,
    /// Whether the agent's sandbox was known to be read-only, so that it could change nothing.
    pub read_only: bool,
}

impl Store {
    /// `subagent` in the user's state directory, such as `~/.local/state`.
    ///
    /// # Errors
    ///
    /// If there is no home directory.
    pub fn in_user_state() -> Result<Self, Error> {
        let user = etcetera::choose_base_strategy().map_err(|_| Cause::NoHome)?;
        Self::at(user.state_dir().unwrap_or_else(|| user.data_dir()).join("subagent"))
    }

    /// A store in `directory`, which is made when first needed. Keep it out of reach of the agent's
    /// sandbox, and so out of the system's temporary directory.
    ///
    /// # Errors
    ///
    /// If `directory` is empty, or relative to a current directory that is gone.
    pub fn at(directory: impl AsRef<Path>) -> Result<Self, Error> {
        std::path::absolute(&directory).map(Self).at(directory.as_ref())
    }

    /// One whole delegation in a copy. Dropping the future while the agent works removes the copy.
    ///
    /// # Errors
    ///
    /// If the request is refused, or is cancelled before the copy is made, or that fails.
    pub async fn run(&self, provider: &dyn Provider, request: Request) -> Result<Outcome, Error> {
        provider.check(&request)?;
        refuse_keeping(&request)?;
        let (worktree, request) = self.isolate_for(provider, request).await?;
        let ended = run_to_end(provider, request, &mut ()).await?;
        let read_only = ended.ready.is_some_and(|ready| ready.read_only);
        Ok(Outcome { result: ended.result, changes: worktree.finish().await, read_only })
    }

    /// Copies the checkout that the request's workspace is in, and moves the request to the same
    /// folder of the copy. On the way, it collects the copies that killed hosts have left, and ends
    /// any apply to this checkout that was cut short.
    ///
    /// # Errors
    ///
    /// If the request keeps or resumes a conversation, whose workspace would be gone; if the
    /// workspace is in no git checkout; or if copying fails or is cancelled.
    pub async fn isolate(&self, request: Request) -> Result<(Worktree, Request), Error> {
        refuse_keeping(&request)?;
        self.isolate_with(request, &[]).await
    }

    /// Like [`isolate`](Self::isolate), and the provider's
    /// [project files](Provider::project_files) come along even if git ignores them. If the request
    /// keeps its conversation, the copy is kept too, for [`reenter`](Self::reenter).
    ///
    /// # Errors
    ///
    /// If the provider would refuse the request, or it resumes a conversation; and as `isolate`.
    pub async fn isolate_for(
        &self,
        provider: &dyn Provider,
        request: Request,
    ) -> Result<(Worktree, Request), Error> {
        provider.check(&request)?;
        self.isolate_with(request, provider.project_files()).await
    }

    async fn isolate_with(
        &self,
        request: Request,
        agent_files: &[&str],
    ) -> Result<(Worktree, Request), Error> {
        if request.resumes().is_some() {
            refuse_keeping(&request)?;
        }
        let cancel = request.cancellation();
        let preparing = async {
            let checkout = Checkout::find(request.workspace().path()).await?;
            // Checked before the agent starts, so that a failure wastes no run.
            self.patches()?;
            Ok::<_, Error>((checkout, self.collect_abandoned().await))
        };
        let (checkout, collected) =
            cancel.run_until_cancelled(preparing).await.ok_or(Cause::Cancelled)??;
        let mut worktree = Worktree::create(
            self,
            checkout,
            agent_files,
            request.needs(Capability::Resume),
            cancel,
        )
        .await?;
        worktree.warnings.extend(collected);
        let request = worktree.take_in(request);
        Ok((worktree, request))
    }

    /// Whether `workspace` is in a checkout that can be copied. This makes nothing.
    ///
    /// # Errors
    ///
    /// If it is in no git checkout, or git cannot be run.
    pub async fn can_copy(workspace: &Workspace) -> Result<(), Error> {
        Checkout::find(workspace.path()).await.map(drop)
    }

    /// The edits of that [id](Changes::id), from this process or an earlier one.
    ///
    /// # Errors
    ///
    /// If there are none, or they were saved by a later version.
    pub fn open(&self, id: &str) -> Result<Changes, Error> {
        if id.is_empty()
            || !id.chars().all(|c| c.is_ascii_alphanumeric())
            || !self.edits(id).exists()
        {
            return Err(Cause::NoSuchEdits(id.to_owned()).into());
        }
        Ok(Changes::reopened(self.clone(), id.to_owned(), Saved::open(self.edits(id))?))
    }

    /// The ids of all the edits that it holds, in no order.
    pub fn ids(&self) -> Vec<String> {
        let ids = files::names(&self.0.join("edits")).filter_map(|name| name.into_string().ok());
        ids.filter(|id| !id.starts_with('.')).collect()
    }

    /// Completes or reverts any apply that was cut short in or around `workspace`, and says what
    /// it did. With none, this only lists one empty folder. Copies and applies do it by themselves.
    ///
    /// # Errors
    ///
    /// If such an apply can be neither completed nor reverted.
    pub async fn recover(
        &self,
        workspace: &Workspace,
        cancel: &CancellationToken,
    ) -> Result<Vec<String>, Error> {
        let mut notes = Vec::new();
        for journal in files::entries(&self.0.join("journals")) {
            // One that cannot be read is being written, or is told of by the next copy or apply.
            let Ok(checkout) = apply::checkout_of(&journal) else { continue };
            if workspace.path().starts_with(&checkout) || checkout.starts_with(workspace) {
                notes.extend(self.guard(&checkout).lock(Sharing::Shared, cancel).await?.1);
            }
        }
        Ok(notes)
    }

    /// Its directory.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The bytes of all its copies, edits and patches. This looks at every file.
    pub fn size(&self) -> u64 {
        ["edits", "patches", "worktrees"].iter().map(|name| files::size(&self.0.join(name))).sum()
    }

    /// A folder for one copy.
    pub(crate) async fn folder(&self, cancel: &CancellationToken) -> Result<Folder, Error> {
        let folder = Folder::new_in(&self.copies(), cancel).await?;
        // Some people keep their whole home in git.
        for parent in [self.copies(), self.0.join("edits")] {
            let ignore = parent.join(".gitignore");
            if !ignore.exists() {
                files::make_private_folder(&parent)?;
                fs::write(&ignore, "*\n").at(&ignore)?;
            }
        }
        Ok(folder)
    }

    /// Takes the checkout's lock, so that no copy sees half an apply and no two applies run at
    /// once.
    pub(crate) fn guard(&self, checkout: &Path) -> Guard {
        let name = lock::name_of(checkout);
        let lock = self.copies().join(format!("{name}.lock"));
        Guard { lock, slot: Slot(self.0.join("journals").join(name)) }
    }

    /// The folder of the patches, which is made if it is missing.
    pub(crate) fn patches(&self) -> Result<PathBuf, Error> {
        let patches = self.0.join("patches");
        files::make_private_folder(&patches)?;
        Ok(patches)
    }

    pub(crate) fn patch(&self, id: &str) -> PathBuf {
        self.0.join("patches").join(format!("run-{id}.patch"))
    }

    pub(crate) fn edits(&self, id: &str) -> PathBuf {
        self.0.join("edits").join(id)
    }

    pub(crate) fn copies(&self) -> PathBuf {
        self.0.join("worktrees")
    }
}

fn refuse_keeping(request: &Request) -> Result<(), RequestError> {
    if request.needs(Capability::Resume) {
        return Err(RequestError::Invalid("a run in a worktree cannot be kept or resumed"));
    }
    Ok(())
}
