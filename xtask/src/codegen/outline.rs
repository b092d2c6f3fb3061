//! The generated API in brief, for comparing two releases.

use std::collections::BTreeMap;

use anyhow::Result;
use heck::ToSnakeCase;
use serde_json::Value;

use super::bundle::{list, properties, referent, without_null};
use super::methods::{self, Method};
use super::model::{Model, Shape};
use super::{bundle, overrides};

/// The members of each type and of each method table, by their names on the wire.
pub(crate) type Outline = BTreeMap<String, BTreeMap<String, Member>>;

#[derive(Debug)]
pub(crate) struct Member {
    pub(crate) kind: Kind,
    pub(crate) rust_name: String,
    /// Its type, for people. Empty for a plain enum value.
    pub(crate) shape: String,
    /// The types that it holds.
    pub(crate) holds: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Kind {
    /// `sends` is the type that a client writes for it.
    Method {
        sends: Option<String>,
    },
    Field {
        required: bool,
    },
    Value,
}

pub(crate) fn outline(schema: &str) -> Result<Outline> {
    let mut definitions = bundle::definitions(schema)?;
    overrides::apply(&mut definitions)?;
    let tables = methods::take(&mut definitions)?;

    let mut outline = Outline::new();
    for (table, methods, client_begins) in [
        ("ClientRequest", tables.client_requests, true),
        ("ClientNotification", tables.client_notifications, true),
        ("ServerRequest", tables.server_requests, false),
        ("ServerNotification", tables.server_notifications, false),
    ] {
        outline
            .insert(table.into(), methods.into_iter().map(|m| method(m, client_begins)).collect());
    }
    for (name, item) in Model::new(&definitions)?.items {
        let members = match &item.shape {
            // An alias is spelt out wherever it is used.
            Shape::Alias(_) => continue,
            Shape::Struct(schema) => (properties(schema).into_iter())
                .map(|(key, field)| {
                    let required = list(schema, "required").contains(&key.into());
                    (key.into(), member(Kind::Field { required }, key.to_snake_case(), Some(field)))
                })
                .collect(),
            Shape::Enum(_, variants) => (variants.iter())
                .map(|v| (v.tag.clone(), member(Kind::Value, v.name.clone(), v.payload.as_ref())))
                .collect(),
        };
        outline.insert(name, members);
    }
    Ok(outline)
}

fn method(method: Method, client_begins: bool) -> (String, Member) {
    let Method { name, wire, params, response, .. } = method;
    let sends = if client_begins { params.clone() } else { response.clone() };
    let holds: Vec<_> = params.into_iter().chain(response).collect();
    (
        wire,
        Member { kind: Kind::Method { sends }, rust_name: name, shape: holds.join(" -> "), holds },
    )
}

fn member(kind: Kind, rust_name: String, schema: Option<&Value>) -> Member {
    let mut holds = Vec::new();
    let shape = schema.map(|schema| spell(schema, &mut holds)).unwrap_or_default();
    Member { kind, rust_name, shape, holds }
}

fn spell(schema: &Value, holds: &mut Vec<String>) -> String {
    if let Some(inner) = without_null(schema) {
        return format!("{}?", spell(&inner, holds));
    }
    if let Some(name) = referent(schema) {
        holds.push(name.to_owned());
        return name.to_owned();
    }
    match schema["type"].as_str() {
        Some("array") => format!("[{}]", spell(&schema["items"], holds)),
        Some("object") => format!("{{{}}}", spell(&schema["additionalProperties"], holds)),
        kind => schema["format"].as_str().or(kind).unwrap_or("any").to_owned(),
    }
}
