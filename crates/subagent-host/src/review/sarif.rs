//! A review in SARIF 2.1.0, the format in which GitHub takes findings for a pull request.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use subagent_core::{Finding, LeftOut, ReviewVerdict, StopReason, StoredResult};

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

/// The SARIF log of a review's `result`. One that failed, or cannot be read, is an unsuccessful run
/// without a list of results, so that no reader takes it for a clean one.
pub fn sarif(result: &StoredResult) -> Value {
    let left_out = result.review.iter().flat_map(|review| &review.left_out);
    let judged = result.review.as_ref().filter(|review| {
        result.stop_reason == StopReason::Completed && review.verdict != ReviewVerdict::NotReviewed
    });
    let rules = RULES.map(|(id, level, meaning)| {
        json!({"id": id, "shortDescription": {"text": meaning}, "defaultConfiguration": {"level": level}})
    });
    let mut run = json!({
        "tool": {"driver": {"name": "subagent", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
        "invocations": [{
            "executionSuccessful": judged.is_some(),
            "toolExecutionNotifications": left_out.map(notification).collect::<Vec<_>>(),
        }],
    });
    if let Some(review) = judged {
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
