//! The end of a delegation as plain data, the same whether it has just ended or was recorded.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use subagent_core::{StopReason, StoredResult, Usage};
use subagent_worktree::{ChangeKind, Changes, ErrorKind, FileChange, IgnoredFate, Standing};

use crate::checks::CheckRound;
use crate::outcome::{Edits, Fate, Hold, Outcome};

/// How a delegation ended. It has causes and paths, so it is for the operator.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Ending {
    /// The result, with the operator's cause.
    pub result: StoredResult,
    /// What went wrong beside the run: with the teardown, or with the edits.
    pub errors: Vec<String>,
    /// The edits, if the agent worked in a copy and they were collected.
    pub edits: Option<EditsReport>,
    /// Each run of the check.
    #[serde(default)]
    pub checks: Vec<CheckRound>,
    /// The number of the recorded run that this is about. Only a [`Job`](crate::Job) gives it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<u64>,
    /// Each attempt, if there were several. The rest is about the chosen one, but for the usage.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attempts: Vec<Ending>,
}

/// The edits of a delegation, and what became of them.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct EditsReport {
    /// Their id in the store.
    pub id: String,
    /// What they are.
    pub changes: ChangesReport,
    /// Why they were held back, if they were.
    pub hold: Option<Hold>,
    /// Why applying them failed, if it did.
    pub failure: Option<ApplyFailure>,
    /// Whether the agent left a stash, which may hold uncommitted work that the edits would delete.
    #[serde(default)]
    pub has_stash: bool,
    /// The folder with what the agent made that is no edit.
    pub leftovers: Option<String>,
}

/// Why an apply failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ApplyFailure {
    /// It was cancelled before the checkout was touched.
    Cancelled,
    /// The edits do not fit the checkout, which is as it was.
    Conflict,
    /// It stopped halfway, and could not be reverted.
    HalfApplied,
    /// Anything else. The checkout is as it was.
    Other,
}

/// The edits of a run with --worktree.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "Changes")]
#[non_exhaustive]
pub struct ChangesReport {
    /// Where the patch is, if any file changed.
    pub patch: Option<String>,
    /// The files in it.
    pub files: Vec<FileReport>,
    /// What the agent wrote that no patch can hold.
    pub skipped: Vec<String>,
    /// Whether the checkout has the edits now.
    pub applied: bool,
    /// The files that applying them has really written or removed.
    #[serde(default)]
    pub written: Vec<String>,
    /// The files whose edits by an earlier run of the conversation the checkout lacks. Applying this run does not write them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lost: Vec<String>,
    /// The files in which the edits throw the user's uncommitted work away.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub discards: Vec<String>,
    /// The added files that replace tracked ones which the checkout lacked, as a sparse one does.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unseen: Vec<String>,
    /// The files that still hold the markers of a conflict. Only a reply can make them fit to apply.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unresolved: Vec<String>,
    /// What the agent wrote that git ignores. It is not in the patch.
    #[serde(default)]
    pub ignored: Vec<IgnoredReport>,
}

/// A file or folder that the agent wrote and that git ignores.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "IgnoredFile")]
#[non_exhaustive]
pub struct IgnoredReport {
    /// From the root of the repository.
    pub path: String,
    /// One of saved (it is applied if it is named), large (it is set aside) and cache (it is not kept).
    #[schemars(with = "String")]
    pub fate: IgnoredFate,
}

/// What became of one file.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "FileChange")]
#[non_exhaustive]
pub struct FileReport {
    /// From the root of the repository.
    pub path: String,
    /// One of added, modified, deleted and renamed.
    pub change: String,
    /// The old path of a renamed file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
}

impl From<&Outcome> for Ending {
    fn from(outcome: &Outcome) -> Self {
        let mut ending = Self::of(StoredResult::for_operator(&outcome.result));
        ending.checks.clone_from(&outcome.checks);
        if let Err(failure) = &outcome.teardown {
            ending.errors.push(format!(
                "{failure}\n  cause: {}",
                failure.operator_cause().unwrap_or("unknown")
            ));
        }
        match &outcome.edits {
            Some(Ok(Edits { changes, saved, fate })) => {
                let mut report = EditsReport::from(changes);
                ending.errors.extend(saved.as_ref().err().map(ToString::to_string));
                match fate {
                    Fate::Held(hold) => report.hold = Some(*hold),
                    Fate::Failed(error) => {
                        report.failure = Some(match error.kind() {
                            ErrorKind::Cancelled => ApplyFailure::Cancelled,
                            ErrorKind::Conflict => ApplyFailure::Conflict,
                            ErrorKind::HalfApplied => ApplyFailure::HalfApplied,
                            _ => ApplyFailure::Other,
                        });
                        ending.errors.push(error.to_string());
                    }
                    Fate::Unchanged | Fate::Kept | Fate::Applied => {}
                }
                ending.edits = Some(report);
            }
            Some(Err(error)) => ending.errors.push(error.to_string()),
            None => {}
        }
        ending
    }
}

