//! The start-up, overall and idle limits.

use std::time::Duration;

use subagent_core::Event;
use subagent_tests::promptly;
use subagent_tests::scripted::{Rig, Script, frames};

use crate::support::*;

fn answered_then_silent() -> Script {
    Script::in_turn().send(frames::answer("so far")).mark_when_heard("silent")
}

#[tokio::test]
async fn start_up_is_limited_to_a_minute_by_default() {
    for (script, stage) in [
        (Script::new(), "initialize"),
        (Script::initialized().expect("thread/start"), "thread-start"),
        (Script::ready().expect("turn/start"), "turn-start"),
    ] {
        let rig = Rig::new(script.mark("stuck").hang());
        let (result, ()) = tokio::join!(rig.run(), async {
            rig.reached("stuck").await;
            skip(Duration::from_secs(60)).await;
        });
        assert_cause(assert_error(&result, stage, "timeout"), "60s");
    }
}

#[tokio::test]
async fn the_start_up_limit_ends_a_server_that_never_reads_a_large_task() {
    let rig = Rig::new(Script::ready().hang());
    let run = rig.start(rig.request_for(["x".repeat(1 << 20)]).with_startup_timeout(HOUR)).await;
    tokio::task::yield_now().await;
    skip(HOUR).await;
    assert_error(&rig.finish(&run).await, "turn-start", "timeout");
}

#[tokio::test]
async fn the_overall_limit_includes_start_up() {
    let rig = Rig::new(Script::new().hang());
    let request = rig.request().with_startup_timeout(HOUR).with_timeout(MOMENT);
    assert_error(&rig.run_request(request).await, "initialize", "timeout");
}

#[tokio::test]
async fn the_overall_limit_ends_a_busy_turn_and_keeps_the_answer() {
    let rig = Rig::new(answered_then_silent().repeat(frames::delta("x"), u64::MAX));
    let run = rig.start(rig.request().with_timeout(HOUR)).await;
    rig.reached("silent").await;
    skip(HOUR).await;
    let result = rig.finish(&run).await;
    assert_error(&result, "turn", "timeout");
    assert_eq!(result.text(), "so far");
}

#[tokio::test]
async fn the_idle_limit_ends_silence_or_endless_retries_and_keeps_the_answer() {
    for retries in [0, u64::MAX] {
        let rig = Rig::new(answered_then_silent().repeat(frames::error("other", true), retries));
        let run = rig.start(rig.request().with_idle_timeout(HOUR)).await;
        rig.reached("silent").await;
        skip(HOUR).await;
        let result = rig.finish(&run).await;
        assert_error(&result, "turn", "idle-timeout");
        assert_eq!(result.text(), "so far");
    }
}

#[tokio::test]
async fn work_restarts_the_idle_limit_and_a_retry_notice_does_not() {
    for (frame, is_progress) in [(frames::delta("x"), true), (frames::error("other", true), false)]
    {
        let script = answered_then_silent().await_mark("speak").send(frame);
        let rig = Rig::new(script.await_mark("finish").finish("done"));
        let mut request = rig.request().with_idle_timeout(HOUR);
        let mut events = request.subscribe();
        let run = rig.start(request).await;
        rig.reached("silent").await;

        skip(HOUR * 2 / 3).await;
        rig.mark("speak");
        while let Event::Permission { .. } = promptly(events.next()).await.unwrap() {}
        skip(HOUR * 2 / 3).await;
        if is_progress {
            rig.mark("finish");
            assert_answer(&rig.finish(&run).await, "done");
        } else {
            assert_error(&rig.finish(&run).await, "turn", "idle-timeout");
        }
    }
}

#[tokio::test]
async fn a_turn_has_no_limit_by_default() {
    let rig = Rig::new(answered_then_silent().await_mark("finish").finish("done"));
    let run = rig.start(rig.request()).await;
    rig.reached("silent").await;
    skip(24 * HOUR).await;
    rig.mark("finish");
    assert_answer(&rig.finish(&run).await, "done");
}
