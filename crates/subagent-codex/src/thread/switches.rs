//! Switching Codex's tools off, and making sure that they are.

use codex_appserver_proto::types::{ConfigRequirementsReadParams, WebSearchMode};
use serde_json::{Map, Value};
use subagent_core::{Capability, Diagnostic, RequestError, ToolKind};

use crate::connection::Connection;
use crate::failure::Stage;

/// The keys of a thread's `config` that switch `tools` off.
pub(super) fn keys(tools: &[ToolKind]) -> Result<Map<String, Value>, RequestError> {
    let mut switches = Map::new();
    for tool in tools {
        let (keys, off): (&[&str], Value) = match tool {
            ToolKind::Shell => (&["features.shell_tool"], false.into()),
            // The model's own entry in Codex's catalogue outranks the last of these, but not the others.
            ToolKind::Subagents => (
                &["features.multi_agent_v2", "agents.enabled", "features.multi_agent"],
                false.into(),
            ),
            ToolKind::WebSearch => (&["web_search"], "disabled".into()),
            _ => return Err(RequestError::Unsupported(Capability::ToolSwitches)),
        };
        switches.extend(keys.iter().map(|&key| (key.to_owned(), off.clone())));
    }
    Ok(switches)
}

/// The first of `switches` that managed requirements turn back on. Codex does that without a word.
pub(super) async fn forced_on(
    codex: &mut Connection,
    switches: &Map<String, Value>,
) -> Result<Option<String>, Diagnostic> {
    if switches.is_empty() {
        return Ok(None);
    }
    let reply = codex.call(Stage::ThreadStart, &ConfigRequirementsReadParams::default()).await?;
    let Some(required) = reply.requirements else { return Ok(None) };
    let features = required.feature_requirements.unwrap_or_default();
    let is_forced = |key: &&String| match key.strip_prefix("features.") {
        Some(feature) => features.get(feature) == Some(&true),
        None if *key == "web_search" => required
            .allowed_web_search_modes
            .as_ref()
            .is_some_and(|modes| !modes.contains(&WebSearchMode::Disabled)),
        None => false,
    };
    Ok(switches.keys().find(is_forced).cloned())
}
