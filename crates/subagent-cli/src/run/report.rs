//! The result as `--json` prints it. The doc comments go into its JSON Schema.

use schemars::JsonSchema;
use serde::Serialize;
use subagent_core::StoredResult;
use subagent_host::{ChangesReport, Ending};

/// The outcome of a delegation.
#[derive(Serialize, JsonSchema)]
#[serde(rename = "RunResult")]
pub(crate) struct Report {
    /// The run's number, if it was recorded.
    #[serde(skip_serializing_if = "Option::is_none")]
    run: Option<u64>,
    #[serde(flatten)]
    pub(super) result: StoredResult,
    #[serde(skip_serializing_if = "Option::is_none")]
    changes: Option<ChangesReport>,
}

impl Report {
    pub(crate) fn new(ending: &Ending, run: Option<u64>) -> Self {
        let changes = ending.edits.as_ref().map(|edits| edits.changes.clone());
        Self { run, result: ending.result.clone().for_parent(), changes }
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
enum LastLine<'a> {
    Result(&'a Report),
}

/// The line that ends the output of `--events`.
pub(crate) fn last_line(report: &Report) -> String {
    serde_json::to_string(&LastLine::Result(report)).unwrap_or_default()
}
