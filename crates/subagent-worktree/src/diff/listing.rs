//! Which files a change has, as git lists them.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use subagent_core::Omission;

use super::index::Index;
use super::{PLAIN, WITH_SUBMODULES};
use crate::error::{Cause, Error};
use crate::git::{self, Answer, Git};

/// Two states of the repository, and the files in which they differ.
pub(super) struct Comparison {
    pub(super) index: Index,
    /// The arguments that name the two states to `git diff`.
    states: Vec<String>,
    /// What the reviewer is told before its patch.
    pub(super) heading: &'static str,
    pub(super) entries: Vec<Entry>,
}

/// One changed file.
pub(super) struct Entry {
    /// Its path, after its earlier one if it was renamed.
    pub(super) paths: Vec<PathBuf>,
    /// Its contents before and after, as far as it has them.
    pub(super) sides: Vec<Content>,
    /// Whether the last of `sides` is a content that it did not have before.
    pub(super) has_new_content: bool,
    pub(super) is_unmerged: bool,
    /// Whether git compares no lines of it, since it is large or may be binary.
    pub(super) is_opaque: bool,
}

pub(super) enum Content {
    Object(String),
    OnDisk,
}

/// What `git status` shows beyond the index.
#[derive(Default)]
pub(super) struct Status {
    pub(super) untracked: Vec<PathBuf>,
    /// The tracked files that differ from the index.
    pub(super) unstaged: BTreeSet<PathBuf>,
    /// What no diff of this repository can show.
    pub(super) hidden: Vec<(PathBuf, Omission)>,
}

impl Entry {
    pub(super) fn path(&self) -> &Path {
        self.paths.last().map_or(Path::new(""), PathBuf::as_path)
    }
}

impl Comparison {
    pub(super) async fn list(
        index: Index,
        states: &[&str],
        heading: &'static str,
    ) -> Result<Self, Error> {
        let states = states.iter().map(|&state| state.to_owned()).collect();
        let mut comparison = Self { index, states, heading, entries: Vec::new() };
        let flags = ["-z", "--raw", "--numstat", "--no-abbrev", "--find-renames=100%", "--"];
        let listing = comparison.diff().args(flags).run().await?;
        let ends_on_disk = comparison.states.len() == 1;
        comparison.entries = entries(&listing, ends_on_disk)
            .ok_or(Cause::Git("diff gave a list that cannot be read".to_owned()))?;
        Ok(comparison)
    }

    pub(super) fn diff(&self) -> Git {
        self.index.git("diff").args(PLAIN).args([WITH_SUBMODULES]).args(&self.states)
    }
}

/// Reads the output of `--raw`, and that of `--numstat` after it.
fn entries(listing: &[u8], ends_on_disk: bool) -> Option<Vec<Entry>> {
    let (mut entries, mut opaque) = (Vec::new(), BTreeSet::new());
    let mut fields = git::fields(listing);
    while let Some(field) = fields.next() {
        if let Some(facts) = field.strip_prefix(b":") {
            let facts: Vec<_> = facts.to_str().ok()?.split(' ').collect();
            let [old_mode, new_mode, old_id, new_id, status] = facts[..] else { return None };
            // git may name a file on the disk by an id that is in no store.
            let after =
                if ends_on_disk { Content::OnDisk } else { Content::Object(new_id.to_owned()) };
            let sides = [(old_mode, Content::Object(old_id.to_owned())), (new_mode, after)];
            let files = sides.into_iter().filter(|(mode, _)| mode.starts_with("100"));
            let count = if status.starts_with('R') { 2 } else { 1 };
            entries.push(Entry {
                paths: fields.by_ref().take(count).map(git::path).collect(),
                sides: files.map(|(_, content)| content).collect(),
                has_new_content: new_mode.starts_with("100") && (status == "A" || new_id != old_id),
                is_unmerged: status == "U",
                is_opaque: false,
            });
            continue;
        }
        let path = match field.splitn_str(3, "\t").nth(2)? {
            // A rename has its two paths in fields of their own.
            b"" => fields.nth(1)?,
            path => path,
        };
        if field.starts_with(b"-") {
            opaque.insert(git::path(path));
        }
    }
    for entry in &mut entries {
        entry.is_opaque = opaque.contains(entry.path());
    }
    Some(entries)
}

