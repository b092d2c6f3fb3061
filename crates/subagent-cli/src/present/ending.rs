//! Showing how a delegation ended, whether just now or as it was recorded.

use subagent_core::{Sandbox, StopReason, listing};
use subagent_host::{
    ApplyFailure, ChangesReport, CheckRound, EditsReport, Ending, FileReport, Hold, Report,
};
use subagent_worktree::IgnoredFate;

use super::findings;
use super::output::{Format, Output};
use crate::exit::Exit;
use crate::terminal::{explain_failure, explain_notice, tell};

/// How many files a list on stderr names.
const LISTED_FILES: usize = 100;

/// Prints the result, and tells the operator what they should know beside it.
pub(crate) async fn result(ending: &Ending, output: &mut Output) -> Exit {
    let (result, run, report) = (&ending.result, ending.run, Report::new(ending));
    let mut exit = Exit::of(result);
    if exit == Exit::Usage {
        // As after any other refusal, stdout stays empty.
        tell(format_args!("error: {}", explain_failure(result).unwrap_or_default()));
        return exit;
    }
    if let Err(error) = output.finish(&report, result).await {
        tell(format_args!("error: cannot write to stdout: {error}"));
        exit.mark_failed();
    }
    if let Some(path) = &output.sarif {
        exit = exit.or(findings::write_sarif(result, path));
    }
    let is_completed = result.stop_reason == StopReason::Completed;
    match explain_failure(result) {
        Some(text) => tell(text),
        None if !is_completed => tell("cancelled"),
        None => {}
    }
    for notice in &result.notice_details {
        tell(explain_notice(notice));
    }
    if output.format == Format::Answer {
        if !is_completed && !result.output.is_empty() && result.review.is_none() {
            tell("the run did not complete, so the answer on stdout may be partial");
        }
        if let (Some(run), Some(review)) = (run, &result.review)
            && !review.findings.is_empty()
        {
            tell(format_args!("`subagent fix {run} [N…]` has those findings fixed, or all"));
        }
        if let Some(conversation) = &result.conversation {
            if !output.is_for_a_copy {
                tell(format_args!("continue with --resume {}", conversation.as_str()));
            }
            if let Some(run) = run {
                tell(format_args!(
                    "`subagent reply {run} TASK` goes on from here, with the same options"
                ));
            }
        }
    }
    match output.fail_on {
        Some(priority) if is_completed => exit.or(findings::gate(result, priority)),
        _ => exit,
    }
}

/// Tells the operator of the teardown, of what changed and what became of it, and of any attempts.
pub(crate) fn aftermath(ending: &Ending) -> Exit {
    let mut exit = of_the_chosen(ending);
    if !ending.attempts.is_empty() {
        let lines = ending.attempts.iter().map(|attempt| attempt_line(attempt, ending));
        tell(format_args!("the attempts, to compare with `subagent diff`:{}", list(lines)));
    }
    // Processes that another attempt may have left count too.
    let others = ending.attempts.iter().flat_map(|attempt| &attempt.errors);
    for error in others.filter(|error| !ending.errors.contains(error)) {
        exit = exit.or(Exit::after_telling(format_args!("in another attempt: {error}")));
    }
    exit
}

fn attempt_line(attempt: &Ending, job: &Ending) -> String {
    let edits = attempt.edits.as_ref();
    let state = match &attempt.result.failure {
        Some(failure) => failure.category.clone(),
        None => attempt.result.stop_reason.to_string(),
    };
    let files = edits.map_or(0, |edits| edits.changes.files.len());
    let applied = if edits.is_some_and(|edits| edits.changes.applied) { ", applied" } else { "" };
    let id = edits.map_or("-", |edits| &edits.id);
    let facts = format!("{state}; files changed: {files}{applied}");
    // The first number stands for the chosen attempt, so the first's own edits go by their id.
    let has_lent_its_number = attempt.run == job.attempts[0].run && attempt.run != job.run;
    match attempt.run {
        Some(run) if has_lent_its_number && files > 0 => format!("{run}: {facts}, as {id}"),
        Some(run) => format!("{run}: {facts}"),
        None => format!("{id}: {facts}"),
    }
}

