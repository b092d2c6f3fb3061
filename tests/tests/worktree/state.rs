//! All that can be seen of a checkout's files, to compare before and after.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Content {
    File(String),
    Symlink(PathBuf),
    Folder,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    pub content: Content,
    pub mode: u32,
    pub owner: (u32, u32),
    pub acl: Option<Vec<u8>>,
}

pub type State = BTreeMap<PathBuf, Entry>;

/// Everything under `root` but `.git`, folders included.
pub fn state(root: &Path) -> State {
    let (mut state, mut folders) = (State::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let metadata = path.symlink_metadata().unwrap();
            let content = if path.ends_with(".git") {
                continue;
            } else if metadata.is_symlink() {
                Content::Symlink(fs::read_link(&path).unwrap())
            } else if metadata.is_dir() {
                folders.push(path.clone());
                Content::Folder
            } else {
                Content::File(String::from_utf8(fs::read(&path).unwrap()).unwrap())
            };
            let entry = Entry {
                content,
                mode: metadata.mode() & 0o7777,
                owner: (metadata.uid(), metadata.gid()),
                acl: xattr::get(&path, "system.posix_acl_access").ok().flatten(),
            };
            state.insert(path.strip_prefix(root).unwrap().to_owned(), entry);
        }
    }
    state
}
