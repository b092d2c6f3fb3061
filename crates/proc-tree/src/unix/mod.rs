//! Unix: guardians where they work, and a process group otherwise.

mod child;
mod group;
#[cfg(guardian)]
mod guardian;
mod host_stderr;
mod lookup;

use std::io;
use std::process::ExitStatus;
use std::time::Duration;

use group::Group;
pub(crate) use host_stderr::HostStderr;

use crate::Containment;
use crate::command::{Launch, Streams};

/// Dropping it kills the tree.
#[derive(Debug)]
pub(crate) enum Tree {
    #[cfg(guardian)]
    Guarded(guardian::Guarded),
    Group(Group),
}

pub(crate) async fn spawn(
    launch: &Launch,
    wanted: Option<Containment>,
) -> io::Result<(Tree, Streams)> {
    let executable = lookup::executable(launch)?;
    if cfg!(target_os = "linux") && wanted != Some(Containment::ProcessGroup) {
        #[cfg(guardian)]
        let reason = match guardian::Guarded::spawn(launch, &executable).await {
            Ok((guarded, streams)) => return Ok((Tree::Guarded(guarded), streams)),
            Err(guardian::Failure::Spawn(error)) => return Err(error),
            Err(guardian::Failure::Unavailable(reason)) => reason,
        };
        #[cfg(not(guardian))]
        let reason = "it was not built for this target";
        tracing::warn!(%reason, "cannot run a guardian, so falling back to a process group");
    }
    let (group, streams) = Group::spawn(launch, &executable)?;
    Ok((Tree::Group(group), streams))
}

/// Evaluates `$body` with `$tree` bound to whichever kind of tree `$self` is.
macro_rules! either {
    ($self:ident, $tree:ident => $body:expr) => {
        match $self {
            #[cfg(guardian)]
            Self::Guarded($tree) => $body,
            Self::Group($tree) => $body,
        }
    };
}

impl Tree {
    pub(crate) fn containment(&self) -> Containment {
        match self {
            #[cfg(guardian)]
            Self::Guarded(_) => Containment::Guardian,
            Self::Group(_) => Containment::ProcessGroup,
        }
    }

    pub(crate) fn id(&self) -> u32 {
        either!(self, tree => tree.id())
    }

    pub(crate) async fn wait_leader(&mut self) -> io::Result<ExitStatus> {
        either!(self, tree => tree.wait_leader().await)
    }

    pub(crate) async fn wait(&mut self) -> io::Result<ExitStatus> {
        either!(self, tree => tree.wait().await)
    }

    #[cfg_attr(not(guardian), expect(unused_variables))]
    pub(crate) async fn end_wrapped(&self, wrapper: &str, kill_after: Duration) {
        match self {
            #[cfg(guardian)]
            Self::Guarded(tree) => tree.end_wrapped(wrapper, kill_after).await,
            Self::Group(_) => {}
        }
    }

    pub(crate) fn terminate(&self) {
        either!(self, tree => tree.terminate());
    }

    pub(crate) fn kill(&self) {
        either!(self, tree => tree.kill());
    }
}
