//! Sorts schemas into flat structs, enums and aliases, naming those that are nested in others.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use heck::ToUpperCamelCase;
use serde_json::{Map, Value, json};

use super::bundle::{
    Definitions, constant, doc_lines, list, properties, reference, referent, without_null,
};
use super::unions::{self, branches};

pub(super) struct Model<'a> {
    definitions: &'a Definitions,
    pub(super) items: BTreeMap<String, Item>,
}

#[derive(PartialEq)]
pub(super) struct Item {
    pub(super) docs: Vec<String>,
    pub(super) shape: Shape,
}

/// The schemas in here hold only references, primitives, lists, maps and nulls.
#[derive(PartialEq)]
pub(super) enum Shape {
    Struct(Value),
    Alias(Value),
    Enum(Tagging, Vec<Variant>),
}

/// Where a value says which variant it is.
#[derive(PartialEq)]
pub(super) enum Tagging {
    /// The value is the tag, or an object with the tag as its key.
    External,
    /// The tag is in this field.
    Internal(String),
    /// Each variant is a different kind of JSON value.
    Kind,
}

#[derive(PartialEq)]
pub(super) struct Variant {
    pub(super) name: String,
    pub(super) tag: String,
    pub(super) docs: Vec<String>,
    pub(super) payload: Option<Value>,
}

impl<'a> Model<'a> {
    pub(super) fn new(definitions: &'a Definitions) -> Result<Self> {
        let mut model = Self { definitions, items: BTreeMap::new() };
        for (name, schema) in definitions {
            model.define(name, schema).with_context(|| format!("in `{name}`"))?;
        }
        Ok(model)
    }

    fn define(&mut self, name: &str, schema: &Value) -> Result<()> {
        let shape = if !needs_name(schema) {
            Shape::Alias(self.lower(&format!("{name}Value"), schema)?)
        } else if schema.get("enum").is_some() {
            Shape::Enum(Tagging::External, self.external(name, std::slice::from_ref(schema))?)
        } else if branches(schema).is_empty() {
            self.structure(name, schema)?
        } else {
            self.union(name, schema)?
        };
        let item = Item { docs: doc_lines(schema), shape };
        let clashes = self.items.get(name).is_some_and(|other| other.shape != item.shape);
        ensure!(!clashes, "two different types are called `{name}`");
        self.items.insert(name.into(), item);
        Ok(())
    }

    /// Every field that may be absent becomes an `Option`: defaults are the server's to apply.
    fn structure(&mut self, name: &str, schema: &Value) -> Result<Shape> {
        let required = list(schema, "required");
        let mut fields = Map::new();
        for (key, property) in properties(schema) {
            let mut field = self
                .lower(&format!("{name}{}", key.to_upper_camel_case()), property)
                .with_context(|| format!("in the field `{key}`"))?;
            if !required.contains(&key.into()) {
                field = nullable(field);
            }
            if let Some(description) = property.get("description") {
                field["description"] = description.clone();
            }
            fields.insert(key.into(), field);
        }
        // typify keeps further keys only if they have a schema, and makes a struct of an object
        // without properties only if it is closed.
        let others = match &schema["additionalProperties"] {
            Value::Null | Value::Bool(false) => false.into(),
            values => self.lower(&format!("{name}Value"), values)?,
        };
        Ok(Shape::Struct(json!({
            "type": "object",
            "properties": fields,
            "required": required.iter().filter(|key| {
                key.as_str().is_some_and(|key| fields.contains_key(key))
            }).collect::<Vec<_>>(),
            "additionalProperties": others,
        })))
    }

    fn union(&mut self, name: &str, schema: &Value) -> Result<Shape> {
        let branches = branches(schema);
        let mut variants = Vec::new();
        let tagging = if let Some(key) = unions::tag_field(&branches) {
            for branch in &branches {
                let tag = constant(&branch["properties"][key]).context("a variant has no tag")?;
                let body = unions::variant_body(schema, branch, key);
                self.add_variant(&mut variants, name, tag, doc_lines(branch), Some(&body))?;
            }
            Tagging::Internal(key.into())
        } else if branches.iter().all(unions::is_externally_tagged) {
            variants = self.external(name, &branches)?;
            Tagging::External
        } else if let Some(kinds) = unions::distinct_kinds(self.definitions, &branches) {
            for (kind, branch) in kinds.iter().zip(&branches) {
                self.add_variant(&mut variants, name, kind, doc_lines(branch), Some(branch))?;
            }
            Tagging::Kind
        } else {
            return self.structure(name, &unions::merge(self.definitions, schema)?);
        };
        Ok(Shape::Enum(tagging, variants))
    }

