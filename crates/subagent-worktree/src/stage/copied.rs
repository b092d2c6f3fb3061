//! Finding out which files a command has copied.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

use crate::saved::HashKind;

/// Those of `paths` under `root` whose content some other file under `folder` has too. An empty file
/// is a copy of nothing.
pub(super) fn copied(
    root: &Path,
    paths: &[PathBuf],
    folder: &Path,
    hash: HashKind,
) -> BTreeSet<PathBuf> {
    let mut by_size: HashMap<u64, Vec<(&PathBuf, String)>> = HashMap::new();
    for path in paths {
        let size = size_of_file(&root.join(path)).filter(|&size| size > 0);
        if let (Some(size), Some(id)) = (size, hash.id_at(&root.join(path))) {
            by_size.entry(size).or_default().push((path, id));
        }
    }

    let mut copied = BTreeSet::new();
    let mut unseen = if by_size.is_empty() { Vec::new() } else { vec![folder.to_owned()] };
    while let Some(folder) = unseen.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let other = entry.path();
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                unseen.push(other);
            } else if let Some(alike) = size_of_file(&other).and_then(|size| by_size.get(&size)) {
                let is_original = alike.iter().any(|(path, _)| root.join(path) == other);
                let content = if is_original { None } else { hash.id_at(&other) };
                let same = alike.iter().filter(|(_, id)| content.as_ref() == Some(id));
                copied.extend(same.map(|(path, _)| path.to_path_buf()));
            }
        }
    }
    copied
}

fn size_of_file(path: &Path) -> Option<u64> {
    path.symlink_metadata().ok().filter(fs::Metadata::is_file).map(|file| file.len())
}
