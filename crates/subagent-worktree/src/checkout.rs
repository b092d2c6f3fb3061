//! The user's repository, which is only ever read.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use crate::error::{At, Cause, Error};
use crate::git::{self, Git};

#[derive(Debug, Clone)]
pub(crate) struct Checkout {
    pub(crate) root: PathBuf,
    /// From the root to the workspace.
    pub(crate) prefix: PathBuf,
    pub(crate) object_format: String,
    /// In a linked worktree, these two differ.
    git_dir: PathBuf,
    common_dir: PathBuf,
}

impl Checkout {
    pub(crate) async fn find(workspace: &Path) -> Result<Self, Error> {
        let facts = Git::in_checkout(workspace, "rev-parse")
            .args(["--path-format=absolute", "--show-toplevel", "--show-prefix"])
            .args(["--show-object-format", "--git-dir", "--git-common-dir"]);
        let facts = facts.attempt().await?.map_err(Cause::NotInRepository)?;
        let [root, prefix, format, git_dir, common_dir] = facts.lines().collect::<Vec<_>>()[..]
        else {
            return Err(Cause::NotInRepository("its path has a line break".to_owned()).into());
        };
        let is_ignored = Git::in_checkout(workspace, "check-ignore").args(["--quiet", "."]);
        if !prefix.is_empty() && is_ignored.attempt().await?.is_ok() {
            return Err(
                Cause::NotInRepository("the repository ignores this folder".to_owned()).into()
            );
        }
        Ok(Self {
            root: git::path(root),
            prefix: git::path(prefix),
            object_format: format.as_bstr().to_string(),
            git_dir: git::path(git_dir),
            common_dir: git::path(common_dir),
        })
    }

    pub(crate) fn git(&self, name: &'static str) -> Git {
        Git::in_checkout(&self.root, name)
    }

    /// Lets the repository `other` use our objects and rules for ignoring, and read our index.
    pub(crate) fn lend_to(&self, other: &Path) -> Result<(), Error> {
        let (alternates, objects) =
            (other.join("objects/info/alternates"), self.common_dir.join("objects"));
        fs::write(&alternates, objects.as_os_str().as_encoded_bytes()).at(&alternates)?;
        copy_if_present(&self.common_dir, other, "info/exclude")?;
        for entry in fs::read_dir(&self.git_dir).at(&self.git_dir)?.flatten() {
            if let Some(name) = entry.file_name().to_str().filter(|n| n.starts_with("sharedindex."))
            {
                copy_if_present(&self.git_dir, other, name)?;
            }
        }
        Ok(())
    }

    /// Makes `other` a git directory in which `git status` and `git log` say what they say here.
    pub(crate) async fn imitate_in(&self, other: &Path) -> Result<(), Error> {
        git::init(other, &self.object_format).await?;
        self.lend_to(other)?;
        copy_if_present(&self.git_dir, other, "index")?;
        copy_if_present(&self.common_dir, other, "shallow")?;
        copy_if_present(&self.common_dir, other, "info/attributes")?;

        let refs = self.git("for-each-ref").args(["--format=%(objectname) %(refname)"]);
        let refs = refs.args(["refs/heads", "refs/remotes", "refs/tags"]).run().await?;
        let head = match self.git("symbolic-ref").args(["HEAD"]).attempt().await? {
            Ok(branch) => [b"ref: ", &*branch].concat(),
            Err(_) => self.git("rev-parse").args(["HEAD"]).run().await?,
        };
        fs::write(other.join("packed-refs"), refs).at(other)?;
        fs::write(other.join("HEAD"), head).at(other)?;

        // The user's name and filters are wanted. git takes no `core.worktree` from an include, but
        // it does take the `core.bare` of a repository that has only linked worktrees.
        let include = Git::unconfigured(other, "config").args(["--file=config", "include.path"]);
        include.args([self.common_dir.join("config")]).run().await?;
        let config = fs::OpenOptions::new().append(true).open(other.join("config"));
        config.and_then(|mut file| file.write_all(b"[core]\n\tbare = false\n")).at(other)?;
        Ok(())
    }
}

fn copy_if_present(from: &Path, to: &Path, name: &str) -> Result<(), Error> {
    let source = from.join(name);
    match fs::copy(&source, to.join(name)) {
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(error).at(&source),
        _ => Ok(()),
    }
}
