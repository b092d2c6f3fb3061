//! `subagent show`.

use serde_json::json;
use subagent_core::{Event, Status, StopReason};
use subagent_host::{Ending, Record, RunState};

use super::list::{duration, now, span, summary_json};
use crate::args::ShowArgs;
use crate::describe;
use crate::exit::Exit;
use crate::present::ending::{file_lines, ignored_lines};
use crate::present::findings::for_terminal;
use crate::present::report::{Report, last_line};
use crate::terminal::{explain_failure, explain_notice, plain};

pub(crate) async fn show(args: ShowArgs) -> anyhow::Result<Exit> {
    let mut record = args.run.record()?;
    let (for_people, task) = (!args.json && !args.events, record.task()?);
    let mut exit = Exit::Completed;
    let mut print = |text: String| exit = exit.or(describe::print(text.as_bytes()));
    if for_people {
        print(plain(&format!(
            "{}\nTask\n{}\nActivity\n",
            heading(&record),
            indented(&task.join("\n\n"))
        )));
    }

    let mut offset = 0;
    loop {
        for event in record.events(&mut offset) {
            if args.events {
                print(format!("{}\n", json!(event)));
            } else if for_people {
                print(plain(&activity(&event).map(|line| indented(&line)).unwrap_or_default()));
            }
        }
        if !args.follow || record.state() != RunState::Running {
            break;
        }
        record = record.poll().await?;
    }

    let mut ending = None;
    if record.state() != RunState::Running {
        ending.insert(record.ending().await?).run = Some(record.summary().run);
    }
    if args.events {
        print(ending.map(|ending| last_line(&Report::new(&ending)) + "\n").unwrap_or_default());
    } else if args.json {
        let mut json = summary_json(&record);
        json["task"] = task.join("\n\n").into();
        if let Some(Ending { result, errors, edits, .. }) = ending {
            (json["result"], json["errors"]) = (json!(result), json!(errors));
            json["changes"] = json!(edits.map(|edits| edits.changes));
        }
        print(format!("{json}\n"));
    } else if let Some(ending) = ending {
        print(plain(&conclusion(&ending)));
    }
    Ok(exit)
}

fn heading(record: &Record) -> String {
    let summary = record.summary();
    let mut text = format!(
        "Run {}: {}, by {} in {}\n  started {} ago, took {}",
        summary.run,
        record.state(),
        summary.provider,
        summary.workspace,
        span(summary.started_at, now()),
        duration(record),
    );
    if let Some(usage) = summary.usage {
        text += &format!(", {} tokens in and {} out", usage.input_tokens, usage.output_tokens);
    }
    if let Some(run) = summary.reply_to {
        text += &format!(", in reply to run {run}");
    }
    if let Some(tool) = &summary.tool {
        text += &format!(", through the tool {tool}");
    }
    if let [first, .., last] = &summary.attempts[..] {
        let role = if summary.has_won { "the winner" } else { "one" };
        text += &format!(", as {role} of the attempts {first} to {last}");
    }
    for warning in &summary.warnings {
        text += &format!("\n  warning: {warning}");
    }
    text + "\n"
}

/// One line on an event that a person would want to see.
fn activity(event: &Event) -> Option<String> {
    let word = |status: &Status| format!("{status:?}").to_lowercase();
    Some(match event {
        Event::MessageDelta { text, .. } => {
            format!("said: {}", text.trim().lines().next()?.chars().take(100).collect::<String>())
        }
        Event::CommandStarted { command, .. } => format!("$ {command}"),
        Event::CommandFinished { status: Status::Completed, .. } => return None,
        Event::CommandFinished { exit_code: Some(code), .. } => format!("  exit code {code}"),
        Event::CommandFinished { status, .. } => format!("  {}", word(status)),
        Event::FileChange { paths, status, .. } => {
            format!("edit ({}): {}", word(status), paths.join(", "))
        }
        Event::ToolCall { name, status, .. } if *status != Status::Running => {
            format!("tool ({}): {name}", word(status))
        }
        Event::Permission { request, allowed, .. } => {
            format!("{}: {request}", if *allowed { "allowed" } else { "denied" })
        }
        Event::Retry { message, .. } => format!("retry: {message}"),
        Event::Warning { message, .. } => format!("warning: {message}"),
        Event::CheckFinished { round, passed, .. } => {
            format!("check {round}: {}", if *passed { "passed" } else { "failed" })
        }
        Event::Missed { count, .. } => format!("({count} events were not recorded)"),
        _ => return None,
    })
}

fn conclusion(Ending { result, errors, edits, .. }: &Ending) -> String {
    let mut text = String::new();
    let mut section = |title: &str, body: String| {
        if !body.is_empty() {
            text += &format!("\n{title}\n{}", indented(&body));
        }
    };
    if result.stop_reason == StopReason::Aborted {
        section("Ending", "it was stopped before it was done".to_owned());
    }
    section(
        "Answer",
        result.review.as_ref().map_or_else(|| result.text().into_owned(), for_terminal),
    );
    let failures: Vec<_> =
        explain_failure(result).into_iter().chain(errors.iter().cloned()).collect();
    section("Failure", failures.join("\n"));
    section(
        "Notices",
        result.notice_details.iter().map(explain_notice).collect::<Vec<_>>().join("\n"),
    );
    if let Some(edits) = edits {
        let title = match (edits.changes.applied, edits.changes.written.is_empty()) {
            (true, _) => "Edits (applied)",
            (false, false) => "Edits (applied in part)",
            (false, true) => "Edits (not applied)",
        };
        section(title, file_lines(&edits.changes).collect::<Vec<_>>().join("\n"));
        section("Ignored by git", ignored_lines(&edits.changes).collect::<Vec<_>>().join("\n"));
        section("Leftovers", edits.leftovers.clone().unwrap_or_default());
    }
    text
}

fn indented(text: &str) -> String {
    text.lines().map(|line| format!("  {line}\n")).collect()
}
