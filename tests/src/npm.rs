//! Programs that the tests install with npm, once.

use std::fs;
use std::path::Path;

use tempfile::TempDir;
use tokio::process::Command;

/// Runs npm in a folder that `prepare` has filled, which then becomes `prefix` in one step.
/// Of two installs at once, the later is thrown away.
pub async fn install(prefix: &Path, arguments: &[&str], prepare: impl FnOnce(&Path)) {
    if prefix.exists() {
        return;
    }
    let cache = prefix.parent().unwrap();
    fs::create_dir_all(cache).unwrap();
    let staged = TempDir::with_prefix_in("partial-", cache).unwrap();
    prepare(staged.path());
    let mut npm = Command::new("npm");
    npm.args(arguments).args(["--prefix=.", "--include=optional", "--ignore-scripts"]);
    npm.args(["--no-audit", "--no-fund"]).current_dir(&staged).kill_on_drop(true);
    let output = npm.output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let renamed = fs::rename(&staged, prefix);
    assert!(prefix.exists(), "{renamed:?}");
}
