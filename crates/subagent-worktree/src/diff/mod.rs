//! A change that is already in a repository, such as one to review. Nothing here writes.

mod exempt;
mod index;
mod listing;
mod patch;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Component, Path, PathBuf};

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};
use subagent_core::{LeftOut, Omission, Workspace};

use self::exempt::Marks;
use self::index::Index;
use self::listing::{Comparison, Status};
use self::patch::Patch;
use crate::checkout::Checkout;
use crate::error::{Cause, Error};
use crate::git::{Answer, Git};

/// The most bytes of a file that is read.
const MAX_FILE_BYTES: u64 = 16 << 20;
/// Keeps git from running the programs that a repository's settings name for diffs.
const PLAIN: [&str; 4] = ["--no-ext-diff", "--no-textconv", "--no-color", "--no-relative"];
/// A repository's settings could hide that a submodule has moved.
const WITH_SUBMODULES: &str = "--ignore-submodules=dirty";
const ON_DISK: &str = "The files as they are now:";
const STAGED: &str = "The files as they are staged:";

/// Which change is meant.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Target {
    /// What is staged, unstaged or untracked.
    #[default]
    Uncommitted,
    /// What the tracked files have gained since `HEAD` parted from this revision.
    Base(String),
    /// What this commit has changed from its first parent.
    Commit(String),
    /// What is staged.
    Staged,
}

/// A [`Target`] that exists, and is not empty.
#[derive(Debug, Clone)]
pub struct Diff {
    root: PathBuf,
    from: String,
    to: State,
    text: String,
    left_out: Vec<LeftOut>,
}

/// What a change leads to.
#[derive(Debug, Clone)]
enum State {
    OnDisk,
    Staged,
    Commit(String),
}

impl Diff {
    /// Looks `target` up in the repository of `workspace`. It is `None` if nothing has changed.
    ///
    /// # Errors
    ///
    /// If there is no repository, or a revision is unknown or lacks the history that it needs.
    pub async fn find(workspace: &Workspace, target: &Target) -> Result<Option<Self>, Error> {
        Self::find_among(workspace, target, &[]).await
    }

    /// Like [`find`](Self::find), for only the files that `paths` name as they would for git. No path
    /// means all files.
    ///
    /// # Errors
    ///
    /// As for `find`, and if a path names no file.
    pub async fn find_among(
        workspace: &Workspace,
        target: &Target,
        paths: &[PathBuf],
    ) -> Result<Option<Self>, Error> {
        let checkout = Checkout::find(workspace.path()).await?;
        let mut diff = Self {
            root: checkout.root.clone(),
            from: String::new(),
            to: State::OnDisk,
            text: String::new(),
            left_out: Vec::new(),
        };
        (diff.from, diff.to) = diff.ends_of(target).await?;
        let (mut comparisons, mut hidden) = diff.compare(&checkout, target).await?;
        if !paths.is_empty() {
            let index = &comparisons[0].index;
            let must_be_tracked = matches!(target, Target::Base(_) | Target::Staged);
            let named =
                listing::named_files(index, &diff.from, workspace.path(), paths, must_be_tracked)
                    .await?;
            let may_be_named = |hidden: &Path| {
                let hidden = diff.root.join(hidden);
                paths.iter().any(|path| may_reach(&workspace.path().join(path), &hidden))
            };
            hidden.retain(|(path, _)| named.contains(path) || may_be_named(path));
            for comparison in &mut comparisons {
                comparison.entries.retain(|entry| entry.paths.iter().any(|it| named.contains(it)));
            }
        }
        if let [on_disk, _staged] = &comparisons[..]
            && on_disk.entries.is_empty()
        {
            diff.to = State::Staged;
        }

        let base = Index::of_commit(&checkout, &diff.from, &diff.from).await?;
        let mut patch = Patch::default();
        for (path, reason) in hidden {
            patch.leave_out(&path, reason);
        }
        patch.fill(&comparisons, &Marks::read(&base, &comparisons).await?).await?;
        diff.text = patch.text;
        diff.left_out = patch.left_out;
        diff.left_out.sort_by(|one, other| one.path.cmp(&other.path));
        diff.left_out.dedup();
        Ok(Some(diff).filter(|diff| !diff.text.is_empty() || !diff.left_out.is_empty()))
    }

