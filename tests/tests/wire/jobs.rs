//! A host's jobs in the library, on providers that are only functions.

use std::fs;
use std::future::pending;
use std::num::NonZeroU8;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::StreamExt;
use subagent_core::jobs::JobLimits;
use subagent_core::{
    Diagnostic, FailureClass, FakeProvider, NoticeKind, Request, RunResult, StopReason, Usage,
    Workspace,
};
use subagent_host::{
    Delegation, Delegator, Host, HostError, JobEvent, Order, Profile, Progress, Records, Retention,
    RunState, Setup,
};
use subagent_tests::promptly;
use subagent_tests::repo::sh;
use subagent_worktree::Store;
use tempfile::TempDir;

use crate::support::assert_holds;

/// A checkout, and a store beside it.
struct Place(TempDir);

impl Place {
    fn new() -> Self {
        let place = Self(TempDir::new().unwrap());
        sh(place.0.path(), "git init -q checkout");
        place
    }

    fn workspace(&self) -> Workspace {
        Workspace::open(self.0.path().join("checkout")).unwrap()
    }

    fn store(&self) -> Store {
        Store::at(self.0.path().join("store")).unwrap()
    }

    fn host(&self) -> Host {
        Host::default().with_records(Records::new(self.store(), Retention::default()))
    }

    fn order(&self, provider: &FakeProvider) -> Order {
        Delegator::new(Arc::new(provider.clone())).order("Go.", self.workspace())
    }

    fn read(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.workspace().path().join(name)).ok()
    }
}

fn never_answering() -> FakeProvider {
    FakeProvider::new(|_| pending())
}

/// Writes 1 into `answer` for its first task, 2 for its second, and so on.
fn counting() -> FakeProvider {
    let tasks = AtomicUsize::new(1);
    FakeProvider::new(move |request: Request| {
        let count = tasks.fetch_add(1, Ordering::Relaxed).to_string();
        fs::write(request.workspace().path().join("answer"), &count).unwrap();
        async { RunResult::completed(count).with_usage(Usage::new(1, 0)) }
    })
}

#[tokio::test]
async fn a_job_is_applied_and_undone_with_a_record_or_without() {
    for record in [true, false] {
        let place = Place::new();
        let mut order = place.order(&counting());
        order.worktree = true;
        order.record = record;
        let job = place.host().start(order).await.unwrap();
        assert_eq!(job.number(), record.then_some(1));

        job.apply().await.unwrap();
        assert_eq!(place.read("answer").as_deref(), Some("1"));
        assert!(job.ending().await.unwrap().edits.unwrap().changes.applied);
        let events: Vec<_> = job.events().collect().await;
        let of_the_job = events.iter().filter(|event| !matches!(event, JobEvent::Agent { .. }));
        assert_eq!(Vec::from_iter(of_the_job), [&JobEvent::Ready, &JobEvent::Answered]);
        job.undo().await.unwrap();
        assert_eq!(place.read("answer"), None);
        assert_eq!(place.host().list(None).count(), usize::from(record));
    }
}

#[tokio::test]
async fn attempts_have_one_handle_that_means_the_winner_in_any_host() {
    let place = Place::new();
    let mut order = place.order(&counting());
    order.worktree = true;
    order.options.attempts = NonZeroU8::new(3);
    order.options.repairs = Some(0);
    order.options.dangerously_check_without_sandbox = Some(true);
    order.options.check = Some("grep -q 2 answer".to_owned());
    let started = place.host().start(order).await.unwrap();
    let ending = promptly(started.ending()).await.unwrap();
    assert_eq!((ending.result.text(), ending.attempts.len()), ("2".into(), 3));

    let reopened = place.host().job(started.number().unwrap()).unwrap();
    let again = reopened.ending().await.unwrap();
    assert_eq!((again.run, &again.result), (ending.run, &ending.result));
    assert_eq!(reopened.state(), RunState::Ended(StopReason::Completed));
    reopened.apply().await.unwrap();
    assert_eq!(place.read("answer").as_deref(), Some("2"));

    Records::new(place.store(), Retention::default()).remove(ending.run.unwrap()).await.unwrap();
    let without_its_winner = async { place.host().job(1)?.apply().await };
    assert!(matches!(without_its_winner.await, Err(HostError::Record(_))));
}

