//! `--attempts`: several runs of one task, shown as one.

use std::num::NonZeroU8;

use serde_json::json;
use subagent_core::{Capability, Request};
use subagent_host::{Attempts, Ending, Progress, run_attempts};
use tokio::sync::mpsc;

use super::order::Order;
use super::output::{Format, Output};
use super::report::AttemptReport;
use super::status::StatusLine;
use super::{Report, present};
use crate::exit::Exit;
use crate::signals::Signals;
use crate::terminal::tell;

/// How many events of all attempts wait for stdout. Past that, each attempt's own queue fills.
const EVENT_QUEUE_LENGTH: usize = 64;

pub(super) async fn run_and_report(
    order: &Order,
    request: Request,
    count: NonZeroU8,
    (format, status): (Format, Option<StatusLine>),
    signals: &Signals,
) -> anyhow::Result<Exit> {
    let (sender, mut events) = mpsc::channel(EVENT_QUEUE_LENGTH);
    let mut runs = Vec::new();
    let attempting = async {
        // Moved here, so that the events end with the last attempt.
        let sender = sender;
        let make = |mut request: Request| {
            let attempt = runs.len() + 1;
            if order.delegator.provider().capabilities().contains(Capability::Events) {
                let (mut own, sender) = (request.subscribe(), sender.clone());
                tokio::spawn(async move {
                    while let Some(event) = own.next().await {
                        _ = sender.send((attempt, event)).await;
                    }
                });
            }
            let recording = order.try_record(&request);
            runs.push(recording.as_ref().map(|recording| recording.run()));
            let delegation = order
                .delegator
                .delegation(request, recording)
                .with_force_kill(signals.second.clone());
            // Every copy has the same warnings.
            delegation.on_progress(move |progress| match progress {
                Progress::Warning(warning) if attempt == 1 => tell(warning),
                _ => {}
            })
        };
        run_attempts(request, count, make).await
    };

    let mut output = Output::new(format, signals.first.clone());
    output.is_for_a_copy = true;
    let relaying = async {
        if let Some(status) = &status {
            status.show();
        }
        while let Some((attempt, event)) = events.recv().await {
            if let Some(status) = &status {
                status.update_for(&format!("attempt {attempt} of {count}: "), &event);
            }
            let mut line = json!(event);
            line["attempt"] = attempt.into();
            output.event(&line).await;
        }
    };
    let (attempts, ()) = tokio::join!(attempting, relaying);
    if let Some(status) = &status {
        status.finish();
    }

    let Attempts { outcomes, chosen, usage, .. } = attempts?;
    let endings: Vec<_> = outcomes.iter().map(Ending::from).collect();
    let mut exit = present::aftermath(&endings[chosen], runs[chosen]);
    tell_of_each(&endings, &runs);
    let setup = order.delegator.setup();
    if setup.apply && setup.options.check.is_none() {
        tell("without --check, none is applied; pick one with `subagent apply`");
    }
    // Processes that another attempt may have left count too.
    if outcomes.iter().any(|outcome| outcome.teardown.is_err()) {
        exit.mark_failed();
    }
    let mut report = Report::new(&endings[chosen], runs[chosen]);
    report.result.usage = usage;
    report.attempts =
        endings.iter().zip(&runs).map(|(ending, run)| AttemptReport::new(ending, *run)).collect();
    Ok(present::report(&endings[chosen], report, &mut output).await.or(exit))
}

fn tell_of_each(endings: &[Ending], runs: &[Option<u64>]) {
    let mut text = "the attempts, to compare with `subagent diff`:".to_owned();
    for (ending, run) in endings.iter().zip(runs) {
        let id = ending.edits.as_ref().map_or("-", |edits| &edits.id);
        let name = run.map_or(id.to_owned(), |run| run.to_string());
        let state = ending
            .result
            .failure
            .as_ref()
            .map_or(ending.result.stop_reason.to_string(), |failure| failure.category.clone());
        let files = ending.edits.as_ref().map_or(0, |edits| edits.changes.files.len());
        let applied = if ending.edits.as_ref().is_some_and(|edits| edits.changes.applied) {
            ", applied"
        } else {
            ""
        };
        text += &format!("\n  {name}: {state}; files changed: {files}{applied}");
    }
    tell(text);
}
