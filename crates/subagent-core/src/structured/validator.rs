//! Compiling a schema, and naming the place of an error in it or in an answer.

use std::collections::HashMap;

use jsonschema::error::ValidationErrorKind;
use jsonschema::{ValidationError, Validator};
use serde_json::{Value, json};

use super::SchemaError;
use super::walk::each_schema;

const UNIONS: [&str; 2] = ["anyOf", "oneOf"];

pub(super) fn compile(schema: &Value) -> Result<Validator, SchemaError> {
    jsonschema::options()
        .with_retriever(NoFetching)
        .build(schema)
        .map_err(|error| SchemaError(format!("at #{}: {error}", place_in_schema(schema, &error))))
}

fn place_in_schema(schema: &Value, error: &ValidationError<'_>) -> String {
    if let ValidationErrorKind::Referencing(cause) = error.kind() {
        // This error has no place, but it quotes what was not found.
        let (cause, mut found) = (cause.to_string(), None);
        each_schema(schema, &mut |place, keywords| {
            for keyword in ["$ref", "$schema"] {
                let Some(Value::String(uri)) = keywords.get(keyword) else { continue };
                let (document, fragment) = uri.split_once('#').unwrap_or((uri, ""));
                let missing = if document.is_empty() { fragment } else { document };
                if found.is_none() && cause.contains(&format!("'{missing}'")) {
                    found = Some(format!("{place}/{keyword}"));
                }
            }
        });
        return found.unwrap_or_default();
    }
    // Against the meta-schema, the schema is the instance.
    match error.instance_path().as_str() {
        "" => error.schema_path().to_string(),
        place => place.to_owned(),
    }
}

/// The pointer to a keyword of `schema` that `answer` breaks.
///
/// The validator explains a failed union by every error of every branch, which grows exponentially
/// with the depth of a recursive one. So this asks a copy of the schema with each union inside two
/// `not`s, where only its verdict is needed. `None` if a `$ref` points into a union.
pub(super) fn broken_keyword(schema: &Value, answer: &Value) -> Option<String> {
    let mut unions = Vec::new();
    each_schema(schema, &mut |place, keywords| {
        let present = UNIONS.into_iter().filter(|keyword| keywords.contains_key(*keyword));
        unions.extend(present.map(|keyword| (place.to_owned(), keyword)));
    });
    let mut copy = schema.clone();
    let mut original_places = HashMap::new();
    // Inner unions come first, so no pointer leads through one that has moved.
    for (place, keyword) in unions {
        let keywords = copy.pointer_mut(&place)?.as_object_mut()?;
        let mut wrapped = json!({"not": {"not": {}}});
        wrapped["not"]["not"][keyword] = keywords.remove(keyword)?;
        let all = keywords.entry("allOf").or_insert(json!([])).as_array_mut()?;
        original_places
            .insert(format!("{place}/allOf/{}/not", all.len()), format!("{place}/{keyword}"));
        all.push(wrapped);
    }
    let place = compile(&copy).ok()?.validate(answer).err()?.schema_path().to_string();
    Some(original_places.remove(&place).unwrap_or(place))
}

/// Explicit, because another crate in the build could switch jsonschema's own fetching on.
struct NoFetching;

impl jsonschema::Retrieve for NoFetching {
    fn retrieve(
        &self,
        _: &jsonschema::Uri<String>,
    ) -> Result<Value, Box<dyn std::error::Error + Send + Sync>> {
        Err("a $ref outside the schema is never fetched".into())
    }
}
