//! A user's schema in the form that the Responses API's strict mode accepts.
//!
//! The form only guides the model. It may allow more or less than the user's schema, which is what
//! the answer is checked against.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::strict::{DROPPED, FORMATS, INEXPRESSIBLE};
use super::walk::{Keywords, allows_null, names_type, target};

const DEFINITIONS: [&str; 2] = ["$defs", "definitions"];
/// Dropped as well. The first is OpenAPI's, which pydantic puts beside a `oneOf`.
const ALSO_DROPPED: [&str; 3] = ["discriminator", "readOnly", "writeOnly"];

/// The strict form of `root`, which equals it if it is strict already. `None` if there is none, as
/// for a map, a value of any type or a root that is no object.
pub(super) fn strict_form(root: &Value) -> Option<Value> {
    let mut top = without_lone_all_of(root.as_object()?);
    // The root must be an object itself, and pydantic makes a recursive model's root a `$ref`.
    if top.contains_key("$ref") {
        let model = target(root, &json!({"$ref": top.remove("$ref")}))?.as_object()?;
        if top.contains_key("properties") {
            return None;
        }
        top.extend(model.clone());
    }
    convert(root, &top.into()).filter(|strict| strict["type"] == "object")
}

fn convert(root: &Value, schema: &Value) -> Option<Value> {
    let mut schema = without_lone_all_of(schema.as_object()?);
    if schema.contains_key("$ref") {
        return reference(&schema);
    }
    if !schema.contains_key("anyOf")
        && let Some(branches) = schema.remove("oneOf")
    {
        schema.insert("anyOf".to_owned(), branches);
    }
    // A tuple becomes a list of any of its members.
    if schema.get("items").is_none_or(Value::is_boolean)
        && let Some(members) = schema.remove("prefixItems")
    {
        schema.insert("items".to_owned(), json!({"anyOf": members}));
    }
    let has = |keyword: &str| schema.contains_key(keyword);
    let is_object =
        has("properties") || schema.get("type").is_some_and(|kinds| names_type(kinds, "object"));
    if INEXPRESSIBLE.into_iter().chain(["oneOf"]).any(has)
        || (is_object && has("anyOf"))
        || !(is_object || ["type", "anyOf", "enum", "const"].into_iter().any(has))
    {
        return None;
    }
    for (keyword, value) in &mut schema {
        let inner = match (keyword.as_str(), value) {
            ("items", items) => vec![items],
            ("anyOf", Value::Array(branches)) => branches.iter_mut().collect(),
            (keyword, Value::Object(all)) if DEFINITIONS.contains(&keyword) => {
                all.values_mut().collect()
            }
            _ => continue,
        };
        for inner in inner {
            *inner = convert(root, inner)?;
        }
    }
    if is_object {
        close(root, &mut schema)?;
    }
    schema.retain(|keyword, value| match keyword.as_str() {
        "format" => FORMATS.iter().any(|format| value == format),
        "$schema" => true,
        keyword => !DROPPED.contains(&keyword) && !ALSO_DROPPED.contains(&keyword),
    });
    Some(schema.into())
}

/// Older generators wrap a `$ref` in an `allOf` to put a description beside it.
fn without_lone_all_of(schema: &Keywords) -> Keywords {
    let mut schema = schema.clone();
    if let Some([Value::Object(only)]) =
        schema.get("allOf").and_then(Value::as_array).map(|all| &all[..])
        && only.keys().all(|keyword| !schema.contains_key(keyword))
    {
        let only = only.clone();
        schema.remove("allOf");
        schema.extend(only);
    }
    schema
}

/// Strict mode allows nothing beside a `$ref`, so a description moves to a union of one around it.
fn reference(schema: &Keywords) -> Option<Value> {
    let pointer = schema.get("$ref")?.as_str()?;
    // Anything else may have moved, or have become nullable.
    let stays_in_place = match pointer.split('/').collect::<Vec<_>>()[..] {
        ["#"] => true,
        ["#", section, _] => DEFINITIONS.contains(&section),
        _ => false,
    };
    if !stays_in_place || schema.contains_key("properties") {
        return None;
    }
    Some(match schema.get("description") {
        Some(description) => json!({"anyOf": [{"$ref": pointer}], "description": description}),
        None => json!({"$ref": pointer}),
    })
}

/// Requires every property and allows no other. `null` stands for leaving an optional one out.
fn close(root: &Value, schema: &mut Keywords) -> Option<()> {
    let is_map = match schema.get("additionalProperties") {
        Some(Value::Bool(false)) => false,
        Some(Value::Object(_)) => true,
        _ => !schema.contains_key("properties"),
    };
    if is_map {
        return None;
    }
    let mut required =
        schema.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
    let mut unmet: HashSet<_> =
        required.iter().filter_map(Value::as_str).map(String::from).collect();
    let mut any_optional = false;
    for (name, property) in
        schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten()
    {
        let mut strict = convert(root, property)?;
        if !unmet.remove(name) {
            any_optional = true;
            required.push(name.as_str().into());
            if !allows_null(root, property) {
                strict = or_null(strict);
            }
        }
        *property = strict;
    }
    if any_optional {
        schema.insert("required".to_owned(), required.into());
    }
    schema.entry("type").or_insert("object".into());
    schema.insert("additionalProperties".to_owned(), false.into());
    unmet.is_empty().then_some(())
}

fn or_null(mut schema: Value) -> Value {
    let null_type = json!({"type": "null"});
    if schema.get("type").is_none()
        && let Some(Value::Array(branches)) = schema.get_mut("anyOf")
    {
        branches.push(null_type);
        return schema;
    }
    json!({"anyOf": [schema, null_type]})
}
