//! Having a change reviewed, by any provider that can promise to write nothing.

mod gate;
mod sarif;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::json;
use subagent_core::{
    Capability, Diagnostic, FailureClass, Finding, LeftOut, Location, Notice, NoticeKind, Omission,
    OutputSchema, Provider, Request, Review, ReviewVerdict, RunResult, Workspace,
};
use subagent_worktree::{Diff, Error, Target};

pub use self::gate::Gate;
pub use self::sarif::sarif;

/// How many lines of a finding are kept to show, and how many characters of each.
const EXCERPT_LINES: usize = 12;
const EXCERPT_CHARACTERS: usize = 200;
/// How many findings have their files read. The paths of further ones are only made relative.
const MAX_CHECKED_FINDINGS: usize = 256;

/// What an agent without a reviewer of its own is told.
const BRIEF: &str = "Report only bugs that this change brings in and that its author would want \
    to fix. Read the code around it before you judge. Give each finding a priority from 0 (stop \
    everything) to 3 (minor), its path from the repository's root, and its lines in the new file. \
    The verdict is `incorrect` if any finding should block the change.";

/// A change to review, for [`Delegation::reviewing`](crate::Delegation::reviewing).
#[derive(Debug, Clone)]
pub struct Change {
    target: Target,
    diff: Arc<Diff>,
    /// Whether it is only some paths of the target.
    is_partial: bool,
}

impl Change {
    /// Checks `target` without a model. It is `None` if there is nothing to review.
    ///
    /// # Errors
    ///
    /// If there is no repository, or a revision is unknown.
    pub async fn find(workspace: &Workspace, target: Target) -> Result<Option<Self>, Error> {
        Self::find_among(workspace, target, &[]).await
    }

    pub(crate) async fn find_among(
        workspace: &Workspace,
        target: Target,
        paths: &[PathBuf],
    ) -> Result<Option<Self>, Error> {
        let diff = Diff::find_among(workspace, &target, paths).await?;
        Ok(diff.map(|diff| Self { target, diff: Arc::new(diff), is_partial: !paths.is_empty() }))
    }

    /// The result to report if all of it is left out, so that there is nothing to ask a reviewer.
    pub(crate) fn unreviewable(&self) -> Option<RunResult> {
        if !self.diff.patch().is_empty() {
            return None;
        }
        let summary = "No part of the change can be given to a reviewer.";
        let review = self.review(ReviewVerdict::NotReviewed, summary.to_owned(), Vec::new());
        let is_too_large = review.left_out.iter().any(|file| file.reason == Omission::TooLarge);
        let result = RunResult::completed("").with_review(review);
        if !is_too_large {
            return Some(result);
        }
        let failure = Diagnostic::new("The review", "review", "diff-too-large");
        let cause =
            "the diff is too large: none of its files fits in the 900 KB that a review takes";
        Some(result.into_failure(failure.with_class(FailureClass::Task).with_cause(cause)))
    }

    fn review(&self, verdict: ReviewVerdict, summary: String, findings: Vec<Finding>) -> Review {
        let mut review = Review::new(verdict, summary, findings);
        review.left_out = self.diff.left_out().to_vec();
        review
    }

    /// The result to report when there is nothing to review.
    pub fn nothing_to_review() -> RunResult {
        let summary = "There are no changes to review.";
        RunResult::completed("").with_review(Review::new(
            ReviewVerdict::NoChanges,
            summary,
            Vec::new(),
        ))
    }

    /// The task that asks for its review. A blank `focus` is none.
    pub fn task(&self, focus: &str) -> String {
        let command = format!("git diff {}", self.diff.arguments().join(" "));
        let (what, more) = match &self.target {
            Target::Base(base) => (format!("the changes against {base}"), ""),
            Target::Commit(commit) => (format!("the commit {commit}"), ""),
            Target::Staged => ("the staged changes".to_owned(), ""),
            _ => (
                "the uncommitted changes".to_owned(),
                ", but for untracked files, which are part of it",
            ),
        };
        let focus = match focus.trim() {
            "" => String::new(),
            focus => format!("\n\nFocus: {focus}"),
        };
        let only =
            if self.is_partial { " Only the files in the attached diff are meant." } else { "" };
        format!("Review {what}.{only}{focus}\n\n`{command}` shows the change{more}.")
    }

