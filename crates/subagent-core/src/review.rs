//! What a reviewer found in a change, whichever provider it came from.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A reviewer's judgement of a change. It displays as text for a person or a parent model.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Review {
    /// Whether the change is sound.
    pub verdict: ReviewVerdict,
    /// The reasons, in a few sentences.
    pub summary: String,
    /// The problems, worst first.
    pub findings: Vec<Finding>,
}

/// A reviewer's judgement in one word.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ReviewVerdict {
    /// The reviewer found nothing that should block it.
    Correct,
    /// It has bugs.
    Incorrect,
    /// There was no change, so no reviewer was asked.
    NoChanges,
}

/// One problem in a change.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Finding {
    /// The problem in one line.
    pub title: String,
    /// Why it is one.
    pub body: String,
    /// From 0, the worst, to 3. It is missing if the reviewer gave none.
    pub priority: Option<u8>,
    /// Its file, from the repository's root. It is missing if that lies outside the repository.
    pub path: Option<String>,
    /// Its first line, from 1.
    pub start_line: u32,
    /// Its last line.
    pub end_line: u32,
    /// Whether those lines exist.
    #[serde(default)]
    pub location: Location,
    /// The first of those lines, only from [`StoredResult::for_operator`](crate::StoredResult::for_operator).
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(feature = "schemars", schemars(skip))]
    pub excerpt: Vec<String>,
}

/// Whether the place that a reviewer names exists.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Location {
    /// Nobody has looked.
    #[default]
    Unchecked,
    /// The file has those lines.
    Found,
    /// There is no such file, or it is shorter.
    Missing,
    /// It lies outside the repository.
    Outside,
}

impl Review {
    /// A review with these findings, which it sorts. One without a priority comes first.
    pub fn new(
        verdict: ReviewVerdict,
        summary: impl Into<String>,
        mut findings: Vec<Finding>,
    ) -> Self {
        findings.sort_by_key(|finding| finding.priority);
        Self { verdict, summary: summary.into(), findings }
    }

    /// Whether a finding has this priority or a worse one. One without a priority may be that bad.
    pub fn has_finding_at(&self, priority: u8) -> bool {
        self.findings.iter().any(|finding| finding.priority <= Some(priority))
    }
}

impl Finding {
    /// Its priority as `P0` to `P3`, or `P?`.
    pub fn label(&self) -> String {
        self.priority.map_or("P?".to_owned(), |priority| format!("P{priority}"))
    }

    /// `path:line`, with a mark if there is no such place.
    pub fn place(&self) -> String {
        let Some(path) = &self.path else { return "(outside the repository)".to_owned() };
        let mark = if self.location == Location::Missing { " (no such place)" } else { "" };
        if self.end_line > self.start_line {
            format!("{path}:{}-{}{mark}", self.start_line, self.end_line)
        } else {
            format!("{path}:{}{mark}", self.start_line)
        }
    }
}

impl fmt::Display for ReviewVerdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Review {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Verdict: {}\n{}", self.verdict, self.summary.trim())?;
        for finding in &self.findings {
            let (label, place) = (finding.label(), finding.place());
            write!(f, "\n\n[{label}] {}\n{place}\n{}", finding.title, finding.body.trim())?;
        }
        Ok(())
    }
}
