//! A direct child of the host that never stays a zombie.

use std::process::ExitStatus;
use std::{io, thread};

use rustix::io::retry_on_intr;
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

/// tokio reaps a dropped child only while a runtime runs; this does so without one.
#[derive(Debug)]
pub(super) struct Child {
    pid: Pid,
    /// `None` only while it is being dropped.
    process: Option<tokio::process::Child>,
}

impl Child {
    pub(super) fn new(process: tokio::process::Child) -> io::Result<Self> {
        let pid = process.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        Ok(Self { pid: pid.ok_or(rustix::io::Errno::CHILD)?, process: Some(process) })
    }

    pub(super) fn pid(&self) -> Pid {
        self.pid
    }

    pub(super) async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.process.as_mut().ok_or(rustix::io::Errno::CHILD)?.wait().await
    }

    /// Until it is reaped, its id cannot name another process.
    pub(super) fn is_reaped(&self) -> bool {
        self.process.as_ref().is_none_or(|process| process.id().is_none())
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let pid = self.pid;
        let Some(mut process) = self.process.take() else { return };
        if !matches!(process.try_wait(), Ok(None)) {
            return;
        }
        let reap = move || {
            // Only tokio may collect the status, or it would later wait on a reused id.
            let exited = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
            retry_on_intr(|| waitid(WaitId::Pid(pid), exited))?;
            process.try_wait()
        };
        if let Err(error) = thread::Builder::new().name("tree-reaper".into()).spawn(reap) {
            tracing::warn!(%error, "cannot start a thread, so reaping is left to the runtime");
        }
    }
}
