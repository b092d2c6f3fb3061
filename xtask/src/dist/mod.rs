//! The files that install the command without Rust: an archive, a wheel and an npm package.
//!
//! Each holds the native program and no launcher, so a signal for the command reaches that itself.

mod verify;

use std::env::consts::{ARCH, EXE_SUFFIX, OS};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use crate::shell;

const MATURIN: &str = "maturin==1.17.0";
/// Links for Linux against glibc 2.17, whatever this machine has.
const ZIG: &str = "ziglang==0.14.1";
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
    let built = build_wheel(root, &dist)?;

    let name = format!("subagent-{VERSION}-{OS}-{ARCH}");
    let folder = staging.path().join(&name);
    fs::create_dir(&folder)?;
    fs::copy(built, folder.join(program()))?;
    for file in ["README.md", "LICENSE-APACHE", "LICENSE-MIT"] {
        fs::copy(root.join(CRATE).join(file), folder.join(file))?;
    }
    // Relative, since GNU tar would take a drive letter for a host.
    let archive = format!("{name}.tar.gz");
    shell::run(Command::new("tar").args(["-czf", &archive, &name]).current_dir(&staging))?;
    fs::copy(staging.path().join(&archive), dist.join(&archive))?;
    pack_for_npm(root, &folder, &dist)?;
    verify::each_file(&dist, &folder.join(program()), with_demo)
}

/// This also builds the program, and gives its path.
fn build_wheel(root: &Path, dist: &Path) -> Result<PathBuf> {
    let tools = venv(&root.join("target/tools/python"))?;
    let (mut pip, mut maturin) =
        (Command::new(tools.join("pip")), Command::new(tools.join("maturin")));
    let mut built = root.join("target");
    pip.args(["install", MATURIN]);
    maturin.args(["build", "--release", "--locked", "--out"]).arg(dist);
    maturin.arg("--target-dir").arg(&built).current_dir(root.join(CRATE));
    if OS == "linux" {
        // Maturin refuses a program that needs a newer glibc than this name allows.
        let target = format!("{ARCH}-unknown-linux-gnu");
        pip.arg(ZIG);
        maturin.args(["--zig", "--compatibility", "manylinux2014", "--target", &target]);
        maturin.env("CARGO_ZIGBUILD_PYTHON_PATH", tools.join("python"));
        built.push(target);
    }
    shell::quietly(&mut pip)?;
    shell::run(&mut maturin)?;
    Ok(built.join("release").join(program()))
}

/// One package for each platform. The libraries of its module are optional, so installing its file
/// fetches nothing.
fn pack_for_npm(root: &Path, folder: &Path, dist: &Path) -> Result<()> {
    let module = root.join(CRATE).join("typescript");
    shell::quietly(Command::new(NPM).args(["ci", "--ignore-scripts"]).current_dir(&module))?;
    let mut compiler = Command::new(NPM);
    compiler.args(["exec", "--", "tsc", "--outDir"]).arg(folder.join("lib"));
    shell::run(compiler.current_dir(&module))?;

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
    let mut manifest: Map<String, Value> =
        serde_json::from_slice(&fs::read(module.join("package.json"))?)?;
    manifest.remove("devDependencies");
    let of_this_platform = json!({
        "name": format!("subagent-cli-{os}-{cpu}"),
        "version": VERSION,
        "license": env!("CARGO_PKG_LICENSE"),
        "bin": {"subagent": program()},
        "os": [os],
        "cpu": [cpu],
    });
    manifest.extend(of_this_platform.as_object().cloned().unwrap_or_default());
    fs::write(folder.join("package.json"), format!("{:#}\n", Value::from(manifest)))?;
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
