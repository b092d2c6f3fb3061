//! One release of Codex, fetched into a temporary directory.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::codegen::SCHEMA_FILE;
use crate::{pin, shell};

pub(super) struct Release {
    /// The text of its npm lock file.
    pub(super) lock: String,
    /// The text of its schema bundle.
    pub(super) schema: String,
}

pub(super) fn fetch(version: &semver::Version) -> Result<Release> {
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    let version = version.to_string();
    let manifest = json!({"name": "codex-runtime", "dependencies": {"@openai/codex": version}});
    fs::write(folder.join("package.json"), manifest.to_string())?;

    // Without `resolved` addresses, the lock file works with whichever registry a user has.
    let mut npm = Command::new(if cfg!(windows) { "npm.cmd" } else { "npm" });
    npm.args(["install", "--prefix=.", "--include=optional", "--ignore-scripts", "--package-lock"]);
    npm.args([
        "--lockfile-version=3",
        "--omit-lockfile-registry-resolved",
        "--no-audit",
        "--no-fund",
    ]);
    shell::quietly(npm.current_dir(folder))
        .with_context(|| format!("cannot download Codex {version}"))?;
    let lock = fs::read_to_string(folder.join("package-lock.json"))?;
    ensure!(pin::checked_version(&lock)? == version, "npm installed another version of Codex");

    let mut codex = Command::new("node");
    codex.arg("node_modules/@openai/codex/bin/codex.js");
    codex.args(["app-server", "generate-json-schema", "--out=schemas"]);
    shell::quietly(codex.current_dir(folder).env("CODEX_HOME", folder))
        .with_context(|| format!("Codex {version} did not write its schemas"))?;
    let schema = fs::read_to_string(folder.join(SCHEMA_FILE))
        .with_context(|| format!("Codex {version} did not write {SCHEMA_FILE}"))?;
    Ok(Release { lock, schema })
}
