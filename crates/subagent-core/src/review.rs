//! What a reviewer found in a change, whichever provider it came from.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize};

use crate::listing;

/// How many files that were left out a review's text names.
const LISTED_FILES: usize = 200;

/// A reviewer's judgement of a change. It displays as text for a person or a parent model, and with
/// `{:#}` its findings have their numbers.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Review {
    /// Whether the change is sound.
    pub verdict: ReviewVerdict,
    /// The reasons, in a few sentences.
    pub summary: String,
    /// The problems, worst first.
    #[serde(deserialize_with = "read_findings")]
    pub findings: Vec<Finding>,
    /// The files of the change that the reviewer was not given.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<LeftOut>,
}

/// A file of a change that is not in its review.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct LeftOut {
    /// Its path, from the repository's root.
    pub path: String,
    /// Why it is not.
    pub reason: Omission,
}

/// Why a file was left out of a review.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Omission {
    /// It is no text.
    Binary,
    /// It is a lock file, and there was no room.
    LockFile,
    /// The attributes of the change's base mark it as generated, and there was no room.
    Generated,
    /// It is a source, and there was no room.
    TooLarge,
    /// It is a nested repository, or a submodule with changes of its own.
    OtherRepository,
    /// It is in conflict, so nothing is staged for it.
    Unmerged,
    /// git cannot read it.
    Unreadable,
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
    /// All of the change was left out, so no reviewer was asked.
    NotReviewed,
}

/// One problem in a change.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Finding {
    /// Its place in the review, from 1.
    #[serde(default)]
    pub number: u32,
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
    /// A review with these findings, which it sorts and numbers. One without a priority comes first.
    pub fn new(
        verdict: ReviewVerdict,
        summary: impl Into<String>,
        mut findings: Vec<Finding>,
    ) -> Self {
        findings.sort_by_key(|finding| finding.priority);
        Self {
            verdict,
            summary: summary.into(),
            findings: numbered(findings),
            left_out: Vec::new(),
        }
    }

    /// Whether a finding has this priority or a worse one. One without a priority may be that bad.
    pub fn has_finding_at(&self, priority: u8) -> bool {
        self.findings.iter().any(|finding| finding.priority <= Some(priority))
    }
}

fn numbered(mut findings: Vec<Finding>) -> Vec<Finding> {
    for (finding, number) in findings.iter_mut().zip(1..) {
        finding.number = number;
    }
    findings
}

/// A review that was stored without numbers gets them by its order, which is the one that was shown.
fn read_findings<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Finding>, D::Error> {
    Vec::deserialize(from).map(numbered)
}

impl LeftOut {
    /// The file at `path`, left out for `reason`.
    pub fn new(path: impl Into<String>, reason: Omission) -> Self {
        Self { path: path.into(), reason }
    }

    /// A paragraph that names the first 200 of `files`, or nothing if there are none.
    pub fn list(files: &[Self]) -> String {
        if files.is_empty() {
            return String::new();
        }
        format!("\n\nLeft out of the review:{}", listing::bounded(files, LISTED_FILES, "\n"))
    }
}

impl Omission {
    /// Whether a review is whole without such a file.
    pub fn is_harmless(self) -> bool {
        matches!(self, Self::Binary | Self::LockFile | Self::Generated)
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
            f.write_str("\n\n")?;
            finding.fmt(f)?;
        }
        f.write_str(&LeftOut::list(&self.left_out))
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if f.alternate() {
            write!(f, "{}. ", self.number)?;
        }
        write!(f, "[{}] {}\n{}\n{}", self.label(), self.title, self.place(), self.body.trim())
    }
}

impl fmt::Display for LeftOut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} (", self.path)?;
        self.reason.serialize(&mut *f)?;
        f.write_str(")")
    }
}
