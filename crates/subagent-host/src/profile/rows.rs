//! The profile as it is written. The doc comments go into its JSON Schema.
//!
//! A row also has the keys of [`Options`], and a provider those of its kind.

use std::collections::BTreeMap;
use std::num::NonZeroU16;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};
use toml::Spanned;

use crate::kinds::KINDS;
use crate::{Grace, Limit, Options};

/// The providers and tools of the subagent command.
#[derive(Deserialize, JsonSchema)]
#[serde(rename = "Profile", rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Document {
    /// The providerName that is meant when none is given.
    #[schemars(with = "Option<String>")]
    pub(super) default_provider: Option<Spanned<String>>,
    /// With false, runs are not recorded.
    pub(super) record: Option<bool>,
    /// The age at which a record is removed. The default is 30d.
    pub(super) max_record_age: Option<Limit>,
    /// The total size of records past which the oldest are removed. The default is 1000.
    pub(super) max_record_megabytes: Option<u32>,
    /// How deep delegations through MCP may nest. With the default, 1, a delegated agent cannot
    /// delegate again.
    pub(super) max_depth: Option<u32>,
    /// After this long, a foreground MCP call becomes a job. The default fits the host, or is 4m.
    pub(super) foreground_limit: Option<Limit>,
    /// How many MCP calls run at once. The default is 16.
    pub(super) max_running_jobs: Option<NonZeroU16>,
    /// How many more may wait for their turn. The default is 64.
    pub(super) max_queued_jobs: Option<u16>,
    /// How many results of background jobs are kept. The default is 100.
    pub(super) max_finished_jobs: Option<NonZeroU16>,
    /// Without any, there is one Codex provider with the defaults.
    #[serde(rename = "provider")]
    #[schemars(with = "Option<Vec<ProviderRow>>")]
    _providers: Option<Rows>,
    /// Without any, a single provider in the mode never or read-only is the tool `subagent_<providerName>`.
    #[serde(rename = "tool")]
    #[schemars(with = "Option<Vec<ToolRow>>")]
    _tools: Option<Rows>,
}

/// A list of tables. Only the shape is checked here; each row is then read by itself.
type Rows = Vec<BTreeMap<String, IgnoredAny>>;

/// One agent with its settings.
#[derive(Deserialize, JsonSchema)]
#[serde(rename = "Provider", rename_all = "camelCase")]
pub(super) struct ProviderRow {
    #[schemars(schema_with = "kind_names")]
    pub(super) kind: Spanned<String>,
    /// Its unique name. The default is its kind.
    pub(super) provider_name: Option<String>,
    /// The providerName that takes a task when this one is out of reach.
    #[schemars(with = "Option<String>")]
    pub(super) fallback: Option<Spanned<String>>,
    /// Laid over the host's environment, from which credentials are scrubbed.
    #[serde(default)]
    pub(super) env: BTreeMap<String, String>,
    /// Names of variables to take from the host, credentials included.
    #[serde(default)]
    pub(super) pass_env: Vec<String>,
    /// The wait between SIGTERM and SIGKILL. The default is 3000.
    #[schemars(with = "Option<u32>", range(min = 1, max = 2_147_483_647))]
    pub(super) dispose_grace_ms: Option<Grace>,
}

/// One MCP tool.
#[derive(Deserialize, JsonSchema)]
#[serde(rename = "Tool", rename_all = "camelCase")]
pub(super) struct ToolRow {
    /// The providerName that it delegates to.
    #[schemars(with = "String")]
    pub(super) provider: Spanned<String>,
    /// Its unique name: up to 64 ASCII letters, digits, _ or -.
    #[schemars(with = "String")]
    pub(super) tool_name: Spanned<String>,
    /// What the parent model is told about it.
    pub(super) description: Option<String>,
    /// Where its runs work. The default is the workspace itself.
    pub(super) isolation: Option<Isolation>,
    /// With false, the edits of a copy are only proposed, for job_apply. The default is true.
    pub(super) apply: Option<bool>,
    /// With true, its calls are kept, and it takes continue_job.
    #[serde(default)]
    pub(super) keep: bool,
    /// With true, its background jobs go on when the host quits.
    #[serde(default)]
    pub(super) outlive_host: bool,
    /// What it does. The default is to take a prompt.
    pub(super) task: Option<Task>,
    /// Leave it out.
    #[serde(default)]
    pub(super) disabled: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Isolation {
    /// In the workspace itself.
    None,
    /// In a copy, whose edits are applied if the run completes.
    Worktree,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Task {
    /// Whatever its prompt says.
    Prompt,
    /// It reviews a change, read-only, and returns findings.
    Review,
}

/// The schema of one group of keys.
pub(super) type Keys = fn(&mut SchemaGenerator) -> Schema;

fn kind_names(_: &mut SchemaGenerator) -> Schema {
    let names: Vec<_> = KINDS.iter().map(|kind| kind.name).collect();
    schemars::json_schema!({"type": "string", "enum": names})
}

/// The keys in `group`, with their schemas.
pub(super) fn properties(group: Keys, generator: &mut SchemaGenerator) -> Map<String, Value> {
    match group(generator).remove("properties") {
        Some(Value::Object(properties)) => properties,
        _ => Map::new(),
    }
}

/// The schema of the whole profile, in which each row has all the groups of keys that it takes.
pub(super) fn schema() -> Value {
    let mut generator = SchemaSettings::default().into_generator();
    let options = properties(Options::json_schema, &mut generator);
    let mut provider = options.clone();
    // Of a key that several kinds have, the first kind's schema is kept, and must cover them all.
    for kind in KINDS.iter().rev() {
        provider.extend(properties(kind.keys, &mut generator));
    }
    let mut schema = generator.into_root_schema_for::<Document>().to_value();
    for (row, more) in [("Provider", provider), ("Tool", options)] {
        let row = &mut schema["$defs"][row];
        row["additionalProperties"] = json!(false);
        for (key, property) in more {
            row["properties"][key] = property;
        }
    }
    schema
}
