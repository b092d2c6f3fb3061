//! The pinned cargo-semver-checks.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::shell;

/// It reads only some versions of rustdoc's JSON, so a much later Rust may need a later one.
const VERSION: &str = "0.51.0";

/// The path of the installed program.
pub(super) struct SemverChecks(PathBuf);

impl SemverChecks {
    /// Builds it into `target/tools`, unless that version is there.
    pub(super) fn install(root: &Path) -> Result<Self> {
        let tools = root.join("target/tools");
        let checks = Self(tools.join("bin/cargo-semver-checks"));
        if !checks.is_pinned_version() {
            let mut cargo = shell::cargo(root);
            cargo.args(["install", "cargo-semver-checks", "--locked", "--force"]);
            cargo.args(["--version", VERSION, "--root"]).arg(tools);
            // Optimising it would take minutes longer than it could save in a run. Its manifest
            // asks for optimised dependencies even in a debug build.
            cargo.arg("--debug").env("CARGO_PROFILE_DEV_DEBUG", "false");
            cargo.args(["--config", r#"profile.dev.package."*".opt-level=0"#]);
            shell::run(&mut cargo).context("cannot install cargo-semver-checks")?;
        }
        Ok(checks)
    }

    /// Compares two of rustdoc's JSON files, and prints the report.
    pub(super) fn passes(&self, released: &Path, today: &Path) -> Result<bool> {
        let mut command = self.command();
        // Whatever the version numbers say, only additions are allowed.
        command.arg("--release-type=minor");
        command.arg("--baseline-rustdoc").arg(released).arg("--current-rustdoc").arg(today);
        Ok(command.status().context("cannot run cargo-semver-checks")?.success())
    }

    fn is_pinned_version(&self) -> bool {
        let output = self.command().arg("--version").output();
        output.is_ok_and(|output| {
            String::from_utf8_lossy(&output.stdout).split_whitespace().any(|word| word == VERSION)
        })
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.0);
        command.arg("semver-checks");
        command
    }
}
