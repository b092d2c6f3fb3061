//! Using an API key that was passed, without storing it.
//!
//! Unlike `codex exec`, the app-server takes no key from its environment.

use codex_appserver_proto::types::{
    ApiKeyLoginAccountParams, GetAccountParams, LoginAccountParams,
};
use subagent_core::Diagnostic;
use subagent_core::child::Settings;

use crate::connection::Connection;
use crate::failure::Stage;

const VARIABLES: [&str; 2] = ["CODEX_API_KEY", "OPENAI_API_KEY"];
/// The setting under which a login is written nowhere. It also hides a stored one.
pub(crate) const IN_MEMORY: &str = "cli_auth_credentials_store=\"ephemeral\"";

/// The key that was passed, if Codex needs a login and has none. A stored login comes first.
pub(crate) async fn needed_key(codex: &mut Connection) -> Result<Option<String>, Diagnostic> {
    let Some(key) = passed_key(codex.child.settings()) else { return Ok(None) };
    let reply = codex.call(Stage::Initialize, &GetAccountParams::default()).await?;
    Ok((reply.account.is_none() && reply.requires_openai_auth).then_some(key))
}

fn passed_key(settings: &Settings) -> Option<String> {
    let values = VARIABLES.into_iter().filter_map(|name| settings.var(name)?.into_string().ok());
    values.map(|key| key.trim().to_owned()).find(|key| !key.is_empty())
}

/// Logs in a Codex that was started with [`IN_MEMORY`].
pub(crate) async fn with_key(codex: &mut Connection, key: String) -> Result<(), Diagnostic> {
    let params = LoginAccountParams::ApiKey(ApiKeyLoginAccountParams::new(key));
    codex.call(Stage::Initialize, &params).await.map(drop)
}
