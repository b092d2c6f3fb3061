//! Giving a task to a second provider when the first is out of reach.

use std::time::Duration;

use subagent_core::{Capability, FailureClass, Notice, NoticeKind, RunResult, Sandbox};
use subagent_worktree::IgnoredFate;
use tokio::time::Instant;

use super::conversation::{Relay, Trace};
use super::steps::{Leg, Terms, carry_out};
use super::watch::Watch;
use crate::ending::total_usage;
use crate::outcome::{DelegationError, Outcome};

/// The provider that may take over.
pub(crate) struct Fallback {
    pub(crate) name: String,
    /// What it would be asked, or why it is passed over.
    pub(crate) leg: Result<Leg, String>,
}

/// How far it can be known that a provider has left the workspace as it was.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reach {
    /// It cannot write there.
    Harmless,
    /// It can, and its events and its usage show whether it got that far.
    Observable,
    /// It can, and does not say.
    Unknown,
}

/// Carries an attempt out with `first` and, if that is out of reach and it is safe, with `fallback`.
pub(super) async fn in_turn(
    mut first: Leg,
    fallback: Option<Fallback>,
    terms: &Terms,
    watch: &mut Watch,
) -> Result<Outcome, DelegationError> {
    let mut trace = Trace::default();
    let Some(Fallback { name, leg }) = fallback else {
        let release = &mut |result: &RunResult| Some(result.clone());
        let relay = Relay { watch, events: None, release, trace: &mut trace };
        return carry_out(first, terms, relay).await;
    };
    let first_name = first.provider.name().to_owned();
    let deadline = first.request.timeout().and_then(|limit| Instant::now().checked_add(limit));
    let reach = Reach::of(&first, terms);
    let was_to_write = is_sure_to_write(&first, terms);
    let events = (reach == Reach::Observable).then(|| first.request.subscribe_in_detail());

    // While the fallback's request exists, the caller's stream of events cannot end. So it is
    // dropped as soon as it is known not to be needed.
    let mut waiting = Some(leg);
    let release = &mut |result: &RunResult| {
        waiting.take_if(|_| !is_out_of_reach(result));
        waiting.is_none().then(|| result.clone().with_provider(&first_name))
    };
    let relay = Relay { watch, events, release, trace: &mut trace };
    let mut outcome = carry_out(first, terms, relay).await?;
    outcome.result = outcome.result.with_provider(&first_name);
    let Some(second) = waiting else { return Ok(outcome) };

    let time_left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
    let second = match (second, obstacle(&outcome, reach, &trace, time_left)) {
        (Err(reason), _) => Err(reason),
        (Ok(_), Some(reason)) => Err(reason.to_owned()),
        (Ok(second), None) => get_ready(second, trace.steering, time_left, terms),
    };
    let reason = match second {
        Ok(second) => match take_over(second, &outcome, was_to_write, terms, watch).await {
            Ok(outcome) => return Ok(outcome),
            Err(refusal) => {
                watch.update(|summary| summary.provider = first_name);
                refusal.to_string()
            }
        },
        Err(reason) => reason,
    };
    watch.warn(&format!("the fallback {name} was not used: {reason}"));
    watch.answer(&outcome.result);
    Ok(outcome)
}

impl Reach {
    fn of(Leg { provider, request, .. }: &Leg, terms: &Terms) -> Self {
        let offers = |capability| provider.capabilities().contains(capability);
        if terms.isolation.is_some()
            || terms.review.is_some()
            || request.needs(Capability::ReadOnly)
            || provider.sandbox() == Some(Sandbox::ReadOnly)
        {
            Self::Harmless
        } else if offers(Capability::Events) && offers(Capability::Usage) {
            Self::Observable
        } else {
            Self::Unknown
        }
    }
}

/// Whether the agent of `leg` gets a sandbox that lets it write.
fn is_sure_to_write(Leg { provider, request, .. }: &Leg, terms: &Terms) -> bool {
    terms.review.is_none()
        && !request.needs(Capability::ReadOnly)
        && provider.sandbox().is_some_and(|sandbox| sandbox != Sandbox::ReadOnly)
}

