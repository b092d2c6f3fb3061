//! The ways in which a run does not complete.

use std::error::Error;

use fixture_responses::{CodexHome, Reply};
use rustix::process::Signal;
use subagent_core::{CancellationToken, Provider, StopReason};
use subagent_tests::real::{Outcome, Rig, conclude};
use subagent_tests::{processes, promptly};

/// An answer that Codex has passed on by the time of the next request, which is held.
fn answer_then_hold() -> [Reply; 2] {
    [Reply::answer("So far.").and(Reply::shell_call("true")), Reply::hold()]
}

#[tokio::test]
async fn model_failures_get_their_category() {
    let too_long = Reply::failed("context_length_exceeded", "Too long.");
    let cases = [
        (Reply::http_error(500, "down"), StopReason::Error, "internalServerError"),
        (too_long, StopReason::MaxTokens, "contextWindowExceeded"),
        (
            Reply::http_error(429, "slow down"),
            StopReason::Error,
            "responseTooManyFailedAttempts; HTTP status: 429",
        ),
    ];
    for (reply, stop_reason, facts) in cases {
        let rig = Rig::start([reply]).await;
        let result = rig.run(rig.provider()).await;
        assert_eq!(result.stop_reason(), stop_reason, "{result}");
        let expected = format!("Codex failed (stage: turn; category: {facts})");
        assert_eq!(result.diagnostic().unwrap().to_string(), expected);
        rig.finish().await;
    }
}

#[tokio::test]
async fn a_killed_server_is_reported_with_its_signal() {
    let rig = Rig::start([Reply::commentary("Working.").then_hold()]).await;
    let run = rig.launch(rig.provider()).await;
    rig.model.wait_for_requests(1).await.unwrap();
    processes::signal(run.ready().process_id.unwrap(), Signal::KILL);

    let result = conclude(run).await;
    let expected = "Codex failed (stage: process; category: process-exit; signal: 9)";
    assert_eq!(result.to_string(), format!("Stop reason: error\n{expected}"));
    rig.finish().await;
}

#[tokio::test]
async fn cancelling_aborts_and_keeps_the_answer_so_far() {
    let rig = Rig::start(answer_then_hold()).await;
    let cancel = CancellationToken::new();
    let mut request = rig.request("Go.").with_cancel(cancel.clone());
    let mut events = request.subscribe();
    let run = rig.provider().build().unwrap().start(request).await.unwrap();
    // The command comes after the answer, on the same connection.
    while promptly(events.next()).await.unwrap().activity() != "running a command" {}
    rig.model.wait_for_requests(2).await.unwrap();
    cancel.cancel();

    let result = conclude(run).await;
    assert_eq!((result.stop_reason(), &*result.text()), (StopReason::Aborted, "So far."));
    assert_eq!(result.diagnostic(), None);
    rig.finish().await;
}

#[tokio::test]
async fn a_secret_that_the_endpoint_echoes_is_shown_to_nobody() {
    let rig = Rig::respond(|request| {
        Reply::http_error(401, format!("upstream rejects {}", request.bearer().unwrap()))
    })
    .await;

    let result = rig.run(rig.provider()).await;
    let diagnostic = result.diagnostic().unwrap();
    let chain = std::iter::successors(Some(diagnostic as &dyn Error), |&error| error.source());
    let chain: String = chain.map(|error| format!("{error} {error:?}")).collect();
    let shown = format!("{result} {result:?} {chain} {}", serde_json::json!(result));
    assert!(!shown.contains(CodexHome::KEY) && !shown.contains("upstream"), "{shown}");
    let cause = diagnostic.operator_cause().unwrap();
    assert!(cause.contains("upstream rejects [masked]"), "{cause}");

    let run = Outcome::of(rig.command().args(["--events", "Go."])).await;
    run.assert_exit(1, "upstream rejects [masked]");
    assert!(!format!("{run:?}").contains(CodexHome::KEY), "{run:?}");

    let mut traced = rig.command();
    let log = promptly(traced.env("SUBAGENT_LOG", "trace").arg("Go.").output()).await.unwrap();
    let log = String::from_utf8(log.stderr).unwrap();
    assert!(log.contains("turn/completed") && !log.contains(CodexHome::KEY), "{log}");
    rig.finish().await;
}
