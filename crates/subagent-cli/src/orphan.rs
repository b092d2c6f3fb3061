//! Parting the owner of a detached run from whoever started it.
//!
//! Some MCP hosts signal every descendant of a server when they quit, whatever its session. So
//! `subagent own` starts itself once more and exits, and the orphan owns the run.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::{env, io};

use anyhow::Context;

use crate::exit::Exit;

/// Starts the owner with this process's stdin, stdout and stderr, and no other descriptor. An
/// inherited one could hold the caller's lock, or keep its pipe open, for the whole run.
pub(crate) fn start_owner() -> anyhow::Result<Exit> {
    proc_tree::withhold_descriptors().context("cannot list the open descriptors")?;
    let mut owner = Command::new(this_program()?);
    if let Some(name) = env::args_os().next() {
        owner.arg0(name);
    }
    owner.args(["own", "--orphaned"]).spawn().context("cannot start the run's owner")?;
    Ok(Exit::Completed)
}

/// Linux names a process after the path that started it, so `ps` would list the owner as `exe`.
#[cfg(target_os = "linux")]
pub(crate) fn restore_name() {
    _ = std::fs::write("/proc/self/comm", "subagent");
}

/// On Linux this path still starts the program after an upgrade has deleted its file.
fn this_program() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { env::current_exe() }
}