    /// Makes `request` a review, by the provider's own reviewer if it has one.
    ///
    /// Each gets the diff itself: what it would see by running git depends on the change's own
    /// attributes, and on where its output is cut.
    pub(crate) fn ask(&self, provider: &dyn Provider, request: Request) -> Request {
        let diff = self.diff.patch().to_owned() + &LeftOut::list(self.diff.left_out());
        if provider.capabilities().contains(Capability::Review) {
            return request.with_attachment("git diff", &diff).as_review();
        }
        let blocks: Vec<_> = request.task().iter().cloned().chain([BRIEF.to_owned()]).collect();
        let request = request.read_only().with_task(blocks).with_attachment("git diff", &diff);
        match OutputSchema::new(review_schema()) {
            Ok(schema) => request.with_output_schema(schema),
            Err(_) => request,
        }
    }

    /// `result` with its answer read as findings, or else with a notice that it cannot be.
    pub(crate) async fn read(&self, mut result: RunResult, was_compacted: bool) -> RunResult {
        if !result.is_completed() {
            return result;
        }
        if was_compacted {
            let detail = "the reviewer's context was full, so it judged from a summary of the \
                          change; review it in parts, by path";
            result = result.with_notice(Notice::new(NoticeKind::ReviewCompacted, detail));
        }
        // A model may only say correct or incorrect. The other verdicts say that no review took
        // place.
        let is_a_judgement =
            |it: &Review| matches!(it.verdict, ReviewVerdict::Correct | ReviewVerdict::Incorrect);
        let read = serde_json::from_str(&result.text()).ok().filter(is_a_judgement);
        let Some(Review { verdict, summary, mut findings, .. }) = read else {
            let detail = "the reviewer's text is kept as the answer, and may name problems";
            let detail = detail.to_owned() + &LeftOut::list(self.diff.left_out());
            return result.with_notice(Notice::new(NoticeKind::ReviewUnreadable, detail));
        };
        for (index, finding) in findings.iter_mut().enumerate() {
            self.locate(finding, index < MAX_CHECKED_FINDINGS).await;
        }
        result.with_review(self.review(verdict, summary, findings))
    }

    async fn locate(&self, finding: &mut Finding, may_read: bool) {
        finding.excerpt.clear();
        finding.end_line = finding.end_line.max(finding.start_line);
        let path = finding.path.take().and_then(|path| self.diff.relative(Path::new(&path)));
        let Some(path) = path else {
            finding.location = Location::Outside;
            return;
        };
        finding.path = Some(path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/"));
        finding.location = Location::Unchecked;
        if !may_read {
            return;
        }
        let file = self.diff.read(&path).await.unwrap_or_default();
        let wanted = finding.start_line..=finding.end_line;
        let text = String::from_utf8_lossy(&file);
        let lines = text
            .lines()
            .zip(1..)
            .filter(|(_, number)| wanted.contains(number) && !wanted.contains(&0));
        let lines = lines.map(|(line, _)| line.chars().take(EXCERPT_CHARACTERS).collect());
        finding.excerpt = lines.take(EXCERPT_LINES).collect();
        finding.location =
            if finding.excerpt.is_empty() { Location::Missing } else { Location::Found };
    }
}

/// The part of a [`Review`] that a model fills in.
fn review_schema() -> serde_json::Value {
    let (text, line) = (json!({"type": "string"}), json!({"type": "integer"}));
    let finding = json!({
        "type": "object",
        "properties": {
            "title": text, "body": text, "priority": {"type": "integer", "enum": [0, 1, 2, 3]},
            "path": text, "startLine": line, "endLine": line,
        },
        "required": ["title", "body", "priority", "path", "startLine", "endLine"],
        "additionalProperties": false,
    });
    json!({
        "type": "object",
        "properties": {
            "verdict": {"type": "string", "enum": ["correct", "incorrect"]},
            "summary": text,
            "findings": {"type": "array", "items": finding},
        },
        "required": ["verdict", "summary", "findings"],
        "additionalProperties": false,
    })
}