    async fn ends_of(&self, target: &Target) -> Result<(String, State), Error> {
        Ok(match target {
            Target::Uncommitted => (self.commit_or_nothing("HEAD").await?, State::OnDisk),
            Target::Staged => (self.commit_or_nothing("HEAD").await?, State::Staged),
            Target::Base(revision) => {
                let base = self.known_commit(revision).await?;
                let fork = self.git("merge-base").args([&base, "HEAD"]).attempt().await?;
                (line(fork).ok_or_else(|| Cause::Unrelated(revision.clone()))?, State::OnDisk)
            }
            Target::Commit(revision) => {
                let commit = self.known_commit(revision).await?;
                // In a shallow clone, the oldest commit passes for a first one everywhere but here.
                let object = self.git("cat-file").args(["commit", &commit]).run().await?;
                let has_parent = object.lines().nth(1).is_some_and(|it| it.starts_with(b"parent "));
                let parent = format!("{commit}^");
                if has_parent && self.commit(&parent).await?.is_none() {
                    return Err(Cause::Shallow(revision.clone()).into());
                }
                (self.commit_or_nothing(&parent).await?, State::Commit(commit))
            }
        })
    }

    /// One comparison or two that hold the change, and the paths of it that none can show.
    async fn compare(
        &self,
        checkout: &Checkout,
        target: &Target,
    ) -> Result<(Vec<Comparison>, Vec<(PathBuf, Omission)>), Error> {
        let from = self.from.as_str();
        if let State::Commit(commit) = &self.to {
            let index = Index::of_commit(checkout, from, commit).await?;
            return Ok((vec![Comparison::list(index, &[from, commit], "").await?], Vec::new()));
        }
        let index = Index::of(checkout, from)?;
        let mut staged = Comparison::list(index, &["--cached", from], STAGED).await?;
        if let State::Staged = self.to {
            return Ok((vec![staged], Vec::new()));
        }

        let Status { untracked, mut unstaged, mut hidden } =
            Status::read(&staged.index, *target == Target::Uncommitted).await?;
        let index = Index::of(checkout, from)?;
        index.track(&untracked).await?;
        let on_disk = Comparison::list(index, &[from], ON_DISK).await?;
        // What is staged is what a commit would take, so it is shown too where it differs.
        unstaged.extend(untracked.iter().cloned());
        staged.entries.retain(|entry| entry.paths.iter().any(|path| unstaged.contains(path)));

        // git passes over a name that it will not have in an index.
        let entries = on_disk.entries.iter().chain(&staged.entries);
        let listed: BTreeSet<_> = entries.flat_map(|entry| &entry.paths).collect();
        let missing = untracked.into_iter().filter(|path| !listed.contains(path));
        hidden.extend(missing.map(|path| (path, Omission::Unreadable)));
        let staged = Some(staged).filter(|staged| !staged.entries.is_empty());
        Ok(([on_disk].into_iter().chain(staged).collect(), hidden))
    }

    /// The arguments with which `git diff` shows it, untracked files aside.
    pub fn arguments(&self) -> Vec<&str> {
        match &self.to {
            State::OnDisk => vec![WITH_SUBMODULES, &self.from],
            State::Staged => vec![WITH_SUBMODULES, "--cached", &self.from],
            State::Commit(commit) => vec![WITH_SUBMODULES, &self.from, commit],
        }
    }

    /// The change as a patch to read, of at most 900 KB. Each file is in it whole, or is
    /// [left out](Self::left_out).
    pub fn patch(&self) -> &str {
        &self.text
    }

