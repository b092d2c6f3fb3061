//! Bringing a run's edits into the checkout.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::ByteSlice;
use subagent_core::CancellationToken;

use crate::checkout::Checkout;
use crate::error::{At, Cause, Error};
use crate::folder::{self, Folder};
use crate::git::OwnRepository;
use crate::undo::Undo;
use crate::{ChangeKind, FileChange, Store, index};

/// What is left of a copy: its patch, and the repository with the files that the patch began from.
#[derive(Debug)]
pub(crate) struct Edits {
    pub(crate) store: Store,
    pub(crate) checkout: Checkout,
    pub(crate) repository: OwnRepository,
    pub(crate) files: Vec<FileChange>,
    pub(crate) folder: Folder,
}

impl Edits {
    pub(crate) fn patch_in(folder: &Folder) -> PathBuf {
        folder.path.join("patch")
    }

    /// `kept` is where the user finds the patch after a conflict.
    pub(crate) async fn apply(
        self: Arc<Self>,
        kept: PathBuf,
        cancel: &CancellationToken,
    ) -> Result<(), Error> {
        let alone =
            folder::lock(&self.store.lock_of(&self.checkout), File::try_lock, cancel).await?;
        let applying = tokio::spawn(async move {
            let _alone = alone;
            let scratch = tempfile::tempdir_in(&self.folder.path).at(&self.folder.path)?;
            let conflict = |words| Cause::Conflict { patch: kept.clone(), words };
            let patch = self.merge(scratch.path()).await?.map_err(conflict)?;
            Ok(self.write(&patch).await?.map_err(conflict)?)
        });
        applying.await.unwrap_or_else(|_| Err(Cause::Git("apply was cut short".to_owned()).into()))
    }

    /// A patch from the checkout's files as they are now, or git's words on a conflict.
    ///
    /// Given a file that has changed, a plain `git apply` takes any place where a hunk's few lines of
    /// context fit, which can be the wrong one.
    async fn merge(&self, scratch: &Path) -> Result<Result<PathBuf, String>, Error> {
        let root = &self.checkout.root;
        // A three-way apply would replace such a file without a word.
        if let Some((_, to)) = self.renames().find(|&(_, to)| index::is_recordable(root, to)) {
            return Ok(Err(format!("{to:?} is there already")));
        }
        let git =
            |name| self.repository.git(root, name).env("GIT_INDEX_FILE", scratch.join("index"));
        let paths = self.touched().map(|path| path.as_os_str().as_encoded_bytes());
        index::record(|| git("update-index"), root, paths.collect()).await?;
        let now = git("write-tree").run().await?.trim_ascii().as_bstr().to_string();

        let merging = git("apply").args(["--cached", "--3way", "--whitespace=nowarn"]);
        if let Err(words) = merging.args([Self::patch_in(&self.folder)]).attempt().await? {
            let trouble = words.lines().filter(|line| !is_chatter(line));
            return Ok(Err(trouble.collect::<Vec<_>>().join("\n")));
        }
        let patch = scratch.join("patch");
        git("diff-index").args(["--cached", &now]).patch_to(&patch).await?;
        Ok(Ok(patch))
    }

    /// Applies a patch that was made from the checkout's files, or gives git's words on a conflict.
    async fn write(&self, patch: &Path) -> Result<Result<(), String>, Error> {
        // The same edits were made meanwhile.
        if patch.metadata().at(patch)?.len() == 0 {
            return Ok(Ok(()));
        }
        let root = &self.checkout.root;
        let apply =
            || self.repository.git(root, "apply").args(["--whitespace=nowarn"]).args([patch]);
        if let Err(words) = apply().args(["--check"]).attempt().await? {
            return Ok(Err(words));
        }

        // The check passes a file that stands where a folder is needed, and knows nothing of full
        // disks or permissions. git then stops halfway.
        let undo = Undo::prepare(root, self.touched(), &self.store.patches()?)?;
        let failure = match apply().unstoppable().attempt().await {
            Ok(Ok(_)) => {
                undo.keep_permissions(self.renames());
                return Ok(Ok(()));
            }
            failure => failure,
        };
        undo.restore()?;
        match failure?.map(drop) {
            Err(words) if !self.touched().any(|path| is_blocked(&root.join(path))) => {
                Err(Cause::Git(format!("apply failed, and was undone: {words}")).into())
            }
            conflict => Ok(conflict),
        }
    }

    fn touched(&self) -> impl Iterator<Item = &Path> {
        let paths = self.files.iter().map(|file| &*file.path);
        paths.chain(self.renames().map(|(from, _)| from))
    }

    fn renames(&self) -> impl Iterator<Item = (&Path, &Path)> {
        self.files.iter().filter_map(|file| match &file.kind {
            ChangeKind::Renamed { from } => Some((&**from, &*file.path)),
            _ => None,
        })
    }
}

/// git also reports each file that went well, which would contradict "nothing was applied".
fn is_chatter(line: &str) -> bool {
    ["Applied patch", "Falling back", "Performing"].iter().any(|start| line.starts_with(start))
}

/// Whether a folder stands where a file is needed, or a file where a folder is.
fn is_blocked(path: &Path) -> bool {
    match path.symlink_metadata() {
        Ok(found) => found.is_dir(),
        Err(error) => error.kind() == io::ErrorKind::NotADirectory,
    }
}
