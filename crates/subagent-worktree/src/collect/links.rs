//! The agent's symlinks that name the copy by its full path, as `ln -s "$PWD/file"` makes them.
//!
//! In the checkout they would lead into a copy that is gone. A relative link holds in both.

use std::fs;
use std::path::{Path, PathBuf};

use crate::copy::Snapshot;
use crate::files;

/// Makes each such link among `paths` relative. One that cannot be replaced stays as it is.
pub(super) fn make_relative(snapshot: &Snapshot, paths: &[PathBuf]) {
    let (root, new) = (&snapshot.root, snapshot.git_dir.join("link"));
    for path in paths.iter().filter(|path| !files::is_behind_symlink(root, path)) {
        let link = root.join(path);
        let target = fs::read_link(&link).unwrap_or_default();
        let Ok(target) = target.strip_prefix(root) else { continue };
        _ = files::remove(&new);
        _ = files::make_symlink(&way_to(target, path), &new).and_then(|()| fs::rename(&new, &link));
    }
}

/// The way to `target` from the folder of `link`. Both count from the same root.
fn way_to(target: &Path, link: &Path) -> PathBuf {
    let folder = link.with_file_name("");
    let shared = folder.iter().zip(target).take_while(|(one, other)| one == other).count();
    let up = folder.iter().skip(shared).map(|_| "..".as_ref());
    let way: PathBuf = up.chain(target.iter().skip(shared)).collect();
    if way.as_os_str().is_empty() { ".".into() } else { way }
}
