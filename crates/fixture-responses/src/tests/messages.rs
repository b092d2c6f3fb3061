//! The same scripts through the Messages API.

use serde_json::{Value, json};

use super::Client;
use crate::{Fixture, Reply};

async fn send(fixture: &Fixture, body: Value) -> Client {
    let route = "POST /v1/messages?beta=true";
    Client::send_with(fixture, route, "x-api-key: dummy", &body.to_string()).await
}

fn task(stream: bool) -> Value {
    json!({"model": "m", "stream": stream, "messages": [{"role": "user", "content": "task"}]})
}

async fn events_of(reply: Reply) -> Vec<Value> {
    let fixture = Fixture::start([reply]).await.unwrap();
    let events = send(&fixture, task(true)).await.events().await;
    fixture.finish().await.unwrap();
    events
}

async fn body_of(reply: Reply) -> (u16, String) {
    let fixture = Fixture::start([reply]).await.unwrap();
    let response = send(&fixture, task(false)).await.status_and_body().await;
    fixture.finish().await.unwrap();
    response
}

async fn message_of(reply: Reply) -> Value {
    let (status, body) = body_of(reply).await;
    assert_eq!(status, 200);
    serde_json::from_str(&body).unwrap()
}

#[tokio::test]
async fn streams_the_full_event_sequence() {
    let call = Reply::namespaced_tool_call("mcp__x", "look", json!({"at": 1}));
    let events = events_of(Reply::deltas(["a\n", "語"]).and(call).usage(120, 20, 8, 3)).await;

    let delta =
        |index, delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
    let call = json!({"type": "tool_use", "id": "toolu_1_1", "name": "mcp__x__look", "input": {}});
    let usage = json!({
        "input_tokens": 100,
        "cache_creation_input_tokens": 0,
        "cache_read_input_tokens": 20,
        "output_tokens": 8,
    });
    let stop = json!({"stop_reason": "tool_use", "stop_sequence": null});
    assert_eq!(events[0]["type"], "message_start");
    assert_eq!(events[0]["message"]["model"], "m");
    assert_eq!(
        events[1..],
        [
            json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}),
            delta(0, json!({"type": "text_delta", "text": "a\n"})),
            delta(0, json!({"type": "text_delta", "text": "語"})),
            json!({"type": "content_block_stop", "index": 0}),
            json!({"type": "content_block_start", "index": 1, "content_block": call}),
            delta(1, json!({"type": "input_json_delta", "partial_json": r#"{"at":1}"#})),
            json!({"type": "content_block_stop", "index": 1}),
            json!({"type": "message_delta", "delta": stop, "usage": usage}),
            json!({"type": "message_stop"}),
        ]
    );
}

#[tokio::test]
async fn one_body_holds_every_block_when_no_stream_is_asked_for() {
    let calls = Reply::shell_call("ls").and(Reply::escalated_shell_call("id"));
    let message = message_of(Reply::deltas(["a", "b"]).and(calls).usage(5, 0, 2, 0)).await;
    let escalated = json!({"command": "id", "dangerouslyDisableSandbox": true});
    assert_eq!(
        message["content"],
        json!([
            {"type": "text", "text": "ab"},
            {"type": "tool_use", "id": "toolu_1_1", "name": "Bash", "input": {"command": "ls"}},
            {"type": "tool_use", "id": "toolu_1_2", "name": "Bash", "input": escalated},
        ])
    );
    assert_eq!(message["stop_reason"], "tool_use");
    assert_eq!(message["usage"]["output_tokens"], 2);
}

#[tokio::test]
async fn each_ending_has_its_stop_reason() {
    let keep: fn(Reply) -> Reply = |reply| reply;
    for (end, reason) in [
        (keep, "end_turn"),
        (Reply::then_max_tokens, "max_tokens"),
        (Reply::then_refusal, "refusal"),
    ] {
        let events = events_of(end(Reply::answer("a"))).await;
        assert_eq!(events[events.len() - 2]["delta"]["stop_reason"], reason);
        assert_eq!(message_of(end(Reply::answer("a"))).await["stop_reason"], reason);
    }
}

#[tokio::test]
async fn failures_reach_the_client_with_and_without_a_stream() {
    let error = json!({"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}});
    let failed = || Reply::failed("overloaded_error", "Busy");
    assert_eq!(events_of(failed()).await.last(), Some(&error));
    assert_eq!(body_of(failed()).await, (500, error.to_string()));

    let cut = || Reply::answer("語").then_cut();
    assert_eq!(events_of(cut()).await.pop().unwrap()["type"], "content_block_stop");
    let (status, body) = body_of(cut()).await;
    assert!(status == 200 && serde_json::from_str::<Value>(&body).unwrap_err().is_eof());

    for stream in [true, false] {
        let fixture = Fixture::start([Reply::http_error(529, "{}")]).await.unwrap();
        assert_eq!(send(&fixture, task(stream)).await.status_and_body().await, (529, "{}".into()));
    }
}

#[tokio::test]
async fn a_held_reply_ends_only_with_the_fixture() {
    let held = || Reply::answer("a").then_hold();
    let fixture = Fixture::start([held(), held()]).await.unwrap();
    let mut streamed = send(&fixture, task(true)).await;
    streamed.until("content_block_stop").await;
    let mut unstreamed = send(&fixture, task(false)).await;
    fixture.wait_for_requests(2).await.unwrap();
    fixture.finish().await.unwrap();
    assert_eq!(streamed.event().await, None);
    let mut rest = Vec::new();
    tokio::io::copy(&mut unstreamed.0, &mut rest).await.unwrap();
    assert_eq!(rest, b"");
}

#[tokio::test]
async fn one_script_serves_both_apis_and_reads_their_requests_alike() {
    let fixture = Fixture::start([Reply::answer("1"), Reply::answer("2")]).await.unwrap();
    let text = |text| json!({"type": "text", "text": text});
    let call = |id| json!({"type": "tool_use", "id": id});
    let body = json!({"model": "m", "tools": [{"name": "Bash"}], "messages": [
        {"role": "user", "content": [text("context"), {"type": "image"}, text("task")]},
        {"role": "assistant", "content": [text("Looking."), call("a"), call("b")]},
        {"role": "user", "content": [
            {"type": "tool_result", "tool_use_id": "b", "content": [text("x"), text("y")]},
            {"type": "tool_result", "tool_use_id": "a", "content": "plain"},
        ]},
        {"role": "user", "content": "more"},
        {"role": "system", "content": "rules"},
    ]});
    assert!(send(&fixture, body).await.status_and_body().await.1.contains(r#""text":"1""#));
    let mut other = Client::ask(&fixture, "task").await;
    assert_eq!(other.until("response.output_text.done").await["text"], "2");

    let request = &fixture.finish().await.unwrap()[0];
    assert_eq!((request.bearer(), request.model()), (Some("dummy"), "m"));
    assert_eq!(request.user_texts(), ["context", "task", "more"]);
    assert_eq!(request.tool_outputs(), ["plain", "x\ny"]);
    assert_eq!(request.tool_names(), ["Bash"]);
}
