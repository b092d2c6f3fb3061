//! What the parent model gets for a call. Beside the agent's answer and the names of its files,
//! it is all fixed text.

use rmcp::model::{CallToolResult, ContentBlock, JsonObject};
use serde_json::json;
use subagent_core::{FailureClass, RunResult, StopReason, StoredResult, listing};
use subagent_host::{ApplyFailure, EditsReport, Ending};
use subagent_worktree::IgnoredFate;

use crate::arguments::Page;
use crate::hosts::LARGE_ANSWER_BYTES;

pub(crate) const CONFLICT: &str =
    "No file was applied: the edits conflict with changes made meanwhile.";
pub(crate) const SAVED: &str = "No file was applied: the edits were saved for the operator.";
pub(crate) const HALF_APPLIED: &str = "Some files were applied and others not: tell the operator.";
pub(crate) const RESOLVE: &str =
    "If you continue that job, its agent is shown the conflicts, and can resolve them.";
const LOST: &str = "No file was applied: the edits could not be collected.";
/// How many files a reply names.
const LISTED_FILES: usize = 50;

/// The blocks of a reply, and the facts for programs.
#[derive(Default)]
pub(crate) struct Reply {
    pub(crate) texts: Vec<String>,
    pub(crate) is_error: bool,
    meta: JsonObject,
}

/// A call that is over.
#[derive(Clone)]
pub(crate) struct Finished {
    pub(crate) ending: Ending,
    /// The name under which it can be read again.
    pub(crate) job: Option<String>,
    pub(crate) in_copy: bool,
    /// Whether `job_apply` is meant for its edits.
    pub(crate) is_proposal: bool,
    /// The jobs of the attempts that were not chosen.
    pub(crate) other_attempts: Vec<String>,
}

impl Reply {
    pub(crate) fn text(text: impl Into<String>) -> Self {
        Self { texts: vec![text.into()], ..Self::default() }
    }

    pub(crate) fn about(mut self, job: &str) -> Self {
        self.meta.insert("job".to_owned(), job.into());
        self
    }

    /// The part of `text` that `page` asks for, and where the rest begins.
    pub(crate) fn page(text: String, page: Page) -> Self {
        let (offset, total) = (page.offset.unwrap_or(0), text.chars().count());
        let end = offset.saturating_add(page.limit.unwrap_or(total)).min(total);
        if (offset, end) == (0, total) {
            return Self::text(text);
        }
        let mut reply = Self::text(text.chars().take(end).skip(offset).collect::<String>());
        reply.texts.push(if end < total {
            format!("There are {total} characters in all. The next offset is {end}.")
        } else {
            format!("That is the end of all {total} characters.")
        });
        reply
    }

    pub(crate) fn into_result(self) -> CallToolResult {
        let content = self.texts.into_iter().map(ContentBlock::text).collect();
        let mut result = if self.is_error {
            CallToolResult::error(content)
        } else {
            CallToolResult::success(content)
        };
        result.meta = (!self.meta.is_empty()).then(|| self.meta.into());
        result
    }
}

/// The name of the job of that number.
pub(crate) fn job_name(number: u64) -> String {
    format!("job-{number}")
}

impl Finished {
    /// The reply to a call that has a result, and never had a job.
    pub(crate) fn of(result: &RunResult) -> Self {
        let ending = Ending::of(StoredResult::from(result));
        Self { ending, job: None, in_copy: false, is_proposal: false, other_attempts: Vec::new() }
    }

    /// Names it by `number`, unless its record has named it.
    pub(crate) fn or_named(mut self, number: u64) -> Self {
        self.job.get_or_insert_with(|| job_name(number));
        self
    }

    /// The answer, with all else in blocks of its own, so that the answer stays exact.
    pub(crate) fn reply(&self, page: Page) -> Reply {
        let result = self.ending.result.clone().for_parent();
        let is_completed = result.stop_reason == StopReason::Completed;
        let (mut answer, mut more) = (result.to_string(), Vec::new());
        if let Some(review) = result.review.as_ref().filter(|_| is_completed) {
            answer = format!("{review:#}");
        }
        match self.edits_line().filter(|_| is_completed) {
            // Anything after JSON in the same block would keep it from being parsed.
            Some(line) if result.value.is_some() => more.push(line),
            Some(line) => answer += &format!("\n\n{line}"),
            None => {}
        }
        let mut reply = Reply::page(answer, page);
        let job_lines = self.job_lines(reply.texts[0].len() > LARGE_ANSWER_BYTES);
        let mut files: Vec<_> = self.ending.caveats().map(|caveat| caveat.for_parent()).collect();
        files.extend(self.ending.edits.as_ref().and_then(ignored_files));
        // The files come last, so that the other blocks keep the places that programs know.
        let blocks = [next_step(&result), notices(&result), job_lines, files.join("\n")];
        reply
            .texts
            .extend(more.into_iter().chain(blocks.into_iter().filter(|block| !block.is_empty())));
        reply.is_error = !is_completed;

        let StoredResult { stop_reason, failure, usage, notices, review, provider, .. } = result;
        let facts = json!({
            "job": self.job, "stopReason": stop_reason, "failure": failure, "usage": usage,
            "notices": notices, "review": review, "provider": provider,
        });
        reply.meta = serde_json::from_value(facts).unwrap_or_default();
        reply.meta.retain(|_, fact| !fact.is_null());
        reply
    }