    fn external(&mut self, name: &str, branches: &[Value]) -> Result<Vec<Variant>> {
        let mut variants = Vec::new();
        for branch in branches {
            let tags = list(branch, "enum");
            for tag in tags {
                let tag = tag.as_str().context("an enum value is not a string")?;
                let docs = if tags.len() == 1 { doc_lines(branch) } else { Vec::new() };
                self.add_variant(&mut variants, name, tag, docs, None)?;
            }
            for (tag, body) in properties(branch) {
                self.add_variant(&mut variants, name, tag, doc_lines(branch), Some(body))?;
            }
        }
        Ok(variants)
    }

    /// Names the payload as Codex titles it, also where the title is missing or mangled.
    fn add_variant(
        &mut self,
        variants: &mut Vec<Variant>,
        union: &str,
        tag: &str,
        docs: Vec<String>,
        body: Option<&Value>,
    ) -> Result<()> {
        let name = variant_name(tag, |name| variants.iter().any(|other| other.name == name));
        let payload = body.map(|body| self.lower(&format!("{name}{union}"), body)).transpose()?;
        variants.push(Variant { name, tag: tag.into(), docs, payload });
        Ok(())
    }

    /// Reduces `schema` to what decides its Rust type. A nested struct or enum is called `name`.
    fn lower(&mut self, name: &str, schema: &Value) -> Result<Value> {
        if let Some(inner) = without_null(schema) {
            return Ok(nullable(self.lower(name, &inner)?));
        }
        if let [only] = list(schema, "allOf") {
            return self.lower(name, only);
        }
        if let Some(target) = referent(schema) {
            return match self.definitions.get(target) {
                Some(alias) if !needs_name(alias) => self.lower(&format!("{target}Value"), alias),
                _ => Ok(reference(target)),
            };
        }
        if needs_name(schema) && !is_bare_object(schema) {
            self.define(name, schema)?;
            return Ok(reference(name));
        }
        Ok(match schema["type"].as_str() {
            Some("array") => json!({"type": "array", "items": self.lower(name, &schema["items"])?}),
            Some("object") => {
                let values = self.lower(name, &schema["additionalProperties"])?;
                json!({"type": "object", "additionalProperties": values})
            }
            Some("integer") => json!({"type": "integer", "format": schema["format"]}),
            Some(kind) => json!({"type": kind}),
            None if schema.get("allOf").is_some() => bail!("`allOf` has several branches"),
            None => json!({}),
        })
    }
}

/// Tags such as `openai/form` and `openaiForm` want the same name. The later one gets a number.
pub(super) fn variant_name(tag: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let mut stem = tag.to_upper_camel_case();
    if !stem.starts_with(char::is_alphabetic) {
        stem.insert_str(0, "Tag");
    }
    let mut name = stem.clone();
    let mut number = 1;
    while is_taken(&name) || ["Self", "Unrecognized"].contains(&name.as_str()) {
        number += 1;
        name = format!("{stem}{number}");
    }
    name
}

/// Whether `schema` becomes a struct or an enum.
fn needs_name(schema: &Value) -> bool {
    without_null(schema).is_none()
        && (schema.get("properties").is_some()
            || is_bare_object(schema)
            || !branches(schema).is_empty()
            || list(schema, "enum").first().is_some_and(Value::is_string))
}

/// An object of which nothing is said: an empty struct as a definition, a map anywhere else.
fn is_bare_object(schema: &Value) -> bool {
    schema["type"] == "object"
        && schema.get("properties").is_none()
        && branches(schema).is_empty()
        && matches!(schema["additionalProperties"], Value::Null | Value::Bool(false))
}

fn nullable(schema: Value) -> Value {
    match without_null(&schema) {
        Some(_) => schema,
        None => json!({"anyOf": [schema, {"type": "null"}]}),
    }
}
