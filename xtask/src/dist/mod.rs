//! The files that install the command without Rust: an archive, a wheel and an npm package.
//!
//! Each holds the native program and no launcher, so a signal for the command reaches that itself.

mod verify;

use std::env::consts::{ARCH, EXE_SUFFIX, OS};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::json;

use crate::shell;

const MATURIN: &str = "maturin==1.17.0";
const VERSION: &str = env!("CARGO_PKG_VERSION");
const CRATE: &str = "crates/subagent-cli";
const NPM: &str = if cfg!(windows) { "npm.cmd" } else { "npm" };
const PYTHON: &str = if cfg!(windows) { "python" } else { "python3" };

/// Builds them for this platform into `target/dist`, and installs each one to try it.
pub(crate) fn run(root: &Path, with_demo: bool) -> Result<()> {
    let (dist, staging) = (root.join("target/dist"), tempfile::tempdir()?);
    if dist.exists() {
        fs::remove_dir_all(&dist)?;
    }
    fs::create_dir_all(&dist)?;
    build_wheel(root, &dist)?;

    let name = format!("subagent-{VERSION}-{OS}-{ARCH}");
    let folder = staging.path().join(&name);
    fs::create_dir(&folder)?;
    fs::copy(root.join("target/release").join(program()), folder.join(program()))?;
    for file in ["README.md", "LICENSE-APACHE", "LICENSE-MIT"] {
        fs::copy(root.join(CRATE).join(file), folder.join(file))?;
    }
    // Relative, since GNU tar would take a drive letter for a host.
    let archive = format!("{name}.tar.gz");
    shell::run(Command::new("tar").args(["-czf", &archive, &name]).current_dir(&staging))?;
    fs::copy(staging.path().join(&archive), dist.join(&archive))?;
    pack_for_npm(&folder, &dist)?;
    verify::each_file(&dist, &folder.join(program()), with_demo)
}

/// This also builds the program.
fn build_wheel(root: &Path, dist: &Path) -> Result<()> {
    let tools = venv(&root.join("target/tools/python"))?;
    shell::quietly(Command::new(tools.join("pip")).args(["install", MATURIN]))?;
    let mut maturin = Command::new(tools.join("maturin"));
    maturin.args(["build", "--release", "--locked", "--out"]).arg(dist);
    shell::run(maturin.arg("--target-dir").arg(root.join("target")).current_dir(root.join(CRATE)))
}

/// One package for each platform, with no dependency, so installing its file fetches nothing.
fn pack_for_npm(folder: &Path, dist: &Path) -> Result<()> {
    let os = match OS {
        "macos" => "darwin",
        "windows" => "win32",
        other => other,
    };
    let cpu = match ARCH {
        "aarch64" => "arm64",
        "x86_64" => "x64",
        other => other,
    };
    let manifest = json!({
        "name": format!("subagent-cli-{os}-{cpu}"),
        "version": VERSION,
        "description": "The subagent command: delegate a task to a coding agent.",
        "license": env!("CARGO_PKG_LICENSE"),
        "bin": {"subagent": program()},
        "os": [os],
        "cpu": [cpu],
    });
    fs::write(folder.join("package.json"), format!("{manifest:#}\n"))?;
    shell::quietly(
        Command::new(NPM).args(["pack", "--pack-destination"]).arg(dist).current_dir(folder),
    )
}

fn program() -> String {
    format!("subagent{EXE_SUFFIX}")
}

/// Makes a Python environment, and gives the folder of its programs.
fn venv(folder: &Path) -> Result<PathBuf> {
    shell::quietly(Command::new(PYTHON).args(["-m", "venv"]).arg(folder))
        .context("this needs Python 3")?;
    Ok(folder.join(if cfg!(windows) { "Scripts" } else { "bin" }))
}
