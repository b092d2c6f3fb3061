//! The list of the versions of Codex that users can select. It only grows.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use semver::Version;
use serde_json::{Value, json};

use super::release::{self, Release};

/// The list, relative to the workspace root.
pub(super) const FILE: &str = "crates/subagent-codex/runtime/offered.json";

/// Adds `version` to the list.
pub(crate) fn run(root: &Path, version: &Version) -> Result<()> {
    fs::write(root.join(FILE), list_with(root, version, &release::fetch(version)?)?)?;
    println!("Codex {version} is on offer. Try it: cargo xtask test product --codex {version}");
    Ok(())
}

/// The last version of the list.
pub(crate) fn newest(root: &Path) -> Result<String> {
    let version = read(root)?.pop().and_then(|offer| Some(offer["version"].as_str()?.to_owned()));
    version.with_context(|| format!("{FILE} has no version"))
}

/// The text of the list with `release` in it, oldest first.
pub(super) fn list_with(root: &Path, version: &Version, release: &Release) -> Result<String> {
    let (mut offers, version) = (read(root)?, version.to_string());
    let lock: Value = serde_json::from_str(&release.lock)?;
    offers.retain(|offer| offer["version"] != version);
    offers.push(json!({"version": version, "models": release.models, "lock": lock}));
    offers
        .sort_by_key(|offer| offer["version"].as_str().and_then(|text| Version::parse(text).ok()));
    Ok(serde_json::to_string_pretty(&offers)? + "\n")
}

fn read(root: &Path) -> Result<Vec<Value>> {
    let text =
        fs::read_to_string(root.join(FILE)).with_context(|| format!("cannot read {FILE}"))?;
    serde_json::from_str(&text).with_context(|| format!("cannot use {FILE}"))
}
