//! Writes enums and method tables as calls of the protocol crate's macros.
//!
//! rustfmt leaves the inside of such calls alone, so the layout here is final.

use anyhow::Result;

use super::methods::{Method, Tables};
use super::model::{Model, Shape, Tagging, Variant};
use super::structs::RustTypes;

pub(super) fn index(version: &str) -> String {
    format!(
        "// The documentation is Codex's own, and so are the shapes of the types.
        #![allow(missing_docs, rustdoc::all)]
        #![allow(clippy::doc_lazy_continuation, clippy::large_enum_variant, clippy::too_many_arguments)]

        mod enums;
        mod methods;
        mod structs;

        pub use self::enums::*;
        pub use self::methods::*;
        pub use self::structs::*;

        /// The release of Codex whose schema these types were generated from.
        pub const CODEX_VERSION: &str = {version:?};"
    )
}

pub(super) fn enums(model: &Model, types: &mut RustTypes) -> Result<String> {
    let mut code = String::from("use super::*;\nuse crate::tagging::Tagging;\n");
    for (name, item) in &model.items {
        match &item.shape {
            Shape::Struct(_) => {}
            Shape::Alias(schema) => {
                code += &format!(
                    "\n{}pub type {name} = {};\n",
                    docs(&item.docs, 0),
                    types.spell(schema)?
                );
            }
            Shape::Enum(tagging, variants) => {
                let (call, head) = match tagging {
                    Tagging::External if variants.iter().all(|v| v.payload.is_none()) => {
                        ("string_enum", name.clone())
                    }
                    Tagging::External => ("tagged_enum", format!("{name}(Tagging::External)")),
                    Tagging::Internal(key) => {
                        ("tagged_enum", format!("{name}(Tagging::Internal({key:?}))"))
                    }
                    Tagging::Kind => ("tagged_enum", format!("{name}(Tagging::Kind)")),
                };
                let rows: String =
                    variants.iter().map(|v| variant(v, types)).collect::<Result<_>>()?;
                code += &format!(
                    "\n{call}! {{\n{}    {head} {{\n{rows}    }}\n}}\n",
                    docs(&item.docs, 4)
                );
            }
        }
    }
    Ok(code)
}

fn variant(variant: &Variant, types: &mut RustTypes) -> Result<String> {
    let payload = variant.payload.as_ref().map(|schema| types.spell(schema)).transpose()?;
    Ok(row(&variant.docs, &variant.tag, &variant.name, payload.as_deref(), None))
}

pub(super) fn methods(tables: &Tables) -> String {
    let mut code = String::from("use super::*;\n");
    for (call, doc, head, methods) in [
        (
            "requests",
            "A request from the client.",
            "ClientRequest: ClientMethod",
            &tables.client_requests,
        ),
        (
            "requests",
            "A request from the server.",
            "ServerRequest: ServerMethod",
            &tables.server_requests,
        ),
        (
            "messages",
            "A notification from the client.",
            "ClientNotification",
            &tables.client_notifications,
        ),
        (
            "messages",
            "A notification from the server.",
            "ServerNotification",
            &tables.server_notifications,
        ),
    ] {
        let rows: String = methods
            .iter()
            .map(|m| row(&m.docs, &m.wire, &m.name, m.params.as_deref(), m.response.as_deref()))
            .collect();
        code += &format!("\n{call}! {{\n    /// {doc}\n    {head} {{\n{rows}    }}\n}}\n");
    }

    let requests = tables.client_requests.iter().chain(&tables.server_requests);
    code += &list("no_params", requests.filter(|method| method.marker));

    let notifications = || tables.client_notifications.iter().chain(&tables.server_notifications);
    let unshared =
        |m: &&Method| notifications().filter(|other| other.params == m.params).count() == 1;
    code + &list("notifications", notifications().filter(unshared))
}

fn list<'a>(call: &str, methods: impl Iterator<Item = &'a Method>) -> String {
    let rows: String = methods
        .filter_map(|method| {
            Some(format!("    {:?} => {},\n", method.wire, method.params.as_ref()?))
        })
        .collect();
    format!("\n{call}! {{\n{rows}}}\n")
}

fn row(
    lines: &[String],
    tag: &str,
    name: &str,
    payload: Option<&str>,
    response: Option<&str>,
) -> String {
    let payload = payload.map(|payload| format!("({payload})")).unwrap_or_default();
    let response = response.map(|response| format!(" -> {response}")).unwrap_or_default();
    format!("{}        {tag:?} => {name}{payload}{response},\n", docs(lines, 8))
}

fn docs(lines: &[String], indent: usize) -> String {
    lines.iter().map(|line| format!("{:indent$}///{line}\n", "")).collect()
}
