//! A review's findings on a terminal, and as an exit code.

use subagent_core::{NoticeKind, Review, StoredResult};

use crate::exit::Exit;

/// The exit code of a completed review under `--fail-on`.
pub(super) fn gate(result: &StoredResult, priority: u8) -> Exit {
    match &result.review {
        Some(review) if review.has_finding_at(priority) => Exit::Findings,
        None => Exit::after_telling("the review cannot be read as findings, so it does not pass"),
        Some(_) if result.notices.contains(&NoticeKind::SandboxBroken) => {
            Exit::after_telling("the reviewer could run no command, so its review does not pass")
        }
        Some(_) => Exit::Completed,
    }
}

/// The findings under a heading for each priority, with the lines that they point at.
pub(crate) fn for_terminal(review: &Review) -> String {
    let mut text = format!("Verdict: {}\n{}\n", review.verdict, review.summary.trim());
    for group in review.findings.chunk_by(|one, next| one.priority == next.priority) {
        text += &format!("\n{}\n", group[0].label());
        for finding in group {
            text += &format!("\n  {}\n  {}\n", finding.title, finding.place());
            for (line, number) in finding.excerpt.iter().zip(finding.start_line..) {
                text += &format!("  {number:>5} | {line}\n");
            }
            for line in finding.body.lines() {
                text += &format!("  {line}\n");
            }
        }
    }
    text
}
