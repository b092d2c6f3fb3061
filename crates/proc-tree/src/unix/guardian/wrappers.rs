//! Ending what runs under a wrapper, so that the wrapper lives to clean up after it.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use rustix::process::{Pid, Signal, getpgid, kill_process, kill_process_group};
use tokio::time::{Instant, sleep};

use super::descendants::children;

/// No event tells of the forks and exits of processes that are not our children.
const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// What a signal is sent to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Target {
    /// A group without a wrapper in it. This also reaches a child that is being forked.
    Group(Pid),
    /// A process that shares its wrapper's group.
    Process(Pid),
}

impl Target {
    fn send(self, signal: Signal) {
        // A failure means that it is gone, or leaves it to the stop that follows.
        let _ = match self {
            Self::Group(group) => kill_process_group(group, signal),
            Self::Process(pid) => kill_process(pid, signal),
        };
    }
}

/// What one walk of the tree found.
#[derive(Default)]
struct Found {
    has_wrapper: bool,
    wrapped: HashSet<Target>,
}

/// Returns once no wrapper is left below `root`, nor anything that ran under one.
pub(crate) async fn end_wrapped(root: Pid, leader: Pid, name: &str, kill_after: Duration) {
    let began = Instant::now();
    if !walk(root, name, &HashSet::new()).has_wrapper {
        return;
    }
    // Otherwise the leader would answer the end of one command by starting the next.
    Target::Group(leader).send(Signal::STOP);

    let mut signalled = HashSet::new();
    loop {
        let Found { has_wrapper, wrapped } = walk(root, name, &signalled);
        if !has_wrapper && wrapped.is_empty() {
            return;
        }
        for target in &wrapped {
            if began.elapsed() >= kill_after {
                target.send(Signal::KILL);
            } else if !signalled.contains(target) {
                target.send(Signal::TERM);
            }
        }
        signalled.extend(wrapped);
        sleep(POLL_INTERVAL).await;
    }
}

/// Finds the live processes under a wrapper, and those of `known` that have been orphaned since.
fn walk(root: Pid, name: &str, known: &HashSet<Target>) -> Found {
    let mut found = Found::default();
    // Each process comes with the group of the wrapper above it, if there is one.
    let mut pending = vec![(root, None)];
    while let Some((pid, mut wrapper_group)) = pending.pop() {
        let Ok(group) = getpgid(Some(pid)) else { continue };
        // It is empty for a zombie, which a paused leader cannot reap.
        let command_line = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        if !command_line.is_empty() {
            if wrapper_group == Some(group) || known.contains(&Target::Process(pid)) {
                found.wrapped.insert(Target::Process(pid));
            } else if wrapper_group.is_some() || known.contains(&Target::Group(group)) {
                found.wrapped.insert(Target::Group(group));
            } else if program_name(&command_line) == Some(OsStr::new(name)) {
                found.has_wrapper = true;
                wrapper_group = Some(group);
            }
        }
        pending.extend(children(pid).into_iter().map(|child| (child, wrapper_group)));
    }
    found
}

fn program_name(command_line: &[u8]) -> Option<&OsStr> {
    let first_argument = command_line.split(|&byte| byte == 0).next()?;
    Path::new(OsStr::from_bytes(first_argument)).file_name()
}
