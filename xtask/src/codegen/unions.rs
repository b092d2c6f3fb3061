//! Recognises the ways in which the schema spells a union.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::bundle::{Definitions, constant, list, properties, referent};

/// The alternatives of `schema`.
///
/// Left out are Codex's own catch-all, as every enum gets one anyway, and branches that only
/// restate which fields are required.
pub(super) fn branches(schema: &Value) -> Vec<Value> {
    let all = list(schema, "oneOf").iter().chain(list(schema, "anyOf"));
    all.filter(|branch| branch["type"] != json!(["string", "object"]))
        .filter(|branch| {
            branch.get("required").is_none()
                || branch.get("type").is_some()
                || branch.get("properties").is_some()
        })
        .cloned()
        .collect()
}

/// The field that holds a different constant in each branch.
pub(super) fn tag_field(branches: &[Value]) -> Option<&str> {
    properties(branches.first()?).into_keys().find(|key| {
        let tags: BTreeSet<_> =
            branches.iter().filter_map(|branch| constant(&branch["properties"][key])).collect();
        tags.len() == branches.len()
    })
}

/// `branch` without its tag, and with the fields that `union` gives all its branches.
pub(super) fn variant_body(union: &Value, branch: &Value, tag_field: &str) -> Value {
    let mut fields = properties(union);
    fields.extend(properties(branch));
    fields.remove(tag_field);
    let mut body = branch.clone();
    body["properties"] = json!(fields);
    body["required"] = [list(union, "required"), list(branch, "required")].concat().into();
    body
}

/// Whether `branch` is a set of strings, or an object that has exactly one key.
pub(super) fn is_externally_tagged(branch: &Value) -> bool {
    branch.get("enum").is_some()
        || (properties(branch).len() == 1 && branch["additionalProperties"] == false)
}

/// The kind of JSON value in each branch, if that is enough to tell them apart.
pub(super) fn distinct_kinds<'a>(
    definitions: &'a Definitions,
    branches: &'a [Value],
) -> Option<Vec<&'a str>> {
    let kinds: Vec<_> = branches.iter().filter_map(|branch| kind(definitions, branch)).collect();
    let distinct: BTreeSet<_> = kinds.iter().collect();
    (branches.len() > 1 && distinct.len() == branches.len()).then_some(kinds)
}

fn kind<'a>(definitions: &'a Definitions, schema: &'a Value) -> Option<&'a str> {
    let schema = resolve(definitions, schema);
    if let Some(kind) = schema["type"].as_str() {
        return Some(if kind == "integer" { "number" } else { kind });
    }
    let all = list(schema, "oneOf").iter().chain(list(schema, "anyOf"));
    let mut kinds = all.map(|branch| kind(definitions, branch));
    let first = kinds.next()?;
    kinds.all(|other| other == first).then_some(first)?
}

/// Folds a union of objects that have no tag into one object with the fields of all of them.
///
/// Trying each branch in turn would pick the wrong one silently, as unknown fields are tolerated.
/// A field is required if every branch requires it, and is plain JSON if they disagree on its type.
pub(super) fn merge(definitions: &Definitions, schema: &Value) -> Result<Value> {
    let schema = resolve(definitions, schema);
    ensure!(
        kind(definitions, schema) == Some("object") || schema.get("anyOf").is_some(),
        "cannot tell the branches of a union apart"
    );
    let alternatives: Vec<_> =
        branches(schema).iter().map(|branch| merge(definitions, branch)).collect::<Result<_>>()?;

    let mut fields: Definitions = Definitions::new();
    for (key, field) in alternatives.iter().chain([schema]).flat_map(properties) {
        let known = fields.entry(key.into()).or_insert_with(|| field.clone());
        if ["type", "$ref", "items", "anyOf", "allOf", "enum"].iter().any(|k| known[k] != field[k])
        {
            let strings = [&*known, field].iter().all(|s| kind(definitions, s) == Some("string"));
            *known = if strings { json!({"type": "string"}) } else { json!({}) };
        }
    }
    let requires = |schema: &Value, key: &str| list(schema, "required").contains(&key.into());
    let required = fields.keys().filter(|key| {
        requires(schema, key)
            || (!alternatives.is_empty() && alternatives.iter().all(|other| requires(other, key)))
    });
    Ok(json!({"type": "object", "required": required.collect::<Vec<_>>(), "properties": fields}))
}

fn resolve<'a>(definitions: &'a Definitions, schema: &'a Value) -> &'a Value {
    referent(schema).and_then(|name| definitions.get(name)).unwrap_or(schema)
}
