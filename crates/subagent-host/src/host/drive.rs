//! The task that carries one job from its place in the queue to its end.

use std::future::pending;
use std::sync::Arc;

use futures_util::future::join_all;
use subagent_core::{Diagnostic, Event, RunResult, StoredResult, category};

use super::queue::Ticket;
use crate::choice::choose;
use crate::course::{Course, Race, Watch};
use crate::ending::Ending;
use crate::job::{End, JobEvent, Live};
use crate::outcome::{Edits, Fate, Outcome, Progress};
use crate::records::{POLL_INTERVAL, Recording};

/// Waits for the job's turn, and runs its attempts side by side. Their records are whole on return.
pub(super) async fn drive(
    live: &Arc<Live>,
    mut ticket: Ticket,
    courses: Vec<Course>,
    mut watches: Vec<Watch>,
) -> (Vec<Outcome>, Option<usize>) {
    let recordings = watches.iter().filter_map(|watch| watch.recording.clone()).collect();
    let may_start = tokio::select! {
        biased;
        () = live.cancel.cancelled() => false,
        () = ticket.turn() => true,
        () = stop_is_asked(recordings) => false,
    };
    if !may_start {
        return (courses.iter().map(|_| Outcome::of(RunResult::aborted())).collect(), None);
    }
    live.state.send_modify(|state| state.is_queued = false);

    let race = Race::new(courses.len(), &live.cancel);
    let has_rivals = courses.len() > 1;
    let mut running = Vec::new();
    for (index, (mut course, watch)) in courses.into_iter().zip(&mut watches).enumerate() {
        course.terms.entrant = has_rivals.then(|| race.entrant(index));
        report_to(live, index, has_rivals, watch);
        watch.event(Event::run_started(live.runs[index], course.first.provider.name().to_owned()));
        running.push(course.run(watch, race.stop(index)));
    }
    let outcomes = join_all(running).await.into_iter();
    let outcomes: Vec<_> =
        outcomes.map(|outcome| outcome.unwrap_or_else(|why| Outcome::of(why.into()))).collect();
    outcomes.iter().for_each(log_edits);
    (outcomes, race.winner())
}

/// Resolves when another process has asked any attempt to end.
async fn stop_is_asked(recordings: Vec<Arc<Recording>>) {
    if recordings.is_empty() {
        return pending().await;
    }
    while !recordings.iter().any(|recording| recording.is_asked_to_stop()) {
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// Has the attempt at `index` tell the job's handles of its steps and events.
fn report_to(live: &Arc<Live>, index: usize, has_rivals: bool, watch: &mut Watch) {
    let (observed, heard) = (Arc::clone(live), Arc::clone(live));
    // With several attempts, the job has no answer until one is chosen. With a check, it has none
    // until the collected edits prove to be the ones that passed.
    let answers_early = !has_rivals && !live.attempts[index].first.setup.options.has_a_check();
    watch.force_kill = live.force_kill.clone();
    watch.observer = Box::new(move |progress| {
        observed.state.send_modify(|state| {
            let has_begun = matches!(progress, Progress::Starting | Progress::Answered(_));
            if has_begun && !state.begun.contains(&index) {
                state.begun.push(index);
            }
            match progress {
                Progress::Warning(warning) => state.warn(warning),
                Progress::Ready(_) => state.push(JobEvent::Ready),
                Progress::Answered(result) if answers_early => {
                    state.answer(StoredResult::for_operator(result));
                }
                Progress::Answered(result) if !result.is_completed() => state.failed.push(index),
                Progress::Answered(_) | Progress::Starting => {}
            }
        });
    });
    let attempt = has_rivals.then_some(index + 1);
    watch.listener = Some(Box::new(move |event| {
        heard.state.send_modify(|state| state.push(JobEvent::Agent { attempt, event }));
    }));
}

/// The end of a job whose attempts came to `outcomes`.
pub(super) fn conclude(live: &Live, outcomes: &[Outcome], winner: Option<usize>) -> End {
    let numbered = outcomes.iter().zip(&live.runs);
    let endings: Vec<_> =
        numbered.map(|(outcome, &run)| Ending { run, ..outcome.into() }).collect();
    let chosen = choose(&endings, winner);
    let kept_copy = outcomes[chosen].kept_copy.clone();
    End { ending: Ending::of_attempts(endings, chosen), chosen, kept_copy }
}

/// Ends a job whose task is dropped or panics, so that nobody waits for it for ever.
pub(super) struct LostIfDropped(pub(super) Arc<Live>);

impl Drop for LostIfDropped {
    fn drop(&mut self) {
        let lost = Diagnostic::new("The job", "job", category::UNKNOWN)
            .with_cause("its task panicked, or the runtime that drove it was shut down");
        let end = conclude(&self.0, &[Outcome::of(lost.into())], None);
        self.0.state.send_modify(|state| state.end(end));
    }
}

/// Logs what became of the edits. A server has no other way to tell the operator.
fn log_edits(outcome: &Outcome) {
    let Edits { changes, fate, .. } = match &outcome.edits {
        Some(Ok(edits)) => edits,
        Some(Err(error)) => return tracing::warn!(%error, "the edits could not be collected"),
        None => return,
    };
    if let [first, ..] = changes.skipped() {
        tracing::warn!(?first, count = changes.skipped().len(), "no patch can hold these files");
    }
    if let Some(folder) = changes.leftovers() {
        tracing::warn!(?folder, "the agent left work that is no edit");
    }
    let patch = changes.patch().map(tracing::field::debug);
    match fate {
        Fate::Unchanged if outcome.read_only => {
            tracing::warn!("the sandbox was read-only; give the provider a mode that can write");
        }
        Fate::Unchanged | Fate::Applied => {}
        Fate::Kept => tracing::info!(patch, "the edits were proposed"),
        Fate::Failed(error) => tracing::warn!(patch, %error, "the edits were not applied"),
        Fate::Held(reason) => {
            tracing::warn!(patch, ?reason, "the edits were saved but not applied")
        }
    }
}
