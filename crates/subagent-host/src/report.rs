//! The result as `--json` prints it. The doc comments go into its JSON Schema.

use schemars::JsonSchema;
use serde::Serialize;
use subagent_core::{StopReason, StoredResult, Usage};

use crate::{ChangesReport, CheckRound, Ending};

/// The outcome of a delegation.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename = "RunResult")]
pub struct Report {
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
#[derive(Debug, Serialize, JsonSchema)]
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
    /// What `subagent run --json` prints for `ending`. It has none of the operator's causes.
    pub fn new(ending: &Ending) -> Self {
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
