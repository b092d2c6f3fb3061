//! `subagent show`.

use serde_json::json;
use subagent_core::{Event, Status, StopReason};
use subagent_host::{Ending, Record, Report, RunState, Summary, Waiting};

use super::list::{age, duration, state_in_words, summary_json};
use crate::args::ShowArgs;
use crate::describe;
use crate::exit::Exit;
use crate::present::ending::{file_lines, ignored_lines};
use crate::present::findings::for_terminal;
use crate::present::line::last_line;
use crate::present::request;
use crate::terminal::{explain_failure, explain_notice, plain, spelt_out};

/// How much of each message is shown among the activity, unless the run is followed.
const SAID_CHARACTERS: usize = 100;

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

    let (mut offset, mut activity) = (0, Activity { is_whole: args.follow, said: None });
    loop {
        for event in record.events(&mut offset) {
            if args.events {
                print(format!("{}\n", json!(event)));
            } else if for_people {
                print(plain(&activity.add(&event)));
            }
        }
        if !args.follow || record.state() != RunState::Running {
            break;
        }
        record = record.poll().await?;
    }

    if for_people {
        print(activity.end_message() + &plain(&waiting(&record)));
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
        state_in_words(record),
        summary.provider,
        summary.workspace,
        age(summary.started_at),
        duration(record),
    );
    if let Some(usage) = summary.usage {
        text += &format!(", {} tokens in and {} out", usage.input_tokens, usage.output_tokens);
    }
    if let Some(cost) = summary.usage.and_then(|usage| usage.cost) {
        text += &format!(", for {cost}");
    }
    if let Some(model) = &summary.model {
        text += &format!(", with the model {model}");
    }
    if let Some(label) = &summary.label {
        text += &format!(", labelled {label:?}");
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

fn waiting(record: &Record) -> String {
    let Summary { run, waiting, .. } = record.summary();
    let section = |Waiting { number, approval, .. }: &Waiting| {
        let how = format!(
            "`subagent approve {run} {number}` or `subagent deny {run} {number}` answers it"
        );
        format!(
            "\nRequest {number} is waiting\n{}",
            indented(&(request::in_words(approval) + &how))
        )
    };
    waiting.iter().map(section).collect()
}

/// Turns events into lines. A message comes in pieces, which go on in one line.
struct Activity {
    /// Whether a message is shown whole, or only its start.
    is_whole: bool,
    /// How many characters of the current message there have been.
    said: Option<usize>,
}

impl Activity {
    fn add(&mut self, event: &Event) -> String {
        if let Event::MessageEnded { .. } = event {
            return self.end_message();
        }
        let Event::MessageDelta { text, .. } = event else {
            let line = line_of(event).map(|line| self.end_message() + &indented(&line));
            return line.unwrap_or_default();
        };
        let (lead, said) = self.said.map_or(("  said: ", 0), |said| ("", said));
        self.said = Some(said + text.chars().count());
        if self.is_whole {
            return format!("{lead}{}", text.replace('\n', "\n    "));
        }
        let start: String = text.chars().take(SAID_CHARACTERS.saturating_sub(said)).collect();
        format!("{lead}{}", start.replace('\n', " "))
    }

    fn end_message(&mut self) -> String {
        self.said.take().map_or("", |_| "\n").to_owned()
    }
}

/// One line on an event that a person would want to see.
fn line_of(event: &Event) -> Option<String> {
    let word = |status: &Status| format!("{status:?}").to_lowercase();
    Some(match event {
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
        Event::Permission { request, allowed, subject, .. } => {
            let subject = subject.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
            format!("{}: {request}{subject}", if *allowed { "allowed" } else { "denied" })
        }
        Event::ApprovalWaiting { number, subject, .. } => {
            format!("request {number}: {}", spelt_out(subject))
        }
        Event::Steered { text, .. } => format!("steered: {text}"),
        Event::Retry { message, .. } => format!("retry: {message}"),
        Event::Warning { message, .. } => format!("warning: {message}"),
        Event::CheckFinished { round, passed, .. } => {
            format!("check {round}: {}", if *passed { "passed" } else { "failed" })
        }
        Event::Missed { count, .. } => format!("({count} events were not recorded)"),
        _ => return None,
    })
}

fn conclusion(ending: &Ending) -> String {
    let Ending { result, errors, edits, .. } = ending;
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
    let notices = result.notice_details.iter().map(explain_notice);
    let caveats = ending.caveats().map(|caveat| caveat.to_string());
    section("Notices", notices.chain(caveats).collect::<Vec<_>>().join("\n"));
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