impl Ending {
    /// Whether its edits may be applied without the operator: it completed, nothing went wrong
    /// beside it, and there is no reason to [`Hold`] them.
    pub fn is_fit_to_apply(&self) -> bool {
        self.result.stop_reason == StopReason::Completed
            && self.errors.is_empty()
            && self.edits.as_ref().is_some_and(|edits| edits.hold.is_none() && !edits.has_stash)
    }

    /// Whether a caller who is not the operator may apply its edits as a proposal. The latest run of
    /// the job's own check decides, which `standing` tells, also if the operator has run it again.
    pub fn is_fit_to_accept(&self, standing: Standing, needs_check: bool) -> bool {
        let failure = self.result.failure.as_ref();
        match standing {
            Standing::Failed => false,
            Standing::Unchecked => self.is_fit_to_apply() && !needs_check,
            Standing::Passed if failure.is_some_and(|failure| failure.stage == "check") => {
                self.errors.is_empty() && self.edits.as_ref().is_some_and(|edits| !edits.has_stash)
            }
            _ => self.is_fit_to_apply(),
        }
    }

    /// The ending of a run without edits, whose teardown is not over or went well.
    pub fn of(result: StoredResult) -> Self {
        Self {
            result,
            errors: Vec::new(),
            edits: None,
            checks: Vec::new(),
            run: None,
            attempts: Vec::new(),
        }
    }

    /// The ending of a job whose attempts ended so, and that reports the one at `chosen`.
    pub(crate) fn of_attempts(attempts: Vec<Self>, chosen: usize) -> Self {
        let mut ending = attempts[chosen].clone();
        if attempts.len() > 1 {
            ending.result.usage = total_usage(attempts.iter().map(|each| each.result.usage));
            ending.attempts = attempts;
        }
        ending
    }
}

/// The sum of the tokens that were reported, if any were.
pub(crate) fn total_usage(each: impl IntoIterator<Item = Option<Usage>>) -> Option<Usage> {
    each.into_iter().flatten().reduce(|mut sum, more| {
        sum += more;
        sum
    })
}

impl From<&Changes> for EditsReport {
    fn from(changes: &Changes) -> Self {
        let ignored =
            changes.ignored().map(|(path, fate)| IgnoredReport { path: text(path), fate });
        Self {
            id: changes.id().to_owned(),
            changes: ChangesReport {
                patch: changes.patch().map(text),
                files: changes.files().iter().map(FileReport::new).collect(),
                skipped: texts(changes.skipped()),
                applied: changes.is_applied(),
                written: texts(&changes.written()),
                lost: texts(&changes.lost_from_earlier_runs()),
                discards: texts(&changes.discards()),
                unseen: texts(&changes.unseen()),
                unresolved: texts(&changes.unresolved()),
                ignored: ignored.collect(),
            },
            hold: None,
            failure: None,
            has_stash: changes.has_stash(),
            leftovers: changes.leftovers().as_deref().map(text),
        }
    }
}

impl ChangesReport {
    /// How many files are `written`. A renamed one has two paths there, and counts once.
    pub fn count_written(&self) -> usize {
        let written: HashSet<_> = self.written.iter().collect();
        let is_moved = |file: &&FileReport| {
            written.contains(&file.path)
                && file.from.as_ref().is_some_and(|from| written.contains(from))
        };
        written.len() - self.files.iter().filter(is_moved).count()
    }
}

impl EditsReport {
    /// Updates it from `changes`, which may have been applied or undone since the run ended.
    pub(crate) fn refresh(&mut self, changes: &Changes) {
        self.changes.applied = changes.is_applied();
        self.changes.written = texts(&changes.written());
        self.changes.lost = texts(&changes.lost_from_earlier_runs());
    }
}

impl FileReport {
    fn new(file: &FileChange) -> Self {
        let (change, from) = match &file.kind {
            ChangeKind::Added => ("added", None),
            ChangeKind::Deleted => ("deleted", None),
            ChangeKind::Renamed { from, .. } => ("renamed", Some(text(from))),
            _ => ("modified", None),
        };
        Self { path: text(&file.path), change: change.to_owned(), from }
    }
}

fn texts(paths: &[PathBuf]) -> Vec<String> {
    paths.iter().map(|path| text(path)).collect()
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
