//! The four method tables: which params and which response belong to each method.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::bundle::{Definitions, constant, doc_lines, list, referent, without_null};
use super::model::variant_name;
use super::overrides::{RESPONSES, UNLISTED_NOTIFICATIONS};

pub(super) struct Tables {
    pub(super) client_requests: Vec<Method>,
    pub(super) server_requests: Vec<Method>,
    pub(super) client_notifications: Vec<Method>,
    pub(super) server_notifications: Vec<Method>,
}

pub(super) struct Method {
    pub(super) name: String,
    pub(super) wire: String,
    pub(super) docs: Vec<String>,
    /// Absent only for a notification without params.
    pub(super) params: Option<String>,
    /// Whether `params` is a marker that stands for null, rather than a type of the schema.
    pub(super) marker: bool,
    /// Absent for notifications.
    pub(super) response: Option<String>,
}

/// Removes the four message unions from `definitions`.
pub(super) fn take(definitions: &mut Definitions) -> Result<Tables> {
    Ok(Tables {
        client_requests: requests(definitions, "ClientRequest")?,
        server_requests: requests(definitions, "ServerRequest")?,
        client_notifications: messages(definitions, "ClientNotification")?,
        server_notifications: server_notifications(definitions)?,
    })
}

fn server_notifications(definitions: &mut Definitions) -> Result<Vec<Method>> {
    let mut methods = messages(definitions, "ServerNotification")?;
    for (wire, params) in UNLISTED_NOTIFICATIONS {
        ensure!(
            definitions.contains_key(*params),
            "`UNLISTED_NOTIFICATIONS` names `{params}`, which is undefined"
        );
        if !methods.iter().any(|method| method.wire == *wire) {
            methods.push(Method {
                name: variant_name(wire, |name| methods.iter().any(|other| other.name == name)),
                wire: (*wire).into(),
                docs: vec![
                    "Experimental: sent only for a thread that asked for raw events.".to_owned(),
                ],
                params: Some((*params).into()),
                marker: false,
                response: None,
            });
        }
    }
    Ok(methods)
}

fn messages(definitions: &mut Definitions, union: &str) -> Result<Vec<Method>> {
    let schema = definitions.remove(union).with_context(|| format!("`{union}` is not defined"))?;
    let branches = list(&schema, "oneOf");
    ensure!(!branches.is_empty(), "`{union}` lists no methods");
    let mut methods = Vec::new();
    for branch in branches {
        methods.push(message(branch, &methods).with_context(|| format!("in `{union}`"))?);
    }
    Ok(methods)
}

fn message(branch: &Value, earlier: &[Method]) -> Result<Method> {
    let wire = constant(&branch["properties"]["method"]).context("a message has no method")?;
    let params = &branch["properties"]["params"];
    let params = without_null(params).unwrap_or_else(|| params.clone());
    let params = match referent(&params) {
        Some(name) => Some(name.to_owned()),
        None if params.is_null() || params["type"] == "null" => None,
        None => bail!("the params of `{wire}` are not a named type"),
    };
    let name = variant_name(wire, |name| earlier.iter().any(|other| other.name == name));
    Ok(Method {
        name,
        wire: wire.into(),
        docs: doc_lines(branch),
        params,
        marker: false,
        response: None,
    })
}

/// Gives each request a response, and a params type that no other request has.
fn requests(definitions: &mut Definitions, union: &str) -> Result<Vec<Method>> {
    let mut methods = messages(definitions, union)?;
    let mut taken = BTreeSet::new();
    for method in &mut methods {
        let response = response(definitions, method)?;
        // Codex pairs `XParams` with `XResponse`, so a marker named after the response keeps its
        // name when a later release gives the method real params.
        let wanted =
            method.params.clone().unwrap_or_else(|| response.replace("Response", "Params"));
        let name = if taken.contains(&wanted) { format!("{}Params", method.name) } else { wanted };
        if method.params.as_ref() != Some(&name) {
            ensure!(!definitions.contains_key(&name), "`{}` needs the name `{name}`", method.wire);
            match method.params.as_ref().and_then(|shared| definitions.get(shared)).cloned() {
                Some(shared) => _ = definitions.insert(name.clone(), shared),
                None => method.marker = true,
            }
        }
        taken.insert(name.clone());
        method.params = Some(name);
        method.response = Some(response);
    }
    Ok(methods)
}

fn response(definitions: &Definitions, method: &Method) -> Result<String> {
    let Method { wire, params, .. } = method;
    if let Some((_, name)) = RESPONSES.iter().find(|(listed, _)| listed == wire) {
        ensure!(definitions.contains_key(*name), "`RESPONSES` names `{name}`, which is undefined");
        return Ok((*name).into());
    }
    let by_params = params.as_deref().and_then(|name| name.strip_suffix("Params"));
    by_params
        .into_iter()
        .chain([method.name.as_str()])
        .map(|stem| format!("{stem}Response"))
        .find(|name| definitions.contains_key(name))
        .with_context(|| {
            format!("add the response of `{wire}` to `RESPONSES` in xtask/src/codegen/overrides.rs")
        })
}
