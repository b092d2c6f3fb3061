//! The `subagent` command: parse, call the libraries, render.
//!
//! This is a library only so that the workspace's tests can build the same program. It has no API.

mod args;
mod demo;
mod exit;
mod input;
mod install;
mod run;
mod signals;
mod terminal;

use std::process::ExitCode;

use anyhow::Context;
use clap::Parser;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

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
    start_logging()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let exit = runtime.block_on(async {
        match command {
            Command::Run(args) => run::run(*args).await,
            Command::Demo => Ok(demo::demo().await),
            Command::Install => Ok(install::install().await),
        }
    });
    // A thread may still be blocked on a pipe that nobody serves.
    runtime.shutdown_background();
    exit
}

fn start_logging() -> anyhow::Result<()> {
    if let Ok(filter) = std::env::var("SUBAGENT_LOG") {
        let targets: Targets = filter.parse().context("SUBAGENT_LOG is not a log filter")?;
        let log = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
        tracing_subscriber::registry().with(log.log_internal_errors(false)).with(targets).init();
    }
    Ok(())
}
