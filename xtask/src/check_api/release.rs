//! The source of a release, from git's history.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::shell;

/// Writes the files of `commit` under `target`, and gives their folder.
pub(super) fn unpack(root: &Path, commit: &str) -> Result<PathBuf> {
    let git = |args: &[&str]| shell::quietly(Command::new("git").current_dir(root).args(args));
    git(&["cat-file", "-e", &format!("{commit}^{{commit}}")]).with_context(|| {
        format!(
            "the released commit {commit} is not in this clone; if the clone is shallow, run \
             `git fetch --unshallow`, or check out with `fetch-depth: 0`"
        )
    })?;

    let folder = format!("target/api/{commit}");
    let archive = format!("{folder}.tar");
    fs::create_dir_all(root.join(&folder))?;
    git(&["archive", "--output", &archive, commit])?;
    shell::quietly(Command::new("tar").current_dir(root).args(["-xf", &archive, "-C", &folder]))?;
    Ok(root.join(folder))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clone_without_the_commit_is_told_how_to_get_it() -> Result<()> {
        let clone = tempfile::tempdir()?;
        shell::quietly(Command::new("git").arg("init").arg(clone.path()))?;
        let error = unpack(clone.path(), "988fbed").unwrap_err().to_string();
        assert!(error.contains("988fbed") && error.contains("git fetch --unshallow"), "{error}");
        Ok(())
    }
}
