//! A line of `--events`. The doc comments go into its JSON Schema.

use schemars::JsonSchema;
use serde::Serialize;
use subagent_core::Event;
use subagent_host::Report;

/// One line of `--events`.
#[derive(Serialize, JsonSchema)]
#[serde(rename = "Event", untagged)]
pub(crate) enum Line<'a> {
    Event {
        #[serde(flatten)]
        event: &'a Event,
        /// Whose it is, from 1, if there are several attempts.
        #[serde(skip_serializing_if = "Option::is_none")]
        attempt: Option<usize>,
    },
    Last(LastLine<'a>),
}

#[derive(Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub(crate) enum LastLine<'a> {
    Result(&'a Report),
}

/// The line that ends the output of `--events`.
pub(crate) fn last_line(report: &Report) -> String {
    serde_json::to_string(&Line::Last(LastLine::Result(report))).unwrap_or_default()
}
