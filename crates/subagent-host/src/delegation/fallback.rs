//! Giving a task to a second provider when the first is out of reach.

use std::sync::Arc;
use std::time::Duration;

use subagent_core::lifecycle::Hooks;
use subagent_core::{
    Capability, Event, Events, FailureClass, Notice, NoticeKind, Provider, Request, RunResult,
    Sandbox,
};
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, timeout};

use super::steps::carry_out;
use super::watch::Watch;
use super::{DelegationError, Isolation, Outcome, Progress};

/// The provider that takes over, and how its request differs.
pub(super) struct Fallback {
    pub(super) provider: Arc<dyn Provider>,
    pub(super) shape: Box<dyn FnOnce(Request) -> Request + Send>,
}

/// What a [`Watch`] adds to results, or holds back, for the sake of a fallback.
#[derive(Default)]
pub(super) struct Handover {
    /// Who is at work.
    provider: String,
    /// The request for the second provider. It keeps the events open, so it goes as soon as it can.
    second: Option<Request>,
    /// The first provider's failure, once the second is at work.
    first: Option<RunResult>,
}

impl Handover {
    /// The result to pass on, unless the second provider may still replace it.
    pub(super) fn release(&mut self, result: &RunResult) -> Option<RunResult> {
        let class = result.diagnostic().map(|failure| failure.class());
        let is_out_of_reach = matches!(
            class,
            Some(FailureClass::Auth | FailureClass::Limit | FailureClass::Transient)
        );
        self.second.take_if(|_| !is_out_of_reach);
        self.second.is_none().then(|| self.complete(result.clone()))
    }

    fn complete(&self, result: RunResult) -> RunResult {
        let mut result = result.with_provider(&self.provider);
        let Some(first) = &self.first else { return result };
        if let Some(mut usage) = first.usage() {
            usage += result.usage().unwrap_or_default();
            result = result.with_usage(usage);
        }
        let cause = first
            .diagnostic()
            .map(|why| format!("{why}: {}", why.operator_cause().unwrap_or_default()));
        let detail = format!("{} took over, since {}", self.provider, cause.unwrap_or_default());
        result.with_notice(Notice::new(NoticeKind::FellBack, detail))
    }
}

/// Carries a delegation out with `first` and, if that is out of reach and it is safe, once more with `fallback`.
pub(super) async fn carry_out_or_fall_back(
    first: &dyn Provider,
    fallback: Option<Fallback>,
    request: Request,
    isolation: Option<Isolation>,
    watch: &mut Watch,
) -> Result<Outcome, DelegationError> {
    let Some(Fallback { provider, shape }) = fallback else {
        return carry_out(first, request, isolation, watch).await;
    };
    let (began, limit, mut request) =
        (Instant::now(), request.timeout(), request.with_shared_budget());
    // A conversation cannot change hands.
    let second = Some(shape(request.clone().with_default_model()))
        .filter(|second| second.resumes().is_none() && provider.check(second).is_ok());
    watch.handover = Some(Handover { provider: first.name().to_owned(), second, first: None });
    let is_harmless = first.sandbox() == Some(Sandbox::ReadOnly)
        || request.needs(Capability::ReadOnly)
        || watch.review.is_some();
    let is_transparent = [Capability::Events, Capability::Usage]
        .iter()
        .all(|&needed| first.capabilities().contains(needed));
    let events =
        (is_transparent && !is_harmless && isolation.is_none()).then(|| request.subscribe());

    let mut outcome = carry_out(first, request, isolation.clone(), watch).await?;
    if let Some(second) = watch.handover.as_mut().and_then(|handover| handover.second.take()) {
        let left = limit.map(|limit| limit.saturating_sub(began.elapsed()));
        let is_safe = is_harmless
            || isolation.is_some()
            || !watch.was_ready
            || did_nothing(&outcome.result, events).await;
        if is_safe && outcome.teardown.is_ok() && left != Some(Duration::ZERO) {
            let second = match left {
                Some(left) => second.with_timeout(left),
                None => second,
            };
            hand_over(outcome, &*provider, isolation.as_ref(), watch).await;
            outcome = carry_out(&*provider, second, isolation, watch).await?;
        } else {
            watch.on_result(&outcome.result);
        }
    }
    if let Some(handover) = &watch.handover {
        outcome.result = handover.complete(outcome.result);
    }
    Ok(outcome)
}

/// Whether the model never got as far as a response or the call of a tool.
async fn did_nothing(result: &RunResult, events: Option<Events>) -> bool {
    let Some(mut events) = events else { return false };
    // The run is over, so every event is in the queue already.
    while let Ok(Some(event)) = unconstrained(timeout(Duration::ZERO, events.next())).await {
        if !matches!(event, Event::Retry { .. } | Event::Warning { .. }) {
            return false;
        }
    }
    result.usage().is_none() && !result.notice_kinds().contains(&NoticeKind::AgentRefused)
}

/// Closes the first provider's part. Its edits stay in the store, and the second gets a new copy.
async fn hand_over(
    first: Outcome,
    second: &dyn Provider,
    isolation: Option<&Isolation>,
    watch: &mut Watch,
) {
    let mut warning = None;
    if let (Some(Ok(edits)), Some(isolation)) = (&first.edits, isolation) {
        if !edits.changes.files().is_empty() || edits.changes.leftovers().is_some() {
            warning = Some(format!(
                "the unfinished edits of the first provider are kept as {}",
                edits.changes.id()
            ));
        }
        if let Some(copy) = watch.kept_copy.take() {
            _ = isolation.store.remove_copy(&copy).await;
        }
    }
    if let Some(warning) = &warning {
        tracing::warn!("{warning}");
        (watch.observer)(Progress::Warning(warning));
    }
    let provider = second.name().to_owned();
    if let Some(recording) = &watch.recording {
        recording.update(|summary| {
            (summary.provider, summary.conversation) = (provider.clone(), None);
            summary.warnings.extend(warning);
        });
    }
    watch.handover = Some(Handover { provider, second: None, first: Some(first.result) });
}
