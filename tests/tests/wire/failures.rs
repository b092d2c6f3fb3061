//! Failures as diagnostics, and what each of the two audiences sees of them.

use std::error::Error;

use rustix::process::Signal;
use serde_json::{Value, json};
use subagent_core::{ControlError, Remedy, StopReason};
use subagent_tests::scripted::{Rig, Script, frames};
use subagent_tests::{processes, promptly};

use crate::support::*;

#[tokio::test]
async fn connection_failures_keep_their_http_status() {
    for category in [
        "httpConnectionFailed",
        "responseStreamConnectionFailed",
        "responseStreamDisconnected",
        "responseTooManyFailedAttempts",
    ] {
        for (details, status) in [
            (json!({ "httpStatusCode": 429 }), "; HTTP status: 429"),
            (json!({ "httpStatusCode": null }), ""),
            (json!({}), ""),
        ] {
            let result = play(Script::in_turn().fail(json!({ category: details }))).await;
            assert_eq!(
                assert_error(&result, "turn", category).to_string(),
                format!("Codex failed (stage: turn; category: {category}{status})")
            );
        }
    }
}

#[tokio::test]
async fn a_turn_that_cannot_be_steered_does_not_show_its_kind() {
    let info = json!({ "activeTurnNotSteerable": { "turnKind": "review" } });
    let result = play(Script::in_turn().fail(info)).await;
    assert_error(&result, "turn", "activeTurnNotSteerable");
    assert!(!format!("{result} {result:?}").contains("review"));
}

#[tokio::test]
async fn an_unrecognised_or_malformed_category_is_unknown() {
    for info in [
        Value::Null,
        json!("aNewCategory"),
        json!({ "aNewCategory": { "httpStatusCode": 500 } }),
        json!({ "httpConnectionFailed": { "httpStatusCode": "500" } }),
        json!({}),
        json!(7),
    ] {
        let result = play(Script::in_turn().fail(info)).await;
        let diagnostic = assert_error(&result, "turn", "unknown");
        assert_eq!(diagnostic.to_string(), "Codex failed (stage: turn; category: unknown)");
    }
}

#[tokio::test]
async fn a_full_context_window_is_max_tokens() {
    let script = Script::in_turn().send(frames::answer("so far")).fail("contextWindowExceeded");
    let result = play(script).await;
    assert_eq!((result.stop_reason(), &*result.text()), (StopReason::MaxTokens, "so far"));
    assert_eq!(result.diagnostic().unwrap().category(), "contextWindowExceeded");
}

#[tokio::test]
async fn silence_after_a_final_error_ends_with_its_category() {
    let rig = Rig::new(Script::in_turn().send(frames::error("usageLimitExceeded", false)));
    assert_error(&rig.with_grace(MOMENT).run().await, "turn", "usageLimitExceeded");
}

#[tokio::test]
async fn a_failed_turn_without_an_error_takes_the_one_that_came_before() {
    let script = Script::in_turn().send(frames::error("badRequest", false));
    assert_error(&play(script.send(frames::turn_ended("failed"))).await, "turn", "badRequest");
}

#[tokio::test]
async fn an_exit_is_seen_while_a_grandchild_holds_stdout() {
    let script = Script::in_turn().spawn("holder", Script::new());
    let result = play(script.send(frames::answer("so far")).stderr("it broke\n").exit(3)).await;
    assert_cause(assert_error(&result, "process", "process-exit"), "it broke");
    assert_eq!(
        result.to_string(),
        "Stop reason: error\n\
         Codex failed (stage: process; category: process-exit; exit code: 3)\n\
         Partial answer:\nso far"
    );
}

#[tokio::test]
async fn a_killed_server_has_a_signal_and_no_exit_code() {
    let rig = Rig::new(Script::in_turn().mark("working"));
    let run = rig.start(rig.request()).await;
    processes::signal(rig.reached("working").await, Signal::KILL);
    assert_eq!(
        assert_error(&rig.finish(&run).await, "process", "process-exit").to_string(),
        "Codex failed (stage: process; category: process-exit; signal: 9)"
    );
}

