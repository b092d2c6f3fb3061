//! A call that works in a copy of the checkout.

use subagent_core::jobs::Worker;
use subagent_core::{CancellationToken, Provider, Request, RunResult, StartError};
use subagent_worktree::{Changes, ErrorKind, Outcome, Store};

const CONFLICT: &str = "No file was applied: the edits conflict with changes made meanwhile.";
const SAVED: &str = "No file was applied: the edits were saved for the operator.";
const LOST: &str = "No file was applied: the edits could not be collected.";
const HALF_APPLIED: &str = "Some files were applied and others not: tell the operator.";

pub(crate) async fn run(store: &Store, provider: &dyn Provider, request: Request, worker: Worker) {
    let cancel = request.cancellation().clone();
    match store.run(provider, request).await {
        Ok(outcome) => worker.finish(settle(outcome, &cancel).await),
        Err(error) => {
            tracing::warn!(%error, "no copy was made");
            if let Ok(result) = StartError::from(error).try_into() {
                worker.finish(result);
            }
        }
    }
}

async fn settle(outcome: Outcome, cancel: &CancellationToken) -> RunResult {
    let Outcome { result, changes, read_only, .. } = outcome;
    match &changes {
        Err(error) => tracing::warn!(%error, "the edits could not be collected"),
        Ok(changes) => warn_of(changes, read_only, result.is_completed()),
    }
    match changes {
        _ if !result.is_completed() => result,
        Ok(changes) => result.with_postscript(apply(changes, cancel).await),
        Err(_) => result.with_postscript(LOST),
    }
}

fn warn_of(changes: &Changes, read_only: bool, completed: bool) {
    if let [first, ..] = changes.skipped() {
        tracing::warn!(?first, count = changes.skipped().len(), "no patch can hold these files");
    }
    match changes.patch() {
        None if read_only => {
            tracing::warn!("the sandbox was read-only; give the provider a mode that can write");
        }
        Some(patch) if !completed => {
            tracing::warn!(?patch, "the run was stopped, so its edits were saved but not applied");
        }
        _ => {}
    }
}

/// Gives the line for the parent model.
async fn apply(changes: Changes, cancel: &CancellationToken) -> String {
    let Err(error) = changes.apply_unless(cancel).await else {
        let (count, skipped) = (changes.files().len(), changes.skipped().len());
        _ = changes.discard();
        let applied = format!("Applied {count} changed file{}", if count == 1 { "" } else { "s" });
        return match skipped {
            0 => format!("{applied}."),
            _ => format!("{applied}; {skipped} more could not be taken over."),
        };
    };
    let patch = changes.patch().map(tracing::field::debug);
    tracing::warn!(patch, %error, "the edits were not applied");
    let line = match error.kind() {
        ErrorKind::Conflict => CONFLICT,
        ErrorKind::HalfApplied => HALF_APPLIED,
        _ => SAVED,
    };
    line.to_owned()
}
