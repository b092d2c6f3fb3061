//! Finding the processes of one test, wherever they have moved in the process tree.

use std::fs;
use std::path::Path;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, PidfdFlags, Signal, kill_process, pidfd_open};

use crate::{PATIENCE, promptly};

/// How the command line of a detached run's owner ends, in `/proc`.
pub const OWNER_ARGUMENTS: &str = "\0own\0--orphaned\0";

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
///
/// Only the owner of a detached run gets time to exit. It is nobody's child, so `wait` and `stop`
/// return when it has closed the run's record, which is a moment before its exit.
#[track_caller]
pub fn assert_none_in(folder: &Path) {
    let mut survivors = Vec::new();
    let mut owners = Vec::new();
    for pid in working_in(folder) {
        // A process that is in the middle of exiting has lost its arguments before its directory.
        match fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default() {
            arguments if arguments.is_empty() => {}
            arguments if arguments.ends_with(OWNER_ARGUMENTS) => owners.push(pid),
            arguments => survivors.push((pid, arguments)),
        }
    }
    assert!(survivors.is_empty(), "survivors: {survivors:?}");
    owners.retain(|&owner| !exits_in_time(owner));
    assert!(owners.is_empty(), "owners that stay: {owners:?}");
}

fn exits_in_time(pid: u32) -> bool {
    let process = match pidfd_open(to_pid(pid), PidfdFlags::empty()) {
        Err(Errno::SRCH) => return true,
        process => process.unwrap(),
    };
    let limit = Timespec::try_from(PATIENCE).unwrap();
    let exit = || poll(&mut [PollFd::new(&process, PollFlags::IN)], Some(&limit));
    retry_on_intr(exit).unwrap() == 1
}

fn to_pid(pid: u32) -> Pid {
    Pid::from_raw(pid.try_into().unwrap()).unwrap()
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
    kill_process(to_pid(pid), signal).unwrap();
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
