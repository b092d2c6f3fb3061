//! A change that is already in a repository, such as one to review. Nothing here writes.

use std::fs;
use std::path::{Component, Path, PathBuf};

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};
use subagent_core::Workspace;

use crate::checkout::Checkout;
use crate::error::{Cause, Error};
use crate::git::{self, Answer, Git};

/// The most bytes of a file that is read.
const MAX_FILE_BYTES: u64 = 16 << 20;
/// Keeps git from running the programs that a repository's settings name for diffs.
const PLAIN: [&str; 3] = ["--no-ext-diff", "--no-textconv", "--no-color"];
/// A repository's settings could hide that a submodule has moved.
const WITH_SUBMODULES: &str = "--ignore-submodules=dirty";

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
}

/// A [`Target`] that exists, and is not empty.
#[derive(Debug, Clone)]
pub struct Diff {
    root: PathBuf,
    from: String,
    /// `None` is the files as they are now.
    to: Option<String>,
    /// Whether the change is only in the index.
    is_staged: bool,
    untracked: Vec<PathBuf>,
}

impl Diff {
    /// Looks `target` up in the repository of `workspace`. It is `None` if nothing has changed.
    ///
    /// # Errors
    ///
    /// If there is no repository, or a revision is unknown or shares no history with `HEAD`.
    pub async fn find(workspace: &Workspace, target: &Target) -> Result<Option<Self>, Error> {
        let root = Checkout::find(workspace.path()).await?.root;
        let mut diff =
            Self { root, from: String::new(), to: None, is_staged: false, untracked: Vec::new() };
        match target {
            Target::Uncommitted => {
                diff.from = diff.commit_or_nothing("HEAD").await?;
                let others = diff.git("ls-files").args(["-z", "--others", "--exclude-standard"]);
                diff.untracked = git::paths(&others.run().await?).collect();
            }
            Target::Base(revision) => {
                let base = diff.known_commit(revision).await?;
                let fork = diff.git("merge-base").args([&base, "HEAD"]).attempt().await?;
                diff.from = line(fork).ok_or_else(|| Cause::Unrelated(revision.clone()))?;
            }
            Target::Commit(revision) => {
                let commit = diff.known_commit(revision).await?;
                diff.from = diff.commit_or_nothing(&format!("{commit}^")).await?;
                diff.to = Some(commit);
            }
        }
        if !diff.untracked.is_empty() || diff.has_tracked_changes().await? {
            return Ok(Some(diff));
        }
        diff.is_staged = diff.to.is_none();
        Ok((diff.is_staged && diff.has_tracked_changes().await?).then_some(diff))
    }

    async fn has_tracked_changes(&self) -> Result<bool, Error> {
        let names = self.git("diff").args(PLAIN).args(["--name-only"]).args(self.arguments());
        Ok(!names.args(["--"]).run().await?.is_empty())
    }

    /// The arguments with which `git diff` shows it, untracked files aside.
    pub fn arguments(&self) -> Vec<&str> {
        let flags = [WITH_SUBMODULES].into_iter().chain(self.is_staged.then_some("--cached"));
        flags.chain([self.from.as_str()]).chain(self.to.as_deref()).collect()
    }

    /// The change as a patch to read, with the names of the untracked files after it.
    ///
    /// # Errors
    ///
    /// If git fails.
    pub async fn text(&self) -> Result<String, Error> {
        let patch = self.git("diff").args(PLAIN).args(self.arguments()).args(["--"]).run().await?;
        let mut text = patch.to_str_lossy().into_owned();
        for path in &self.untracked {
            text += &format!("New file, not shown here: {path:?}\n");
        }
        Ok(text)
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
        let Some(commit) = &self.to else {
            let path = self.root.join(path);
            let is_small_file = |file: fs::Metadata| file.is_file() && file.len() <= MAX_FILE_BYTES;
            return path.metadata().is_ok_and(is_small_file).then(|| fs::read(path).ok())?;
        };
        let object = format!("{commit}:{}", path.to_str()?.replace(std::path::MAIN_SEPARATOR, "/"));
        let size: u64 =
            self.git("cat-file").args(["-s", &object]).line().await.ok()?.parse().ok()?;
        if size > MAX_FILE_BYTES {
            return None;
        }
        self.git("cat-file").args(["blob", &object]).run().await.ok()
    }

    async fn commit(&self, revision: &str) -> Result<Option<String>, Error> {
        let verify = self.git("rev-parse").args(["--quiet", "--verify", "--end-of-options"]);
        let commit = line(verify.args([format!("{revision}^{{commit}}")]).attempt().await?);
        // `^REV` is parsed too, and comes back with its caret.
        Ok(commit.filter(|commit| commit.bytes().all(|byte| byte.is_ascii_hexdigit())))
    }

    async fn known_commit(&self, revision: &str) -> Result<String, Error> {
        // git would take the tag, with a warning that nobody sees.
        if self.commit(&format!("refs/tags/{revision}")).await?.is_some()
            && self.commit(&format!("refs/heads/{revision}")).await?.is_some()
        {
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

fn line(answer: Answer<Vec<u8>>) -> Option<String> {
    match answer {
        Answer::Yes(output) => Some(output.trim_ascii().as_bstr().to_string()),
        Answer::No(_) => None,
    }
}
