//! A review's findings on a terminal, and as an exit code.

use std::path::Path;

use subagent_core::{LeftOut, Review, StoredResult};
use subagent_host::Gate;

use crate::exit::Exit;

/// The exit code of a completed review under `--fail-on`.
pub(super) fn gate(result: &StoredResult, priority: u8) -> Exit {
    match Gate::of(result, priority) {
        Gate::Passed => Exit::Completed,
        Gate::Undecided(why) => Exit::after_telling(format_args!("{why}, so it does not pass")),
        _ => Exit::Findings,
    }
}

pub(super) fn write_sarif(result: &StoredResult, path: &Path) -> Exit {
    match std::fs::write(path, format!("{:#}\n", subagent_host::sarif(result))) {
        Ok(()) => Exit::Completed,
        Err(error) => Exit::after_telling(format_args!("cannot write {}: {error}", path.display())),
    }
}

/// The findings under a heading for each priority, with the lines that they point at.
pub(crate) fn for_terminal(review: &Review) -> String {
    let mut text = format!("Verdict: {}\n{}\n", review.verdict, review.summary.trim());
    for group in review.findings.chunk_by(|one, next| one.priority == next.priority) {
        text += &format!("\n{}\n", group[0].label());
        for finding in group {
            text += &format!("\n  {}. {}\n  {}\n", finding.number, finding.title, finding.place());
            for (line, number) in finding.excerpt.iter().zip(finding.start_line..) {
                text += &format!("  {number:>5} | {line}\n");
            }
            for line in finding.body.lines() {
                text += &format!("  {line}\n");
            }
        }
    }
    text.trim_end().to_owned() + &LeftOut::list(&review.left_out)
}
