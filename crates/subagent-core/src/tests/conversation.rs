//! What the host can see of a live run, and do to it.

use std::time::Duration;

use tokio::time::sleep;

use super::*;
use crate::session::Control;
use crate::{Approval, ApprovalKind, ControlError, Decision, Event, StopReason};

#[tokio::test]
async fn a_slow_consumer_is_told_what_it_missed() {
    let fake = Fake::new(|turn| async move {
        (0..3000).for_each(|n| turn.reporter.event(Event::MessageDelta { text: n.to_string() }));
        Ending::Interrupted
    });
    let mut request = request("task");
    let mut events = request.subscribe();
    fake.run(request).await.unwrap();
    assert_eq!(events.next().await, Some(Event::Missed { count: 3000 - 1024 }));
    for n in 3000 - 1024..3000 {
        assert_eq!(events.next().await, Some(Event::MessageDelta { text: n.to_string() }));
    }
    assert_eq!(events.next().await, None);
}

#[tokio::test]
async fn a_long_delta_is_split_and_any_other_text_is_cut() {
    let fake = Fake::new(|turn| async move {
        turn.reporter.event(Event::MessageDelta { text: "語".repeat(2000) });
        turn.reporter.event(Event::Warning { message: "語".repeat(2000) });
        Ending::Interrupted
    });
    let mut request = request("task");
    let mut events = request.subscribe();
    fake.run(request).await.unwrap();
    assert_eq!(events.next().await, Some(Event::MessageDelta { text: "語".repeat(1365) }));
    assert_eq!(events.next().await, Some(Event::MessageDelta { text: "語".repeat(635) }));
    assert_eq!(events.next().await, Some(Event::Warning { message: "語".repeat(1365) }));
}

#[tokio::test]
async fn only_a_request_for_follow_ups_outlives_its_turn() {
    let run = Fake::echo().start(request("one").with_follow_ups()).await.unwrap();
    assert_eq!(run.result().await.text(), "one");
    assert_eq!(run.steer("late").await, Err(ControlError::NotTaken));
    assert_eq!(run.follow_up(" ").await, Err(RequestError::BlankTask.into()));
    run.follow_up("two").await.unwrap();
    assert_eq!(run.result().await.text(), "two");
    run.dispose().await.unwrap();
    assert!(run.result().await.is_completed());

    let run = Fake::echo().start(request("one")).await.unwrap();
    run.result().await;
    assert_eq!(run.follow_up("two").await, Err(ControlError::Ended));
}

#[tokio::test]
async fn a_turn_is_steered_and_interrupted_and_the_next_begins_afresh() {
    let fake = Fake::new(|mut turn| async move {
        while let Control::Steer(text, receipt) = turn.controls.next().await {
            turn.reporter.extend_answer(&text);
            receipt.taken();
        }
        Ending::Interrupted
    });
    let run = fake.start(request("task").with_follow_ups()).await.unwrap();
    for text in ["left", "right"] {
        assert_eq!(run.follow_up("early").await, Err(ControlError::Busy));
        run.steer(text).await.unwrap();
        run.interrupt().await.unwrap();
        let result = run.result().await;
        assert_eq!((result.stop_reason(), &*result.text()), (StopReason::Aborted, text));
        run.follow_up("again").await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn an_agent_that_ignores_an_interruption_is_disposed() {
    let fake = Fake::new(|turn| async move {
        let _controls = turn.controls;
        pending().await
    });
    let run = fake.start(request("task").with_follow_ups()).await.unwrap();
    run.interrupt().await.unwrap();
    assert_eq!(run.result().await.stop_reason(), StopReason::Aborted);
    assert_eq!(run.follow_up("again").await, Err(ControlError::Ended));
}

#[tokio::test(start_paused = true)]
async fn whatever_is_not_an_answer_in_time_is_a_denial() {
    let fake = Fake::new(|turn| async move {
        let approval = Approval::new(ApprovalKind::Command, "ls".to_owned(), None);
        turn.reporter.answer(format!("{:?}", turn.reporter.ask(approval).await));
        Ending::Completed
    });
    // Waiting for the host is not idling.
    let asking = || request("task").with_idle_timeout(Duration::from_secs(1));
    let allow_after = |seconds| {
        asking().with_approvals(move |_| async move {
            sleep(Duration::from_secs(seconds)).await;
            Decision::Allow
        })
    };
    for (request, decision) in [
        (allow_after(299), "Allow"),
        (allow_after(301), "Deny"),
        (asking().with_approvals(|_| async { panic!() }), "Deny"),
        (asking(), "Deny"),
    ] {
        assert_eq!(fake.run(request).await.unwrap().text(), decision);
    }
}

#[tokio::test]
async fn each_turn_of_a_conversation_marks_its_end_among_the_events() {
    let mut request = request("first").with_follow_ups();
    let mut events = request.subscribe();
    let run = Fake::echo().start(request).await.unwrap();
    let ended = Some(Event::TurnEnded { stop_reason: StopReason::Completed });
    assert_eq!(events.next().await, ended);
    run.follow_up("second").await.unwrap();
    assert_eq!(
        (events.next().await, run.result().await.text().into_owned()),
        (ended, "second".into())
    );
    run.dispose().await.unwrap();
    assert_eq!(events.next().await, None);
}
