//! Seeing that Codex was blocked, where it would not say so itself.

use std::collections::BTreeMap;

use codex_appserver_proto::ServerNotification;
use codex_appserver_proto::types::{
    FunctionCallOutputBody, FunctionCallOutputContentItem, McpServerStartupState,
    RawResponseItemCompletedNotification, ResponseItem,
};
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use subagent_core::child::{Settings, shows_a_block};
use subagent_core::json::shortened;
use subagent_core::{Notice, NoticeKind, Remedy};

use crate::runtime::Offer;

/// An experimental notification with each item as the model gets it. A command or patch that is
/// denied at once gives no other item.
pub(crate) const RAW_ITEM: &str = "rawResponseItem/completed";
pub(crate) const MCP_STATUS: &str = "mcpServer/startupStatus/updated";
pub(crate) const CONFIG_WARNING: &str = "configWarning";

/// The most MCP servers, and notices, that are kept track of at start-up.
const MAX_TRACKED: usize = 256;

/// How Codex's own refusals of a tool call begin.
const REFUSALS: [&str; 3] = ["patch rejected", "approval policy is", "collab spawn failed"];

/// What the sandbox in force keeps commands from.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Confinement {
    pub(crate) files: bool,
    pub(crate) network: bool,
}

/// What Codex has said of its set-up so far.
#[derive(Debug, Default)]
pub(crate) struct Startup {
    /// For each MCP server, whether it is done with starting.
    pub(crate) mcp_servers: BTreeMap<String, bool>,
    pub(crate) notices: Vec<Notice>,
}

impl Startup {
    pub(crate) fn hear(&mut self, method: &str, params: Option<&RawValue>, settings: &Settings) {
        if ![MCP_STATUS, CONFIG_WARNING].contains(&method) {
            return;
        }
        let Ok(notification) = ServerNotification::decode(method, params) else { return };
        if let ServerNotification::McpServerStartupStatusUpdated(server) = &notification
            && (self.mcp_servers.len() < MAX_TRACKED || self.mcp_servers.contains_key(&server.name))
        {
            self.mcp_servers
                .insert(server.name.clone(), server.status != McpServerStartupState::Starting);
        }
        if self.notices.len() < MAX_TRACKED {
            self.notices.extend(of_set_up(&notification, settings));
        }
    }
}

/// The notice for a notification about an MCP server or the sandbox, if that is bad news.
pub(crate) fn of_set_up(notification: &ServerNotification, settings: &Settings) -> Option<Notice> {
    match notification {
        ServerNotification::McpServerStartupStatusUpdated(server)
            if server.status == McpServerStartupState::Failed =>
        {
            let (name, error) = (&server.name, server.error.as_deref().unwrap_or("it failed"));
            let detail = settings.mask(&format!("the MCP server {name:?} did not start: {error}"));
            Some(
                Notice::new(NoticeKind::McpServerNotReady, detail)
                    .with_remedy(Remedy::CheckMcpServer),
            )
        }
        ServerNotification::ConfigWarning(warning)
            if warning.summary.contains("user namespaces") =>
        {
            Some(broken_sandbox(&settings.mask(&warning.summary)))
        }
        _ => None,
    }
}

fn broken_sandbox(detail: &str) -> Notice {
    // Codex 0.147.0 fails so where its settings deny more than one single file.
    let newest = Offer::all().last().filter(|_| detail.ends_with("Bad file descriptor"));
    let remedy = newest.map_or(Remedy::RepairSandbox, |it| Remedy::UseVersion(it.version.into()));
    Notice::new(NoticeKind::SandboxBroken, detail).with_remedy(remedy)
}

/// The notice for a `model` that the `running` version does not know, and a later one does.
pub(crate) fn of_model(model: &str, running: &str) -> Option<Notice> {
    let better = Offer::better_for(model, running)?;
    let detail = format!(
        "Codex {running} does not know the model {model:?}, so that gets no tool to edit files, \
         and the service may refuse it"
    );
    Some(
        Notice::new(NoticeKind::ModelUnknown, detail)
            .with_remedy(Remedy::UseVersion(better.version.into())),
    )
}

