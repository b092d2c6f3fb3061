//! What the user's own profile of permissions keeps commands from reading.

use std::path::PathBuf;

use serde_json::{Map, Value, json};
use subagent_core::Origin;

use crate::config::Config;
use crate::user_config::UserConfig;

/// How many of the user's own profiles are followed through `extends`.
const MAX_PROFILE_DEPTH: usize = 16;

/// The paths that it denies, as entries of a profile's `filesystem`. Those in the checkout of `origin`
/// are denied in the copy too.
pub(super) fn of_the_user(
    config: &Config,
    user: &UserConfig,
    origin: Option<&Origin>,
) -> Map<String, Value> {
    let mut denials = as_written(user);
    let Some(origin) = origin else { return denials };
    let home = config.child.var("HOME").map(PathBuf::from).unwrap_or_default();
    for (path, access) in denials.clone() {
        let path = path.strip_prefix("~/").map_or(PathBuf::from(&path), |rest| home.join(rest));
        let denied = match access.as_object() {
            Some(inner) => inner.keys().map(|inner| path.join(inner)).collect(),
            None => vec![path],
        };
        let in_copy = denied
            .iter()
            .filter(|path| path.is_absolute())
            .filter_map(|path| origin.pattern_in_copy(path));
        // A folder above the checkout is open again wherever a workspace is in it.
        for path in in_copy.filter(|path| *path != origin.copy) {
            denials.insert(path.to_string_lossy().into_owned(), json!("deny"));
        }
    }
    denials
}

/// The key that adds `denials` to the user's own profile, for a mode that leaves that in force.
pub(super) fn in_their_profile(
    user: &UserConfig,
    denials: Map<String, Value>,
) -> Option<(String, Value)> {
    let name = user.get(&["default_permissions"]).as_str().filter(|_| !denials.is_empty())?;
    Some(("permissions".to_owned(), json!({name: {"filesystem": denials}})))
}

fn as_written(user: &UserConfig) -> Map<String, Value> {
    let is_denial = |access: &Value| access == "deny" || access == "none";
    let first = user.get(&["default_permissions"]).as_str();
    let profiles =
        std::iter::successors(first, |name| user.get(&["permissions", name, "extends"]).as_str());
    let mut denials = Map::new();
    for name in profiles.take(MAX_PROFILE_DEPTH) {
        for (path, access) in user.entries(&["permissions", name, "filesystem"]) {
            if is_denial(access) {
                denials.insert(path.clone(), access.clone());
            }
            for (inner, access) in
                access.as_object().into_iter().flatten().filter(|(_, access)| is_denial(access))
            {
                if let Value::Object(table) = denials.entry(path).or_insert(json!({})) {
                    table.insert(inner.clone(), access.clone());
                }
            }
        }
    }
    denials
}
