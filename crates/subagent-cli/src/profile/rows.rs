//! The profile as it is written. The doc comments go into its JSON Schema.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use subagent_codex::{PermissionMode, UnknownMode};
use toml::Spanned;

/// The providers and tools of the subagent command.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename = "Profile", rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Document {
    /// How deep delegations through MCP may nest. With the default, 1, a delegated agent cannot
    /// delegate again.
    pub(crate) max_depth: Option<u32>,
    /// After this long, a foreground MCP call becomes a job. The default is 4m.
    pub(crate) foreground_limit: Option<Limit>,
    /// How many MCP calls run at once. The default is 16.
    pub(crate) max_running_jobs: Option<NonZeroU16>,
    /// How many more may wait for their turn. The default is 64.
    pub(crate) max_queued_jobs: Option<u16>,
    /// How many results of background jobs are kept. The default is 100.
    pub(crate) max_finished_jobs: Option<NonZeroU16>,
    /// Without any, there is one Codex provider with the defaults.
    #[serde(default)]
    #[schemars(with = "Option<Vec<ProviderRow>>")]
    pub(crate) provider: Vec<Spanned<ProviderRow>>,
    /// Without any, a single provider in the mode never is the tool `subagent_<providerName>`.
    #[serde(default)]
    #[schemars(with = "Option<Vec<ToolRow>>")]
    pub(crate) tool: Vec<Spanned<ToolRow>>,
}

/// One agent with its settings.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(rename = "Provider", rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ProviderRow {
    pub(crate) kind: Kind,
    /// Its unique name. The default is its kind.
    pub(crate) provider_name: Option<String>,
    /// Laid over the host's environment, from which credentials are scrubbed.
    #[serde(default)]
    pub(crate) env: BTreeMap<String, String>,
    /// Names of variables to take from the host, credentials included.
    #[serde(default)]
    pub(crate) pass_env: Vec<String>,
    /// The wait between SIGTERM and SIGKILL. The default is 3000.
    #[schemars(with = "Option<u32>", range(min = 1, max = 2_147_483_647))]
    pub(crate) dispose_grace_ms: Option<Grace>,
    /// The limit of a whole run. The default is none, or 1h for a tool.
    pub(crate) timeout: Option<Limit>,
    /// How long a run may make no progress. The default is no limit.
    pub(crate) idle_timeout: Option<Limit>,
    /// How long the agent may take to get ready. The default is 60s.
    pub(crate) startup_timeout: Option<Limit>,
    /// Kind codex: what it may do. The default is never.
    pub(crate) permission_mode: Option<Mode>,
    /// Kind codex: the absolute path of a native codex or of codex.js, in place of the pinned one.
    #[schemars(with = "Option<String>")]
    pub(crate) codex_path: Option<AbsolutePath>,
    /// Kind codex: how many processes the MCP server starts ahead. The default is 0.
    pub(crate) warm_spares: Option<u8>,
    /// Kind acp, required: the agent's program, as a name on PATH or an absolute path.
    pub(crate) command: Option<PathBuf>,
    /// Kind acp: its arguments.
    pub(crate) args: Option<Vec<String>>,
    /// Kind acp: the answer to its requests for permission. The default is reject.
    pub(crate) permission: Option<AcpPermission>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Kind {
    /// OpenAI Codex.
    #[default]
    Codex,
    /// Any agent that speaks the Agent Client Protocol.
    Acp,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename = "Permission", rename_all = "kebab-case")]
pub(crate) enum AcpPermission {
    Reject,
    Allow,
}

/// One MCP tool.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename = "Tool", rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ToolRow {
    /// The providerName that it delegates to.
    #[schemars(with = "String")]
    pub(crate) provider: Spanned<String>,
    /// Its unique name: up to 64 ASCII letters, digits, _ or -.
    #[schemars(with = "String")]
    pub(crate) tool_name: Spanned<String>,
    /// What the parent model is told about it.
    pub(crate) description: Option<String>,
    /// Where its runs work. The default is the workspace itself.
    pub(crate) isolation: Option<Isolation>,
    /// Leave it out.
    #[serde(default)]
    pub(crate) disabled: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Isolation {
    /// In the workspace itself.
    None,
    /// In a copy, whose edits are applied if the run completes.
    Worktree,
}

/// A duration such as 90s, 10m or 1h.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub(crate) struct Limit(pub(crate) Duration);

impl TryFrom<String> for Limit {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        crate::args::limit(&text).map(Self)
    }
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "i64")]
pub(crate) struct Grace(pub(crate) Duration);

impl TryFrom<i64> for Grace {
    type Error = &'static str;

    fn try_from(ms: i64) -> Result<Self, Self::Error> {
        match i32::try_from(ms) {
            Ok(1..) => Ok(Self(Duration::from_millis(ms.unsigned_abs()))),
            _ => Err("the dispose grace must be from 1 to 2147483647 ms"),
        }
    }
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "PathBuf")]
pub(crate) struct AbsolutePath(pub(crate) PathBuf);

impl TryFrom<PathBuf> for AbsolutePath {
    type Error = &'static str;

    fn try_from(path: PathBuf) -> Result<Self, Self::Error> {
        if path.is_absolute() { Ok(Self(path)) } else { Err("the path must be absolute") }
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Mode(pub(crate) PermissionMode);

impl TryFrom<String> for Mode {
    type Error = UnknownMode;

    fn try_from(name: String) -> Result<Self, UnknownMode> {
        name.parse().map(Self)
    }
}

impl JsonSchema for Mode {
    fn schema_name() -> Cow<'static, str> {
        "PermissionMode".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let names: Vec<_> = PermissionMode::ALL.iter().map(|mode| mode.as_str()).collect();
        json_schema!({"type": "string", "enum": names})
    }
}
