//! The `subagent` command: parse, call the libraries, render.
//!
//! This is a library only so that the workspace's tests can build the same program. It has no API.

mod abandonment;
mod acp;
mod args;
mod demo;
mod describe;
mod doctor;
mod exit;
mod history;
mod init;
mod input;
mod install;
mod log;
mod login;
mod lookup;
mod mcp;
#[cfg(unix)]
mod orphan;
mod owner;
mod present;
mod recovery;
mod run;
mod settings;
mod signals;
mod terminal;

use std::process::ExitCode;

use clap::Parser;
use subagent_core::Decision;

use crate::args::{Cli, Command};
use crate::exit::Exit;

#[doc(hidden)]
pub fn main() -> ExitCode {
    let command = Cli::parse().command;
    let exit = execute(command).unwrap_or_else(|error| {
        terminal::tell(format_args!("error: {error:#}"));
        Exit::Usage
    });
    exit.into()
}

/// An error is the caller's: bad usage, configuration or task. All else is an [`Exit`].
fn execute(command: Command) -> anyhow::Result<Exit> {
    let _log = log::start(matches!(command, Command::Mcp(_) | Command::Acp(_)))?;
    #[cfg(unix)]
    if matches!(command, Command::Run(_) | Command::Review(_) | Command::Fix(_) | Command::Reply(_))
    {
        abandonment::watch();
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let exit = runtime.block_on(async {
        match command {
            Command::Run(args) => run::run(*args).await,
            Command::Review(args) => run::review(*args).await,
            Command::Fix(args) => run::fix(*args).await,
            Command::Reply(args) => run::reply(*args).await,
            #[cfg(unix)]
            Command::Own { orphaned: false } => orphan::start_owner(),
            Command::Own { .. } => {
                #[cfg(target_os = "linux")]
                orphan::restore_name();
                owner::own().await
            }
            Command::List(args) => history::list(args).await,
            Command::Show(args) => history::show(args).await,
            Command::Wait(args) => history::wait(args).await,
            Command::Steer(args) => history::steer(args).await,
            Command::Approve(args) => history::decide(args, Decision::Allow).await,
            Command::Deny(args) => history::decide(args, Decision::Deny).await,
            Command::Usage(args) => history::usage(&args),
            Command::Stop(args) => history::stop(args).await,
            Command::Diff(args) => history::diff(args).await,
            Command::Check(args) => history::check(args).await,
            Command::Apply(args) => history::apply(args).await,
            Command::Undo(args) => history::undo(args).await,
            Command::Remove(args) => history::remove(args).await,
            Command::Mcp(args) => mcp::serve(args).await,
            Command::Acp(args) => acp::serve(args).await,
            Command::Init => Ok(init::init()),
            Command::Doctor(args) => doctor::doctor(args).await,
            Command::Login(args) => login::login(args).await,
            Command::Schema { subject } => Ok(describe::schema(subject)),
            Command::Completions { shell } => Ok(describe::completions(shell)),
            Command::Demo { check, keep_in } => Ok(demo::demo(check, keep_in.as_deref()).await),
            Command::Install(args) => install::install(args).await,
        }
    });
    // A thread may still be blocked on a pipe that nobody serves.
    runtime.shutdown_background();
    exit
}
