//! The handle to a running tree, and the order in which it is stopped.

use std::io;
use std::process::ExitStatus;
use std::time::Duration;

use tokio::process::{ChildStdin, ChildStdout};
use tokio::time::timeout;

use crate::stderr::StderrReader;
use crate::{Containment, StopError, platform};

/// How long a tree may take to go after SIGKILL.
pub(crate) const KILL_LIMIT: Duration = Duration::from_secs(5);

/// The host's ends of the leader's stdin and stdout. Dropping one closes it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Pipes {
    /// Writes to the leader's stdin.
    pub stdin: ChildStdin,
    /// Reads the leader's stdout. It ends when the last descendant that holds it closes it.
    pub stdout: ChildStdout,
}

/// How a stopped tree ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Exit {
    status: ExitStatus,
    forced: bool,
}

impl Exit {
    /// The leader's exit code or signal.
    pub fn status(&self) -> ExitStatus {
        self.status
    }

    /// Whether the tree was killed before it was seen to be empty. The leader itself may have
    /// exited earlier.
    pub fn forced(&self) -> bool {
        self.forced
    }
}

/// A process, called the leader, and all its descendants.
///
/// Dropping it kills the tree without waiting, inside or outside a runtime; a short-lived thread
/// collects the zombie. Call [`stop`](Self::stop) to know that the tree is gone.
#[derive(Debug)]
pub struct ProcessTree {
    tree: platform::Tree,
    stderr: StderrReader,
    /// The leader's status, once the whole tree is gone.
    ended: Option<ExitStatus>,
    terminated: bool,
    forced: bool,
}

impl ProcessTree {
    pub(crate) fn new(tree: platform::Tree, stderr: StderrReader) -> Self {
        Self { tree, stderr, ended: None, terminated: false, forced: false }
    }

    /// The leader's process id. The system may reuse it once the leader has exited.
    pub fn id(&self) -> u32 {
        self.tree.id()
    }

    /// The containment that this tree got.
    pub fn containment(&self) -> Containment {
        self.tree.containment()
    }

    /// The last 8 KiB of the tree's stderr. It is complete once [`stop`](Self::stop) has returned.
    pub fn stderr_tail(&self) -> Vec<u8> {
        self.stderr.tail()
    }

    /// Waits for the leader, but not for its descendants. Cancel-safe; the status is remembered.
    pub async fn wait_leader(&mut self) -> io::Result<ExitStatus> {
        self.tree.wait_leader().await
    }

    /// Waits until the whole tree has exited, and returns the leader's status. Cancel-safe; the
    /// status is remembered.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        if let Some(status) = self.ended {
            return Ok(status);
        }
        let status = self.tree.wait().await?;
        self.ended = Some(status);
        Ok(status)
    }

    /// Kills the whole tree, without waiting for it to go.
    pub fn kill(&mut self) {
        if self.ended.is_none() {
            self.forced = true;
            self.tree.kill();
        }
    }

    /// Ends the commands that run under a `wrapper`, and waits up to `limit` for the wrappers to
    /// clean up and exit by themselves. Call [`stop`](Self::stop) next.
    ///
    /// A wrapper is a process whose first argument has that file name. If there is none, or the
    /// system is not Linux with a usable `/proc`, this does nothing. Otherwise the leader's
    /// process group stays paused until the tree is stopped, so that it starts no more commands.
    /// The commands get SIGTERM, and SIGKILL after a quarter of `limit`. Cancel-safe.
    pub async fn end_wrapped(&mut self, wrapper: &str, limit: Duration) {
        if self.ended.is_none()
            && !self.terminated
            && timeout(limit, self.tree.end_wrapped(wrapper, limit / 4)).await.is_err()
        {
            tracing::debug!(wrapper, "a wrapper has not exited");
        }
    }

    /// Sends SIGTERM to the whole tree and SIGKILL after `grace`, waits until the tree is empty,
    /// and drains its stderr. It returns as soon as that is done.
    ///
    /// It is repeatable and cancel-safe, and sends SIGTERM only once: to cut the grace short, drop
    /// the future and call `stop(Duration::ZERO)`. Windows has no SIGTERM, so there the grace is
    /// only time for the tree to notice that its stdin was closed.
    ///
    /// # Errors
    ///
    /// If a process is left 5 seconds after SIGKILL, or both guardians were killed.
    pub async fn stop(&mut self, grace: Duration) -> Result<Exit, StopError> {
        let status = self.escalate(grace).await;
        self.stderr.drain().await;
        Ok(Exit { status: status.map_err(StopError)?, forced: self.forced })
    }

    async fn escalate(&mut self, grace: Duration) -> io::Result<ExitStatus> {
        if self.ended.is_none() && !self.terminated {
            self.terminated = true;
            self.tree.terminate();
        }
        if let Ok(Ok(status)) = timeout(grace, self.wait()).await {
            return Ok(status);
        }
        self.kill();
        timeout(KILL_LIMIT, self.wait()).await.map_err(|_| {
            let reason = format!("a process is left {KILL_LIMIT:?} after it was killed");
            io::Error::new(io::ErrorKind::TimedOut, reason)
        })?
    }
}
