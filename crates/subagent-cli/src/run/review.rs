//! `subagent review`, and how its findings look on a terminal.

use subagent_core::{NoticeKind, Review, StoredResult};
use subagent_host::{Change, Ending};

use super::order::Order;
use super::output::{Format, Output};
use super::{carry_out, present};
use crate::args::ReviewArgs;
use crate::exit::Exit;

pub(crate) async fn review(args: ReviewArgs) -> anyhow::Result<Exit> {
    let mut order = Order::of_review(&args)?;
    let Some(change) = order.delegator.find_change(&order.workspace).await? else {
        let ending = Ending::of(StoredResult::from(&Change::nothing_to_review()));
        let mut output = Output::new(Format::of(&args.output), Default::default());
        return Ok(present::result(&ending, None, &mut output).await);
    };
    order.task = change.task(&order.task);
    carry_out(order, &args.output, args.agent.verbose).await
}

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
