//! Having a change reviewed, by any provider that can promise to write nothing.

use std::path::Path;

use serde_json::json;
use subagent_core::{
    Capability, Finding, Location, Notice, NoticeKind, OutputSchema, Provider, Request, Review,
    ReviewVerdict, RunResult, Workspace,
};
use subagent_worktree::{Diff, Error, Target};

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
    diff: Diff,
}

impl Change {
    /// Checks `target` without a model. It is `None` if there is nothing to review.
    ///
    /// # Errors
    ///
    /// If there is no repository, or a revision is unknown.
    pub async fn find(workspace: &Workspace, target: Target) -> Result<Option<Self>, Error> {
        Ok(Diff::find(workspace, &target).await?.map(|diff| Self { target, diff }))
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
            _ => (
                "the uncommitted changes".to_owned(),
                ", but for untracked files, which are part of it",
            ),
        };
        let focus = match focus.trim() {
            "" => String::new(),
            focus => format!("\n\nFocus: {focus}"),
        };
        format!("Review {what}.{focus}\n\n`{command}` shows the change{more}.")
    }

    /// Makes `request` a review, by the provider's own reviewer if it has one.
    pub(crate) async fn ask(
        &self,
        provider: &dyn Provider,
        request: Request,
    ) -> Result<Request, Error> {
        let request = request.read_only();
        if provider.capabilities().contains(Capability::Review) {
            return Ok(request.as_review());
        }
        // A read-only agent may have no shell to run git in.
        let blocks: Vec<_> = request.task().iter().cloned().chain([BRIEF.to_owned()]).collect();
        let request =
            request.with_task(blocks).with_attachment("git diff", &self.diff.text().await?);
        Ok(match OutputSchema::new(review_schema()) {
            Ok(schema) => request.with_output_schema(schema),
            Err(_) => request,
        })
    }

    /// `result` with its answer read as findings, or else with a notice that it cannot be.
    pub(crate) async fn read(&self, result: RunResult) -> RunResult {
        if !result.is_completed() {
            return result;
        }
        let Ok(Review { verdict, summary, mut findings, .. }) =
            serde_json::from_str(&result.text())
        else {
            let detail = "the reviewer's text is kept as the answer, and may name problems";
            return result.with_notice(Notice::new(NoticeKind::ReviewUnreadable, detail));
        };
        for (index, finding) in findings.iter_mut().enumerate() {
            self.locate(finding, index < MAX_CHECKED_FINDINGS).await;
        }
        result.with_review(Review::new(verdict, summary, findings))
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
