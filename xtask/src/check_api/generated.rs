//! The one exemption: the protocol types, which follow Codex's schema when the pin moves.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Value, json};

const FOLDER: &str = "crates/codex-appserver-proto/src/generated";
/// The kinds of item that the schema decides on. Their fields and methods go with them.
const KINDS: [&str; 4] = ["struct", "enum", "type_alias", "variant"];

/// Copies a release's rustdoc file with the generated types hidden, and gives the copy's path.
/// cargo-semver-checks has no way to leave out a module, but it passes over what was hidden.
pub(super) fn exempt(rustdoc: &Path) -> Result<PathBuf> {
    let text = fs::read(rustdoc).with_context(|| format!("cannot read {}", rustdoc.display()))?;
    let mut library = serde_json::from_slice(&text)?;
    hide_generated_types(&mut library).context("rustdoc's JSON has an unknown layout")?;
    let copy = rustdoc.with_extension("checked.json");
    fs::write(&copy, library.to_string())?;
    Ok(copy)
}

/// What the crate's root exports by name, such as `ServerNotification`, stays but for its variants.
fn hide_generated_types(library: &mut Value) -> Option<()> {
    let item = |id: &Value| &library["index"][id.to_string()]["inner"];
    let in_root = item(&library["root"])["module"]["items"].as_array()?;
    let exported: Vec<_> = in_root.iter().map(|id| item(id)["use"]["id"].clone()).collect();

    for item in library["index"].as_object_mut()?.values_mut() {
        let file = Path::new(item["span"]["filename"].as_str().unwrap_or_default());
        let is_type = KINDS.iter().any(|kind| item["inner"].get(kind).is_some());
        if file.starts_with(FOLDER) && is_type && !exported.contains(&item["id"]) {
            item["attrs"].as_array_mut()?.push(json!({"other": "#[doc(hidden)]"}));
        }
    }
    Some(())
}
