//! The schema of a Rust type, in the subset that the Responses API's strict mode accepts.

use schemars::generate::SchemaSettings;
use schemars::transform::transform_subschemas;
use schemars::{JsonSchema, Schema};
use serde_json::Value;

use super::SchemaError;

/// The formats that strict mode knows. Others, such as schemars' `uint32`, are refused by it.
pub(super) const FORMATS: [&str; 9] =
    ["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"];
/// Keywords that strict mode refuses, and that decoding into the type does not need.
pub(super) const DROPPED: [&str; 6] =
    ["$schema", "default", "examples", "uniqueItems", "deprecated", "unevaluatedProperties"];
pub(super) const INEXPRESSIBLE: [&str; 5] =
    ["allOf", "not", "if", "prefixItems", "patternProperties"];

pub(super) fn schema_for<T: JsonSchema>() -> Result<Value, SchemaError> {
    let mut schema = SchemaSettings::draft2020_12().into_generator().into_root_schema_for::<T>();
    let mut problem = None;
    tighten_all(&mut schema, &mut problem);
    match problem {
        Some(what) => Err(SchemaError(format!("strict mode cannot express {what}"))),
        None => Ok(schema.to_value()),
    }
}

fn tighten_all(schema: &mut Schema, problem: &mut Option<&'static str>) {
    if let Err(what) = tighten(schema) {
        problem.get_or_insert(what);
    }
    transform_subschemas(&mut |inner: &mut Schema| tighten_all(inner, problem), schema);
}

fn tighten(schema: &mut Schema) -> Result<(), &'static str> {
    if schema.as_bool() == Some(false) {
        return Ok(());
    }
    let schema = schema.ensure_object();
    if schema.contains_key("$ref") {
        if schema.contains_key("properties") {
            return Err("a newtype variant of a tagged enum; give the variant named fields");
        }
        schema.retain(|keyword, _| keyword == "$ref");
        return Ok(());
    }
    if let Some(branches) = schema.remove("oneOf") {
        schema.insert("anyOf".to_owned(), branches);
    }
    if INEXPRESSIBLE.iter().any(|keyword| schema.contains_key(*keyword))
        || (schema.contains_key("anyOf") && schema.contains_key("properties"))
    {
        return Err("a tuple, a map or a flattened enum; use a struct with named fields");
    }
    if schema.get("additionalProperties").is_some_and(|allowed| *allowed != false) {
        return Err("a map; use a list of entries");
    }
    let Some(kind) = schema.get("type").or(schema.get("anyOf")).or(schema.get("enum")) else {
        return Err("a value of any type");
    };
    if kind == "object" || kind.as_array().is_some_and(|kinds| kinds.contains(&"object".into())) {
        let properties = schema.entry("properties").or_insert(Value::Object(Default::default()));
        let names =
            properties.as_object().into_iter().flat_map(|all| all.keys().cloned()).collect();
        schema.insert("required".to_owned(), names);
        schema.insert("additionalProperties".to_owned(), false.into());
    }
    schema.retain(|keyword, value| match keyword.as_str() {
        "format" => FORMATS.iter().any(|format| value == format),
        keyword => !DROPPED.contains(&keyword),
    });
    Ok(())
}

#[cfg(test)]
#[expect(dead_code, reason = "only the types' schemas are used")]
mod tests {
    use std::collections::HashMap;

    use serde_json::json;

    use super::*;

    #[derive(JsonSchema)]
    struct Finding {
        line: Option<u32>,
        /// A description beside a `$ref` is refused.
        level: Level,
        #[serde(default)]
        format: String,
    }

    #[derive(JsonSchema)]
    enum Level {
        Low,
        High { why: String },
    }

    #[test]
    fn every_object_is_closed_and_every_property_required() {
        let closed = |properties: Value| {
            let required: Vec<_> = properties.as_object().unwrap().keys().cloned().collect();
            json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
        };
        let mut expected = closed(json!({
            "line": {"type": ["integer", "null"], "minimum": 0},
            "level": {"$ref": "#/$defs/Level"},
            "format": {"type": "string"},
        }));
        expected["title"] = "Finding".into();
        expected["$defs"] = json!({"Level": {"anyOf": [
            {"type": "string", "enum": ["Low"]},
            closed(json!({"High": closed(json!({"why": {"type": "string"}}))})),
        ]}});
        assert_eq!(schema_for::<Finding>().unwrap(), expected);
    }

    #[test]
    fn what_strict_mode_cannot_express_is_refused_by_name() {
        assert!(schema_for::<Vec<HashMap<String, u8>>>().unwrap_err().0.contains("a map"));
        assert!(schema_for::<Vec<(u8, String)>>().unwrap_err().0.contains("a tuple"));
        assert!(schema_for::<Vec<Value>>().unwrap_err().0.contains("any type"));

        #[derive(JsonSchema)]
        #[serde(tag = "kind")]
        enum Tagged {
            Found(Finding),
        }
        assert!(schema_for::<Vec<Tagged>>().unwrap_err().0.contains("newtype variant"));
    }
}
