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
pub(crate) use group::marker::inherited as inherited_markers;
pub(crate) use host_stderr::HostStderr;

use crate::Containment;
use crate::command::{Launch, Streams};

/// Set to `process-group` in the host, it switches guardians off for commands that ask for nothing.
const CONTAINMENT_VARIABLE: &str = "SUBAGENT_CONTAINMENT";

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
    let wants_group = match wanted {
        Some(wanted) => wanted == Containment::ProcessGroup,
        None => std::env::var_os(CONTAINMENT_VARIABLE).is_some_and(|name| name == "process-group"),
    };
    if cfg!(target_os = "linux") && !wants_group {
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

    pub(crate) async fn end_wrapped(&self, wrapper: &str, kill_after: Duration) {
        either!(self, tree => tree.end_wrapped(wrapper, kill_after).await);
    }

    pub(crate) fn terminate(&self) {
        either!(self, tree => tree.terminate());
    }

    pub(crate) fn kill(&self) {
        either!(self, tree => tree.kill());
    }
}
