//! Showing a job as it works.

use subagent_core::{Event, ReviewVerdict};
use subagent_host::{Ending, Job, JobEvent};
use subagent_worktree::Target;

use super::status::StatusLine;
use crate::exit::Exit;
use crate::present::ending;
use crate::present::line::Line;
use crate::present::output::{Format, Output};
use crate::terminal::{spelt_out, tell};

/// Shows the job's activity, its result and its edits, and gives the exit code.
pub(super) async fn follow(
    job: &Job,
    output: &mut Output,
    status: Option<&StatusLine>,
) -> anyhow::Result<Exit> {
    let setup = job.setup()?;
    output.is_for_a_copy = setup.worktree;
    output.fail_on = setup.fail_on;
    let has_attempts =
        setup.options.several_attempts().is_some() || job.summary().attempts.len() > 1;
    // A report in JSON holds the edits, and one on attempts names the chosen run.
    let waits_for_the_end = has_attempts || (setup.worktree && output.format != Format::Answer);

    let mut exit = Exit::Completed;
    let mut events = job.events();
    while let Some(event) = events.next().await {
        match event {
            JobEvent::Agent { attempt, event, .. } => {
                if let Event::ApprovalWaiting { number, subject, .. } = &event {
                    tell_of_a_request(job, attempt, *number, subject);
                }
                show(attempt, &event, output, status).await;
            }
            JobEvent::Warning(warning) => tell(warning),
            JobEvent::Ready => status.into_iter().for_each(StatusLine::show),
            JobEvent::Answered => {
                status.into_iter().for_each(StatusLine::finish);
                if !waits_for_the_end {
                    let mut so_far = Ending::of(job.answer().await?);
                    so_far.run = job.number();
                    exit = ending::result(&so_far, output).await;
                }
            }
            _ => {}
        }
    }

    let end = job.ending().await?;
    let afterwards = ending::aftermath(&end);
    if setup.apply && !end.attempts.is_empty() && !setup.options.has_a_check() {
        tell("without --check, none is applied; pick one with `subagent apply`");
    }
    let verdict = end.result.review.as_ref().map(|review| review.verdict);
    if (verdict, setup.review) == (Some(ReviewVerdict::NoChanges), Some(Target::Uncommitted)) {
        tell("only uncommitted changes were looked for; --base or --commit reviews commits");
    }
    if waits_for_the_end {
        exit = ending::result(&end, output).await;
    }
    Ok(exit.or(afterwards))
}

fn tell_of_a_request(job: &Job, attempt: Option<usize>, number: u32, subject: &str) {
    let summary = job.summary();
    let run = attempt.and_then(|it| summary.attempts.get(it - 1)).unwrap_or(&summary.run);
    tell(format_args!(
        "the agent asks for: {}\n  `subagent show {run}` has the whole request; answer with \
         `subagent approve {run} {number}` or `subagent deny {run} {number}`",
        spelt_out(subject).replace('\n', "\n  | ")
    ));
}

async fn show(
    attempt: Option<usize>,
    event: &Event,
    output: &mut Output,
    status: Option<&StatusLine>,
) {
    if let Some(status) = status {
        status.update(attempt, event);
    }
    output.event(&Line::Event { event, attempt }).await;
}
