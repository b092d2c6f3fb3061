//! What the test tiers share. They look at processes through `/proc`, so they need Linux.

pub mod agents;
mod api;
pub mod blocks;
pub mod checks;
pub mod clients;
pub mod conformance;
pub mod lent;
pub mod mcp;
pub mod npm;
pub mod processes;
pub mod real;
pub mod repo;
pub mod reviews;
pub mod scripted;
pub mod talk;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;

/// No test waits longer than this for anything. It only turns a hang into a failure.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Awaits `future`, and fails the test if it hangs.
pub async fn promptly<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.expect("it hung")
}

/// Cargo's folder for the current profile, such as `target/debug`.
fn profile_dir() -> PathBuf {
    let mut dir = std::env::current_exe().unwrap().with_file_name("");
    if dir.ends_with("deps") {
        dir.pop();
    }
    dir
}

/// One of this package's binaries.
pub fn binary(name: &str) -> PathBuf {
    profile_dir().join(name)
}

/// Where the tests keep what they download: `SUBAGENT_CACHE_DIR`, or else under `target`.
pub fn cache_dir() -> PathBuf {
    std::env::var_os("SUBAGENT_CACHE_DIR")
        .map_or_else(|| profile_dir().with_file_name("subagent-cache"), PathBuf::from)
}

/// The `subagent` command, [`isolated`].
pub fn subagent(home: &Path) -> Command {
    isolated(binary("subagent-under-test"), home)
}

/// `program` with `home` as its `HOME`, and nothing else of ours but `PATH`.
pub fn isolated(program: impl AsRef<OsStr>, home: &Path) -> Command {
    stop_passing_on_ignored_signals();
    let mut command = Command::new(program);
    command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command.env("HOME", home).env("SUBAGENT_CACHE_DIR", cache_dir());
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    command
}

/// Tests that run under `nohup` or in the background would pass on the signals that they ignore,
/// and the command honours that. A handler does as little, and is not inherited.
fn stop_passing_on_ignored_signals() {
    use tokio::signal::unix::{SignalKind, signal};

    for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
        if proc_tree::is_signal_ignored(kind.as_raw_value())
            && tokio::runtime::Handle::try_current().is_ok()
        {
            drop(signal(kind).unwrap());
        }
    }
}
