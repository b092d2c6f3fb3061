//! Whether a review lets its change through.

use subagent_core::{NoticeKind, ReviewVerdict, StopReason, StoredResult};

/// What a review comes to as a gate. It passes only a change that the reviewer was given and could judge.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Gate {
    /// Nothing stands against the change.
    Passed,
    /// A finding is bad enough to stop it.
    Findings,
    /// The review says too little to pass it, for this reason.
    Undecided(&'static str),
}

impl Gate {
    /// Judges `result`, of which a finding of this `priority` or a worse one fails.
    pub fn of(result: &StoredResult, priority: u8) -> Self {
        let is_completed = result.stop_reason == StopReason::Completed;
        match &result.review {
            Some(review) if is_completed && review.has_finding_at(priority) => Self::Findings,
            _ => doubt(result).map_or(Self::Passed, Self::Undecided),
        }
    }
}

/// Why `result` is no judgement of the whole change, if it is none.
pub(super) fn doubt(result: &StoredResult) -> Option<&'static str> {
    if result.stop_reason != StopReason::Completed {
        return Some("the review did not complete");
    }
    let Some(review) = &result.review else {
        return Some("the review cannot be read as findings");
    };
    if result.notices.contains(&NoticeKind::SandboxBroken) {
        Some("the reviewer could run no command")
    } else if result.notices.contains(&NoticeKind::ReviewCompacted) {
        Some("the reviewer judged from a summary of the change")
    } else if review.verdict == ReviewVerdict::NotReviewed {
        Some("all of the change was left out of the review")
    } else if review.left_out.iter().any(|file| !file.reason.is_harmless()) {
        Some("a part of the change was left out of the review")
    } else if review.verdict == ReviewVerdict::Incorrect && review.findings.is_empty() {
        Some("the reviewer calls the change incorrect, and names no finding")
    } else {
        None
    }
}
