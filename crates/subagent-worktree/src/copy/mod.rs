//! Making a copy in which the project works.

mod include;
pub(crate) mod python;
mod snapshot;
pub(crate) mod transfer;

use std::fs;
use std::path::{Path, PathBuf};

use subagent_core::CancellationToken;

pub(crate) use self::snapshot::Snapshot;
use self::transfer::Copied;
use crate::checkout::Checkout;
use crate::error::{At, Cause, Error};
use crate::files::blocking;
use crate::git::{self, Answer, Git};
use crate::saved::HashKind;

const BATCHES: usize = 8;
const MIN_BATCH: usize = 400;

/// A new copy.
pub(crate) struct Made {
    pub(crate) snapshot: Snapshot,
    /// What the operator should know of how it differs from the checkout.
    pub(crate) warnings: Vec<String>,
}

/// Copies `checkout` into `folder`. `agent_files` are the names of an agent's own settings and
/// instructions, which come along even if they are ignored.
pub(crate) async fn make(
    checkout: &Checkout,
    folder: &Path,
    agent_files: &[&str],
    cancel: &CancellationToken,
) -> Result<Made, Error> {
    // The copy has the checkout's name, since tools name things after their folder.
    let root = folder.join("files").join(checkout.root.file_name().unwrap_or_default());
    fs::create_dir_all(&root).at(&root)?;
    let agents_repository = root.join(".git");
    // Both are awaited, so that nothing still writes to a folder that a failure removes.
    let (made, imitated) = tokio::join!(
        copy_files(checkout, folder.join("git"), &root, agent_files, cancel),
        checkout.imitate_in(&agents_repository),
    );
    let (head, mut made) = (imitated?, made?);
    made.snapshot.head = Some(head);
    Ok(made)
}

async fn copy_files(
    checkout: &Checkout,
    git_dir: PathBuf,
    root: &Path,
    agent_files: &[&str],
    cancel: &CancellationToken,
) -> Result<Made, Error> {
    let preparing = async {
        tokio::try_join!(
            own_repository(checkout, &git_dir),
            visible_files(&checkout.root),
            include::listed(checkout),
            checkout.git("config").args(["--path", "-z", "core.excludesFile"]).attempt(),
        )
    };
    let ((), visible, listed, excludes) =
        cancel.run_until_cancelled(preparing).await.ok_or(Cause::Cancelled)??;
    let mut snapshot = Snapshot {
        checkout: checkout.root.clone().into(),
        prefix: checkout.prefix.clone().into(),
        root: root.to_owned().into(),
        git_dir: git_dir.into(),
        hash: HashKind::named(&checkout.object_format)?,
        tree: String::new(),
        excludes: match excludes {
            // An empty value switches the file in the usual place off.
            Answer::Yes(value) => Some(git::paths(&value).next().unwrap_or_default().into()),
            Answer::No(_) => None,
        },
        foreign: Vec::new(),
        included: Vec::new(),
        inherited: Vec::new(),
        agent_files: agent_files.iter().map(|&name| name.to_owned()).collect(),
        main_checkout: checkout.main_checkout().map(Into::into),
        kept: false,
        earlier: Vec::new(),
        is_renewed: true,
        head: None,
        objects: checkout.common_dir.join("objects").into(),
        prepared: Vec::new(),
        has_prepared_sources: false,
        unprepared_tree: None,
        carried: Default::default(),
        span: Default::default(),
        entangled: Default::default(),
    };
    let mut warnings = Vec::new();
    if visible.iter().any(|path| path.extension().is_some_and(|extension| extension == "py")) {
        python::write_hook(&snapshot)?;
    }

    let mut folders = copy_and_record(&snapshot, visible, &mut warnings, cancel).await?;
    while let Some(folder) = folders.pop() {
        let source = checkout.root.join(&folder);
        // The others are folders that have taken the place of a tracked file.
        if fs::read_dir(root.join(&folder)).is_ok_and(|mut files| files.next().is_some()) {
            continue;
        }
        if git::is_nested_repository(&folder) {
            warnings.push(format!("the nested repository {folder:?} is not in the copy"));
        } else if source.join(".git").exists() {
            let listing = cancel.run_until_cancelled(visible_files(&source)).await;
            match listing.ok_or(Cause::Cancelled)? {
                Ok(files) => {
                    let files = files.iter().map(|path| folder.join(path)).collect();
                    folders.extend(copy_and_record(&snapshot, files, &mut warnings, cancel).await?);
                }
                Err(error) => {
                    warnings.push(format!("the submodule {folder:?} is not in the copy: {error}"));
                }
            }
        }
        snapshot.foreign.push(folder.into());
    }
    snapshot.tree = snapshot.git("write-tree").line().await?;

    let mut extras = listed;
    extras.extend(include::of_the_agent(checkout, agent_files));
    let (from, to, cancel) = (checkout.root.clone(), root.to_owned(), cancel.clone());
    let included = blocking(move || include::copy(&from, &to, extras, &cancel)).await?;
    snapshot.included = included.paths;
    warnings.extend(included.warnings);
    Ok(Made { snapshot, warnings })
}

/// The warning for a file that we may not read.
fn lacks(path: &Path) -> String {
    format!("{path:?} is not in the copy, since it cannot be read")
}

async fn own_repository(checkout: &Checkout, git_dir: &Path) -> Result<(), Error> {
    git::init_own(git_dir, &checkout.object_format).await?;
    checkout.link_objects_into(git_dir);
    checkout.share_rules_with(git_dir)
}

/// The tracked files of a repository, and the untracked ones that it does not ignore.
async fn visible_files(repository: &Path) -> Result<Vec<PathBuf>, Error> {
    let listing = ["-z", "--cached", "--others", "--exclude-standard", "--deduplicate"];
    let listing = Git::in_checkout(repository, "ls-files").args(listing).run().await?;
    Ok(git::paths(&listing).collect())
}

/// Copies `paths` and puts them in our index, and gives those that are folders. git reads one batch
/// while two threads copy the next.
async fn copy_and_record(
    snapshot: &Snapshot,
    paths: Vec<PathBuf>,
    warnings: &mut Vec<String>,
    cancel: &CancellationToken,
) -> Result<Vec<PathBuf>, Error> {
    let copying = |half: &[PathBuf]| {
        let (from, to, half) = (snapshot.checkout.clone(), snapshot.root.clone(), half.to_vec());
        blocking(move || transfer::paths(&from, &to, half))
    };
    let (mut folders, mut unread) = (Vec::new(), Vec::new());
    for batch in paths.chunks(paths.len().div_ceil(BATCHES).max(MIN_BATCH)) {
        if cancel.is_cancelled() {
            return Err(Cause::Cancelled.into());
        }
        let (left, right) = batch.split_at(batch.len() / 2);
        let (left, right, added) =
            tokio::join!(copying(left), copying(right), snapshot.add(&unread));
        added?;
        unread.clear();
        for Copied { files, folders: more, unreadable } in [left?, right?] {
            warnings.extend(unreadable.iter().map(|path| lacks(path)));
            unread.extend(files);
            folders.extend(more);
        }
    }
    snapshot.add(&unread).await?;
    Ok(folders)
}
