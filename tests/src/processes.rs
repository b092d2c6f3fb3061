//! Finding the processes of one test, wherever they have moved in the process tree.

use std::fs;
use std::path::Path;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::promptly;

/// Every live process whose directory is in `folder`. Unlike a parent, a group or a variable, that
/// is something which no escape in these tests changes.
pub fn working_in(folder: &Path) -> Vec<u32> {
    let folder = folder.canonicalize().unwrap();
    let pids = fs::read_dir("/proc").unwrap().flatten();
    pids.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .filter(|pid| {
            fs::read_link(format!("/proc/{pid}/cwd")).is_ok_and(|cwd| cwd.starts_with(&folder))
        })
        .collect()
}

/// Fails the test if a process still works in `folder`.
#[track_caller]
pub fn assert_none_in(folder: &Path) {
    let describe = |pid| (pid, fs::read_to_string(format!("/proc/{pid}/cmdline")).ok());
    let mut survivors: Vec<_> = working_in(folder).into_iter().map(describe).collect();
    // A process that is in the middle of exiting has lost its arguments before its directory.
    survivors.retain(|(_, arguments)| arguments.as_ref().is_some_and(|text| !text.is_empty()));
    assert!(survivors.is_empty(), "survivors: {survivors:?}");
}

/// Waits until no process works in `folder`. `/proc` has no event for that, so this polls.
pub async fn wait_for_none_in(folder: &Path) {
    promptly(async {
        while !working_in(folder).is_empty() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    })
    .await;
}

/// Signals a process that the test started.
pub fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid.try_into().unwrap()).unwrap(), signal).unwrap();
}

/// When a process began, in clock ticks, which tells it from others that had its id.
pub fn start_time(pid: u32) -> Option<u64> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    stat.rsplit_once(") ")?.1.split(' ').nth(19)?.parse().ok()
}

/// The parent of a process, if both are there.
pub fn parent(pid: u32) -> Option<u32> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let parent = status.lines().find_map(|line| line.strip_prefix("PPid:"))?;
    parent.trim().parse().ok().filter(|&parent| parent != 0)
}

/// A figure of `/proc/PID/status`, such as `VmRSS`, in KiB.
pub fn memory_kib(pid: u32, figure: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(figure)).unwrap();
    line.trim_matches(|c: char| !c.is_ascii_digit()).parse().unwrap()
}
