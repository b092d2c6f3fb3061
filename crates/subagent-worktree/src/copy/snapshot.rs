//! A copy, and the repository of our own that knows how it began.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use subagent_core::Origin;

use super::python;
use crate::error::Error;
use crate::folder;
use crate::git::{self, Git};
use crate::saved::{Blob, Carried, Edits, HashKind, Head, Name, Paths};

/// All that is needed to collect a copy's edits, also by another process.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Snapshot {
    /// The root of the user's checkout, and the way from there to the workspace.
    pub(crate) checkout: Name,
    pub(crate) prefix: Name,
    /// The root of the copy.
    pub(crate) root: Name,
    pub(crate) git_dir: Name,
    pub(crate) hash: HashKind,
    /// The tree of the files as they were copied.
    pub(crate) tree: String,
    /// The user's own file of rules for ignoring, if that is not in its usual place.
    pub(crate) excludes: Option<Name>,
    /// The submodules and nested repositories. No edit in them is applied.
    pub(crate) foreign: Vec<Name>,
    /// The ignored files and folders that came along. They never come back as edits.
    pub(crate) included: Vec<Name>,
    /// What the agent made in earlier runs beside its sources, and was moved into this copy.
    #[serde(default)]
    pub(crate) inherited: Vec<Name>,
    /// The repository's first checkout, if the user's is a linked worktree of that.
    pub(crate) main_checkout: Option<Name>,
    /// Whether the copy stays for another run.
    pub(crate) kept: bool,
    /// The ids of the edits of the earlier runs in it, the first one first.
    pub(crate) earlier: Vec<String>,
    /// Whether it is made anew for each run. An earlier version went on from the first run's start.
    #[serde(default)]
    pub(crate) is_renewed: bool,
    /// Where the checkout stood.
    #[serde(default)]
    pub(crate) head: Option<Head>,
    /// The folder of its repository's objects.
    #[serde(default)]
    pub(crate) objects: Name,
    /// The names of the agent's own settings and instructions.
    #[serde(default)]
    pub(crate) agent_files: Vec<String>,
    /// The ignored files and folders that a set-up made, and whether it has changed sources too.
    #[serde(default)]
    pub(crate) prepared: Vec<Name>,
    #[serde(default)]
    pub(crate) has_prepared_sources: bool,
    /// The tree as it was before a set-up changed sources.
    #[serde(default)]
    pub(crate) unprepared_tree: Option<String>,
    /// The paths into which the earlier runs' edits were merged.
    #[serde(default)]
    pub(crate) carried: BTreeMap<Name, Carried>,
    /// Those of their edits that the checkout had: from the files without them, to those as copied.
    #[serde(default)]
    pub(crate) span: Edits,
    /// Those paths of `span` in which the user has changed the agent's own lines.
    #[serde(default)]
    pub(crate) entangled: Paths,
}

impl Snapshot {
    /// The id for the edits of the latest run in the copy of that id.
    pub(crate) fn edits_id(&self, copy: &str) -> String {
        match self.earlier.len() {
            0 => copy.to_owned(),
            earlier => format!("{copy}{}", earlier + 1),
        }
    }

    /// The copy as a provider is told of it. `folder` is the one that it was made in.
    pub(crate) fn origin(&self, folder: &Path) -> Origin {
        let mut origin = Origin::new(&*self.checkout, &*self.root);
        origin.main_checkout = self.main_checkout.as_deref().map(Into::into);
        origin.python_path = Some(folder.join(python::HOOK)).filter(|hook| hook.is_dir());
        origin
    }

    /// git in our own repository, on the files of the copy.
    pub(crate) fn git(&self, name: &'static str) -> Git {
        self.git_in(&self.root, name)
    }

    /// The same on the files in another `folder`.
    pub(crate) fn git_in(&self, folder: &Path, name: &'static str) -> Git {
        let git = Git::unconfigured(folder, name)
            .env("GIT_DIR", &*self.git_dir)
            .env("GIT_WORK_TREE", folder);
        let Some(excludes) = &self.excludes else { return git };
        git.env("GIT_CONFIG_COUNT", "1")
            .env("GIT_CONFIG_KEY_0", "core.excludesFile")
            .env("GIT_CONFIG_VALUE_0", &**excludes)
    }

    /// The file that holds this. It is written just before an agent begins.
    pub(crate) fn description(&self) -> PathBuf {
        self.git_dir.with_file_name(folder::DESCRIPTION)
    }

    /// What our index has.
    pub(crate) async fn files(&self) -> Result<BTreeMap<Name, Blob>, Error> {
        Ok(git::entries(&self.git("ls-files").args(["-z", "--stage"]).run().await?, 1))
    }

    /// Whether `path` is in the copy as it is in the checkout.
    pub(crate) fn is_as_included(&self, path: &Path) -> bool {
        let [ours, theirs] = [&self.root, &self.checkout].map(|root| root.join(path));
        let size = |file: &Path| file.symlink_metadata().ok().map(|found| found.len());
        let id = |file: &Path| self.hash.id_at(file);
        // A link into the checkout was pointed at the copy.
        (ours.is_symlink() && theirs.is_symlink())
            || (size(&ours) == size(&theirs) && id(&ours) == id(&theirs))
    }

    /// Puts files and symlinks into our index.
    pub(crate) async fn add(&self, files: &[PathBuf]) -> Result<(), Error> {
        self.update_index(&["--add", "--remove", "--replace"], files).await
    }

    /// Takes paths out of our index, whatever is there on the disk.
    pub(crate) async fn forget(&self, paths: &[PathBuf]) -> Result<(), Error> {
        self.update_index(&["--force-remove"], paths).await
    }

    /// Those of `paths` that our index does not have.
    pub(crate) async fn new_among(
        &self,
        mut paths: BTreeSet<PathBuf>,
    ) -> Result<BTreeSet<PathBuf>, Error> {
        if !paths.is_empty() {
            for recorded in git::paths(&self.git("ls-files").args(["-z"]).run().await?) {
                paths.remove(&recorded);
            }
        }
        Ok(paths)
    }

    async fn update_index(&self, flags: &[&str], paths: &[PathBuf]) -> Result<(), Error> {
        if !paths.is_empty() {
            let update = self.git("update-index").args(flags).args(["-z", "--stdin"]);
            update.input(git::terminated(paths)).run().await?;
        }
        Ok(())
    }

    pub(crate) fn is_foreign(&self, path: &Path) -> bool {
        self.foreign.iter().any(|folder| path.starts_with(folder))
    }
}
