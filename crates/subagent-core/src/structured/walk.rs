//! Ways to go through a schema.

use std::collections::HashSet;

use serde_json::{Map, Value};

pub(super) type Keywords = Map<String, Value>;

/// Keywords whose value maps names, which are no keywords, to schemas.
const BY_NAME: [&str; 6] =
    ["properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies"];
/// Keywords whose value is data, however much it looks like a schema.
const DATA: [&str; 4] = ["const", "enum", "default", "examples"];
const COMBINATORS: [&str; 3] = ["anyOf", "oneOf", "allOf"];
/// Most schemas that are looked at for one value. Strict endpoints accept nothing near it.
const MAX_APPLICABLE: usize = 1000;

/// Calls `visit` with each schema in `root` and its JSON pointer, inner ones first.
///
/// It also looks under unknown keywords, since a `$ref` can point there.
pub(super) fn each_schema(root: &Value, visit: &mut impl FnMut(&str, &Keywords)) {
    descend(root, "", false, visit);
}

fn descend(value: &Value, place: &str, by_name: bool, visit: &mut impl FnMut(&str, &Keywords)) {
    match value {
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                descend(item, &format!("{place}/{index}"), false, visit);
            }
        }
        Value::Object(members) => {
            for (key, member) in members {
                if by_name || !DATA.contains(&key.as_str()) {
                    let place = format!("{place}/{}", key.replace('~', "~0").replace('/', "~1"));
                    descend(member, &place, !by_name && BY_NAME.contains(&key.as_str()), visit);
                }
            }
            if !by_name {
                visit(place, members);
            }
        }
        _ => {}
    }
}

/// What a `$ref` of the form `#/pointer` in `schema` points to.
pub(super) fn target<'a>(root: &'a Value, schema: &Value) -> Option<&'a Value> {
    root.pointer(schema["$ref"].as_str()?.strip_prefix('#')?)
}

/// The schemas that can apply to one value: `pending`, and what they refer to or combine, each once.
/// One that `fits` rejects is left out with all that it leads to.
pub(super) fn applicable<'a>(
    root: &'a Value,
    mut pending: Vec<&'a Value>,
    fits: impl Fn(&Value) -> bool,
) -> Vec<&'a Value> {
    let (mut seen, mut found) = (HashSet::new(), Vec::new());
    while let Some(schema) = pending.pop()
        && seen.len() < MAX_APPLICABLE
    {
        if seen.insert(std::ptr::from_ref(schema)) && fits(schema) {
            found.push(schema);
            pending.extend(target(root, schema));
            for branches in COMBINATORS.iter().filter_map(|keyword| schema[keyword].as_array()) {
                pending.extend(branches.iter().take(MAX_APPLICABLE));
            }
        }
    }
    found
}

/// Whether `null` is a value of `schema`, going by `type`, `const` and `enum`.
pub(super) fn allows_null(root: &Value, schema: &Value) -> bool {
    let fits = |schema: &Value| {
        *schema != false
            && schema.get("type").is_none_or(|kinds| names_type(kinds, "null"))
            && lists(schema, &Value::Null)
    };
    let is_leaf = |schema: &Value| {
        COMBINATORS.iter().chain(&["$ref"]).all(|keyword| schema.get(keyword).is_none())
    };
    applicable(root, vec![schema], fits).into_iter().any(is_leaf)
}

/// Whether the value of a `type` keyword includes `kind`.
pub(super) fn names_type(kinds: &Value, kind: &str) -> bool {
    kinds == kind || kinds.as_array().is_some_and(|kinds| kinds.iter().any(|one| one == kind))
}

/// Whether the `const` and `enum` of `schema`, if it has them, include `value`.
pub(super) fn lists(schema: &Value, value: &Value) -> bool {
    schema.get("const").is_none_or(|only| only == value)
        && schema["enum"].as_array().is_none_or(|all| all.contains(value))
}
