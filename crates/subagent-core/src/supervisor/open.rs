//! Getting an agent ready, or rolling its start back.

use std::time::Duration;

use tokio::time::sleep;

use super::{close, panicked};
use crate::session::{Ready, Session};
use crate::unwind::unless_it_panics;
use crate::{
    CancellationToken, Diagnostic, FailureClass, Request, RequestError, StartError, category,
};

const NOT_KEPT_OUT: &str = "no sandbox keeps this agent from the folder through which it could answer \
    its own requests for approval";

/// How the wait for the agent ended.
enum Opening {
    Ready(Box<Ready>),
    Failed(Diagnostic),
    Panicked,
    Late,
    Cancelled,
}

pub(super) async fn open(
    session: &mut dyn Session,
    request: &Request,
) -> Result<Ready, StartError> {
    let limit = request.startup_timeout().min(request.timeout.unwrap_or(Duration::MAX));
    let failure = match wait_until_ready(session, &request.cancel, limit).await {
        Opening::Ready(ready) if request.must_be_kept_out && !ready.is_kept_out => {
            Some(Diagnostic::refused(RequestError::Invalid(NOT_KEPT_OUT)))
        }
        Opening::Ready(ready) => return Ok(*ready),
        Opening::Failed(failure) => Some(failure),
        Opening::Panicked => Some(panicked(session)),
        Opening::Late => {
            let late = session.diagnostic(category::TIMEOUT).with_class(FailureClass::Transient);
            Some(late.with_cause(format!("not ready within {limit:?}")))
        }
        Opening::Cancelled => None,
    };
    if let Some(failure) = &failure {
        failure.log();
    }
    let rollback = close(session, &CancellationToken::new()).await.err();
    Err(match (failure, rollback) {
        (Some(failure), None) => {
            failure.refusal().cloned().map_or(failure.into(), StartError::Refused)
        }
        (Some(failure), rollback) => failure.with_rollback(rollback).into(),
        (None, Some(rollback)) => rollback.into(),
        (None, None) => StartError::Cancelled,
    })
}

async fn wait_until_ready(
    session: &mut dyn Session,
    cancel: &CancellationToken,
    limit: Duration,
) -> Opening {
    let opening = tokio::select! {
        biased;
        () = cancel.cancelled() => Opening::Cancelled,
        opened = unless_it_panics(session.open()) => match opened {
            Some(Ok(ready)) => Opening::Ready(Box::new(ready)),
            Some(Err(failure)) => Opening::Failed(failure),
            None => Opening::Panicked,
        },
        () = sleep(limit) => Opening::Late,
    };
    // A cancel within the very poll that ends the wait still wins.
    if cancel.is_cancelled() { Opening::Cancelled } else { opening }
}