impl Status {
    pub(super) async fn read(index: &Index, with_untracked: bool) -> Result<Self, Error> {
        let untracked =
            if with_untracked { "--untracked-files=all" } else { "--untracked-files=no" };
        let flags = ["-z", "--porcelain=v2", "--no-renames", "--ignore-submodules=none", untracked];
        let (listing, warnings) = index.git("status").args(flags).run_with_warnings().await?;
        let mut status = Self::default();
        let closed = warnings.lines().filter_map(path_that_git_could_not_read);
        status.hidden.extend(closed.map(|path| (PathBuf::from(path), Omission::Unreadable)));
        for line in git::fields(&listing) {
            if let Some(path) = line.strip_prefix(b"? ") {
                status.add_untracked(&index.root, git::path(path));
            } else if let [b"1", [_, on_disk], submodule, _, _, _, _, _, path] =
                line.splitn_str(9, " ").collect::<Vec<_>>()[..]
            {
                if *on_disk != b'.' {
                    status.unstaged.insert(git::path(path));
                }
                if matches!(submodule, [b'S', _, b'M', _] | [b'S', _, _, b'U']) {
                    status.hidden.push((git::path(path), Omission::OtherRepository));
                }
            }
        }
        Ok(status)
    }

    fn add_untracked(&mut self, root: &Path, path: PathBuf) {
        if git::is_nested_repository(&path) {
            self.hidden.push((path.components().collect(), Omission::OtherRepository));
        } else if root.join(&path).is_symlink() || File::open(root.join(&path)).is_ok() {
            self.untracked.push(path);
        } else {
            self.hidden.push((path, Omission::Unreadable));
        }
    }
}

/// git only warns of such a folder or tracked file, and then takes it for empty or deleted.
fn path_that_git_could_not_read(warning: &str) -> Option<&str> {
    let (subject, _reason) = warning.rsplit_once(": ")?;
    match subject.strip_prefix("warning: ") {
        Some(rest) => rest.strip_prefix("could not open directory '")?.strip_suffix("/'"),
        None => warning.ends_with("Permission denied").then_some(subject),
    }
}

/// The files of `index` and `base` that the user's `patterns` name. Each counts from the workspace, as
/// for git, or else from the root, as the paths of findings do.
///
/// With `must_be_tracked`, a pattern that names only untracked files is refused. Those would be no part
/// of the change, which would then pass for empty.
pub(super) async fn named_files(
    index: &Index,
    base: &str,
    workspace: &Path,
    patterns: &[PathBuf],
    must_be_tracked: bool,
) -> Result<BTreeSet<PathBuf>, Error> {
    let mut named = BTreeSet::new();
    for pattern in patterns {
        let mut folder = workspace;
        let mut found = files_named(index, base, folder, pattern).await?;
        if found.is_empty() {
            folder = &index.root;
            found = files_named(index, base, folder, pattern).await?;
        }
        if found.is_empty() {
            return Err(Cause::NoSuchFile(pattern.clone()).into());
        }
        if must_be_tracked && list_files(index, base, folder, pattern, &[]).await?.is_empty() {
            return Err(Cause::Untracked(pattern.clone()).into());
        }
        named.extend(found);
        // A symlink also stands for the files that it leads to.
        let link = folder.join(pattern);
        if let Some(target) = dunce::canonicalize(&link).ok().filter(|_| link.is_symlink()) {
            named.extend(files_named(index, base, workspace, &target).await?);
        }
    }
    Ok(named)
}

async fn files_named(
    index: &Index,
    base: &str,
    folder: &Path,
    pattern: &Path,
) -> Result<Vec<PathBuf>, Error> {
    list_files(index, base, folder, pattern, &["--others", "--exclude-standard"]).await
}

/// The tracked files that `pattern` names, and those that `flags` add.
async fn list_files(
    index: &Index,
    base: &str,
    folder: &Path,
    pattern: &Path,
    flags: &[&str],
) -> Result<Vec<PathBuf>, Error> {
    let list = index.git_in(folder, "ls-files").args(["-z", "--full-name", "--cached"]);
    let list = list.args(flags).args(["--with-tree", base, "--"]);
    Ok(match list.args([pattern]).attempt().await? {
        Answer::Yes(listing) => git::paths(&listing).collect(),
        Answer::No(_) => Vec::new(),
    })
}
