//! Taking out of an answer what is not the user's JSON: a code fence, and strict mode's nulls.

use std::collections::HashMap;

use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::walk::{allows_null, applicable, lists};

/// What lies between the first code fence and the last. It is no JSON if there are several blocks.
pub(super) fn fenced(answer: &str) -> Option<&str> {
    let (_, rest) = answer.split_once("```")?;
    let block = rest.rsplit_once("```")?.0.trim_matches('`').trim();
    Some(match block.split_at_checked("json".len()) {
        Some((language, json)) if language.eq_ignore_ascii_case("json") => json.trim_start(),
        _ => block,
    })
}

/// Removes each `null` that stands for an optional property which `root` does not let be null.
pub(super) fn drop_forced_nulls(root: &Value, answer: &mut Value) {
    drop_within(root, vec![root], answer);
}

/// Carries all the schemas that may apply at once, so that it visits each value only once.
fn drop_within<'a>(root: &'a Value, schemas: Vec<&'a Value>, value: &mut Value) {
    match value {
        Value::Array(items) => {
            let lists = applicable(root, schemas, |_| true);
            for (index, item) in items.iter_mut().enumerate() {
                let of_item =
                    |list: &&'a Value| list["prefixItems"].get(index).or(list.get("items"));
                drop_within(root, lists.iter().filter_map(of_item).collect(), item);
            }
        }
        Value::Object(members) => {
            let shapes = shapes_of(root, schemas, members);
            members.retain(|name, member| {
                let declared: Vec<_> =
                    shapes.iter().filter_map(|shape| shape["properties"].get(name)).collect();
                if !member.is_null() {
                    drop_within(root, declared, member);
                    return true;
                }
                let mut required =
                    shapes.iter().filter_map(|shape| shape["required"].as_array()).flatten();
                required.any(|required| required == name)
                    || declared.iter().all(|schema| allows_null(root, schema))
            });
        }
        _ => {}
    }
}

/// The schemas that an object may be meant to match. The branches of a union are told apart by their
/// tags, and then by their property names, all of which strict mode makes the model write.
fn shapes_of<'a>(
    root: &'a Value,
    schemas: Vec<&'a Value>,
    members: &Map<String, Value>,
) -> Vec<&'a Value> {
    let has_its_tags = |shape: &Value| {
        let mut tags = members.iter().filter(|(_, member)| !member.is_null());
        tags.all(|(name, member)| lists(&shape["properties"][name], member))
    };
    let has_its_names = |shape: &&Value| {
        shape["properties"].as_object().is_some_and(|properties| {
            properties.len() == members.len()
                && members.keys().all(|name| properties.contains_key(name))
        })
    };
    let mut shapes = applicable(root, schemas, has_its_tags);
    if shapes.iter().any(has_its_names) {
        shapes.retain(has_its_names);
    }
    shapes
}

/// Writes `kept`, a part of the JSON `original`, with the original's spelling of each number, which
/// a [`Value`] may have rounded.
pub(super) fn write_kept(original: &str, kept: &Value) -> serde_json::Result<String> {
    let mut parts = Vec::new();
    match kept {
        Value::Array(items) => {
            let originals: Vec<&RawValue> = serde_json::from_str(original)?;
            for (original, item) in originals.iter().zip(items) {
                parts.push(write_kept(original.get(), item)?);
            }
            Ok(format!("[{}]", parts.join(",")))
        }
        Value::Object(members) => {
            let originals: HashMap<String, &RawValue> = serde_json::from_str(original)?;
            for (name, member) in members {
                if let Some(original) = originals.get(name) {
                    let name = Value::from(name.as_str());
                    parts.push(format!("{name}:{}", write_kept(original.get(), member)?));
                }
            }
            Ok(format!("{{{}}}", parts.join(",")))
        }
        _ => Ok(original.to_owned()),
    }
}
