//! `subagent list`.

use std::collections::HashSet;
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};
use subagent_core::{CancellationToken, StopReason, category};
use subagent_host::{Record, RunState};

use crate::args::ListArgs;
use crate::exit::Exit;
use crate::terminal::{plain, spelt_out, tell};
use crate::{describe, lookup, recovery};

const DEFAULT_LIMIT: usize = 50;
const TITLE_CHARACTERS: usize = 50;

struct Row {
    record: Record,
    copy_bytes: Option<u64>,
}

impl Row {
    fn json(&self) -> Value {
        let mut json = summary_json(&self.record);
        json["copyBytes"] = json!(self.copy_bytes);
        json
    }
}

pub(crate) async fn list(args: ListArgs) -> anyhow::Result<Exit> {
    if let Ok(here) = args.place.workspace() {
        recovery::finish_applies(&here, &CancellationToken::new()).await;
    }
    let records = lookup::records()?;
    let workspace = if args.all { None } else { Some(args.place.workspace()?) };
    let limit = args.limit.unwrap_or(if args.all { usize::MAX } else { DEFAULT_LIMIT });
    let mut all = records.list(workspace.as_ref());
    let (mut rows, mut copies) = (Vec::new(), HashSet::new());
    for record in all.by_ref().take(limit) {
        match record {
            Ok(record) => {
                // The runs of a conversation share a copy, which counts for the latest.
                let copy = record.summary().copy.clone().filter(|id| copies.insert(id.clone()));
                let copy_bytes = copy.map(|id| records.store().size_of_copy(&id));
                rows.push(Row { record, copy_bytes });
            }
            Err(error) => tell(format_args!("a record is left out: {error}")),
        }
    }

    let exit = if args.json {
        describe::print(format!("{}\n", rows.iter().map(Row::json).collect::<Value>()).as_bytes())
    } else if rows.is_empty() && limit > 0 {
        tell(if args.all {
            "no run is recorded"
        } else {
            "this workspace has no recorded run; `--all` lists the others'"
        });
        Exit::Completed
    } else {
        let heading = format!(
            "{:>5}  {:<10} {:>5} {:>6} {:>8}  {:<24} {:<7} {:<22} TASK\n",
            "RUN", "STATE", "AGE", "TOOK", "TOKENS", "AGENT", "CHECK", "EDITS"
        );
        let lines: String = rows.iter().map(|row| line(row, args.all)).collect();
        describe::print((heading + &lines).as_bytes())
    };
    if all.next().is_some() {
        tell("there are older runs; `--limit N` lists more");
    }
    Ok(exit)
}

/// A run's summary with its state and the state of its edits.
pub(super) fn summary_json(record: &Record) -> Value {
    let mut json = json!(record.summary());
    json["state"] = record.state().to_string().into();
    json["changes"] = match record.edits() {
        Ok(Some(changes)) => {
            json!({"files": changes.files().len(), "applied": changes.is_applied(), "bytes": changes.size()})
        }
        _ => Value::Null,
    };
    json
}

fn line(Row { record, copy_bytes }: &Row, with_workspace: bool) -> String {
    let summary = record.summary();
    let tokens = summary.usage.map_or("-".to_owned(), |usage| usage.total().to_string());
    let words = plain(&summary.title);
    let mut title: String = words
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
        .chars()
        .take(TITLE_CHARACTERS)
        .collect();
    if let Some(label) = &summary.label {
        title = format!("[{}] {title}", one_line(label));
    }
    if let Some(run) = summary.reply_to {
        title = format!("(reply to {run}) {title}");
    }
    if with_workspace {
        title += &format!("  ({})", one_line(&summary.workspace));
    } else if let Some(subfolder) = &summary.subfolder {
        title += &format!("  (in {})", one_line(subfolder));
    }
    for request in &summary.waiting {
        let subject = one_line(&spelt_out(&request.approval.subject));
        title += &format!("\n{:7}request {} waits: {subject:.200}", "", request.number);
    }
    let agent = one_line(
        &[Some(&*summary.provider), summary.model.as_deref()]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join("/"),
    );
    let check =
        latest_verdict(record).map_or("-", |passed| if passed { "passed" } else { "failed" });
    let (run, state, age) = (summary.run, state_in_words(record), age(summary.started_at));
    format!(
        "{run:>5}  {state:<10} {age:>5} {:>6} {tokens:>8}  {agent:<24} {check:<7} {:<22} {title}\n",
        duration(record),
        edits(record, *copy_bytes)
    )
}

/// What the run's check said last, which may have been under `subagent check`.
fn latest_verdict(record: &Record) -> Option<bool> {
    let stored = record.edits().ok().flatten().and_then(|changes| changes.latest_verdict());
    let summary = record.summary();
    // A round that was stopped has come to no verdict.
    let was_stopped = summary.stop_reason == Some(StopReason::Aborted);
    let last = summary.checks.last().filter(|it| it.exit_code.is_some() || !was_stopped);
    stored.or(last.map(|last| last.passed))
}

fn one_line(text: &str) -> String {
    plain(text).replace(['\n', '\t'], " ")
}

/// Its state, with a time-out told from an error and a wait for approval from work.
pub(super) fn state_in_words(record: &Record) -> String {
    let summary = record.summary();
    match summary.category.as_deref() {
        Some(category::TIMEOUT | category::IDLE_TIMEOUT) => "timed-out".to_owned(),
        _ if !summary.waiting.is_empty() => "waiting".to_owned(),
        _ => record.state().to_string(),
    }
}

pub(super) fn duration(record: &Record) -> String {
    match (record.summary().ended_at, record.state()) {
        (Some(end), _) => span(record.summary().started_at, end),
        (None, RunState::Running) => age(record.summary().started_at),
        (None, _) => "-".to_owned(),
    }
}

fn edits(record: &Record, copy_bytes: Option<u64>) -> String {
    match record.edits() {
        Ok(Some(changes)) => {
            let fate = match (changes.is_applied(), changes.written().is_empty()) {
                (true, _) => "applied",
                (false, false) => "in part",
                (false, true) => "unapplied",
            };
            let size = size_in_words(changes.size() + copy_bytes.unwrap_or(0));
            format!("{} {fate}, {size}", changes.files().len())
        }
        Ok(None) if record.state() == RunState::Lost && record.summary().edits.is_some() => {
            "in its copy".to_owned()
        }
        Ok(None) => {
            copy_bytes.map_or("-".to_owned(), |bytes| format!("a copy, {}", size_in_words(bytes)))
        }
        Err(_) => "unreadable".to_owned(),
    }
}

/// A size in kB or MB.
pub(crate) fn size_in_words(bytes: u64) -> String {
    match bytes {
        ..1_000_000 => format!("{} kB", bytes.div_ceil(1000)),
        _ => format!("{} MB", bytes.div_ceil(1_000_000)),
    }
}

/// The time since `moment`, in the same way as [`span`].
pub(crate) fn age(moment: u64) -> String {
    span(moment, now())
}

/// The time between two moments in milliseconds, in one rough unit.
pub(super) fn span(from: u64, to: u64) -> String {
    match to.saturating_sub(from) / 1000 {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

pub(super) fn now() -> u64 {
    let since = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    since.as_millis().try_into().unwrap_or(u64::MAX)
}
