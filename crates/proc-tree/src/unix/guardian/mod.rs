//! Containment by two nested subreapers: the host's side. Theirs is in the crate's `guardian/`.

mod descendants;
mod image;
mod lifeline;
#[path = "../../../guardian/report.rs"]
mod report;
mod wrappers;

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::ChildStdin;
use tokio::time::timeout;

use self::image::Image;
use self::lifeline::Lifeline;
pub(super) use self::wrappers::end_wrapped;
use super::child::Child;
use super::group;
use crate::command::{Launch, Streams};
use crate::tree::KILL_LIMIT;

const START_LIMIT: Duration = Duration::from_secs(30);

pub(super) enum Failure {
    /// Guardians do not work here. The program was not started.
    Unavailable(io::Error),
    Spawn(io::Error),
}

impl Failure {
    /// A passing shortage, or a fault of the command, is no reason to settle for less containment.
    fn of_guardian(error: io::Error) -> Self {
        match Errno::from_io_error(&error) {
            None
            | Some(Errno::AGAIN | Errno::MFILE | Errno::NFILE | Errno::NOMEM | Errno::TOOBIG) => {
                Self::Spawn(error)
            }
            Some(_) => Self::Unavailable(error),
        }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Spawn(error)
    }
}

/// Dropping it kills the tree.
#[derive(Debug)]
pub(crate) struct Guarded {
    outer: Child,
    lifeline: Lifeline,
    leader: u32,
    status: Option<ExitStatus>,
    empty: bool,
}

impl Guarded {
    pub(super) async fn spawn(
        launch: &Launch,
        executable: &Path,
    ) -> Result<(Self, Streams), Failure> {
        let (mut tree, streams) =
            Self::spawn_outer(launch, executable).map_err(Failure::of_guardian)?;
        let first_report = timeout(START_LIMIT, tree.lifeline.receive()).await.map_err(|_| {
            let reason = format!("the guardian did not report within {START_LIMIT:?}");
            io::Error::new(io::ErrorKind::TimedOut, reason)
        });
        let failure = match first_report.flatten() {
            Ok(Some((report::STARTED, leader))) => {
                tree.leader = leader.cast_unsigned();
                return Ok((tree, streams));
            }
            Ok(Some((report::UNAVAILABLE, errno))) => {
                Failure::of_guardian(io::Error::from_raw_os_error(errno))
            }
            Ok(Some((report::FAILED, errno))) => io::Error::from_raw_os_error(errno).into(),
            // The program may have run, so it must not be started again in a group.
            Ok(_) => io::Error::other("the guardian was killed while starting").into(),
            Err(error) => error.into(),
        };
        tree.kill();
        // The failure matters more than how the guardian ended.
        let _ = timeout(KILL_LIMIT, tree.outer.wait()).await;
        Err(failure)
    }

    /// `posix_spawn` is cheap from a large host, but the standard library gives it only three
    /// descriptors. So the lifeline takes the place of stdin, and carries the real one.
    fn spawn_outer(launch: &Launch, executable: &Path) -> io::Result<(Self, Streams)> {
        let image = Image::new()?;
        let (leader_stdin, stdin) = io::pipe()?;
        let stdin = ChildStdin::from_std(OwnedFd::from(stdin).into())?;
        let (lifeline, guardian_end) = Lifeline::new(leader_stdin.into())?;

        let mut command = launch.command(image.path());
        command.arg0("tree-guardian").arg(executable).arg(&launch.program).args(&launch.args);
        let mut outer = command.stdin(guardian_end).spawn()?;
        outer.stdin = Some(stdin);
        let streams = Streams::take(&mut outer);
        let tree =
            Self { outer: Child::new(outer)?, lifeline, leader: 0, status: None, empty: false };
        Ok((tree, streams?))
    }

    pub(super) fn id(&self) -> u32 {
        self.leader
    }

    pub(super) async fn wait_leader(&mut self) -> io::Result<ExitStatus> {
        loop {
            match self.status {
                Some(status) => return Ok(status),
                // The inner guardian was killed before it could report, and the kernel then sent
                // the leader its parent-death signal.
                None if self.empty => return Ok(ExitStatus::from_raw(Signal::KILL.as_raw())),
                None => self.read_report().await?,
            }
        }
    }

    pub(super) async fn wait(&mut self) -> io::Result<ExitStatus> {
        while !self.empty {
            self.read_report().await?;
        }
        match self.outer.wait().await {
            // A host that ignores SIGCHLD has its children reaped for it.
            Err(error) if Errno::from_io_error(&error) != Some(Errno::CHILD) => Err(error),
            _ => self.wait_leader().await,
        }
    }

    async fn read_report(&mut self) -> io::Result<()> {
        match self.lifeline.receive().await? {
            Some((report::EXITED, status)) => self.status = Some(ExitStatus::from_raw(status)),
            Some((report::EMPTY, _)) => self.empty = true,
            // Under QEMU a failed exec is reported after the start. It then shows as exit code 127.
            Some(_) => {}
            None => return Err(io::Error::other("both guardians were killed")),
        }
        Ok(())
    }

    pub(super) async fn end_wrapped(&self, wrapper: &str, kill_after: Duration) {
        if !self.outer.is_reaped()
            && self.status.is_none()
            && let Some(leader) = Pid::from_raw(self.leader.cast_signed())
        {
            end_wrapped(self.outer.pid(), leader, wrapper, kill_after).await;
        }
    }

    /// The guardians are signalled too: they block SIGTERM, and SIGCONT wakes a stopped one.
    pub(super) fn terminate(&self) {
        if !self.outer.is_reaped() {
            descendants::process_groups(self.outer.pid()).into_iter().for_each(group::terminate);
        }
    }

    pub(super) fn kill(&self) {
        self.lifeline.hang_up();
        if !self.outer.is_reaped() {
            // In case both were stopped: the outer guardian wakes the inner one.
            let _ = kill_process(self.outer.pid(), Signal::CONT);
        }
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        self.kill();
    }
}