fn of_the_chosen(ending: &Ending) -> Exit {
    let mut exit = Exit::Completed;
    if let Some(last) = ending.checks.last().filter(|last| last.passed) {
        tell(format_args!("{}, in round {}", pass_in_words(last), last.round));
    }
    let name =
        |edits: &EditsReport| ending.run.map_or_else(|| edits.id.clone(), |run| run.to_string());
    if let Some(edits) = &ending.edits {
        summarise(edits, ending.result.sandbox == Some(Sandbox::ReadOnly));
        tell_of_ignored(&edits.changes, &name(edits));
    }
    ending.caveats().for_each(tell);
    for error in &ending.errors {
        exit = Exit::after_telling(error);
    }
    let Some(edits) = ending.edits.as_ref().filter(|edits| !edits.changes.files.is_empty()) else {
        return exit;
    };
    let name = name(edits);
    let met_a_conflict = ending.result.failure.as_ref().is_some_and(|it| it.category == "conflict");
    match edits.hold {
        _ if edits.changes.applied => {
            let written = files_in_words(edits.changes.count_written());
            tell(format_args!(
                "applied the patch, which wrote {written}; `subagent undo {name}` takes it back"
            ));
        }
        _ if edits.failure == Some(ApplyFailure::Cancelled) => return Exit::Cancelled,
        _ if edits.failure == Some(ApplyFailure::Conflict) || met_a_conflict => {
            tell(way_out_of_a_conflict(&name, ending.result.conversation.is_some()));
        }
        _ if !edits.changes.unresolved.is_empty() => tell(way_out_of_a_conflict(&name, true)),
        Some(Hold::OtherBranch) => {
            return Exit::after_telling(format_args!(
                "the patch was not applied: the checkout is on another branch than when the run \
                 began. `subagent apply {name}` applies it here, and with --branch it is committed"
            ));
        }
        Some(Hold::Incomplete) => tell(format_args!(
            "the patch was not applied, since the run did not complete; `subagent apply {name}` does"
        )),
        Some(Hold::Stash) => {
            return Exit::after_telling(format_args!(
                "the patch was not applied: the agent left a stash or a branch, so it may delete \
                 uncommitted work of yours. Read it, then `subagent apply {name}`"
            ));
        }
        Some(_) => tell("the patch was not applied, because of the error above"),
        None if !ending.errors.is_empty() => {}
        None if ending.result.stop_reason == StopReason::Completed => {
            tell(format_args!("`subagent apply {name}` applies it"));
        }
        None => tell(format_args!(
            "`subagent apply {name}` applies it, although the run did not complete"
        )),
    }
    exit
}

/// What a `round` that passed has shown. Without a command, that says nothing of the code.
pub(crate) fn pass_in_words(round: &CheckRound) -> &'static str {
    match round.exit_code {
        Some(_) => "the check passed",
        None => "no protected file was changed",
    }
}

fn summarise(EditsReport { changes, leftovers, .. }: &EditsReport, read_only: bool) {
    match &changes.patch {
        Some(patch) => {
            let (count, lines) = (changes.files.len(), list(file_lines(changes)));
            tell(format_args!("files changed: {count}; the patch is {patch}{lines}"));
        }
        None if read_only => tell(
            "no file changed: the sandbox was read-only; `--permission-mode workspace-write` can write",
        ),
        None => tell("no file changed"),
    }
    tell_of_skipped(changes);
    if let Some(folder) = leftovers {
        tell(format_args!("what the agent made that is no edit is kept in {folder}"));
    }
}

/// Names the files that the agent wrote and that no patch can hold.
pub(crate) fn tell_of_skipped(changes: &ChangesReport) {
    if !changes.skipped.is_empty() {
        let names = list(changes.skipped.iter().map(|path| format!("{path:?}")));
        tell(format_args!(
            "left out, since they are in a submodule or git cannot take them:{names}"
        ));
    }
}

/// Names the agent's ignored files that the checkout has not been given.
pub(crate) fn tell_of_ignored(changes: &ChangesReport, name: &str) {
    let lines = list(ignored_lines(changes));
    if changes.ignored.iter().any(|it| it.fate == IgnoredFate::Saved) && !lines.is_empty() {
        tell(format_args!(
            "git ignores these, so they are no edits; `subagent apply {name} -- PATH` takes a saved one:{lines}"
        ));
    } else if !lines.is_empty() {
        tell(format_args!("git ignores these, so they are no edits:{lines}"));
    }
}

/// One line for each ignored file or folder that is not applied, with the caches last.
pub(crate) fn ignored_lines(changes: &ChangesReport) -> impl Iterator<Item = String> {
    let fates = [
        (IgnoredFate::Saved, "saved"),
        (IgnoredFate::Large, "set aside"),
        (IgnoredFate::Cache, "a cache"),
    ];
    fates.into_iter().flat_map(move |(fate, word)| {
        let files = changes
            .ignored
            .iter()
            .filter(move |it| it.fate == fate && !changes.written.contains(&it.path));
        files.map(move |file| format!("{word:<9} {:?}", file.path))
    })
}

/// What to do about edits that no longer fit the checkout.
pub(crate) fn way_out_of_a_conflict(name: &str, is_kept: bool) -> String {
    if is_kept {
        format!("`subagent reply {name} --apply \"Resolve the conflicts\"` gives them to the agent")
    } else {
        format!(
            "`subagent apply {name} --branch NAME` commits the edits for git to merge; after a run \
             with --keep, `subagent reply` has the agent resolve a conflict"
        )
    }
}

/// Such as "2 files".
pub(crate) fn files_in_words(count: usize) -> String {
    format!("{count} {}", if count == 1 { "file" } else { "files" })
}

/// One line for each file. The agent chose the paths, so they are quoted.
pub(crate) fn file_lines(changes: &ChangesReport) -> impl Iterator<Item = String> {
    changes.files.iter().map(|FileReport { path, change, from, .. }| match from {
        Some(from) => format!("{change:<8} {from:?} to {path:?}"),
        None => format!("{change:<8} {path:?}"),
    })
}

/// The first of `lines`, each indented on a line of its own.
pub(crate) fn list(lines: impl Iterator<Item = String>) -> String {
    listing::bounded(lines, LISTED_FILES, "\n  ")
}
