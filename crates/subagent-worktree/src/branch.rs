//! Committing a run's edits on a new branch, without the checkout or its index.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bstr::ByteSlice;
use subagent_core::listing;

use crate::apply::{self, Merging, Preview};
use crate::error::{At, Cause, Error};
use crate::git::{self, Answer, Git};
use crate::saved::{Edit, Manifest, Name};
use crate::stage::layer::{self, Surface};
use crate::{Changes, files};

/// What [`Changes::commit`] has made.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Commit {
    /// Its id.
    pub id: String,
    /// The uncommitted files that the agent or the check saw, and that it lacks.
    pub lacks: Vec<PathBuf>,
}

impl Changes {
    /// Commits the edits of the whole conversation on the new `branch`, after the commit that this run
    /// began on. The user's uncommitted work stays out. No hook runs, and they do not count as applied.
    ///
    /// # Errors
    ///
    /// If the branch exists or cannot be named so; of the kind [`Conflict`](crate::ErrorKind::Conflict)
    /// if the edits cannot be parted from uncommitted work.
    pub async fn commit(&self, branch: &str, message: &str) -> Result<Commit, Error> {
        let (saved, name) = (self.saved(), format!("refs/heads/{branch}"));
        let git = |command| Git::in_checkout(self.checkout(), command);
        let refuse = |reason| Err(Cause::NoBranch(branch.to_owned(), reason).into());
        let says_yes =
            async |git: Git| Ok::<_, Error>(matches!(git.attempt().await?, Answer::Yes(_)));
        if branch.starts_with('-')
            || branch == "HEAD"
            || !says_yes(git("check-ref-format").args([&name])).await?
        {
            return refuse("git takes no such name");
        } else if says_yes(git("show-ref").args(["--verify", "--quiet", &name])).await? {
            return refuse("it exists already");
        }
        let Some(head) = &saved.manifest.head else {
            return refuse("an earlier version made these edits, and did not note their commit");
        };
        if head.branch.as_deref() == Some(Path::new(&name)) {
            return refuse("the run began on it");
        }
        apply::refuse_markers(saved, None)?;
        let Manifest { entangled, uncommitted, .. } = &saved.manifest;
        let mut mixed = entangled.iter().filter(|path| uncommitted.contains_key(*path)).peekable();
        if mixed.peek().is_some() {
            return Err(inseparable(mixed.cloned()));
        }

        let scratch = tempfile::tempdir_in(&saved.folder).at(&saved.folder)?;
        let tree = self.tree_on(head.commit.as_deref(), scratch.path()).await?;
        if let Some(parent) = &head.commit
            && tree == git("rev-parse").args([format!("{parent}^{{tree}}")]).line().await?
        {
            return refuse("these edits change nothing in the commit that they began on");
        }
        let lacks = self.uncommitted(head.commit.as_deref(), &tree).await?;
        let parent = head.commit.iter().flat_map(|parent| ["-p", parent]);
        let committing = git("commit-tree").with_the_users_identity().args([&tree]).args(parent);
        let id = committing.input(format!("{}\n", message.trim()).into()).line().await?;
        // The empty value makes it fail if the branch has been made meanwhile.
        git("update-ref").with_the_users_identity().args([&name, &id, ""]).run().await?;
        Ok(Commit { id, lacks })
    }

    /// The tree of `parent` with the edits. Their files pass through `scratch`, and so through the
    /// user's filters.
    async fn tree_on(&self, parent: Option<&str>, scratch: &Path) -> Result<String, Error> {
        let root = scratch.join("files");
        files::make_private_folder(&root)?;
        let repository =
            Git::in_checkout(self.checkout(), "rev-parse").args(["--absolute-git-dir"]);
        let repository = git::path(repository.run().await?.trim_ascii_end());
        let git = |command| {
            // The user's setting is about the checkout's disk, and would drop an agent's `chmod`.
            let settings: &[&str] = if cfg!(unix) { &["core.fileMode=true"] } else { &[] };
            let git = Git::in_checkout_with(&root, settings, command).env("GIT_DIR", &repository);
            git.env("GIT_WORK_TREE", &root).env("GIT_INDEX_FILE", scratch.join("index"))
        };
        git("read-tree").args(["--no-sparse-checkout", parent.unwrap_or("--empty")]).run().await?;

        let Manifest { edits: own, .. } = &self.saved().manifest;
        let (edits, renames) = self.saved().manifest.shown();
        let is_wanted = |path: &PathBuf| {
            edits.contains_key(&**path)
                || files::folders_above(path).any(|it| edits.contains_key(it))
        };
        let above: BTreeSet<_> = edits.keys().flat_map(|path| files::folders_above(path)).collect();
        let tracked = git("ls-files").args(["-z"]).run().await?;
        let wanted: Vec<_> =
            git::paths(&tracked).filter(|it| is_wanted(it) || above.contains(&**it)).collect();
        git("checkout-index").args(["-z", "--stdin"]).input(git::terminated(&wanted)).run().await?;

        let mut whole = self.saved().for_files_in(&root);
        whole.manifest.edits = edits.clone();
        whole.manifest.renames = renames.clone();
        whole.manifest.carried.clear();
        // The user may have committed the earlier runs' edits before this one began.
        for (path, Edit { before, .. }) in own {
            let committed = self.saved().manifest.hash.id_at(&root.join(path));
            if let Some(edit) = whole.manifest.edits.get_mut(path)
                && committed.is_some()
                && committed.as_ref() == before.as_ref().map(|blob| &blob.id)
            {
                edit.before.clone_from(before);
            }
        }
        let writes = match apply::preview_some(&whole.into(), None, Merging::ThreeWays).await? {
            Preview::Fits(writes) => writes,
            Preview::Conflicts(conflicts) => {
                return Err(inseparable(conflicts.into_iter().map(|(path, _)| path)));
            }
        };
        layer::write(&writes, &self.saved().blobs(), &root, Surface::Tree(&root), Duration::ZERO)?;
        let (leaves, others): (Vec<_>, Vec<_>) = writes
            .keys()
            .map(|path| path.to_path_buf())
            .partition(|it| crate::collect::is_leaf(&root, it));
        for (flag, paths) in [("--force-remove", others), ("--add", leaves)] {
            let update = git("update-index").args([flag, "-z", "--stdin"]);
            update.input(git::terminated(&paths)).run().await?;
        }
        git("write-tree").line().await
    }

