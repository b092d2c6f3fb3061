//! A review in SARIF 2.1.0, the format in which GitHub takes findings for a pull request.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use subagent_core::{Finding, LeftOut, StoredResult};

use super::gate;

/// What cannot stand in the path of a URI.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
/// Each priority is a rule, with its level and its meaning.
const RULES: [(&str, &str, &str); 5] = [
    ("P0", "error", "A problem that stops everything"),
    ("P1", "error", "An urgent problem"),
    ("P2", "warning", "A problem"),
    ("P3", "note", "A minor problem"),
    ("unranked", "error", "A problem that the reviewer gave no priority"),
];

/// The SARIF log of a review's `result`. One that has not judged the whole change is an unsuccessful
/// run, with a list of results only if it has findings, so that no reader takes it for a clean one.
pub fn sarif(result: &StoredResult) -> Value {
    let doubt = gate::doubt(result);
    let left_out = result.review.iter().flat_map(|review| &review.left_out);
    let mut notifications: Vec<_> = left_out.map(notification).collect();
    notifications.extend(doubt.map(|why| json!({"level": "error", "message": {"text": why}})));
    let rules = RULES.map(|(id, level, meaning)| {
        json!({"id": id, "shortDescription": {"text": meaning}, "defaultConfiguration": {"level": level}})
    });
    let mut run = json!({
        "tool": {"driver": {"name": "subagent", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
        "invocations": [{
            "executionSuccessful": doubt.is_none(),
            "toolExecutionNotifications": notifications,
        }],
    });
    if let Some(review) = &result.review
        && (doubt.is_none() || !review.findings.is_empty())
    {
        run["results"] = review.findings.iter().map(finding).collect();
    }
    json!({"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]})
}

fn finding(finding: &Finding) -> Value {
    let [.., unranked] = &RULES;
    let (rule, level, _) =
        finding.priority.and_then(|it| RULES.get(usize::from(it))).unwrap_or(unranked);
    // GitHub refuses a result without a place, so one outside the repository is put at its root.
    let uri = utf8_percent_encode(finding.path.as_deref().unwrap_or("."), ESCAPED).to_string();
    let start = finding.start_line.max(1);
    let region = json!({"startLine": start, "endLine": finding.end_line.max(start)});
    json!({
        "ruleId": rule,
        "level": level,
        "message": {"text": format!("{}\n\n{}", finding.title, finding.body.trim())},
        "locations": [{"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}],
        "properties": {"number": finding.number},
    })
}

fn notification(file: &LeftOut) -> Value {
    let level = if file.reason.is_harmless() { "note" } else { "error" };
    json!({"level": level, "message": {"text": format!("Left out: {file}")}})
}
