//! Cancelling and disposing.

use futures_util::FutureExt;
use serde_json::json;
use subagent_core::{CancellationToken, Provider, StartError};
use subagent_tests::scripted::{Rig, Script, frames};
use subagent_tests::{processes, promptly};

use crate::support::*;

#[tokio::test]
async fn a_request_that_is_cancelled_already_starts_nothing() {
    let rig = Rig::new(Script::new().mark("started"));
    let request = rig.request();
    request.cancellation().cancel();
    assert!(matches!(rig.provider().start(request).await, Err(StartError::Cancelled)));
    assert!(!rig.file("started").is_symlink());
}

#[tokio::test]
async fn a_cancel_before_publication_leaves_no_process() {
    for script in [Script::new(), Script::initialized().expect("thread/start")] {
        let rig = Rig::new(script.spawn_escapee().hang()).with_grace(MOMENT);
        let (provider, cancel) = (rig.provider(), CancellationToken::new());
        let (started, ()) = tokio::join!(
            promptly(provider.start(rig.request().with_cancel(cancel.clone()))),
            rig.reached("escapee").map(|_| cancel.cancel()),
        );
        assert!(matches!(started, Err(StartError::Cancelled)), "{started:?}");
        rig.assert_no_process();
    }
}

#[tokio::test]
async fn a_cancel_while_the_process_is_being_spawned_stops_it_in_good_order() {
    let script = Script::new().ignore_sigterm().mark("up").await_mark("sigterm");
    let (rig, cancel) = (Rig::new(script).with_grace(HOUR), CancellationToken::new());
    let provider = rig.provider();
    let mut start = provider.start(rig.request().with_cancel(cancel.clone()));
    // One poll starts the process, and no second one hears that it has started.
    assert!((&mut start).now_or_never().is_none());
    rig.reached("up").await;
    cancel.cancel();

    assert!(matches!(promptly(start).await, Err(StartError::Cancelled)));
    rig.assert_no_process();
    assert!(rig.file("sigterm").is_symlink());
}

#[tokio::test]
async fn a_cancel_interrupts_the_turn_keeps_the_answer_and_wins_over_its_completion() {
    let script = Script::in_turn().ignore_sigterm().send(frames::answer("so far"));
    let script = script.mark_when_heard("working").expect("turn/interrupt").finish("too late");
    let (rig, cancel) = (Rig::new(script).with_grace(HOUR), CancellationToken::new());
    let run = rig.start(rig.request().with_cancel(cancel.clone())).await;
    rig.reached("working").await;
    cancel.cancel();

    assert_aborted(&rig.finish(&run).await, "so far");
    assert_eq!(
        rig.params("turn/interrupt"),
        json!({ "threadId": frames::THREAD, "turnId": frames::TURN })
    );
}

#[tokio::test]
async fn a_cancel_ends_a_server_that_does_not_read_or_never_pauses() {
    for script in [
        Script::ready().mark("stuck").hang(),
        Script::in_turn().ignore_sigterm().mark_when_heard("stuck").hang(),
        Script::in_turn().mark_when_heard("stuck").repeat(frames::delta("x"), u64::MAX),
    ] {
        let (rig, cancel) = (Rig::new(script).with_grace(MOMENT), CancellationToken::new());
        let request = rig.request_for(["x".repeat(1 << 20)]).with_cancel(cancel.clone());
        let run = rig.start(request).await;
        rig.reached("stuck").await;
        cancel.cancel();
        assert_aborted(&rig.finish(&run).await, "");
    }
}

#[tokio::test]
async fn dispose_cancels_a_live_run_and_can_be_repeated() {
    let rig = Rig::new(Script::in_turn().mark("working"));
    let cancel = CancellationToken::new();
    let run = rig.start(rig.request().with_cancel(cancel.clone())).await;
    rig.reached("working").await;

    let together = promptly(async { tokio::join!(run.dispose(), run.dispose()) }).await;
    assert_eq!(together, (Ok(()), Ok(())));
    rig.assert_no_process();
    assert_aborted(&rig.finish(&run).await, "");
    assert!(!cancel.is_cancelled());
}

#[tokio::test]
async fn a_finished_turn_is_not_interrupted_and_its_result_stays() {
    let rig = Rig::new(Script::in_turn().ignore_sigterm().finish("done")).with_grace(HOUR);
    let run = rig.start(rig.request()).await;
    assert_answer(&rig.finish(&run).await, "done");
    assert_answer(&run.result().await, "done");
    assert_eq!(rig.methods().last().unwrap(), "turn/start");
}

#[tokio::test]
async fn a_server_that_ignores_sigterm_is_killed_after_the_grace() {
    let rig = Rig::new(Script::in_turn().ignore_sigterm().finish("done").hang()).with_grace(HOUR);
    let run = rig.start(rig.request()).await;
    assert_answer(&promptly(run.result()).await, "done");
    let server = rig.reached("sigterm").await;

    skip(HOUR / 2).await;
    assert!(run.dispose().now_or_never().is_none());
    assert!(processes::working_in(rig.workspace()).contains(&server));
    skip(HOUR / 2).await;
    assert_answer(&rig.finish(&run).await, "done");
}

#[tokio::test]
async fn kill_skips_the_grace_and_takes_escapees_too() {
    let rig = Rig::new(Script::in_turn().spawn_escapee()).with_grace(HOUR);
    let run = rig.start(rig.request()).await;
    rig.reached("escapee").await;
    promptly(run.kill()).await.unwrap();
    rig.assert_no_process();
}
