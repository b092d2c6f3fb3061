//! The result as `--json` prints it. The doc comments go into its JSON Schema.

use std::path::Path;

use schemars::JsonSchema;
use serde::Serialize;
use subagent_core::RunResult;
use subagent_host::{Edits, Fate};
use subagent_worktree::{ChangeKind, FileChange};

/// The outcome of a delegation.
#[derive(Serialize, JsonSchema)]
#[serde(rename = "RunResult")]
pub(crate) struct Report<'a> {
    #[serde(flatten)]
    pub(super) result: &'a RunResult,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) changes: Option<ChangesReport>,
}

/// The edits of a run with --worktree.
#[derive(Serialize, JsonSchema)]
#[serde(rename = "Changes")]
pub(super) struct ChangesReport {
    /// Where the patch is, if any file changed.
    patch: Option<String>,
    files: Vec<FileReport>,
    /// What the agent wrote that no patch can hold.
    skipped: Vec<String>,
    /// Whether the checkout has the edits now.
    applied: bool,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename = "FileChange")]
struct FileReport {
    /// From the root of the repository.
    path: String,
    /// One of added, modified, deleted and renamed.
    change: &'static str,
    /// The old path of a renamed file.
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<String>,
}

impl ChangesReport {
    pub(super) fn new(Edits { changes, fate, .. }: &Edits) -> Self {
        Self {
            patch: changes.patch().map(text),
            files: changes.files().iter().map(FileReport::new).collect(),
            skipped: changes.skipped().iter().map(|path| text(path)).collect(),
            applied: matches!(fate, Fate::Applied),
        }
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
        Self { path: text(&file.path), change, from }
    }
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
