//! What a harness does around a provider: wrapping, retrying, storing, faking and queueing.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, UNIX_EPOCH};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use super::*;
use crate::jobs::{JobLimits, Jobs};
use crate::{
    Event, FailureClass, FakeProvider, PlanStep, Remedy, RunResult, StartError, Status, StopReason,
    StoredResult, Usage,
};

fn read_back<T: DeserializeOwned>(value: &impl Serialize) -> T {
    serde_json::from_reader(&serde_json::to_vec(value).unwrap()[..]).unwrap()
}

#[test]
fn a_result_is_read_back_and_has_its_cause_only_on_request() {
    let diagnostic = failure("turn")
        .with_class(FailureClass::Limit)
        .with_retry_at(Some(UNIX_EPOCH + Duration::from_secs(7)))
        .with_cause("hunter2")
        .with_remedy(Some(Remedy::LogIn));
    let result = RunResult::from(diagnostic).with_postscript("half").with_usage(Usage::new(3, 4));

    let stored: StoredResult = read_back(&result);
    assert_eq!((stored.to_string(), stored.usage), (result.to_string(), result.usage()));
    let facts = stored.failure.unwrap();
    assert_eq!((facts.class, facts.retry_at, facts.cause), (FailureClass::Limit, Some(7), None));

    let stored: StoredResult = read_back(&StoredResult::for_operator(&result));
    assert!(!stored.to_string().contains("hunter2"));
    let facts = stored.failure.unwrap();
    assert_eq!((facts.cause.as_deref(), facts.remedy), (Some("hunter2"), Some(Remedy::LogIn)));
}

#[test]
fn events_are_read_back_and_a_label_is_bounded() {
    let events = vec![
        Event::permission("a provider's own label", false),
        Event::command_finished("1".to_owned(), Status::Failed, Some(2)),
        Event::plan(vec![PlanStep::new("step".to_owned(), Status::Running)]),
        Event::TurnEnded { stop_reason: StopReason::MaxTokens },
    ];
    assert_eq!(read_back::<Vec<Event>>(&events), events);
    let long = serde_json::to_value(Event::permission("x".repeat(129).leak(), true)).unwrap();
    assert!(serde_json::from_value::<Event>(long).unwrap_err().to_string().contains("128 bytes"));
}

#[tokio::test]
async fn a_request_is_sent_twice_through_a_shared_fake() {
    async fn answer(provider: impl Provider, request: Request) -> String {
        provider.run(request).await.unwrap().to_string()
    }
    let provider: Arc<dyn Provider> = Arc::new(FakeProvider::new(async |request: Request| {
        RunResult::completed(request.model().unwrap())
    }));
    let request = request("task").with_model("small");
    assert_eq!(answer(Arc::clone(&provider), request.clone()).await, "small");
    assert_eq!(answer(provider, request).await, "small");
}

#[tokio::test]
async fn a_session_that_holds_its_request_does_not_keep_the_events_open() {
    let mut request = request("task");
    let mut events = request.subscribe();
    let provider = FakeProvider::always(RunResult::completed("done"));
    let run = provider.start(request).await.unwrap();
    assert_eq!(events.next().await, None);
    assert_eq!(run.result().await.text(), "done");
}

/// Tries a failed turn again, for ever.
#[derive(Debug)]
struct Retrying(Fake);
struct RetryingSession(Box<dyn Session>);

impl Provider for Retrying {
    fn name(&self) -> &str {
        "retrying"
    }

    fn capabilities(&self) -> Capabilities {
        self.0.capabilities()
    }

    fn session(&self, request: &Request) -> Result<Box<dyn Session>, RequestError> {
        Ok(Box::new(RetryingSession(self.0.session(request)?)))
    }
}

#[async_trait]
impl Session for RetryingSession {
    async fn open(&mut self) -> Result<Ready, Diagnostic> {
        self.0.open().await
    }

    async fn turn(&mut self, turn: Turn) -> Ending {
        loop {
            match self.0.turn(turn.clone()).await {
                Ending::Failed(_) => {}
                ending => return ending,
            }
        }
    }

    async fn close(&mut self, hurry: &CancellationToken) -> Result<(), Diagnostic> {
        self.0.close(hurry).await
    }

    fn diagnostic(&self, category: &'static str) -> Diagnostic {
        self.0.diagnostic(category)
    }
}

