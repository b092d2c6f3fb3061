//! Giving a copy the trust that the user has given its checkout, for one thread only.
//!
//! Codex loads a project's own settings, rules and hooks only if the project's path is trusted.

use std::path::Path;

use codex_appserver_proto::types::Config;
use serde_json::{Map, Value, json};
use subagent_core::Origin;

/// The keys for a thread's `config` that repeat, for the copy, what `config` says of the checkout.
pub(crate) fn for_copy(config: &Config, origin: &Origin) -> Map<String, Value> {
    let entries =
        |table: Option<&Value>| table.and_then(Value::as_object).cloned().unwrap_or_default();
    let mut projects = Map::new();
    for (path, entry) in entries(config.extra.get("projects")) {
        let path = Path::new(&path).canonicalize().unwrap_or_else(|_| path.into());
        if let Some(place) = origin.in_copy(&path) {
            projects.insert(place.to_string_lossy().into_owned(), entry);
        } else if origin.main_checkout.as_ref() == Some(&path) {
            projects.entry(origin.copy.to_string_lossy()).or_insert(entry);
        }
    }
    // A hook is trusted by its hash, under a key that begins with the path of its file.
    let mut hooks = Map::new();
    for (key, entry) in entries(config.extra.get("hooks").and_then(|hooks| hooks.get("state"))) {
        if let Some(key) = origin.in_copy(Path::new(&key)) {
            hooks.insert(key.to_string_lossy().into_owned(), entry);
        }
    }

    let mut keys = Map::new();
    for (key, table) in [("projects", projects), ("hooks.state", hooks)] {
        if !table.is_empty() {
            keys.insert(key.to_owned(), json!(table));
        }
    }
    keys
}
