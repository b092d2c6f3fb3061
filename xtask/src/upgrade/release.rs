//! One release of Codex, fetched into a temporary directory.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::codegen::SCHEMA_FILE;
use crate::{pin, shell};

pub(super) struct Release {
    /// The text of its npm lock file.
    pub(super) lock: String,
    /// The text of its schema bundle.
    pub(super) schema: String,
    /// The names of the models that it knows.
    pub(super) models: Vec<String>,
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

    let mut codex = Command::new("node");
    codex.args(["node_modules/@openai/codex/bin/codex.js", "debug", "models", "--bundled"]);
    let catalogue = codex.current_dir(folder).env("CODEX_HOME", folder).output()?.stdout;
    let catalogue: Value = serde_json::from_slice(&catalogue).unwrap_or_default();
    let models = catalogue["models"].as_array().into_iter().flatten();
    let models: Vec<_> =
        models.filter_map(|model| Some(model["slug"].as_str()?.to_owned())).collect();
    ensure!(!models.is_empty(), "Codex {version} did not list its models");
    Ok(Release { lock, schema, models })
}