#[tokio::test(start_paused = true)]
async fn a_wrapper_has_one_deadline_one_budget_and_the_partial_answer() {
    let provider = Retrying(Fake::new(async |turn: Turn| {
        turn.reporter.answer("so far".to_owned());
        turn.reporter.usage(Usage::new(9, 1));
        sleep(Duration::from_secs(2)).await;
        Ending::Failed(failure("turn"))
    }));
    for (request, ending, seconds) in [
        (request("task").with_timeout(Duration::from_secs(5)), category::TIMEOUT, 5),
        (request("task").with_token_budget(25), category::TOKEN_BUDGET, 4),
    ] {
        let began = Instant::now();
        let result = provider.run(request).await.unwrap();
        assert_eq!(result.diagnostic().unwrap().category(), ending);
        assert_eq!((&*result.text(), result.usage().unwrap().total()), ("so far", 30));
        assert_eq!(began.elapsed().as_secs(), seconds);
    }
}

#[tokio::test]
async fn a_panic_at_any_step_is_a_failure_and_the_agent_is_closed() {
    let fake = Fake { open: Step::Panics, ..Fake::echo() };
    let Err(StartError::Failed(failure)) = fake.start(request("task")).await else { panic!() };
    assert_eq!(failure.operator_cause(), Some("the provider panicked"));
    assert_eq!((fake.calls(), fake.live_sessions()), (vec!["open", "close"], 0));

    let fake = Fake::new(async |turn: Turn| {
        turn.reporter.answer("so far".to_owned());
        panic!("on purpose")
    });
    let run = fake.start(request("task").with_follow_ups()).await.unwrap();
    let result = run.result().await;
    assert_eq!((result.stop_reason(), &*result.text()), (StopReason::Error, "so far"));
    assert_eq!((run.dispose().await, fake.calls()), (Ok(()), vec!["open", "close"]));

    let fake = Fake { close: Step::Panics, ..Fake::echo() };
    let run = fake.start(request("task")).await.unwrap();
    assert!(run.result().await.is_completed() && run.dispose().await.is_err());
}

#[tokio::test]
async fn a_slow_waiter_gets_its_own_turns_result_after_a_follow_up() {
    let run = Fake::echo().start(request("first").with_follow_ups()).await.unwrap();
    let slow_waiter = run.result();
    run.result().await;
    run.follow_up("second").await.unwrap();
    assert_eq!(run.result().await.text(), "second");
    assert_eq!(slow_waiter.await.text(), "first");
}

#[tokio::test]
async fn a_job_whose_work_sets_a_token_is_ended_by_either() {
    for by_the_job in [true, false] {
        let (jobs, mine) = (Jobs::default(), CancellationToken::new());
        let (token, (started, has_started)) = (mine.clone(), oneshot::channel());
        let work = async move |request: Request, worker: crate::jobs::Worker| {
            let run = Fake::stuck().start(request.with_cancel(token)).await.unwrap();
            started.send(()).unwrap();
            worker.finish(run.result().await);
        };
        let job = jobs.spawn(request("task"), work).unwrap();
        has_started.await.unwrap();
        if by_the_job {
            job.cancel().await;
            assert!(!mine.is_cancelled());
        } else {
            mine.cancel();
        }
        assert_eq!(job.result().await.stop_reason(), StopReason::Aborted);
    }
}

/// Takes a request when it is first asked, and no more after that.
#[derive(Debug, Default)]
struct Fickle(AtomicUsize);

impl Provider for Fickle {
    fn name(&self) -> &str {
        "fickle"
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::default()
    }

    fn session(&self, request: &Request) -> Result<Box<dyn Session>, RequestError> {
        match self.0.fetch_add(1, Ordering::Relaxed) {
            0 => Fake::echo().session(request),
            _ => Err(RequestError::Invalid("the image is gone")),
        }
    }
}

#[tokio::test]
async fn a_request_that_is_refused_after_it_was_queued_tells_the_refusal() {
    let jobs = Jobs::new(JobLimits::default());
    let result = jobs.start(Arc::new(Fickle::default()), request("task")).unwrap().result().await;
    assert_eq!(result.diagnostic().unwrap().category(), category::REFUSED);
    assert!(result.to_string().ends_with("Refused: the image is gone."), "{result}");
}
