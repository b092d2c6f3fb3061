//! The pinned Codex version, which is written down only in the runtime's npm lock file.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// The lock file, relative to the workspace root.
pub(crate) const LOCK_FILE: &str = "crates/subagent-codex/runtime/package-lock.json";

const WRAPPER: &str = "node_modules/@openai/codex";
const PLATFORMS: [&str; 6] =
    ["darwin-arm64", "darwin-x64", "linux-arm64", "linux-x64", "win32-arm64", "win32-x64"];

/// Reads the pinned version from the workspace at `root`.
pub(crate) fn version(root: &Path) -> Result<String> {
    let lock = fs::read_to_string(root.join(LOCK_FILE));
    lock.map_err(Into::into)
        .and_then(|lock| checked_version(&lock))
        .with_context(|| format!("cannot use {LOCK_FILE}"))
}

/// The version that `lock` pins, if it has a hash for the wrapper and for every platform.
pub(crate) fn checked_version(lock: &str) -> Result<String> {
    let lock: Value = serde_json::from_str(lock.trim_start_matches('\u{feff}'))?;
    let natives = PLATFORMS.map(|platform| format!("{WRAPPER}-{platform}"));
    for package in natives.iter().map(String::as_str).chain([WRAPPER]) {
        ensure!(lock["packages"][package]["integrity"].is_string(), "{package} has no hash");
    }
    Ok(lock["packages"][WRAPPER]["version"].as_str().context("it pins no version")?.to_owned())
}
