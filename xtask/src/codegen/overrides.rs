//! What the schema does not say, or says differently from the wire.

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::bundle::{Definitions, reference};

/// The protocol crate writes the envelope by hand, so that it can borrow from the line.
const ENVELOPE: &[&str] = &[
    "JsonrpcError",
    "JsonrpcErrorError",
    "JsonrpcMessage",
    "JsonrpcNotification",
    "JsonrpcRequest",
    "JsonrpcResponse",
    REQUEST_ID,
];

/// The one type of the envelope that messages refer to.
pub(super) const REQUEST_ID: &str = "RequestId";

/// Approval requests carry `availableDecisions`, which the stable schema leaves out.
const APPROVALS: &[(&str, &str)] = &[
    ("CommandExecutionRequestApprovalParams", "CommandExecutionApprovalDecision"),
    ("FileChangeRequestApprovalParams", "FileChangeApprovalDecision"),
];

/// Requests whose response cannot be told from the name of their params.
///
/// The table spans releases, so a method may be absent. If it is present, its response must exist.
pub(super) const RESPONSES: &[(&str, &str)] = &[
    ("account/gatewayOAuth/cancel", "GatewayOAuthCancelResponse"),
    ("account/gatewayOAuth/login", "GatewayOAuthLoginResponse"),
    ("account/gatewayOAuth/read", "GatewayOAuthReadResponse"),
    ("account/logout", "LogoutAccountResponse"),
    ("account/rateLimits/read", "GetAccountRateLimitsResponse"),
    ("account/securitySetup/read", "GetAccountSecuritySetupResponse"),
    ("account/usage/read", "GetAccountTokenUsageResponse"),
    ("account/workspaceMessages/read", "GetWorkspaceMessagesResponse"),
    ("config/batchWrite", "ConfigWriteResponse"),
    ("config/mcpServer/reload", "McpServerRefreshResponse"),
    ("config/value/write", "ConfigWriteResponse"),
    ("externalAgentConfig/import/readHistories", "ExternalAgentConfigImportHistoriesReadResponse"),
    ("modelProvider/default/set", "ConfigWriteResponse"),
];

pub(super) fn apply(definitions: &mut Definitions) -> Result<()> {
    for name in ENVELOPE {
        definitions.remove(*name).with_context(|| missing(name))?;
    }
    for (params, decision) in APPROVALS {
        ensure!(definitions.contains_key(*decision), missing(decision));
        let properties = definitions
            .get_mut(*params)
            .and_then(|schema| schema.get_mut("properties")?.as_object_mut())
            .with_context(|| missing(params))?;
        properties.entry("availableDecisions").or_insert(json!({
            "description": "The decisions that the client may reply with, if the server lists them.",
            "type": "array",
            "items": reference(decision),
        }));
    }
    Ok(())
}

fn missing(name: &str) -> String {
    format!("{} names `{name}`, which the schema does not define", file!())
}

/// Notifications that the schema has the params of, and leaves out of its list.
pub(super) const UNLISTED_NOTIFICATIONS: &[(&str, &str)] = &[
    ("rawResponse/completed", "RawResponseCompletedNotification"),
    ("rawResponseItem/completed", "RawResponseItemCompletedNotification"),
];
