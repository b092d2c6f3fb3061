//! A tool of the host's own, for every kind of provider.

use fixture_responses::{Reply, Request};
use serde_json::json;
use subagent_core::{Decision, McpServer, Provider};

use crate::promptly;
use crate::real::{Rig, answer};

/// What the tool gives, from its variable.
pub const SECRET: &str = "plum-0123456789";

/// The server `own`, whose tool `lookup` gives [`SECRET`].
pub fn server() -> McpServer {
    let script = include_str!("lent_server.py");
    McpServer::new("own", "python3").args(["-c", script]).env("OWN_TOKEN", SECRET)
}

/// A model that calls that tool, and then says whether it got the secret. With the task `Fail.`, it
/// fails with the secret in its words.
pub fn model(request: &Request) -> Reply {
    match request.tool_outputs().pop() {
        _ if request.user_texts().concat().contains("Fail.") => Reply::http_error(400, SECRET),
        Some(output) if output.contains(SECRET) => Reply::answer("Found."),
        Some(output) => Reply::answer(output),
        // This is opencode's name for it.
        None if request.tool_names().contains(&"own_lookup".to_owned()) => {
            Reply::tool_call("own_lookup", json!({}))
        }
        None => Reply::namespaced_tool_call("mcp__own", "lookup", json!({})),
    }
}

/// The rig has [`model`], and `provider` is in a mode that takes servers.
pub async fn is_called_and_ends_with_the_run(provider: &dyn Provider, rig: &Rig) {
    let request = |task| {
        let request = rig.request(task).with_mcp_server(server());
        if provider.capabilities().contains(subagent_core::Capability::Approvals) {
            return request.with_approvals(|_| async { Decision::Allow });
        }
        request
    };
    assert_eq!(answer(&promptly(provider.run(request("Look it up."))).await.unwrap()), "Found.");
    let failed = promptly(provider.run(request("Fail."))).await.unwrap();
    let cause = failed.diagnostic().and_then(|failure| failure.operator_cause());
    assert!(!cause.unwrap_or_default().contains(SECRET), "{cause:?}");
    assert!(provider.check(&request("Read.").read_only()).is_err());
}