    /// What became of the edits, if it worked in a copy.
    fn edits_line(&self) -> Option<String> {
        let Some(edits) = &self.ending.edits else { return self.in_copy.then(|| LOST.to_owned()) };
        let changes = &edits.changes;
        Some(match edits.failure {
            _ if changes.files.is_empty() && self.is_proposal => "No file was changed.".to_owned(),
            _ if changes.applied || changes.files.is_empty() => {
                counted("Applied", changes.count_written(), edits)
            }
            Some(ApplyFailure::Conflict) => CONFLICT.to_owned(),
            Some(ApplyFailure::HalfApplied) => HALF_APPLIED.to_owned(),
            _ if self.is_proposal && self.job.is_some() && self.ending.is_fit_to_apply() => {
                let files = changes.files.iter().map(|it| format!("{} {:?}", it.change, it.path));
                let files = listing::bounded(files, LISTED_FILES, "\n");
                format!(
                    "{} Nothing is applied yet.{files}",
                    counted("Proposed", changes.files.len(), edits)
                )
            }
            _ => SAVED.to_owned(),
        })
    }

    /// Names the job wherever there is more to be done with it.
    fn job_lines(&self, is_large: bool) -> String {
        let Some(job) = &self.job else { return String::new() };
        let mut lines = Vec::new();
        let unapplied = self
            .ending
            .edits
            .as_ref()
            .is_some_and(|edits| !edits.changes.applied && !edits.changes.files.is_empty());
        if unapplied && self.is_proposal && self.ending.is_fit_to_apply() {
            lines.push(format!(
                "The edits are {job}: read them with job_diff, and take them with job_apply."
            ));
        } else if let Some(edits) = self.ending.edits.as_ref().filter(|_| unapplied) {
            // Without a record, the job's name means another run to the command.
            let name = if self.ending.run.is_some() { job } else { &edits.id };
            lines.push(format!(
                "The edits are kept as {job}. The user can see them with `subagent diff {name}`."
            ));
        }
        if !self.other_attempts.is_empty() {
            lines.push(format!("The other attempts are {}.", self.other_attempts.join(", ")));
        }
        if self.ending.result.conversation.is_some() {
            lines.push(format!("To follow up, give {job} as continue_job."));
            let failure = self.ending.edits.as_ref().and_then(|edits| edits.failure);
            lines.extend((failure == Some(ApplyFailure::Conflict)).then(|| RESOLVE.to_owned()));
        }
        if is_large {
            lines.push(format!(
                "This answer is long. If it was cut, read {job} with job_output, offset and limit."
            ));
        }
        lines.join("\n")
    }
}

/// Such as "Applied 2 changed files."
pub(crate) fn counted(verb: &str, count: usize, edits: &EditsReport) -> String {
    let files = if count == 1 { "file" } else { "files" };
    match edits.changes.skipped.len() {
        0 => format!("{verb} {count} changed {files}."),
        skipped => {
            format!("{verb} {count} changed {files}; {skipped} more could not be taken over.")
        }
    }
}

/// The agent's ignored files, which a count alone would hide. A parent has no use for the names of caches.
fn ignored_files(EditsReport { changes, .. }: &EditsReport) -> Option<String> {
    let ignored = changes.ignored.iter().filter(|file| file.fate != IgnoredFate::Cache);
    let listed = listing::quoted(ignored.map(|file| &file.path), LISTED_FILES, "\n");
    let heading = "Git ignores these, so they are no edits, and are kept for the user:";
    (!listed.is_empty()).then(|| format!("{heading}{listed}"))
}

fn notices(result: &StoredResult) -> String {
    let lines = result.notices.iter().map(|kind| format!("Notice ({kind}): {}.", kind.meaning()));
    lines.collect::<Vec<_>>().join("\n")
}

fn next_step(result: &StoredResult) -> String {
    let Some(failure) = &result.failure else { return String::new() };
    let step = match failure.class {
        FailureClass::Auth => "not logged in: ask the user to run `subagent doctor`",
        FailureClass::Limit => {
            "a rate limit or quota is reached: try later, or do the task yourself"
        }
        FailureClass::Transient => "the service or the connection failed: try once more",
        FailureClass::Config => {
            "the set-up is wrong, so do not retry: ask the user to run `subagent doctor`"
        }
        FailureClass::Task if failure.stage == "check" => {
            "the edits did not pass the user's check: ask the user to run `subagent show last`"
        }
        FailureClass::Task => {
            "the agent did not deliver within its limits: make the task smaller or clearer"
        }
        _ => "the cause is not known: ask the user to run `subagent show last`",
    };
    format!("Class: {}. Next: {step}.", failure.class)
}
