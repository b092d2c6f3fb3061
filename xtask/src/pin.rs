//! The pinned Codex version, which is written down only in the runtime's npm lock file.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

/// The lock file, relative to the workspace root.
pub(crate) const LOCK_FILE: &str = "crates/subagent-codex/runtime/package-lock.json";

/// Reads the pinned version from the workspace at `root`.
pub(crate) fn version(root: &Path) -> Result<String> {
    let text = fs::read_to_string(root.join(LOCK_FILE))
        .with_context(|| format!("cannot read {LOCK_FILE}"))?;
    let lock: Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .with_context(|| format!("{LOCK_FILE} is not JSON"))?;
    let version = lock["packages"]["node_modules/@openai/codex"]["version"].as_str();
    Ok(version.with_context(|| format!("{LOCK_FILE} does not pin @openai/codex"))?.to_owned())
}
