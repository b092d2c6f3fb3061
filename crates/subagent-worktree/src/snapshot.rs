//! Recording files in the index of our own repository.

use std::fs;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use tokio::task::spawn_blocking;

use crate::checkout::Checkout;
use crate::copy;
use crate::error::{At, Error};
use crate::git::{self, Git, OwnRepository};

const BATCHES: usize = 8;
const MIN_BATCH: usize = 400;

/// What the user saw when the copy was made.
#[derive(Debug)]
pub(crate) struct Snapshot {
    repository: OwnRepository,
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
        let tree = snapshot.git(copy, "write-tree").run().await?;
        snapshot.tree = tree.trim_ascii().as_bstr().to_string();
        Ok(snapshot)
    }

    /// Records the files of `copy`, for [`diff`](Self::diff) to compare.
    pub(crate) async fn record_edits(&self, copy: &Path) -> Result<(), Error> {
        // A repository that the agent made would hide its files, and the copy is ours to change.
        loop {
            let mut made = self.record(copy).await?;
            made.retain(|path| !self.left_out.contains(path));
            if made.is_empty() {
                break;
            }
            for path in made {
                crate::folder::remove(&copy.join(path).join(".git"))?;
            }
        }
        // The agent's index is read as data; none of its repository's settings are.
        let forced = self.git(copy, "ls-files").env("GIT_INDEX_FILE", copy.join(".git/index"));
        let forced = forced.args(["-z", "--cached", "--ignored", "--exclude-standard"]).run().await;
        let adding = async {
            let forced = forced?;
            let present = git::fields(&forced).filter(|path| copy.join(git::path(path)).is_file());
            self.add(copy, git::terminated(present)).await
        };
        if let Err(error) = adding.await {
            tracing::warn!(%error, "ignored files that the agent added to git are not in the patch");
        }
        Ok(())
    }

    pub(crate) fn diff(&self, copy: &Path) -> Git {
        let diff = self.git(copy, "diff-index");
        diff.args(["--cached", "--find-renames", "--ignore-submodules", &self.tree])
    }

    /// Brings the index up to date with `files`, and gives the nested repositories, which it skips.
    async fn record(&self, files: &Path) -> Result<Vec<PathBuf>, Error> {
        self.git(files, "add").args(["--update"]).run().await?;
        let new = self.git(files, "ls-files").args(["-z", "--others", "--exclude-standard"]);
        let new = new.run().await?;
        let (nested, new): (Vec<_>, Vec<_>) =
            git::fields(&new).partition(|path| path.ends_with(b"/"));
        self.add(files, git::terminated(new)).await?;
        Ok(nested.into_iter().map(git::path).collect())
    }

    async fn add(&self, files: &Path, paths: Vec<u8>) -> Result<(), Error> {
        if !paths.is_empty() {
            let add = self.git(files, "update-index");
            add.args(["--add", "--remove", "--replace", "-z", "--stdin"])
                .input(paths)
                .run()
                .await?;
        }
        Ok(())
    }

    fn git(&self, files: &Path, name: &'static str) -> Git {
        let git = self.repository.git(files, name);
        let Some(excludes) = &self.excludes else { return git };
        git.env("GIT_CONFIG_COUNT", "1")
            .env("GIT_CONFIG_KEY_0", "core.excludesFile")
            .env("GIT_CONFIG_VALUE_0", excludes)
    }
}
