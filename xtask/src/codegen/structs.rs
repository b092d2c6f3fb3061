//! Runs typify, and makes its structs safe to extend.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use syn::{Attribute, Expr, ExprLit, Field, ItemStruct, Lit, parse_quote};
use typify::{TypeSpace, TypeSpaceSettings};

use super::bundle::doc_lines;
use super::model::{Model, Shape};
use super::overrides::REQUEST_ID;

const IMPORTS: &str = "use serde::{Deserialize, Serialize};\n\nuse super::*;\n";

/// The Rust type of each schema in a [`Model`].
pub(super) struct RustTypes(TypeSpace);

impl RustTypes {
    pub(super) fn new(model: &Model) -> Result<Self> {
        let mut settings = TypeSpaceSettings::default();
        settings.with_map_type("::std::collections::BTreeMap");
        settings.with_replacement(REQUEST_ID, "crate::RequestId", std::iter::empty());
        let mut definitions = json!({ REQUEST_ID: {} });
        for (name, item) in &model.items {
            match &item.shape {
                Shape::Struct(schema) => definitions[name] = schema.clone(),
                Shape::Enum(..) => {
                    settings.with_replacement(name, name, std::iter::empty());
                    definitions[name] = json!({});
                }
                Shape::Alias(_) => {}
            }
        }
        let mut space = TypeSpace::new(&settings);
        space.add_root_schema(serde_json::from_value(json!({ "definitions": definitions }))?)?;
        Ok(Self(space))
    }

    /// How Rust spells the type of `schema`.
    pub(super) fn spell(&mut self, schema: &Value) -> Result<String> {
        let id = self.0.add_type(&serde_json::from_value(schema.clone())?)?;
        Ok(shorten(&self.0.get_type(&id)?.ident().to_string().replace(' ', "")).replace(',', ", "))
    }

    /// The source of every struct.
    pub(super) fn structs(&self, model: &Model) -> Result<String> {
        let mut code = String::from(IMPORTS);
        for item in syn::parse2::<syn::File>(self.0.to_stream())?.items {
            let syn::Item::Struct(mut item) = item else { continue };
            let name = item.ident.to_string();
            let source =
                model.items.get(&name).with_context(|| format!("typify added `{name}`"))?;
            redecorate(&mut item, &source.docs);
            let constructor = constructor(&item);
            for item in [item.into(), constructor] {
                code.push('\n');
                code += &prettyplease::unparse(&parse_quote!(#item));
            }
        }
        Ok(shorten(&code))
    }
}

/// Replaces typify's attributes, among them `deny_unknown_fields` and a copy of the whole schema.
fn redecorate(item: &mut ItemStruct, docs: &[String]) {
    let default =
        item.fields.iter().all(is_optional).then(|| -> syn::Path { parse_quote!(Default) });
    let default = default.iter();
    item.attrs = doc_attributes(docs);
    item.attrs.extend([
        parse_quote!(#[derive(Debug, Clone, #(#default,)* PartialEq, Serialize, Deserialize)]),
        parse_quote!(#[non_exhaustive]),
    ]);
    for field in &mut item.fields {
        let description = field.attrs.iter().find_map(doc_text);
        field.attrs.retain(|attribute| !attribute.path().is_ident("doc"));
        field.attrs.splice(..0, doc_attributes(&doc_lines(&json!({ "description": description }))));
        // typify insists on a required field even if it may be null. The earlier versions that stay
        // on offer lack the newer ones.
        if has_serde_option(field, "deserialize_with") {
            field.attrs.push(parse_quote!(#[serde(default)]));
        }
    }
}

/// `new` takes the required fields, which typify has put in alphabetical order.
fn constructor(item: &ItemStruct) -> syn::Item {
    let name = &item.ident;
    let (optional, required): (Vec<_>, Vec<_>) = item.fields.iter().partition(|f| is_optional(f));
    let optional = optional.iter().map(|field| &field.ident);
    let (required, types): (Vec<_>, Vec<_>) = required.iter().map(|f| (&f.ident, &f.ty)).unzip();
    parse_quote! {
        impl #name {
            /// Sets the required fields and leaves out the rest.
            pub fn new(#(#required: #types),*) -> Self {
                Self { #(#required,)* #(#optional: Default::default(),)* }
            }
        }
    }
}

fn is_optional(field: &Field) -> bool {
    has_serde_option(field, "skip_serializing_if") || has_serde_option(field, "flatten")
}

fn has_serde_option(field: &Field, option: &str) -> bool {
    let serde = field.attrs.iter().filter_map(|attribute| attribute.meta.require_list().ok());
    serde.flat_map(|list| list.tokens.clone()).any(|token| token.to_string() == option)
}

fn doc_text(attribute: &Attribute) -> Option<String> {
    match &attribute.meta.require_name_value().ok()?.value {
        Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) => Some(text.value()),
        _ => None,
    }
}

fn doc_attributes(lines: &[String]) -> Vec<Attribute> {
    lines.iter().map(|line| parse_quote!(#[doc = #line])).collect()
}

fn shorten(code: &str) -> String {
    ["::std::option::", "::std::string::", "::std::vec::", "::std::boxed::"]
        .iter()
        .fold(code.to_owned(), |code, prelude| code.replace(prelude, ""))
}