    /// A copy of [`patch`](Self::patch).
    ///
    /// # Errors
    ///
    /// Never.
    pub async fn text(&self) -> Result<String, Error> {
        Ok(self.text.clone())
    }

    /// The files of the change that are not in its patch.
    pub fn left_out(&self) -> &[LeftOut] {
        &self.left_out
    }

    /// `path` from the root, unless it or a symlink on its way leads out of the checkout. A relative
    /// one starts at the root.
    pub fn relative(&self, path: &Path) -> Option<PathBuf> {
        let path = self.root.join(path);
        let (existing, real) =
            path.ancestors().find_map(|top| Some((top, top.canonicalize().ok()?)))?;
        let mut inside = real.strip_prefix(self.root.canonicalize().ok()?).ok()?.to_owned();
        for part in path.strip_prefix(existing).ok()?.components() {
            let Component::Normal(name) = part else { return None };
            inside.push(name);
        }
        Some(inside)
    }

    /// A file of up to 16 MiB, as it is after the change. One outside the checkout is never opened.
    pub async fn read(&self, path: &Path) -> Option<Vec<u8>> {
        let path = self.relative(path)?;
        let commit = match &self.to {
            State::Commit(commit) => commit,
            State::Staged => ":0",
            State::OnDisk => {
                let path = self.root.join(path);
                let is_small = |file: fs::Metadata| file.is_file() && file.len() <= MAX_FILE_BYTES;
                return path.metadata().is_ok_and(is_small).then(|| fs::read(path).ok())?;
            }
        };
        let object = format!("{commit}:{}", path.to_str()?.replace(std::path::MAIN_SEPARATOR, "/"));
        let file = self.git("cat-file").args(["blob", &object]).at_most(MAX_FILE_BYTES as usize);
        file.await.ok().filter(|file| !file.is_cut).map(|file| file.bytes)
    }

    async fn commit(&self, revision: &str) -> Result<Option<String>, Error> {
        let verify = self.git("rev-parse").args(["--quiet", "--verify", "--end-of-options"]);
        let commit = line(verify.args([format!("{revision}^{{commit}}")]).attempt().await?);
        // `^REV` is parsed too, and comes back with its caret.
        Ok(commit.filter(|commit| commit.bytes().all(|byte| byte.is_ascii_hexdigit())))
    }

    async fn known_commit(&self, revision: &str) -> Result<String, Error> {
        // git would take the first, with a warning that nobody sees.
        let mut meanings = 0;
        for kind in ["tags", "heads", "remotes"] {
            meanings += u8::from(self.commit(&format!("refs/{kind}/{revision}")).await?.is_some());
        }
        if meanings > 1 {
            return Err(Cause::Ambiguous(revision.to_owned()).into());
        }
        Ok(self.commit(revision).await?.ok_or_else(|| Cause::NoSuchCommit(revision.to_owned()))?)
    }

    /// The commit, or the empty tree that comes before a repository's first.
    async fn commit_or_nothing(&self, revision: &str) -> Result<String, Error> {
        match self.commit(revision).await? {
            Some(commit) => Ok(commit),
            None => self.git("hash-object").args(["-t", "tree", "--stdin"]).line().await,
        }
    }

    fn git(&self, name: &'static str) -> Git {
        Git::in_checkout(&self.root, name)
    }
}

/// Whether `pattern` may name files in a folder that cannot be read, and that git so cannot list.
fn may_reach(pattern: &Path, folder: &Path) -> bool {
    let is_denial = |error: std::io::Error| error.kind() == std::io::ErrorKind::PermissionDenied;
    let is_within = pattern.canonicalize().map_or(true, |path| folder.starts_with(path));
    is_within && fs::read_dir(folder).is_err_and(is_denial)
}

fn line(answer: Answer<Vec<u8>>) -> Option<String> {
    match answer {
        Answer::Yes(output) => Some(output.trim_ascii().as_bstr().to_string()),
        Answer::No(_) => None,
    }
}
