//! Keeping Python from importing the checkout's code in place of a copy's.

use std::path::{Path, PathBuf};
use std::{env, fs};

use bstr::ByteSlice;

use super::Snapshot;
use crate::checkout::Checkout;
use crate::error::{At, Error};
use crate::files::entries;

/// The folder beside a copy that is put on `PYTHONPATH`.
pub(super) const HOOK: &str = "python";
/// The largest file that is searched. Those of an editable install are far smaller.
const MAX_FILE_BYTES: u64 = 1 << 20;

/// Writes the module that points every editable install of the checkout at the copy.
pub(super) fn write_hook(snapshot: &Snapshot) -> Result<(), Error> {
    let hook = snapshot.git_dir.with_file_name(HOOK);
    let places = [&snapshot.checkout, &snapshot.root].map(|it| it.as_os_str().as_encoded_bytes());
    fs::create_dir_all(&hook)
        .and_then(|()| fs::write(hook.join("places"), places.join(&0)))
        .and_then(|()| fs::write(hook.join("sitecustomize.py"), include_str!("sitecustomize.py")))
        .at(&hook)
}

/// A file by which an environment that the user is likely to have points at the checkout.
pub(crate) fn editable_install(checkout: &Checkout) -> Option<PathBuf> {
    let mut files = environments(checkout).into_iter().flat_map(|prefix| installed_files(&prefix));
    files.find(|file| points_at(file, &checkout.root))
}

/// The active environment, those of the programs on `PATH`, the user's, and those in the checkout.
fn environments(checkout: &Checkout) -> Vec<PathBuf> {
    let mut found: Vec<PathBuf> = Vec::new();
    found.extend(
        ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(env::var_os).map(Into::into),
    );
    let path = env::var_os("PATH").unwrap_or_default();
    found.extend(env::split_paths(&path).filter_map(|bin| Some(bin.parent()?.to_owned())));
    found.extend(env::home_dir().map(|home| home.join(".local")));
    for folder in checkout.prefix.ancestors() {
        let children = entries(&checkout.root.join(folder));
        found.extend(children.filter(|child| child.join("pyvenv.cfg").exists()));
    }
    found
}

/// The files at the top of an environment's folders of packages.
fn installed_files(prefix: &Path) -> Vec<PathBuf> {
    let versions = entries(&prefix.join("lib")).filter(|path| name(path).starts_with(b"python"));
    let folders = versions.chain([prefix.join("Lib")]);
    let folders = folders.flat_map(|lib| [lib.join("site-packages"), lib.join("dist-packages")]);
    folders.flat_map(|folder| entries(&folder)).collect()
}

fn points_at(file: &Path, checkout: &Path) -> bool {
    let name = name(file);
    let is_hook = name.ends_with(b".pth")
        || name.ends_with(b".egg-link")
        || name.starts_with(b"__editable__");
    if !is_hook || !file.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_FILE_BYTES)
    {
        return false;
    }
    let (text, root) =
        (fs::read(file).unwrap_or_default(), checkout.as_os_str().as_encoded_bytes());
    // The root must end where the match does, or `/app` would be found in `/apples`.
    let ends_there = |at| text.get(at + root.len()).is_none_or(|next| b"/\\'\"\r\n".contains(next));
    text.find_iter(root).any(ends_there)
}

fn name(path: &Path) -> &[u8] {
    path.file_name().unwrap_or_default().as_encoded_bytes()
}
