//! A call that works in a copy of the checkout.

use subagent_core::{Diagnostic, Provider, Request, RunResult};
use subagent_worktree::{Error, Outcome, Store};

pub(crate) async fn run(store: &Store, provider: &dyn Provider, request: Request) -> RunResult {
    let cancel = request.cancellation().clone();
    let Outcome { result, changes, read_only, .. } = match store.run(provider, request).await {
        Ok(outcome) => outcome,
        Err(error) => {
            tracing::warn!(%error, "isolation failed");
            return Diagnostic::from(error).into();
        }
    };
    let patch = changes.patch().map(tracing::field::debug);
    if patch.is_none() && read_only {
        tracing::warn!("the sandbox was read-only; Codex can write in the mode approve-for-me");
    }
    if !result.is_completed() || cancel.is_cancelled() {
        if patch.is_some() {
            tracing::warn!(patch, "the run was stopped, so its edits were saved but not applied");
        }
        return if result.is_completed() { result.with_postscript(NOT_APPLIED) } else { result };
    }
    result.with_postscript(match changes.apply().await {
        Ok(()) => {
            let count = changes.files().len();
            _ = changes.discard();
            format!("Applied {count} changed file{}.", if count == 1 { "" } else { "s" })
        }
        Err(error) => {
            tracing::warn!(patch, %error, "the edits were not applied");
            if matches!(error, Error::Conflict { .. }) { CONFLICT } else { NOT_APPLIED }.to_owned()
        }
    })
}

const CONFLICT: &str = "No file was applied: the edits conflict with changes made meanwhile.";
const NOT_APPLIED: &str = "No file was applied: the edits were saved for the operator.";
