//! Running tests once more without root.

use std::path::PathBuf;

use rustix::process::geteuid;
use tokio::process::Command;

use super::{Codex, Outcome};

const NOBODY: u32 = 65534;

/// Runs those of this program's tests that `filter` names as `nobody`, and gives their output. They
/// must pass. Their cache has Codex and `cached`. Nothing is run unless this is root.
pub async fn rerun_unprivileged(filter: &[&str], cached: &[PathBuf]) -> Option<String> {
    if !geteuid().is_root() {
        eprintln!("skipped: not root, so the other tests already ran unprivileged");
        return None;
    }
    let codex = Codex::under_test().await;
    let copies = tempfile::tempdir().unwrap();
    let this = std::env::current_exe().unwrap();
    let mut originals = vec![
        this.clone(),
        crate::binary("subagent-under-test"),
        codex.pinned_prefix.clone(),
        codex.prefix.clone(),
    ];
    originals.dedup();
    originals.extend_from_slice(cached);
    Outcome::of(Command::new("cp").arg("-R").args(originals).arg(copies.path())).await.success();
    Outcome::of(Command::new("chmod").args(["-R", "a+rX"]).arg(copies.path())).await.success();

    let mut tests = Command::new(copies.path().join(this.file_name().unwrap()));
    tests.args(filter).args(["--skip", "unprivileged"]).uid(NOBODY).gid(NOBODY);
    tests.env("SUBAGENT_CACHE_DIR", copies.path()).env_remove("TMPDIR").current_dir(&copies);
    // Each of those tests has its own limit of time.
    let output = tests.kill_on_drop(true).output().await.unwrap();
    let printed = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(output.status.success(), "{printed}");
    Some(printed)
}
