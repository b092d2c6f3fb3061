//! Reads the schema bundle into one flat namespace.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use heck::ToUpperCamelCase;
use serde_json::{Value, json};

/// Schemas by their Rust name.
pub(super) type Definitions = BTreeMap<String, Value>;

const PREFIX: &str = "#/definitions/";

/// Hoists `definitions/v2`. It wins a shared name; the older type, if it differs, gets `V1` in front.
pub(super) fn definitions(bundle: &str) -> Result<Definitions> {
    let mut bundle: Value = serde_json::from_str(bundle.trim_start_matches('\u{feff}'))?;
    let table = bundle.get_mut("definitions").context("the bundle has no `definitions`")?;
    let mut v1: Definitions = serde_json::from_value(table.take())?;
    let v2: Definitions =
        serde_json::from_value(v1.remove("v2").context("the bundle has no `definitions/v2`")?)?;

    let rust_name = |path: &str| match path.strip_prefix("v2/") {
        Some(name) => name.to_upper_camel_case(),
        None if v2.get(path).is_some_and(|newer| differs(v1.get(path), newer)) => {
            format!("V1{}", path.to_upper_camel_case())
        }
        None => path.to_upper_camel_case(),
    };
    let older = v1.iter().map(|(name, schema)| (rust_name(name), schema));
    let newer = v2.iter().map(|(name, schema)| (name.to_upper_camel_case(), schema));
    let mut definitions: Definitions =
        older.chain(newer).map(|(name, schema)| (name, schema.clone())).collect();
    definitions.values_mut().for_each(|schema| rewrite_references(schema, &rust_name));
    Ok(definitions)
}

fn differs(older: Option<&Value>, newer: &Value) -> bool {
    let bare = |schema: &Value| {
        let mut schema = schema.clone();
        if let Some(keywords) = schema.as_object_mut() {
            keywords.retain(|key, _| key != "$schema" && key != "title");
        }
        schema
    };
    older.is_some_and(|older| bare(older) != bare(newer))
}

fn rewrite_references(schema: &mut Value, rust_name: &dyn Fn(&str) -> String) {
    if let Some(path) = referent(schema) {
        schema["$ref"] = format!("{PREFIX}{}", rust_name(path)).into();
    }
    match schema {
        Value::Object(map) => map.values_mut().for_each(|v| rewrite_references(v, rust_name)),
        Value::Array(list) => list.iter_mut().for_each(|v| rewrite_references(v, rust_name)),
        _ => {}
    }
}

/// A schema that refers to the definition `name`.
pub(super) fn reference(name: &str) -> Value {
    json!({ "$ref": format!("{PREFIX}{name}") })
}

/// The name that `schema` refers to, if it is a reference.
pub(super) fn referent(schema: &Value) -> Option<&str> {
    schema["$ref"].as_str()?.strip_prefix(PREFIX)
}

/// The elements under `keyword`; none if it is absent.
pub(super) fn list<'a>(schema: &'a Value, keyword: &str) -> &'a [Value] {
    schema[keyword].as_array().map_or(&[], Vec::as_slice)
}

/// An object schema's properties, sorted whichever features `serde_json` was built with.
pub(super) fn properties(schema: &Value) -> BTreeMap<&str, &Value> {
    let entries = schema["properties"].as_object().into_iter().flatten();
    entries.map(|(key, property)| (key.as_str(), property)).collect()
}

/// The one string that `schema` allows, if it allows only one.
pub(super) fn constant(schema: &Value) -> Option<&str> {
    match list(schema, "enum") {
        [only] => only.as_str(),
        _ => schema["const"].as_str(),
    }
}

/// What `schema` allows besides null, if it allows null.
pub(super) fn without_null(schema: &Value) -> Option<Value> {
    let mut rest = schema.clone();
    match (list(schema, "type"), list(schema, "anyOf")) {
        ([kind, null], _) if null == "null" => rest["type"] = kind.clone(),
        (_, [inner, null]) if null["type"] == "null" => rest = inner.clone(),
        _ => return None,
    }
    Some(rest)
}

/// The description of `schema` as lines of documentation in which rustdoc finds no doctest.
pub(super) fn doc_lines(schema: &Value) -> Vec<String> {
    let lines = schema["description"].as_str().unwrap_or_default().lines();
    lines.map(|line| format!(" {}", line.trim().replace("```", "`")).trim_end().into()).collect()
}
