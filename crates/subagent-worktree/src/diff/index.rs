//! Indexes of our own for the user's repository, since `git diff` and `git status` rewrite theirs.

use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::checkout::Checkout;
use crate::copy::transfer;
use crate::error::{At, Error};
use crate::files::is_absence;
use crate::git::{Git, LARGE_FILE_BYTES};

/// A temporary index, with which git reads the attributes of the change's base.
pub(super) struct Index {
    folder: TempDir,
    pub(super) root: PathBuf,
    base: String,
}

impl Index {
    /// A copy of the user's index.
    pub(super) fn of(checkout: &Checkout, base: &str) -> Result<Self, Error> {
        let (index, theirs) = (Self::empty(checkout, base)?, users_index(checkout));
        match transfer::tree(&theirs, &index.path()) {
            Err(error) if !is_absence(&error) => Err(error).at(&theirs),
            _ => Ok(index),
        }
    }

    /// An index with the files of `commit`.
    pub(super) async fn of_commit(
        checkout: &Checkout,
        base: &str,
        commit: &str,
    ) -> Result<Self, Error> {
        let index = Self::empty(checkout, base)?;
        index.git("read-tree").args([commit]).run().await?;
        Ok(index)
    }

    fn empty(checkout: &Checkout, base: &str) -> Result<Self, Error> {
        let folder = tempfile::tempdir().at(&std::env::temp_dir())?;
        Ok(Self { folder, root: checkout.root.clone(), base: base.to_owned() })
    }

    fn path(&self) -> PathBuf {
        self.folder.path().join("index")
    }

    /// Has git take `files` for tracked. Their id matches no content, so it reads each from the disk.
    pub(super) async fn track(&self, files: &[PathBuf]) -> Result<(), Error> {
        let facts = format!("100644 {}\t", "1".repeat(self.base.len()));
        let entry = |file: &PathBuf| {
            [facts.as_bytes(), file.as_os_str().as_encoded_bytes(), b"\0"].concat()
        };
        let update = self.git("update-index").args(["--add", "--replace", "-z", "--index-info"]);
        update.input(files.iter().flat_map(entry).collect()).run().await.map(drop)
    }

    pub(super) fn git(&self, name: &'static str) -> Git {
        self.git_in(&self.root, name)
    }

    pub(super) fn git_in(&self, folder: &Path, name: &'static str) -> Git {
        let large = format!("core.bigFileThreshold={LARGE_FILE_BYTES}");
        let settings = [
            &*large,
            "core.quotePath=false",
            "core.splitIndex=false",
            // With a sparse index, git shows no patch of a file outside the cone.
            "index.sparse=false",
            // With that cache, git warns only once of a folder that it cannot read.
            "core.untrackedCache=false",
            // With that, git would trust the made-up ids of the files that we have it track.
            "core.ignoreStat=false",
            "diff.autoRefreshIndex=true",
            // No flag of ours reaches the status of a submodule.
            "status.showUntrackedFiles=normal",
        ];
        Git::in_checkout_with(folder, &settings, name)
            .env("GIT_INDEX_FILE", self.path())
            .env("GIT_ATTR_SOURCE", &self.base)
            // A submodule's index is not ours to refresh either.
            .env("GIT_OPTIONAL_LOCKS", "0")
    }
}

/// The index that the user's git would commit now. During `git commit -a` that is a temporary one,
/// which git names to its hooks. One that is named for another repository does not count.
fn users_index(checkout: &Checkout) -> PathBuf {
    let usual = checkout.git_dir.join("index");
    let Some(named) = std::env::var_os("GIT_INDEX_FILE") else { return usual };
    let named = checkout.root.join(named);
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let folder = real(&named.with_file_name(""));
    let is_ours = if folder.join("HEAD").exists() {
        folder == real(&checkout.git_dir)
    } else {
        real(Path::new(".")).starts_with(real(&checkout.root))
    };
    if is_ours && named.is_file() { named } else { usual }
}