#[tokio::test]
async fn a_failed_teardown_does_not_cost_the_answer() {
    let rig = Rig::new(Script::new().mark("up").then(Script::answering("done")));
    let run = rig.start(rig.request().with_follow_ups()).await;
    promptly(run.result()).await;
    kill_guardians(rig.reached("up").await);

    let failure = promptly(run.dispose()).await.unwrap_err();
    assert_eq!(failure.to_string(), "Codex failed (stage: teardown; category: unknown)");
    assert_eq!(run.dispose().await, Err(failure));
    assert_answer(&run.result().await, "done");
    processes::wait_for_none_in(rig.workspace()).await;
}

#[tokio::test]
async fn a_failed_start_whose_rollback_fails_names_both_stages() {
    let rig = Rig::new(Script::initialized().expect("thread/start").mark("asked"));
    let provider = rig.provider();
    let (started, ()) =
        tokio::join!(promptly(subagent_core::Provider::start(&provider, rig.request())), async {
            kill_guardians(rig.reached("asked").await)
        },);
    assert_eq!(
        started.unwrap_err().to_string(),
        "Codex failed (stage: thread-start; category: unknown)\n\
         Codex failed (stage: teardown; category: unknown)"
    );
    processes::wait_for_none_in(rig.workspace()).await;
}

#[tokio::test]
async fn the_cause_is_for_the_operator_alone_and_holds_no_credential() {
    let words = "upstream says sk-dummy-0123 at /private/path";
    for script in [
        Script::new().refuse("initialize", words),
        Script::initialized().refuse("thread/start", words),
        Script::initialized().serve("thread/start", json!(words)),
        Script::ready().refuse("turn/start", words),
        Script::in_turn().send(frames::turn_failed("other", words)),
        Script::in_turn().send(frames::request(0, words)),
        Script::in_turn().stderr(words).exit(1),
    ] {
        let rig = Rig::new(script).with(|codex| codex.env("DUMMY_KEY", "sk-dummy-0123"));
        let result = rig.run().await;
        let diagnostic = result.diagnostic().unwrap();
        assert_cause(diagnostic, "upstream says [masked] at /private/path");
        assert!(diagnostic.source().is_none());
        let shown = format!("{result} {result:#?} {}", json!(result));
        for private in ["upstream", "sk-dummy", "/private", frames::THREAD, frames::TURN] {
            assert!(!shown.contains(private), "{shown}");
        }
    }
}

#[tokio::test]
async fn a_long_cause_is_cut() {
    let script = Script::in_turn().send(frames::turn_failed("other", &"語".repeat(5000)));
    let result = play(script).await;
    assert_eq!(assert_error(&result, "turn", "other").operator_cause(), Some(&*"語".repeat(1365)));
}

#[tokio::test]
async fn the_operator_is_given_the_next_step() {
    for (info, message, remedy) in [
        ("unauthorized", "who?", Some(Remedy::LogIn)),
        ("other", "Missing environment variable: `A_KEY`.", Some(Remedy::PassEnv("A_KEY".into()))),
        ("other", "something else", None),
    ] {
        let result = play(Script::in_turn().send(frames::turn_failed(info, message))).await;
        assert_eq!(assert_error(&result, "turn", info).remedy(), remedy.as_ref());
    }
}

#[tokio::test]
async fn an_exit_is_reported_without_waiting_out_the_grace() {
    let rig = Rig::new(Script::in_turn().spawn_escapee().exit(3)).with_grace(HOUR);
    let run = rig.start(rig.request()).await;
    assert_error(&promptly(run.result()).await, "process", "process-exit");
    promptly(run.kill()).await.unwrap();
    rig.assert_no_process();
}

#[tokio::test]
async fn an_exit_between_turns_ends_the_run_and_its_descendants() {
    let script = Script::in_turn().spawn("left", Script::new()).finish("done").exit(3);
    let rig = Rig::new(script);
    let mut request = rig.request().with_follow_ups();
    let mut events = request.subscribe();
    let run = rig.start(request).await;
    while promptly(events.next()).await.is_some() {}
    assert_eq!(run.follow_up("More.").await, Err(ControlError::Ended));
    assert_answer(&rig.finish(&run).await, "done");
}
