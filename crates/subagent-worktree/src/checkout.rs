//! The user's repository, which is only ever read.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use crate::copy::transfer;
use crate::error::{At, Cause, Error};
use crate::files::{self, is_absence};
use crate::git::{self, Answer, Git};
use crate::saved::Head;

/// The folder at the top of a copy in which LFS keeps what it has filtered there.
pub(crate) const LFS_STORAGE: &str = ".subagent-lfs";
/// What a `CACHEDIR.TAG` begins with.
const CACHE_SIGNATURE: &str = "Signature: 8a477f597d28d172789f06886806bc55\n";
/// What git, and tools that keep whole files there, have in a git directory. Names in capitals are
/// git's too.
const GITS_OWN: [&str; 22] = [
    "annex",
    "branches",
    "commondir",
    "config",
    "description",
    "fsmonitor--daemon",
    "gc",
    "gitdir",
    "hooks",
    "index",
    "info",
    "lfs",
    "logs",
    "modules",
    "objects",
    "packed-refs",
    "refs",
    "reftable",
    "rr-cache",
    "shallow",
    "sharedindex",
    "worktrees",
];
/// What git has there in the middle of a rebase or a series of picks.
const GITS_STATE: [&str; 3] = ["rebase-apply", "rebase-merge", "sequencer"];
/// The most bytes of another tool's file or folder there that are taken along.
const MAX_TOOL_BYTES: u64 = 1 << 20;

#[derive(Debug, Clone)]
pub(crate) struct Checkout {
    pub(crate) root: PathBuf,
    /// From the root to the workspace.
    pub(crate) prefix: PathBuf,
    pub(crate) object_format: String,
    /// In a linked worktree, these two differ.
    pub(crate) git_dir: PathBuf,
    pub(crate) common_dir: PathBuf,
}

impl Checkout {
    pub(crate) async fn find(workspace: &Path) -> Result<Self, Error> {
        let refusal = |reason: &str| Err(Cause::NotInRepository(reason.to_owned()).into());
        let facts = Git::in_checkout(workspace, "rev-parse")
            .args(["--path-format=absolute", "--show-toplevel", "--show-prefix"])
            .args(["--show-object-format", "--git-dir", "--git-common-dir"]);
        let facts = match facts.attempt().await? {
            Answer::Yes(facts) => facts,
            Answer::No(words) => return refusal(&words),
        };
        let [root, prefix, format, git_dir, common_dir] = facts.lines().collect::<Vec<_>>()[..]
        else {
            return refusal("its path has a line break");
        };
        let is_ignored = Git::in_checkout(workspace, "check-ignore").args(["--quiet", "."]);
        if !prefix.is_empty() && matches!(is_ignored.attempt().await?, Answer::Yes(_)) {
            return refusal("the repository ignores this folder");
        }
        Ok(Self {
            root: git::path(root),
            prefix: git::path(prefix).components().collect(),
            object_format: format.as_bstr().to_string(),
            git_dir: git::path(git_dir),
            common_dir: git::path(common_dir),
        })
    }

    pub(crate) fn git(&self, name: &'static str) -> Git {
        Git::in_checkout(&self.root, name)
    }

    /// The first checkout of the repository, if this is a linked worktree of it.
    pub(crate) fn main_checkout(&self) -> Option<PathBuf> {
        let is_linked = self.git_dir != self.common_dir && self.common_dir.ends_with(".git");
        self.common_dir.parent().filter(|_| is_linked).map(Path::to_owned)
    }

    /// Gives the repository `other` hard links to our objects, which `git gc` here cannot take away.
    ///
    /// Objects never change, so sharing them is safe. This only saves time: git writes anew
    /// whatever could not be linked, as on another file system.
    pub(crate) fn link_objects_into(&self, other: &Path) {
        let objects = self.common_dir.join("objects");
        for name in files::names(&objects) {
            let (source, target) = (objects.join(&name), other.join("objects").join(&name));
            if (name != "pack" && name.len() != 2) || fs::create_dir_all(&target).is_err() {
                continue;
            }
            for object in files::names(&source) {
                let path = source.join(&object);
                let is_wanted = path.extension().is_none_or(|kind| kind == "pack" || kind == "idx");
                if is_wanted && fs::hard_link(&path, target.join(object)).is_err() {
                    break;
                }
            }
        }
    }

    /// Gives the repository `other` our rules for ignoring, and lets it read our index.
    pub(crate) fn share_rules_with(&self, other: &Path) -> Result<(), Error> {
        copy_if_present(&self.common_dir, other, "info/exclude")?;
        for entry in fs::read_dir(&self.git_dir).at(&self.git_dir)?.flatten() {
            if let Some(name) = entry.file_name().to_str().filter(|n| n.starts_with("sharedindex."))
            {
                copy_if_present(&self.git_dir, other, name)?;
            }
        }
        Ok(())
    }