#[tokio::test]
async fn a_queued_job_is_stopped_at_once_also_from_another_host() {
    let (place, mut limits) = (Place::new(), JobLimits::default());
    limits.running = 1;
    limits.queued = 1;
    let host = place.host().with_job_limits(limits);
    let start = async || host.start(place.order(&never_answering())).await;
    let (running, queued) = (start().await.unwrap(), start().await.unwrap());
    assert_eq!((running.state(), queued.state()), (RunState::Running, RunState::Queued));
    assert!(matches!(start().await, Err(HostError::Full(_))));
    assert_eq!(host.list(None).count(), 2, "a refusal leaves no record");

    let elsewhere = place.host().job(2).unwrap();
    assert_holds(&elsewhere.steer("Left.").await.unwrap_err().to_string(), "queued or suspended");
    promptly(elsewhere.stop()).await.unwrap();
    assert_eq!(queued.ending().await.unwrap().result.stop_reason, StopReason::Aborted);
    assert_eq!(running.state(), RunState::Running);
    promptly(host.shutdown()).await;
    assert_eq!(running.state(), RunState::Ended(StopReason::Aborted));
}

#[tokio::test]
async fn dropping_a_host_and_its_jobs_ends_them() {
    let place = Place::new();
    let job = place.host().start(place.order(&never_answering())).await.unwrap();
    assert!(job.events().any(async |event| event == JobEvent::Ready).await);
    let watched = place.host().job(1).unwrap();
    drop(job);
    let ending = promptly(watched.ending()).await.unwrap();
    assert_eq!(ending.result.failure.unwrap().category, "lost");
}

#[tokio::test]
async fn a_fallback_takes_over_only_for_the_right_class_and_says_why_it_does_not() {
    let place = Place::new();
    let failing = |class| RunResult::from(Diagnostic::new("It", "turn", "no").with_class(class));
    let (limit, spare) = (failing(FailureClass::Limit), RunResult::completed("Spare."));
    for (first, second, falls_back, warning) in [
        (failing(FailureClass::Task), spare.clone(), false, ""),
        (failing(FailureClass::Config), spare.clone(), false, ""),
        (limit.clone().with_usage(Usage::new(1, 1)), spare.clone(), false, "may have changed"),
        (failing(FailureClass::Auth), spare.clone(), true, ""),
        (failing(FailureClass::Transient), spare.clone(), true, ""),
        (limit.clone(), limit.clone(), true, ""),
    ] {
        let stop_reason = if falls_back { second.stop_reason() } else { StopReason::Error };
        let [first, second] = [first, second].map(|it| Arc::new(FakeProvider::always(it)));
        let (tell, told) = std::sync::mpsc::channel();
        let delegation = Delegation::new(first, Request::new("Go.", place.workspace()));
        let delegation = delegation.with_fallback(second, |it| it).on_progress(move |progress| {
            if let Progress::Warning(warning) = progress {
                tell.send(warning.to_owned()).unwrap();
            }
        });
        let result = delegation.run().await.unwrap().result;
        let has_fallen_back = result.notice_kinds() == [NoticeKind::FellBack];
        assert_eq!((result.stop_reason(), has_fallen_back), (stop_reason, falls_back));
        let told: String = told.iter().collect();
        assert!(told.contains(warning) && told.is_empty() == warning.is_empty(), "{told}");
    }
}

#[tokio::test]
async fn a_delegator_drops_nothing_in_silence() {
    let place = Place::new();
    let profile = "[[provider]]\nkind = 'codex'\ncheck = 'false'\ntimeout = '7s'";
    let agent = Profile::parse(profile, None).unwrap().agent(None).unwrap().clone();
    let plain = Delegator::of(agent).unwrap();
    let request = plain.setup().request("Go.", place.workspace());
    assert_eq!(request.timeout().unwrap().as_secs(), 7);
    let refusal = plain.delegation(request.clone(), None).run().await.unwrap_err();
    assert_holds(&refusal.to_string(), "need a copy");
    assert_eq!(
        plain.clone().in_copy(place.store()).setup().options.check.as_deref(),
        Some("false")
    );

    let mut setup = Setup::default();
    setup.overrides.permission_mode = Some("read-only".to_owned());
    let narrowed = plain.with_setup(setup.clone()).unwrap();
    assert_eq!(narrowed.provider().sandbox(), Some(subagent_core::Sandbox::ReadOnly));
    let built = Delegator::new(Arc::new(counting())).with_setup(setup).unwrap();
    let refusal = built.delegation(request, None).run().await.unwrap_err();
    assert_holds(&refusal.to_string(), "takes no mode");
}
