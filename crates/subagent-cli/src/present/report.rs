//! The result as `--json` prints it. The doc comments go into its JSON Schema.

use schemars::JsonSchema;
use serde::Serialize;
use subagent_core::{Event, StopReason, StoredResult, Usage};
use subagent_host::{ChangesReport, CheckRound, Ending};

/// The outcome of a delegation.
#[derive(Serialize, JsonSchema)]
#[serde(rename = "RunResult")]
pub(crate) struct Report {
    /// The run's number, if it was recorded.
    #[serde(skip_serializing_if = "Option::is_none")]
    run: Option<u64>,
    #[serde(flatten)]
    result: StoredResult,
    #[serde(skip_serializing_if = "Option::is_none")]
    changes: Option<ChangesReport>,
    /// Each run of the check.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    checks: Vec<CheckRound>,
    /// Every attempt, if there were several. The rest is about the chosen one, but for the usage.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    attempts: Vec<AttemptReport>,
}

/// One of several attempts.
#[derive(Serialize, JsonSchema)]
#[serde(rename = "Attempt", rename_all = "camelCase")]
struct AttemptReport {
    run: Option<u64>,
    stop_reason: StopReason,
    usage: Option<Usage>,
    changes: Option<ChangesReport>,
    checks: Vec<CheckRound>,
}

impl AttemptReport {
    fn new(ending: &Ending) -> Self {
        let Report { run, result, changes, checks, .. } = Report::new(ending);
        Self { run, stop_reason: result.stop_reason, usage: result.usage, changes, checks }
    }
}

impl Report {
    pub(crate) fn new(ending: &Ending) -> Self {
        let changes = ending.edits.as_ref().map(|edits| edits.changes.clone());
        Self {
            run: ending.run,
            result: ending.result.clone().for_parent(),
            changes,
            checks: ending.checks.clone(),
            attempts: ending.attempts.iter().map(AttemptReport::new).collect(),
        }
    }
}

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