    /// The files that were not as in `parent` when the run began, or are not now if it was checked, and
    /// that `tree` does not have as the checkout does.
    async fn uncommitted(&self, parent: Option<&str>, tree: &str) -> Result<Vec<PathBuf>, Error> {
        let (saved, git) = (self.saved(), |command| Git::in_checkout(self.checkout(), command));
        let others = git("ls-files").args(["-z", "--others", "--exclude-standard"]).run().await?;
        let differing = async |base: &str| {
            // Unlike `diff`, this never writes the index. It lists a file that was only touched too.
            let listing =
                git("diff-index").args(["-z", "--numstat", "--no-renames", base]).run().await?;
            let paths =
                git::fields(&listing).filter_map(|entry| entry.splitn(3, |&it| it == b'\t').nth(2));
            Ok::<BTreeSet<_>, Error>(paths.map(git::path).chain(git::paths(&others)).collect())
        };
        let mut dirty = differing(parent.unwrap_or(tree)).await?;
        dirty.extend(self.changed_behind_gits_back().await?);
        // A file that is unchanged and clean today differed only by a filter or its line ends.
        let seen = saved.manifest.uncommitted.iter().filter(|(path, id)| {
            dirty.contains(&***path)
                || saved.manifest.hash.id_at(&self.checkout().join(path)).as_ref() != Some(id)
        });
        let mut lacks: BTreeSet<_> = seen.map(|(path, _)| path.to_path_buf()).collect();
        let was_checked = self.latest_verdict().is_some();
        if was_checked {
            lacks.extend(dirty);
        }
        // In an edited file, the commit has all unless the user had work of their own there.
        let committed = git("ls-tree").args(["-r", "-z", tree]).run().await?;
        let committed = git::entries(&committed, 2);
        let (edits, renames) = saved.manifest.shown();
        lacks.retain(|path| {
            let moved_to = renames.iter().find(|(_, from)| ***from == **path).map(|(to, _)| &**to);
            let place = moved_to.unwrap_or(path);
            edits.get(place).is_none_or(|edit| {
                let had_work = saved.manifest.uncommitted.contains_key(&**path);
                (had_work && committed.get(place) != edit.after.as_ref())
                    || (was_checked && self.has_changed_since_the_start(path))
            })
        });
        Ok(lacks.into_iter().collect())
    }

    /// The changed files that git is told not to look at, by `skip-worktree` or `assume-unchanged`.
    async fn changed_behind_gits_back(&self) -> Result<Vec<PathBuf>, Error> {
        let listing = Git::in_checkout(self.checkout(), "ls-files").args(["-z", "-v", "--stage"]);
        let mut changed = Vec::new();
        // An entry is like `S 100644 ID 0\tPATH`, and begins with `H` if git does look.
        for entry in git::fields(&listing.run().await?).filter(|entry| !entry.starts_with(b"H")) {
            let Some((facts, path)) = entry.split_once_str("\t") else { continue };
            let path = git::path(path);
            let on_disk = self.saved().manifest.hash.id_at(&self.checkout().join(&path));
            if on_disk.is_some_and(|id| !facts.contains_str(id)) {
                changed.push(path);
            }
        }
        Ok(changed)
    }

    /// Whether the checkout has a version of the edited `path` that the run neither began from nor made.
    fn has_changed_since_the_start(&self, path: &Path) -> bool {
        let manifest = &self.saved().manifest;
        let edits = manifest.edits.get(path).into_iter().chain(manifest.shown().0.get(path));
        let mut known = (edits.flat_map(|edit| [&edit.before, &edit.after]))
            .chain(manifest.carried.get(path).map(|carried| &carried.start));
        let now = manifest.hash.id_at(&self.checkout().join(path));
        !known.any(|version| version.as_ref().map(|blob| &blob.id) == now.as_ref())
    }
}

fn inseparable(paths: impl Iterator<Item = Name>) -> Error {
    let paths = paths.map(|path| path.to_path_buf());
    Cause::Inseparable(listing::quoted(paths, apply::LISTED_CONFLICTS, "\n")).into()
}
