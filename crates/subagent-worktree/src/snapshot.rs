//! Recording files in the index of our own repository.

use std::fs;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use subagent_core::CancellationToken;
use tokio::task::spawn_blocking;

use crate::checkout::Checkout;
use crate::error::{At, Cause, Error};
use crate::git::{self, Git, OwnRepository};
use crate::{copy, index};

const BATCHES: usize = 8;
const MIN_BATCH: usize = 400;

/// What the user saw when the copy was made.
#[derive(Debug)]
pub(crate) struct Snapshot {
    pub(crate) repository: OwnRepository,
    tree: String,
    /// The user's own file of rules for ignoring, if that is not in its usual place.
    excludes: Option<PathBuf>,
    /// The submodules and nested repositories.
    left_out: Vec<PathBuf>,
}

impl Snapshot {
    /// Copies the checkout's files to `copy`, and records them there.
    pub(crate) async fn take(
        checkout: &Checkout,
        git_dir: PathBuf,
        copy: &Path,
        cancel: &CancellationToken,
    ) -> Result<Self, Error> {
        let listing = ["-z", "--cached", "--others", "--exclude-standard", "--deduplicate"];
        let (repository, listing, excludes) = tokio::try_join!(
            OwnRepository::create(git_dir, &checkout.object_format),
            checkout.git("ls-files").args(listing).run(),
            checkout.git("config").args(["--path", "-z", "core.excludesFile"]).attempt(),
        )?;
        checkout.lend_to(&repository.0)?;
        fs::create_dir_all(copy).at(copy)?;
        let excludes = excludes.ok().and_then(|value| git::fields(&value).next().map(git::path));
        let mut snapshot = Self { repository, tree: String::new(), excludes, left_out: Vec::new() };

        // git reads one batch while two threads copy the next.
        let paths: Vec<_> = git::fields(&listing).map(<[u8]>::to_vec).collect();
        let mut unread = Vec::new();
        for batch in paths.chunks(paths.len().div_ceil(BATCHES).max(MIN_BATCH)) {
            if cancel.is_cancelled() {
                return Err(Cause::Cancelled.into());
            }
            let (left, right) = batch.split_at(batch.len() / 2);
            let copying = async |half: &[Vec<u8>]| {
                let (from, to, half) = (checkout.root.clone(), copy.to_owned(), half.to_vec());
                let copied = spawn_blocking(move || copy::paths(&from, &to, &half)).await;
                copied.map_err(Into::into).at(copy)?
            };
            let (left, right, added) =
                tokio::join!(copying(left), copying(right), snapshot.add(copy, unread));
            let (left, right) = added.and(Ok((left?, right?)))?;
            snapshot.left_out.extend([left.folders, right.folders].concat());
            unread = [left.files, right.files].concat();
        }
        snapshot.add(copy, unread).await?;
        // The others are folders that have taken the place of a tracked file.
        let is_empty = |folder| fs::read_dir(folder).is_ok_and(|mut all| all.next().is_none());
        snapshot.left_out.retain(|folder| is_empty(copy.join(folder)));
        let tree = snapshot.git(copy, "write-tree").run().await?;
        snapshot.tree = tree.trim_ascii().as_bstr().to_string();
        Ok(snapshot)
    }

    /// Records the files of `copy` for [`diff`](Self::diff) to compare, and gives those that it
    /// could not record.
    pub(crate) async fn record_edits(&self, copy: &Path) -> Result<Vec<PathBuf>, Error> {
        // A repository that the agent made would hide its files, and the copy is ours to change.
        loop {
            // Twice, since a folder in the place of a file is looked into only once that is gone.
            for _ in 0..2 {
                self.record(copy, &self.unrecorded(copy).await?).await?;
            }
            let rest = self.unrecorded(copy).await?;
            let made = git::fields(&rest).filter(|path| path.ends_with(b"/")).map(git::path);
            let made: Vec<_> = made.filter(|path| !self.is_left_out(path)).collect();
            if made.is_empty() {
                self.record_forced(copy).await;
                return Ok(git::fields(&rest).map(git::path).collect());
            }
            for path in made {
                crate::folder::remove(&copy.join(path).join(".git"))?;
            }
        }
    }

    pub(crate) fn diff(&self, copy: &Path) -> Git {
        let diff = self.git(copy, "diff-index");
        diff.args(["--cached", "--find-renames", "--ignore-submodules", &self.tree])
    }

    /// What differs from the index. A nested repository is listed whole, and ends in a slash.
    async fn unrecorded(&self, copy: &Path) -> Result<Vec<u8>, Error> {
        let listing = ["-z", "--modified", "--others", "--exclude-standard", "--deduplicate"];
        self.git(copy, "ls-files").args(listing).run().await
    }

    async fn record(&self, copy: &Path, listing: &[u8]) -> Result<(), Error> {
        let paths = git::fields(listing).filter(|name| {
            let path = git::path(name);
            !(name.ends_with(b"/")
                || self.is_left_out(&path)
                || index::is_unreadable(&copy.join(path)))
        });
        index::record(|| self.git(copy, "update-index"), copy, paths.collect()).await
    }

    /// Records the ignored files that the agent added to git. Its index is read as data; none of
    /// its repository's settings are.
    async fn record_forced(&self, copy: &Path) {
        let forced = self.git(copy, "ls-files").env("GIT_INDEX_FILE", copy.join(".git/index"));
        let forced = forced.args(["-z", "--cached", "--ignored", "--exclude-standard"]);
        if let Err(error) = async { self.record(copy, &forced.run().await?).await }.await {
            tracing::warn!(%error, "ignored files that the agent added to git are not in the patch");
        }
    }

    fn is_left_out(&self, path: &Path) -> bool {
        self.left_out.iter().any(|folder| path.starts_with(folder))
    }

    async fn add(&self, copy: &Path, files: Vec<u8>) -> Result<(), Error> {
        index::add(self.git(copy, "update-index"), files).await
    }

    fn git(&self, files: &Path, name: &'static str) -> Git {
        let git = self.repository.git(files, name);
        let Some(excludes) = &self.excludes else { return git };
        git.env("GIT_CONFIG_COUNT", "1")
            .env("GIT_CONFIG_KEY_0", "core.excludesFile")
            .env("GIT_CONFIG_VALUE_0", excludes)
    }
}
