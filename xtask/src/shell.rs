//! Running other programs.

use std::path::Path;
use std::process::{Command, Output};

use anyhow::{Context, Result, ensure};

/// The Cargo that runs this task, in the workspace at `root`.
pub(crate) fn cargo(root: &Path) -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.current_dir(root);
    cargo
}

/// Runs `command` to its end, with our stdout and stderr.
pub(crate) fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let status = command.status().with_context(|| format!("cannot run {program}"))?;
    ensure!(status.success(), "{program} failed ({status})");
    Ok(())
}

/// Runs `command` to its end, and shows its stderr only if it fails.
pub(crate) fn quietly(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let Output { status, stderr, .. } =
        command.output().with_context(|| format!("cannot run {program}"))?;
    ensure!(status.success(), "{program} failed ({status}):\n{}", String::from_utf8_lossy(&stderr));
    Ok(())
}

/// Runs a binary of the tests' package, after building the others, which it starts.
pub(crate) fn run_driver(root: &Path, name: &str, profile: &str, args: &[String]) -> Result<()> {
    let package = ["--package=subagent-tests", "--profile", profile];
    run(cargo(root).arg("build").args(package))?;
    run(cargo(root).args(["run", "--quiet", "--bin", name]).args(package).arg("--").args(args))
}