fn is_out_of_reach(result: &RunResult) -> bool {
    let class = result.diagnostic().map(|failure| failure.class());
    matches!(class, Some(FailureClass::Auth | FailureClass::Limit | FailureClass::Transient))
}

/// Why no provider may follow the one that has ended in `first`.
fn obstacle(
    first: &Outcome,
    reach: Reach,
    trace: &Trace,
    time_left: Option<Duration>,
) -> Option<&'static str> {
    let may_have_written = match reach {
        Reach::Harmless => false,
        Reach::Observable => {
            trace.has_acted
                || first.result.usage().is_some()
                || first.result.notice_kinds().contains(&NoticeKind::AgentRefused)
        }
        Reach::Unknown => trace.was_ready,
    };
    if may_have_written {
        Some("the first agent may have changed files already")
    } else if first.teardown.is_err() {
        Some("the first agent may still be running")
    } else if time_left == Some(Duration::ZERO) {
        Some("the time limit has passed")
    } else {
        None
    }
}

/// Gives `second` what the first agent was steered with and the time that is left, and checks it.
fn get_ready(
    mut second: Leg,
    steering: Vec<String>,
    time_left: Option<Duration>,
    terms: &Terms,
) -> Result<Leg, String> {
    if second.request.resumes().is_some() {
        return Err("a conversation cannot change hands".to_owned());
    }
    let task = [second.request.task(), &steering].concat();
    second.request = second.request.with_task(task);
    if let Some(time_left) = time_left {
        second.request = second.request.with_timeout(time_left);
    }
    second.check(terms).map_err(|refusal| refusal.to_string())?;
    Ok(second)
}

/// Closes the first provider's part, and carries the attempt out with `second`. The first's edits
/// stay in the store, and the second gets a new copy.
async fn take_over(
    second: Leg,
    first: &Outcome,
    was_to_write: bool,
    terms: &Terms,
    watch: &mut Watch,
) -> Result<Outcome, DelegationError> {
    if let (Some(Ok(edits)), Some(isolation)) = (&first.edits, &terms.isolation) {
        let changes = &edits.changes;
        let has_ignored_files = changes.ignored().any(|(_, fate)| fate != IgnoredFate::Cache);
        if !changes.files().is_empty() || changes.leftovers().is_some() || has_ignored_files {
            let id = changes.id();
            watch.warn(&format!("the unfinished edits of the first provider are kept as {id}"));
        }
        if let Some(copy) = &first.kept_copy
            && isolation.store.is_only_a_cache(copy).await
        {
            _ = isolation.store.remove_copy(copy).await;
        } else if let Some(folder) = changes.leftovers() {
            watch.warn(&format!("what else the first provider made is in {}", folder.display()));
        }
    }
    let name = second.provider.name().to_owned();
    watch.update(|summary| {
        summary.provider.clone_from(&name);
        summary.conversation = None;
        summary.model = second.request.model().map(str::to_owned);
    });

    let complete = |result| after(&first.result, was_to_write, result, &name);
    let release = &mut |result: &RunResult| Some(complete(result.clone()));
    let relay = Relay { watch, events: None, release, trace: &mut Trace::default() };
    let mut outcome = carry_out(second, terms, relay).await?;
    outcome.result = complete(outcome.result);
    Ok(outcome)
}

/// The result of the second provider, `name`, with the tokens and the failure of the first.
fn after(first: &RunResult, was_to_write: bool, mut result: RunResult, name: &str) -> RunResult {
    if let Some(usage) = total_usage([first.usage(), result.usage()]) {
        result = result.with_usage(usage);
    }
    if was_to_write && result.sandbox() == Some(Sandbox::ReadOnly) {
        let detail =
            format!("{name} has a read-only sandbox, though the first provider could write");
        result = result.with_notice(Notice::new(NoticeKind::SettingOverridden, detail));
    }
    let failure = first.diagnostic();
    let cause = failure.map(|why| format!("{why}: {}", why.operator_cause().unwrap_or_default()));
    let detail = format!("{name} took over, since {}", cause.unwrap_or_default());
    result.with_provider(name).with_notice(Notice::new(NoticeKind::FellBack, detail))
}
