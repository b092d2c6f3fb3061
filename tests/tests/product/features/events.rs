//! Watching a run, and counting its tokens.

use fixture_responses::Reply;
use serde_json::{Value, json};
use subagent_core::{Event, Status, StopReason};
use subagent_tests::real::{BYPASS, Outcome, Rig, answer, delegate};

const PATCH: &str =
    "apply_patch <<'END'\n*** Begin Patch\n*** Add File: new.txt\n+text\n*** End Patch\nEND";

/// Runs to the end before it reads any event, as the slowest consumer would.
async fn events_of(rig: &Rig) -> Vec<Event> {
    let mut request = rig.request("Go.");
    let mut events = request.subscribe();
    let result = delegate(rig.provider().permission_mode(BYPASS), request).await;
    assert_eq!(result.to_string(), answer(&result));
    let mut all = Vec::new();
    while let Some(event) = events.next().await {
        all.push(event);
    }
    all
}

#[tokio::test]
async fn commands_changes_and_deltas_come_in_order() {
    let script = [Reply::shell_call("exit 3"), Reply::shell_call(PATCH), Reply::deltas(["A", "B"])];
    let rig = Rig::start(script).await;
    let events = events_of(&rig).await;

    let [Event::CommandStarted { id, command, .. }, rest @ ..] = &events[..] else {
        panic!("{events:?}")
    };
    assert!(command.contains("exit 3"));
    let paths = vec![rig.workspace().join("new.txt").display().to_string()];
    assert_eq!(
        rest,
        [
            Event::command_finished(id.clone(), Status::Failed, Some(3)),
            Event::file_change(paths, Status::Completed),
            Event::message_delta("A".into()),
            Event::message_delta("B".into()),
        ]
    );
    rig.finish().await;
}

#[tokio::test]
async fn plans_tool_calls_and_retries_are_events() {
    let plan = json!({"plan": [{"step": "Look", "status": "in_progress"}]});
    let rig = Rig::start([
        Reply::commentary("Cut short.").then_cut(),
        Reply::tool_call("update_plan", plan),
        Reply::namespaced_tool_call("multi_agent_v1", "wait_agent", json!({"targets": [ABSENT]})),
        Reply::answer("Done."),
    ]);
    const ABSENT: &str = "00000000-0000-7000-8000-000000000000";
    let rig =
        rig.await.with_direct_calls().configure("model_providers.fixture.stream_max_retries = 1");
    let events = serde_json::to_value(events_of(&rig).await).unwrap();
    let of = |kind| events.as_array().unwrap().iter().find(|event| event["type"] == kind);
    assert!(of("retry").is_some(), "{events}");
    assert!(of("warning").is_some(), "Codex warns of a model that it does not know");
    assert_eq!(of("tool-call").unwrap()["name"], "wait", "{events}");
    // Later versions offer the plan tool only to models that they know.
    if rig.finish().await[0].tool_names().contains(&"update_plan".to_owned()) {
        assert_eq!(of("plan").unwrap()["steps"], json!([{"text": "Look", "status": "running"}]));
    }
}

#[tokio::test]
async fn a_consumer_that_falls_behind_is_told_and_stalls_nothing() {
    let rig = Rig::start([Reply::deltas(vec!["x"; 1500])]).await;
    let events = events_of(&rig).await;
    assert!(matches!(events[0], Event::Missed { count: 476.., .. }), "{:?}", events[0]);
    assert_eq!(events.len(), 1 + 1024);
    rig.finish().await;
}

#[tokio::test]
async fn the_command_prints_events_and_then_the_result_with_the_whole_usage() {
    let first = Reply::shell_call("true").usage(100, 40, 10, 4);
    let rig = Rig::start([first, Reply::answer("Done.").usage(200, 100, 20, 5)]).await;
    let outcome = Outcome::of(rig.command().args(["--events", "Go."])).await;
    let lines: Vec<Value> = outcome.success().lines().map(|line| line.parse().unwrap()).collect();
    assert!(lines.iter().any(|line| line["type"] == "command-started"), "{outcome:?}");
    assert_eq!(
        lines.last().unwrap(),
        &json!({
            "type": "result",
            "run": 1,
            "sandbox": "read-only",
            "stopReason": "completed",
            "output": [{"type": "text", "text": "Done."}],
            "usage": {"inputTokens": 300, "cachedInputTokens": 140, "outputTokens": 30, "reasoningTokens": 9},
        })
    );
    assert_eq!(outcome.stderr, "");
    rig.finish().await;
}

#[tokio::test]
async fn a_token_budget_ends_a_model_that_would_go_on_for_ever() {
    let rig = Rig::respond(|_| Reply::shell_call("true").usage(90, 0, 10, 0)).await;
    let result = delegate(rig.provider(), rig.request("Go.").with_token_budget(250)).await;
    assert_eq!(result.stop_reason(), StopReason::Error);
    assert_eq!(result.diagnostic().unwrap().category(), "token-budget");
    assert!(result.usage().unwrap().total() >= 300);
    rig.finish().await;
}
