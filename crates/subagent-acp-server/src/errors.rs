//! How a request fails. The client is the operator, so it is told causes and paths.

use std::fmt::Display;

use agent_client_protocol::Error;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use subagent_core::{StopReason, StoredResult, category};
use subagent_host::{ApplyFailure, Ending, Hold, HostError, Report};
use subagent_worktree::ErrorKind;

const INVALID_PARAMS: i32 = -32602;
const INTERNAL_ERROR: i32 = -32603;

/// What an error has under `data.subagent`.
#[derive(Serialize, JsonSchema)]
pub(crate) struct ErrorData {
    kind: Fault,
    /// The result, if a run has ended so.
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<Report>,
}

/// Why a request has failed.
#[derive(Clone, Copy, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Fault {
    /// It cannot be done as it was asked. No task was sent, and nothing was changed.
    Refused,
    /// The run, or something beside it, went wrong.
    Failed,
    /// The edits do not fit the checkout, which is as it was.
    Conflict,
}

fn error(kind: Fault, message: impl Display, result: Option<Report>) -> Error {
    let code = if let Fault::Refused = kind { INVALID_PARAMS } else { INTERNAL_ERROR };
    Error::new(code, message.to_string()).data(json!({"subagent": ErrorData { kind, result }}))
}

pub(crate) fn refused(why: impl Display) -> Error {
    error(Fault::Refused, why, None)
}

pub(crate) fn failed(why: impl Display) -> Error {
    error(Fault::Failed, why, None)
}

pub(crate) fn parse<T: DeserializeOwned>(params: Value) -> Result<T, Error> {
    serde_json::from_value(params)
        .map_err(|why| refused(format_args!("the parameters are not valid: {why}")))
}

pub(crate) fn of_host(why: impl Into<HostError>) -> Error {
    let why = why.into();
    let kind = match &why {
        HostError::Checkout(cause) => match cause.kind() {
            ErrorKind::Conflict => Fault::Conflict,
            ErrorKind::HalfApplied | ErrorKind::Other | ErrorKind::Cancelled => Fault::Failed,
            _ => Fault::Refused,
        },
        _ => Fault::Refused,
    };
    error(kind, why, None)
}

/// The diagnostic of a result, with its cause and the next step.
pub(crate) fn explanation(result: &StoredResult) -> Option<String> {
    let (mut text, failure) = (result.diagnostic.clone()?, result.failure.as_ref()?);
    text.extend(failure.cause.iter().map(|cause| format!("\ncause: {cause}")));
    text.extend(failure.remedy.iter().map(|remedy| format!("\nnext: {remedy}")));
    Some(text)
}

/// The error for an `ending` for which ACP has no stop reason. A run that has completed is no normal
/// end either if its processes may be left, or if its edits were to be applied and are not.
pub(crate) fn of_ending(ending: &Ending) -> Option<Error> {
    let (result, edits) = (&ending.result, ending.edits.as_ref());
    let others = ending.attempts.iter().flat_map(|attempt| &attempt.errors);
    let mut problems: Vec<_> = ending.errors.iter().chain(others).cloned().collect();
    problems.dedup();
    match edits.and_then(|edits| edits.hold) {
        Some(Hold::OtherBranch) => {
            problems.push("the edits were not applied: the checkout is on another branch".into())
        }
        Some(Hold::Stash) => {
            problems.push("the edits were not applied: the agent left a stash or a branch".into())
        }
        _ => {}
    }
    if result.stop_reason == StopReason::Error {
        problems.insert(0, explanation(result).unwrap_or_default());
    }
    if problems.is_empty() || result.stop_reason == StopReason::Aborted {
        return None;
    }
    let kind =
        if result.failure.as_ref().is_some_and(|failure| failure.category == category::REFUSED) {
            Fault::Refused
        } else if edits.is_some_and(|edits| edits.failure == Some(ApplyFailure::Conflict)) {
            Fault::Conflict
        } else {
            Fault::Failed
        };
    Some(error(kind, problems.join("\n"), Some(Report::new(ending))))
}