    /// Makes `other` a git directory in which `git status` and `git log` say what they say here, and
    /// gives its `HEAD`.
    pub(crate) async fn imitate_in(&self, other: &Path) -> Result<Head, Error> {
        git::init(other, &self.object_format).await?;
        let (alternates, objects) =
            (other.join("objects/info/alternates"), self.common_dir.join("objects"));
        fs::write(&alternates, objects.as_os_str().as_encoded_bytes()).at(&alternates)?;
        self.share_rules_with(other)?;
        // With its time, by which git knows the entries that were written too recently to trust.
        match transfer::tree(&self.git_dir.join("index"), &other.join("index")) {
            Err(error) if !is_absence(&error) => return Err(error).at(other),
            _ => {}
        }
        copy_if_present(&self.common_dir, other, "shallow")?;
        copy_if_present(&self.common_dir, other, "info/attributes")?;
        self.copy_tool_files(other);

        let refs = self.git("for-each-ref").args(["--format=%(objectname) %(refname)"]);
        let refs = refs.args(["refs/heads", "refs/remotes", "refs/tags"]).run().await?;
        let head = head(&self.root).await?;
        let pointer = match &head.branch {
            Some(branch) => [b"ref: ", branch.as_os_str().as_encoded_bytes(), b"\n"].concat(),
            None => format!("{}\n", head.commit.as_deref().unwrap_or_default()).into(),
        };
        fs::write(other.join("packed-refs"), refs).at(other)?;
        fs::write(other.join("HEAD"), pointer).at(other)?;

        // The user's name and filters are wanted. git takes no `core.worktree` from an include, but
        // it does take the `core.bare` of a repository that has only linked worktrees.
        let include = Git::unconfigured(other, "config").args(["--file=config", "include.path"]);
        include.args([self.common_dir.join("config")]).run().await?;
        // The reflog is how a collection learns of the agent's commits.
        // A copied file has only its size and its time as in the index. If git compared more, it would
        // read every file, through any filter.
        let mut ours =
            "[core]\n\tbare = false\n\tlogAllRefUpdates = true\n\tcheckStat = minimal\n".to_owned();
        if self.common_dir.join("lfs").is_dir() {
            // The filter of LFS has to write, and a sandbox lets it do that only beside `.git`.
            let storage = other.with_file_name(LFS_STORAGE);
            fs::create_dir_all(&storage).at(&storage)?;
            for (name, text) in [(".gitignore", "*\n"), ("CACHEDIR.TAG", CACHE_SIGNATURE)] {
                fs::write(storage.join(name), text).at(&storage)?;
            }
            ours += &format!("[lfs]\n\tstorage = ../{LFS_STORAGE}\n");
        }
        let config = fs::OpenOptions::new().append(true).open(other.join("config"));
        config.and_then(|mut file| file.write_all(ours.as_bytes())).at(other)?;
        Ok(head)
    }

    /// Copies the small files that other tools keep in the git directory. A filter such as
    /// git-crypt fails without its key there, and git with it.
    fn copy_tool_files(&self, other: &Path) {
        for directory in [&self.git_dir, &self.common_dir] {
            for name in files::names(directory) {
                let (source, target) = (directory.join(&name), other.join(&name));
                if is_gits_own(&name.to_string_lossy()) || target.symlink_metadata().is_ok() {
                    continue;
                }
                if transfer::is_within(&source, MAX_TOOL_BYTES)
                    && let Err(error) = transfer::tree(&source, &target)
                {
                    tracing::debug!(%error, "a file of the git directory is not in the copy");
                }
            }
        }
    }
}

/// Where the checkout at `root` stands.
pub(crate) async fn head(root: &Path) -> Result<Head, Error> {
    let ask = async |command, arguments: &[&str]| match Git::in_checkout(root, command)
        .args(arguments)
        .attempt()
        .await?
    {
        Answer::Yes(line) => Ok::<_, Error>(Some(line.trim_ascii().to_vec())),
        Answer::No(_) => Ok(None),
    };
    let (commit, branch) =
        tokio::try_join!(ask("rev-parse", &["--verify", "HEAD"]), ask("symbolic-ref", &["HEAD"]))?;
    Ok(Head {
        commit: commit.map(|id| id.as_bstr().to_string()),
        branch: branch.map(|name| git::path(&name).into()),
    })
}

fn is_gits_own(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or(name);
    let is_in_capitals = !name.chars().any(|c| c.is_ascii_lowercase());
    is_in_capitals
        || name.ends_with(".lock")
        || GITS_OWN.contains(&stem)
        || GITS_STATE.contains(&stem)
}

fn copy_if_present(from: &Path, to: &Path, name: &str) -> Result<(), Error> {
    let source = from.join(name);
    match fs::copy(&source, to.join(name)) {
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(error).at(&source),
        _ => Ok(()),
    }
}
