//! Type-checking the workspace for the platforms that it is not run on.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::shell;

const TARGETS: [&str; 2] = ["aarch64-apple-darwin", "x86_64-pc-windows-msvc"];
const CONDA_RUST: &str = "1.96.0";

pub(crate) fn check(root: &Path) -> Result<()> {
    let mut cargo = shell::cargo(root);
    if !has_both_targets()? {
        let tools = conda_toolchain(root)?;
        let path = std::env::var_os("PATH").unwrap_or_default();
        let path = [tools.clone()].into_iter().chain(std::env::split_paths(&path));
        cargo = Command::new(tools.join("cargo"));
        cargo.current_dir(root).env("PATH", std::env::join_paths(path)?).env_remove("CARGO");
        // Cargo would otherwise prefer rustup's clippy to the one on `PATH`.
        cargo.env_remove("RUSTUP_TOOLCHAIN");
    }
    // The package of the cross-crate tiers looks at processes through `/proc`.
    cargo.args(["clippy", "--workspace", "--exclude=subagent-tests", "--all-targets"]);
    cargo.args(TARGETS.map(|target| format!("--target={target}")));
    shell::run(cargo.args(["--target-dir=target/cross", "--", "-Dwarnings"]))?;
    println!("type-checked for {}", TARGETS.join(" and "));
    Ok(())
}

fn has_both_targets() -> Result<bool> {
    let sysroot = Command::new("rustc").arg("--print=sysroot").output()?.stdout;
    let libraries = Path::new(str::from_utf8(&sysroot)?.trim()).join("lib/rustlib");
    Ok(TARGETS.iter().all(|target| libraries.join(target).is_dir()))
}

/// A private toolchain, which leaves the user's own as it is.
fn conda_toolchain(root: &Path) -> Result<PathBuf> {
    let prefix = root.join("target/cross-toolchain");
    let tools = prefix.join("bin");
    if !tools.join("cargo").is_file() {
        let mut micromamba = Command::new("micromamba");
        micromamba.args(["create", "--yes", "--quiet", "--channel=conda-forge", "--prefix"]);
        micromamba.arg(&prefix).arg(format!("rust={CONDA_RUST}"));
        micromamba.args(TARGETS.map(|target| format!("rust-std-{target}={CONDA_RUST}")));
        shell::run(&mut micromamba).with_context(|| {
            format!("run `rustup target add {}`, or install micromamba", TARGETS.join(" "))
        })?;
    }
    Ok(tools)
}
