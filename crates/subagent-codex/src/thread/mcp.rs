//! Lending MCP servers, and waiting for them and for the user's. A turn that begins without one never gets its tools.

use std::time::Duration;

use serde_json::{Value, json};
use subagent_core::{Diagnostic, McpServer, Notice, NoticeKind, Remedy};
use tokio::time::timeout;

use crate::PermissionMode;
use crate::connection::Connection;
use crate::failure::Stage;
use crate::user_config::{Mentions, UserConfig};

/// How long the servers of a project get to be announced. Codex cannot be asked for their names
/// without naming the project, and it announces them right after it has opened the thread.
const ANNOUNCEMENT_LIMIT: Duration = Duration::from_millis(250);

/// The name that `server` goes by. Under that of one of the user's own, Codex would merge the two.
pub(super) fn free_name(server: &McpServer, user: &UserConfig) -> String {
    let mut name = server.name.clone();
    while !user.get(&["mcp_servers", &name]).is_null() {
        name.insert_str(0, "host_");
    }
    name
}

/// The key and the value that give a thread `server`. Where nobody can be asked, Codex would refuse
/// most calls, and the host that lends it has allowed them.
pub(super) fn setting(
    server: &McpServer,
    mode: PermissionMode,
    user: &UserConfig,
) -> (String, Value) {
    let approval = match mode {
        PermissionMode::Ask | PermissionMode::ApproveForMe => "auto",
        _ => "approve",
    };
    let McpServer { command, args, env, .. } = server;
    let table = json!({"command": command, "args": args, "env": env, "default_tools_approval_mode": approval});
    (format!("mcp_servers.{}", free_name(server, user)), table)
}

/// Returns once every server is ready or has failed, or after `limit` with a notice for each other.
pub(super) async fn wait(
    codex: &mut Connection,
    user: &UserConfig,
    mentions: &Mentions,
    limit: Duration,
) -> Result<Vec<Notice>, Diagnostic> {
    for (name, _) in user.mcp_servers() {
        codex.startup.mcp_servers.entry(name.clone()).or_insert(false);
    }
    if mentions.project("mcp_servers") {
        listen(codex, ANNOUNCEMENT_LIMIT.min(limit), |_| false).await?;
    }
    listen(codex, limit, |codex| codex.startup.mcp_servers.values().all(|&is_done| is_done))
        .await?;

    let late = codex.startup.mcp_servers.iter().filter(|(_, is_done)| !**is_done);
    let notice = |(name, _)| {
        let detail = format!("the MCP server {name:?} was not ready within {limit:?}");
        Notice::new(NoticeKind::McpServerNotReady, detail).with_remedy(Remedy::CheckMcpServer)
    };
    Ok(late.map(notice).collect())
}

async fn listen(
    codex: &mut Connection,
    limit: Duration,
    is_over: impl Fn(&Connection) -> bool,
) -> Result<(), Diagnostic> {
    let listening = async {
        while !is_over(codex) {
            codex.listen(Stage::ThreadStart).await?;
        }
        Ok(())
    };
    timeout(limit, listening).await.unwrap_or(Ok(()))
}