pub(crate) fn refused(detail: &str) -> Notice {
    Notice::new(NoticeKind::AgentRefused, detail).with_remedy(Remedy::AllowMore)
}

/// The notice for a [`RAW_ITEM`], if it is the output of a tool that was blocked.
pub(crate) fn of_raw_item(
    params: &RawValue,
    confinement: Confinement,
    settings: &Settings,
) -> Option<Notice> {
    let params: RawResponseItemCompletedNotification =
        parse_if_tool_output(params.get().as_bytes())?;
    of_item(params.item, confinement, settings)
}

/// Parses JSON that may hold a tool's output. Most items are messages, which can be large.
pub(crate) fn parse_if_tool_output<T: DeserializeOwned>(json: &[u8]) -> Option<T> {
    memchr::memmem::find(json, b"_call_output\"")?;
    serde_json::from_slice(&shortened(json)).ok()
}

/// The notice for an item as the model gets it, if it is the output of a tool that was blocked.
pub(crate) fn of_item(
    item: ResponseItem,
    confinement: Confinement,
    settings: &Settings,
) -> Option<Notice> {
    let output = match item {
        ResponseItem::FunctionCallOutput(item) => item.output,
        ResponseItem::CustomToolCallOutput(item) => item.output,
        _ => return None,
    };
    let text_of = |part| match part {
        FunctionCallOutputContentItem::InputText(part) => Some(part.text),
        _ => None,
    };
    let text = match output {
        FunctionCallOutputBody::String(text) => text,
        FunctionCallOutputBody::Array(parts) => parts.into_iter().filter_map(text_of).collect(),
        _ => return None,
    };
    if let Some(refusal) = REFUSALS.iter().find(|start| text.starts_with(**start)) {
        let notice = Notice::new(NoticeKind::AgentRefused, settings.mask(text.lines().next()?));
        let is_spawn = refusal.starts_with("collab");
        return Some(notice.with_remedy(if is_spawn { Remedy::Keep } else { Remedy::AllowMore }));
    }
    let (header, output) = text.split_once("Output:\n").unwrap_or(("", &text));
    let exit_code =
        ["exited with code ", "Exit code: "].iter().find_map(|words| header.split_once(words));
    // A script in code mode has no exit code.
    let failed =
        exit_code.map_or(output.starts_with("bwrap: "), |(_, code)| !code.starts_with('0'));
    of_output(output, failed, confinement, settings)
}

/// The notice for a command's output, if it shows the sandbox at work.
pub(crate) fn of_output(
    output: &str,
    failed: bool,
    confinement: Confinement,
    settings: &Settings,
) -> Option<Notice> {
    if !confinement.files {
        return None;
    }
    for line in output.lines() {
        if failed && (line.starts_with("bwrap: ") || line.starts_with("sandbox-exec: ")) {
            return Some(broken_sandbox(&settings.mask(line)));
        }
        if shows_a_block(line, failed, confinement.network) {
            return Some(refused(&format!(
                "the sandbox blocked a command: {}",
                settings.mask(line)
            )));
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_count_only_where_the_sandbox_can_have_caused_them() {
        let kind = |output, failed, files, network| {
            of_output(output, failed, Confinement { files, network }, &Settings::default())
                .map(|notice| notice.kind())
        };
        let refused = Some(NoticeKind::AgentRefused);
        assert_eq!(kind("touch: x: Read-only file system\ndone", false, true, true), refused);
        assert_eq!(kind("touch: x: Read-only file system", true, false, false), None);
        assert_eq!(kind("src/a.rs: \"Read-only file system\",", false, true, true), None);
        assert_eq!(kind("curl: (6) Could not resolve host: a", true, true, true), refused);
        assert_eq!(kind("curl: (6) Could not resolve host: a", true, true, false), None);
        assert_eq!(kind("bwrap: no", true, true, true), Some(NoticeKind::SandboxBroken));
        assert_eq!(kind("1 test failed", true, true, true), None);
    }
}
