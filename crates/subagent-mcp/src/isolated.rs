//! What the parent model and the operator are told of a call that worked in a copy.

use subagent_core::RunResult;
use subagent_host::{DelegationError, Edits, Fate, Outcome};
use subagent_worktree::ErrorKind;

const CONFLICT: &str = "No file was applied: the edits conflict with changes made meanwhile.";
const SAVED: &str = "No file was applied: the edits were saved for the operator.";
const LOST: &str = "No file was applied: the edits could not be collected.";
const HALF_APPLIED: &str = "Some files were applied and others not: tell the operator.";

/// The result, with a fixed line on the edits if the run completed. The details are logged.
pub(crate) fn for_parent(outcome: Result<Outcome, DelegationError>) -> RunResult {
    let Outcome { result, edits, read_only, .. } = match outcome {
        Ok(outcome) => outcome,
        Err(error) => {
            tracing::warn!(%error, "no copy was made");
            return error.into();
        }
    };
    let line = match edits {
        Some(Ok(edits)) => describe(edits, read_only),
        Some(Err(error)) => {
            tracing::warn!(%error, "the edits could not be collected");
            LOST.to_owned()
        }
        None => return result,
    };
    if result.is_completed() { result.with_postscript(line) } else { result }
}

fn describe(Edits { mut changes, fate, .. }: Edits, read_only: bool) -> String {
    let (count, skipped) = (changes.files().len(), changes.skipped().len());
    if let [first, ..] = changes.skipped() {
        tracing::warn!(?first, count = skipped, "no patch can hold these files");
    }
    if let Some(folder) = changes.leftovers() {
        tracing::warn!(?folder, "the agent left work that is no edit");
    }
    let patch = changes.patch().map(|path| tracing::field::debug(path.to_owned()));
    match fate {
        Fate::Unchanged | Fate::Applied => {
            if count == 0 && read_only {
                tracing::warn!(
                    "the sandbox was read-only; give the provider a mode that can write"
                );
            }
            _ = changes.file_away();
            let files = if count == 1 { "file" } else { "files" };
            match skipped {
                0 => format!("Applied {count} changed {files}."),
                _ => format!(
                    "Applied {count} changed {files}; {skipped} more could not be taken over."
                ),
            }
        }
        Fate::Failed(error) => {
            tracing::warn!(patch, %error, "the edits were not applied");
            match error.kind() {
                ErrorKind::Conflict => CONFLICT.to_owned(),
                ErrorKind::HalfApplied => HALF_APPLIED.to_owned(),
                _ => SAVED.to_owned(),
            }
        }
        reason => {
            tracing::warn!(patch, ?reason, "the edits were saved but not applied");
            SAVED.to_owned()
        }
    }
}
