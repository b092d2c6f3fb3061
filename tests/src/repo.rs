//! Git checkouts for tests.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Makes a checkout with a staged, an unstaged, an untracked and an ignored change, and a stash.
pub const DIRTY: &str = "
    git init -q -b main; mkdir sub; seq 100 > long; echo ignored > .gitignore
    for name in staged unstaged gone sub/file; do echo old > $name; done
    git add .; git commit -qm first; echo stashed > long; git stash -q
    echo new > staged; git add staged; rm gone
    for name in unstaged untracked ignored; do echo new > $name; done
";

/// Runs a script of the test's own, without the developer's git settings, and gives its stdout.
#[track_caller]
pub fn sh(directory: &Path, script: &str) -> String {
    let mut shell = Command::new("sh");
    shell.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    for role in ["AUTHOR", "COMMITTER"] {
        shell
            .env(format!("GIT_{role}_NAME"), "Test")
            .env(format!("GIT_{role}_EMAIL"), "t@example.com");
    }
    let output = shell.args(["-ec", script]).current_dir(directory).output().unwrap();
    assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// Every file and symlink under `root`, with whether it is executable and its content or target.
pub fn files(root: &Path) -> BTreeMap<PathBuf, (bool, Vec<u8>)> {
    let (mut files, mut folders) = (BTreeMap::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let metadata = path.symlink_metadata().unwrap();
            let content = match fs::read_link(&path) {
                Ok(target) => format!("-> {target:?}").into_bytes(),
                Err(_) if metadata.is_file() => fs::read(&path).unwrap(),
                Err(_) => {
                    folders.push(path);
                    continue;
                }
            };
            let name = path.strip_prefix(root).unwrap().to_owned();
            files.insert(name, (metadata.mode() & 0o100 != 0, content));
        }
    }
    files
}

/// The same without git's own.
pub fn visible_files(root: &Path) -> BTreeMap<PathBuf, (bool, Vec<u8>)> {
    let mut files = files(root);
    files.retain(|path, _| !path.iter().any(|part| part == ".git"));
    files
}

/// The copies in the store at `store`.
pub fn copies(store: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(store.join("worktrees")).into_iter().flatten();
    entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect()
}
