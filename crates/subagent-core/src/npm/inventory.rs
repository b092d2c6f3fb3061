//! The files of an install and their sizes, to notice later damage without reading 300 MB.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

const FILE_NAME: &str = "subagent-inventory.json";

type Sizes = BTreeMap<PathBuf, u64>;

pub(super) fn record(root: &Path) -> io::Result<()> {
    let mut sizes = Sizes::new();
    measure(root, Path::new(""), &mut sizes)?;
    fs::write(root.join(FILE_NAME), serde_json::to_vec(&sizes)?)
}

pub(super) fn matches(root: &Path) -> bool {
    let recorded = fs::read(root.join(FILE_NAME)).ok();
    recorded.and_then(|json| serde_json::from_slice::<Sizes>(&json).ok()).is_some_and(|sizes| {
        sizes.iter().all(|(file, &size)| root.join(file).metadata().is_ok_and(|m| m.len() == size))
    })
}

fn measure(root: &Path, folder: &Path, sizes: &mut Sizes) -> io::Result<()> {
    for entry in fs::read_dir(root.join(folder))? {
        let entry = entry?;
        let path = folder.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            measure(root, &path, sizes)?;
        } else {
            sizes.insert(path, entry.path().metadata()?.len());
        }
    }
    Ok(())
}
