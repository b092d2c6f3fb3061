//! `--detach`, and the hidden subcommand that owns such a run.

use std::path::PathBuf;
use std::process::Command;

use serde_json::json;
use subagent_host::{DetachError, own_detached};

use super::{Format, Order};
use crate::describe;
use crate::exit::Exit;
use crate::signals::Signals;

/// The command that owns a detached run, given this program's path.
pub(crate) fn owner(program: PathBuf) -> Command {
    let mut command = Command::new(program);
    command.arg("own");
    command
}

/// Starts the owner, and prints the run's number once any copy is made.
pub(super) async fn detach(order: Order, format: Format) -> anyhow::Result<Exit> {
    let (owner, setup) = (owner(std::env::current_exe()?), order.delegator.setup().clone());
    let runs = match subagent_host::detach(owner, setup, order.task, &order.workspace).await {
        Ok(runs) => runs,
        Err(error @ DetachError::Io(_)) => return Ok(Exit::after_telling(error)),
        Err(refusal) => return Err(refusal.into()),
    };
    let line = |run| match format {
        Format::Answer => format!("{run}\n"),
        _ => format!("{}\n", json!({"run": run})),
    };
    Ok(describe::print(runs.into_iter().map(line).collect::<String>().as_bytes()))
}

pub(crate) async fn own() -> anyhow::Result<Exit> {
    // A session of its own keeps the terminal's signals away.
    #[cfg(unix)]
    let _ = rustix::process::setsid();
    let signals = Signals::listen()?;
    own_detached(&signals.first, &signals.second).await?;
    Ok(Exit::Completed)
}
