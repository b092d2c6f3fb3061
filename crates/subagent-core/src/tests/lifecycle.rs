//! Starting, ending and disposing of one turn.

use std::time::Duration;

use tokio::task::yield_now;
use tokio::time::{Instant, sleep, timeout};

use super::*;
use crate::{Event, RunResult, StartError, StopReason, Usage};

const MINUTE: Duration = Duration::from_secs(60);

fn outcome(result: &RunResult) -> (StopReason, Option<&str>, String) {
    (result.stop_reason(), result.diagnostic().map(Diagnostic::category), result.text().into())
}

#[tokio::test]
async fn a_refused_request_starts_nothing() {
    let fake = Fake::echo();
    let too_long = "é".repeat(fake.task_limit() + 1);
    for (request, refusal) in [
        (request(" \n"), RequestError::BlankTask),
        (request(&too_long), RequestError::TaskTooLong { limit: fake.task_limit() }),
        (request("task").keep(), RequestError::Unsupported(Capability::Resume)),
        (request("task").with_model("m"), RequestError::Unsupported(Capability::Model)),
    ] {
        assert_eq!(fake.run(request).await, Err(refusal));
    }
    assert!(fake.calls().is_empty());
    assert!(fake.run(request(&too_long["é".len()..])).await.unwrap().is_completed());
}

#[tokio::test]
async fn a_failed_start_is_rolled_back_and_names_both_failures() {
    let fake = Fake { open: Step::Fails, close: Step::Fails, ..Fake::echo() };
    assert_eq!(
        fake.start(request("task")).await.unwrap_err().to_string(),
        "Fake failed (stage: open; category: unknown)\nFake failed (stage: close; category: unknown)"
    );
}

#[tokio::test(start_paused = true)]
async fn a_start_that_hangs_ends_after_a_minute_or_on_a_cancel() {
    let (fake, began) = (Fake { open: Step::Hangs, ..Fake::echo() }, Instant::now());
    let result = fake.run(request("task")).await.unwrap();
    assert_eq!(outcome(&result), (StopReason::Error, Some("timeout"), String::new()));
    assert_eq!(began.elapsed(), MINUTE);

    let cancel = CancellationToken::new();
    let starting = fake.start(request("task").with_cancel(cancel.clone()));
    let (started, ()) = tokio::join!(biased; starting, async { cancel.cancel() });
    assert!(matches!(started, Err(StartError::Cancelled)));
    assert_eq!(fake.calls(), ["open", "close", "open", "close"]);
}

#[tokio::test]
async fn disposing_cancels_once_and_leaves_the_callers_token_alone() {
    let (fake, cancel) = (Fake::stuck(), CancellationToken::new());
    let run = fake.start(request("task").with_cancel(cancel.clone())).await.unwrap();
    yield_now().await;
    assert_eq!(tokio::join!(run.dispose(), run.dispose()), (Ok(()), Ok(())));
    assert_eq!(run.dispose().await, Ok(()));
    assert_eq!(outcome(&run.result().await), (StopReason::Aborted, None, "so far".into()));
    assert_eq!(fake.calls(), ["open", "close"]);
    assert!(!cancel.is_cancelled());
}

#[tokio::test]
async fn a_cancel_wins_against_an_ending_in_the_same_poll() {
    let cancel = CancellationToken::new();
    let request = request("task").with_cancel(cancel.clone());
    let fake = Fake::new(move |turn| {
        let cancel = cancel.clone();
        async move {
            turn.reporter.answer("done".to_owned());
            cancel.cancel();
            Ending::Completed
        }
    });
    assert_eq!(fake.run(request).await.unwrap().stop_reason(), StopReason::Aborted);
}

#[tokio::test(start_paused = true)]
async fn the_teardown_never_costs_or_delays_the_answer() {
    let run = Fake { close: Step::Fails, ..Fake::echo() }.start(request("task")).await.unwrap();
    assert_eq!(run.result().await.text(), "task");
    assert_eq!(run.dispose().await, Err(failure("close")));

    let run = Fake { close: Step::Hangs, ..Fake::echo() }.start(request("task")).await.unwrap();
    assert!(run.result().await.is_completed());
    assert!(timeout(MINUTE, run.dispose()).await.is_err());
    assert_eq!(run.kill().await, Ok(()));
}

#[tokio::test]
async fn dropping_a_run_drops_its_session_at_once() {
    let fake = Fake::stuck();
    let run = fake.start(request("task")).await.unwrap();
    yield_now().await;
    assert_eq!(fake.live_sessions(), 1);
    drop(run);
    assert_eq!(fake.live_sessions(), 0);
}

#[tokio::test]
async fn a_blank_answer_and_a_panic_are_errors() {
    for fake in [Fake::new(|_| async { Ending::Completed }), Fake::new(|_| async { panic!() })] {
        let result = fake.run(request("task")).await.unwrap();
        assert_eq!(outcome(&result), (StopReason::Error, Some("unknown"), String::new()));
    }
}

#[tokio::test(start_paused = true)]
async fn progress_holds_off_the_idle_limit_and_retries_do_not() {
    let endless = |event: Event| {
        Fake::new(move |turn| {
            let event = event.clone();
            async move {
                turn.reporter.answer("so far".to_owned());
                loop {
                    sleep(MINUTE / 2).await;
                    turn.reporter.event(event.clone());
                }
            }
        })
    };
    for (event, category, after) in [
        (Event::MessageDelta { text: String::new() }, "timeout", MINUTE * 10),
        (Event::Retry { message: "refused".into() }, "idle-timeout", MINUTE),
    ] {
        let began = Instant::now();
        let request = request("task").with_timeout(MINUTE * 10).with_idle_timeout(MINUTE);
        let result = endless(event).run(request).await.unwrap();
        assert_eq!(outcome(&result), (StopReason::Error, Some(category), "so far".into()));
        assert_eq!(began.elapsed(), after);
        let cause = result.diagnostic().unwrap().operator_cause().unwrap();
        assert_eq!(cause.ends_with("retrying: refused"), category == "idle-timeout", "{cause}");
    }
}

#[tokio::test]
async fn the_longest_limits_do_not_overflow() {
    let request = request("task")
        .with_startup_timeout(Duration::MAX)
        .with_timeout(Duration::MAX)
        .with_idle_timeout(Duration::MAX);
    assert!(Fake::echo().run(request).await.unwrap().is_completed());
}

#[tokio::test]
async fn the_budget_counts_input_and_output() {
    let fake = Fake::new(|turn| async move {
        let usage = Usage { input_tokens: 3, output_tokens: 2, ..Usage::default() };
        turn.reporter.usage(usage);
        turn.reporter.usage(usage);
        turn.reporter.answer("done".to_owned());
        Ending::Completed
    });
    assert!(fake.run(request("task").with_token_budget(10)).await.unwrap().is_completed());
    let result = fake.run(request("task").with_token_budget(9)).await.unwrap();
    assert_eq!(outcome(&result), (StopReason::Error, Some("token-budget"), "done".into()));
    assert_eq!(result.usage().unwrap().total(), 10);
}
