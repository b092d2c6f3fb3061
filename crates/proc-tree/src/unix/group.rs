//! Containment by a process group.

use std::io;
use std::path::Path;
use std::process::ExitStatus;
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process, kill_process_group, test_kill_process_group};

use super::child::Child;
use crate::command::{Launch, Streams};

/// No event tells that a group has become empty.
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Dropping it kills the group.
#[derive(Debug)]
pub(crate) struct Group {
    leader: Child,
    /// Once set, the group's id may belong to someone else.
    empty: bool,
}

impl Group {
    pub(super) fn spawn(launch: &Launch, executable: &Path) -> io::Result<(Self, Streams)> {
        let mut command = launch.command(executable);
        let mut leader =
            command.arg0(&launch.program).args(&launch.args).process_group(0).spawn()?;
        let streams = Streams::take(&mut leader);
        let group = Self { leader: Child::new(leader)?, empty: false };
        Ok((group, streams?))
    }

    pub(super) fn id(&self) -> u32 {
        self.leader.pid().as_raw_pid().cast_unsigned()
    }

    pub(super) async fn wait_leader(&mut self) -> io::Result<ExitStatus> {
        let status = self.leader.wait().await?;
        self.empty = self.empty || test_kill_process_group(self.leader.pid()) == Err(Errno::SRCH);
        Ok(status)
    }

    pub(super) async fn wait(&mut self) -> io::Result<ExitStatus> {
        loop {
            let status = self.wait_leader().await?;
            if self.empty {
                return Ok(status);
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    pub(super) fn terminate(&self) {
        if !self.empty {
            terminate(self.leader.pid());
        }
    }

    pub(super) fn kill(&self) {
        // A failure means that the target is gone, or shows later as a tree that does not empty.
        if !self.empty {
            let _ = kill_process_group(self.leader.pid(), Signal::KILL);
        }
        // The leader itself may have moved to another group.
        if !self.leader.is_reaped() {
            let _ = kill_process(self.leader.pid(), Signal::KILL);
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Sends SIGTERM to a group, and wakes its stopped members so that they can act on it.
pub(super) fn terminate(group: Pid) {
    for signal in [Signal::TERM, Signal::CONT] {
        // A process that this misses is killed after the grace.
        let _ = kill_process_group(group, signal);
    }
}
