//! Containment by a process group, and by following through the process table what leaves it.

pub(super) mod marker;
mod members;
mod registry;
mod table;
mod trail;
mod watcher;

use std::io;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process, kill_process_group, test_kill_process_group};

use self::registry::lock;
use self::trail::Trail;
use super::child::Child;
use crate::command::{Launch, Streams};

/// No event tells that a tree has become empty. The pause between looks doubles up to the limit.
const FIRST_POLL_INTERVAL: Duration = Duration::from_millis(1);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How long a look that may have missed a process keeps a tree from counting as empty. The cause
/// may be a stranger that is stuck in an `exec`, or that never stops forking.
const DOUBT_LIMIT: Duration = Duration::from_secs(1);
/// SIGCONT wakes a stopped process, so that it can act on SIGTERM.
const TERMINATE: [Signal; 2] = [Signal::TERM, Signal::CONT];

/// Dropping it kills the tree.
#[derive(Debug)]
pub(crate) struct Group {
    leader: Child,
    trail: Arc<Mutex<Trail>>,
    doubted_since: Option<Instant>,
    /// Once set, the tree's ids may belong to someone else.
    empty: bool,
    killed: AtomicBool,
}

impl Group {
    pub(super) fn spawn(launch: &Launch, executable: &Path) -> io::Result<(Self, Streams)> {
        registry::prepare();
        let marker = marker::new_name();
        let mut command = launch.command(executable);
        command.env(&marker, marker::VALUE).arg0(&launch.program).args(&launch.args);
        let mut leader = command.process_group(0).spawn()?;
        let streams = Streams::take(&mut leader);
        let leader = Child::new(leader)?;
        let trail = registry::add(Trail::new(marker, leader.pid()));
        let group = Self { leader, trail, doubted_since: None, empty: false, killed: false.into() };
        Ok((group, streams?))
    }

    pub(super) fn id(&self) -> u32 {
        self.leader.pid().as_raw_pid().cast_unsigned()
    }

    pub(super) async fn wait_leader(&mut self) -> io::Result<ExitStatus> {
        let status = self.leader.wait().await;
        if lock(&self.trail).holds_leader {
            // This is the last moment at which the group is known by its id alone. If the look
            // fails, so will that of `wait`.
            _ = self.check_empty();
            lock(&self.trail).holds_leader = false;
            registry::report();
        }
        status
    }

    pub(super) async fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = self.wait_leader().await?;
        let mut interval = FIRST_POLL_INTERVAL;
        while !self.check_empty()? {
            if *self.killed.get_mut() {
                // One may have been started, or have come to light, since the others were killed.
                self.kill();
            }
            tokio::time::sleep(interval).await;
            interval = MAX_POLL_INTERVAL.min(interval * 2);
        }
        Ok(status)
    }

    fn check_empty(&mut self) -> io::Result<bool> {
        if self.empty {
            return Ok(true);
        }
        if !table::is_readable() {
            self.empty = test_kill_process_group(self.leader.pid()) == Err(Errno::SRCH);
            return Ok(self.empty);
        }
        let mut trail = lock(&self.trail);
        let is_sure = trail.look()?;
        if trail.members().is_empty() {
            self.empty = is_sure
                || self.doubted_since.get_or_insert_with(Instant::now).elapsed() >= DOUBT_LIMIT;
        } else {
            self.doubted_since = None;
        }
        Ok(self.empty)
    }

    #[cfg_attr(not(guardian), expect(unused_variables))]
    pub(super) async fn end_wrapped(&self, wrapper: &str, kill_after: Duration) {
        if self.leader.is_reaped() || !table::is_readable() {
            return;
        }
        // The caller is about to end processes, which orphans their children.
        _ = lock(&self.trail).look();
        #[cfg(guardian)]
        super::guardian::end_wrapped(self.leader.pid(), self.leader.pid(), wrapper, kill_after)
            .await;
    }

    pub(super) fn terminate(&self) {
        if self.empty {
            return;
        }
        if table::is_readable() {
            lock(&self.trail).signal(&TERMINATE);
        } else {
            terminate(self.leader.pid());
        }
    }

    pub(super) fn kill(&self) {
        if self.empty {
            return;
        }
        self.killed.store(true, Ordering::Relaxed);
        let mut trail = lock(&self.trail);
        if table::is_readable() {
            trail.signal(&[Signal::KILL]);
        }
        // A failure means that the target is gone, or shows later as a tree that does not empty.
        if trail.holds_leader || !table::is_readable() {
            let _ = kill_process_group(self.leader.pid(), Signal::KILL);
        }
        // The leader itself may have moved to another group.
        if trail.holds_leader {
            let _ = kill_process(self.leader.pid(), Signal::KILL);
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.kill();
        registry::remove(&self.trail);
    }
}

/// Sends SIGTERM to a group, and wakes its stopped members.
pub(super) fn terminate(group: Pid) {
    for signal in TERMINATE {
        // A process that this misses is killed after the grace.
        let _ = kill_process_group(group, signal);
    }
}

#[cfg(all(test, any(target_os = "linux", target_os = "macos")))]
mod tests {
    use super::*;

    #[tokio::test]
    async fn descendants_are_noted_while_nobody_waits() {
        let args = vec!["-c".into(), "read go; /bin/sleep 600; true".into()];
        let launch = Launch { program: "sh".into(), args, directory: None, variables: Vec::new() };
        let (group, streams) = Group::spawn(&launch, Path::new("/bin/sh")).unwrap();
        drop(streams);
        let deadline = Instant::now() + Duration::from_secs(30);
        while lock(&group.trail).members().len() < 2 {
            assert!(Instant::now() < deadline, "the child was never noted");
            tokio::time::sleep(MAX_POLL_INTERVAL).await;
        }
    }
}
