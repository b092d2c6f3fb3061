//! Giving a copy the trust that the user has given its checkout, for one thread only.
//!
//! Codex loads a project's own settings, rules and hooks only if the project's path is trusted.

use std::path::Path;

use serde_json::{Map, Value, json};
use subagent_core::{Origin, Workspace};

use crate::user_config::UserConfig;

/// The keys for a thread's `config` that repeat, for the copy, what `user` says of the checkout.
pub(super) fn for_copy(user: &UserConfig, origin: &Origin) -> Map<String, Value> {
    let mut projects = Map::new();
    for (path, entry) in user.entries(&["projects"]) {
        let path = match Workspace::open(path) {
            Ok(resolved) => resolved.path().to_owned(),
            Err(_) => path.into(),
        };
        if let Some(place) = origin.in_copy(&path) {
            projects.insert(place.to_string_lossy().into_owned(), entry.clone());
        } else if origin.main_checkout.as_ref() == Some(&path) {
            projects.entry(origin.copy.to_string_lossy()).or_insert(entry.clone());
        }
    }
    // A hook is trusted by its hash, under a key that begins with the path of its file.
    let mut hooks = Map::new();
    for (key, entry) in user.entries(&["hooks", "state"]) {
        if let Some(key) = origin.in_copy(Path::new(&key)) {
            hooks.insert(key.to_string_lossy().into_owned(), entry.clone());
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
