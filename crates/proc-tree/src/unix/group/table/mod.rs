//! The system's table of processes.
//!
//! `sysinfo` does not serve: it has no process groups, and its start times are whole seconds.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
#[cfg_attr(not(any(target_os = "linux", target_os = "macos")), path = "other.rs")]
mod system;

use std::collections::HashSet;
use std::io;

use rustix::process::{Pid, Signal, kill_process};

pub(super) use self::system::{environment, is_readable, process};

/// Most listings in one reading of the table, on a machine that never stops starting processes.
const MAX_LISTINGS: usize = 8;

/// Names one process for good: the system reuses an id, but not with the same start time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Identity {
    pub(super) pid: Pid,
    /// In the system's own unit.
    pub(super) started: u64,
}

impl Identity {
    /// Signals the process, unless its id has passed to another.
    pub(super) fn signal(self, signal: Signal) {
        if matches!(process(self.pid), Ok(Some(now)) if now.identity == self) {
            // A failure means that it is gone, or shows later as a tree that does not empty.
            let _ = kill_process(self.pid, signal);
        }
    }
}

/// A row of the table.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Process {
    pub(super) identity: Identity,
    pub(super) parent: Option<Pid>,
    pub(super) group: Option<Pid>,
    pub(super) is_zombie: bool,
}

/// Shows `visit` each process once. The table is listed until it has nothing new, since a process
/// can start another and exit between being listed and being read. Returns false if new ones were
/// still coming at the last listing.
pub(super) fn read(mut visit: impl FnMut(Process)) -> io::Result<bool> {
    let mut seen = HashSet::new();
    for _ in 0..MAX_LISTINGS {
        let mut listed = system::list()?;
        listed.retain(|&pid| seen.insert(pid));
        if listed.is_empty() {
            return Ok(true);
        }
        for pid in listed {
            if let Some(process) = process(pid)? {
                visit(process);
            }
        }
    }
    Ok(false)
}
