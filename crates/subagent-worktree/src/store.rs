//! Where copies and patches are kept.

use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use subagent_core::lifecycle::run_to_end;
use subagent_core::{CancellationToken, Capability, Provider, Request, RequestError, RunResult};

use crate::checkout::Checkout;
use crate::error::{At, Cause, Error};
use crate::folder::{self, Folder};
use crate::{Changes, Worktree};

/// A directory for copies and patches. Any number of processes can share one.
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

    /// One whole delegation in a copy, which is gone when this returns or is dropped.
    ///
    /// # Errors
    ///
    /// If the request is refused, or is cancelled before the copy is made, or that fails.
    pub async fn run(&self, provider: &dyn Provider, request: Request) -> Result<Outcome, Error> {
        provider.check(&request)?;
        let (worktree, request) = self.isolate(request).await?;
        let ended = run_to_end(provider, request, &mut ()).await?;
        let read_only = ended.ready.is_some_and(|ready| ready.read_only);
        Ok(Outcome { result: ended.result, changes: worktree.finish().await, read_only })
    }

    /// Copies the checkout that the request's workspace is in, and moves the request to the same
    /// folder of the copy. Copies that killed hosts have left are removed on the way.
    ///
    /// # Errors
    ///
    /// If the request keeps or resumes a conversation, whose workspace would be gone; if the
    /// workspace is in no git checkout; or if copying fails or is cancelled.
    pub async fn isolate(&self, request: Request) -> Result<(Worktree, Request), Error> {
        if request.needs(Capability::Resume) {
            return Err(
                RequestError::Invalid("a run in a worktree cannot be kept or resumed").into()
            );
        }
        let checkout = Checkout::find(request.workspace().path()).await?;
        // Found out now, this costs no run.
        self.patches()?;
        let abandoned = Folder::abandoned_in(&self.copies());
        folder::in_background(|| drop(abandoned)).await;
        let worktree = Worktree::create(self, checkout, request.cancellation()).await?;
        let request = request.with_workspace(worktree.workspace().clone());
        Ok((worktree, request))
    }

    /// A folder for one copy.
    pub(crate) async fn folder(&self, cancel: &CancellationToken) -> Result<Folder, Error> {
        let folder = Folder::new_in(&self.copies(), cancel).await?;
        // Some people keep their whole home in git.
        let ignore = self.copies().join(".gitignore");
        if !ignore.exists() {
            fs::write(&ignore, "*\n").at(&ignore)?;
        }
        Ok(folder)
    }

    /// The lock file that keeps a copy from seeing half an apply, and two applies from meeting.
    pub(crate) fn lock_of(&self, checkout: &Checkout) -> PathBuf {
        let digest = BuildHasherDefault::<DefaultHasher>::new().hash_one(&checkout.root);
        self.copies().join(format!("checkout-{digest:016x}.lock"))
    }

    /// The folder for what is left to the user: patches, and files that could not be put back.
    pub(crate) fn patches(&self) -> Result<PathBuf, Error> {
        let patches = self.0.join("patches");
        fs::create_dir_all(&patches).at(&patches)?;
        Ok(patches)
    }

    fn copies(&self) -> PathBuf {
        self.0.join("worktrees")
    }
}
