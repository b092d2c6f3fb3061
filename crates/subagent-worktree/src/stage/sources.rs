//! The files of a checkout that git does not ignore, each with a digest of what it holds.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use bstr::ByteSlice;
use siphasher::sip128::SipHasher13;

use crate::apply::{Write, Writes};
use crate::error::Error;
use crate::files::blocking;
use crate::git::{self, Git};
use crate::saved::{BlobKind, HashKind};

/// A larger file that git does not have as it is goes by its size and its time.
const MAX_HASHED_BYTES: u64 = 16 << 20;
/// How far the clock of a file system can lag the system's.
const CLOCK_TICK: Duration = Duration::from_millis(20);

/// Digests by path from the root. They stay the same through a commit, a `touch` or a stash and its pop.
#[derive(Debug, Default)]
pub(crate) struct Sources(HashMap<Vec<u8>, u128>);

impl Sources {
    /// Those of the checkout at `root`, and of the repositories in it. `store` is no part of them.
    pub(crate) async fn read(root: &Path, hash: HashKind, store: &Path) -> Result<Self, Error> {
        let (mut sources, mut repositories) = (Self::default(), vec![PathBuf::new()]);
        while let Some(folder) = repositories.pop() {
            let list = |flags: &[&str]| {
                Git::in_checkout(&root.join(&folder), "ls-files").args(flags).run()
            };
            let listed = tokio::try_join!(
                list(&["-z", "-v", "--stage"]),
                list(&["-z", "--modified", "--others", "--exclude-standard"]),
            );
            let (staged, changed) = match listed {
                // A repository that git cannot read is in no copy either.
                Err(_) if folder.parent().is_some() => continue,
                listed => listed?,
            };
            let mut doubtful = sources.add_staged(&folder, &staged);
            doubtful
                .extend(git::paths(&changed).map(|path| folder.join(path).components().collect()));
            doubtful.retain(|path| !root.join(path).starts_with(store));
            let is_repository = |path: &&PathBuf| root.join(path).join(".git").exists();
            repositories.extend(doubtful.iter().filter(is_repository).cloned());

            let root = root.to_owned();
            sources = blocking(move || {
                for path in doubtful {
                    sources.set(&path, content_on_disk(&root.join(&path), hash));
                }
                Ok(sources)
            })
            .await?;
        }
        Ok(sources)
    }

    /// Those that `ls-files -z -v --stage` lists.
    pub(super) fn of_index(staged: &[u8]) -> Self {
        let mut sources = Self::default();
        sources.add_staged(Path::new(""), staged);
        sources
    }

    /// Adds entries like `H 100644 ID 0\tPATH`, and gives the paths for which the index is no proof.
    fn add_staged(&mut self, folder: &Path, staged: &[u8]) -> Vec<PathBuf> {
        let mut doubtful = Vec::new();
        for (facts, path) in git::fields(staged).filter_map(|entry| entry.split_once_str("\t")) {
            let path = folder.join(git::path(path));
            match facts.strip_prefix(b"H ").and_then(|facts| facts.strip_suffix(b" 0")) {
                Some(content) if !content.starts_with(b"160000") => self.set(&path, Some(content)),
                _ => doubtful.push(path),
            }
        }
        doubtful
    }

    fn set(&mut self, path: &Path, content: Option<impl AsRef<[u8]>>) {
        match content {
            Some(content) => self.0.insert(bytes(path).to_vec(), digest(path, content.as_ref())),
            None => self.0.remove(bytes(path)),
        };
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = PathBuf> {
        self.0.keys().map(|path| git::path(path))
    }

    /// The paths that are not the same in both.
    pub(super) fn differing<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = PathBuf> {
        let changed = self.0.iter().filter(|(path, digest)| other.0.get(*path) != Some(digest));
        let added = other.0.keys().filter(|path| !self.0.contains_key(*path));
        changed.map(|(path, _)| path).chain(added).map(|path| git::path(path))
    }

    /// One name for these sources as they are after `writes`.
    pub(crate) fn seal(&self, writes: &Writes) -> String {
        let mut sum = self.0.values().fold(0, |sum, digest| sum ^ digest);
        for (path, write) in writes {
            sum ^= self.0.get(bytes(path)).unwrap_or(&0);
            if let Write::Leaf { blob, .. } = write {
                sum ^= digest(path, content(blob.kind, &blob.id).as_bytes());
            }
        }
        format!("{sum:032x}")
    }
}

fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_encoded_bytes()
}

fn digest(path: &Path, content: &[u8]) -> u128 {
    SipHasher13::new().hash(&[bytes(path), b"\0", content].concat()).into()
}

/// A file's mode and id, as git's index has them.
fn content(kind: BlobKind, id: &str) -> String {
    format!("{} {id}", kind.git_mode())
}

/// The same for what is at `path`, unless that is no file or symlink.
pub(super) fn content_on_disk(path: &Path, hash: HashKind) -> Option<String> {
    let (found, (mut bytes, kind)) = (path.symlink_metadata().ok()?, BlobKind::open(path).ok()?);
    let id = (found.len() <= MAX_HASHED_BYTES).then(|| hash.id_of(&mut bytes).ok()).flatten();
    Some(content(kind, &id.unwrap_or_else(|| format!("{} {:?}", found.len(), found.modified()))))
}

/// Whether anything under `root` was written, made or removed from `moment` on, ignored or not. git's
/// own files and `store` do not count.
pub(super) fn has_changed_since(root: &Path, store: &Path, moment: SystemTime) -> bool {
    let mut unseen = vec![root.to_owned()];
    while let Some(folder) = unseen.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
            if is_folder && (entry.file_name() == ".git" || entry.path() == store) {
                continue;
            }
            if is_newer(entry.metadata(), moment) {
                return true;
            }
            if is_folder {
                unseen.push(entry.path());
            }
        }
    }
    is_newer(root.metadata(), moment)
}

/// Whether a file can have been changed from `moment` on.
pub(super) fn is_newer(found: std::io::Result<fs::Metadata>, moment: SystemTime) -> bool {
    found.ok().and_then(|found| changed_at(&found)).is_none_or(|at| at + CLOCK_TICK >= moment)
}

/// The latest moment at which a file or its metadata can have been changed. No program can set that.
fn changed_at(found: &fs::Metadata) -> Option<SystemTime> {
    cfg_select! {
        unix => {
            use std::os::unix::fs::MetadataExt;
            let (seconds, nanoseconds) = (found.ctime().try_into().ok()?, found.ctime_nsec().try_into().ok()?);
            // Some file systems keep whole seconds.
            let nanoseconds = if nanoseconds == 0 { 999_999_999 } else { nanoseconds };
            SystemTime::UNIX_EPOCH.checked_add(Duration::new(seconds, nanoseconds))
        }
        _ => found.modified().ok(),
    }
}
