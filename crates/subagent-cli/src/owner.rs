//! The hidden subcommand that owns a detached run.

use std::path::PathBuf;
use std::process::Command;

use subagent_host::own_detached;

use crate::exit::Exit;
use crate::signals::Signals;

/// The command that starts this very program as an owner.
pub(crate) fn command() -> Command {
    let mut command = Command::new(this_program());
    command.arg("own");
    command
}

/// An upgrade can delete or replace the file of a server that is running. Linux still has it then,
/// and elsewhere starting the owner fails.
fn this_program() -> PathBuf {
    match std::env::current_exe() {
        Ok(path) if path.exists() || !cfg!(target_os = "linux") => path,
        _ => "/proc/self/exe".into(),
    }
}

pub(crate) async fn own() -> anyhow::Result<Exit> {
    // A session of its own keeps the terminal's signals away.
    #[cfg(unix)]
    let _ = rustix::process::setsid();
    let signals = Signals::listen()?;
    own_detached(&signals.first, &signals.second).await?;
    Ok(Exit::Completed)
}
