//! The whole fixture, as a client sees it over loopback.

mod messages;

use std::sync::Arc;

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::sync::{Barrier, oneshot};

use crate::{Error, Fixture, Reply};

/// Speaks HTTP/1.0, which spares the tests chunked encoding.
struct Client(BufReader<TcpStream>);

impl Client {
    async fn send(fixture: &Fixture, route: &str, body: &str) -> Self {
        Self::send_with(fixture, route, "authorization: Bearer dummy", body).await
    }

    async fn send_with(fixture: &Fixture, route: &str, header: &str, body: &str) -> Self {
        let address = fixture.origin().trim_start_matches("http://");
        let mut socket = TcpStream::connect(address).await.unwrap();
        let request =
            format!("{route} HTTP/1.0\r\n{header}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        socket.write_all(request.as_bytes()).await.unwrap();
        Self(BufReader::new(socket))
    }

    async fn ask(fixture: &Fixture, text: &str) -> Self {
        let body = json!({"model": "m", "input": text}).to_string();
        Self::send(fixture, "POST /v1/responses", &body).await
    }

    async fn status_and_body(mut self) -> (u16, String) {
        let mut response = String::new();
        self.0.read_to_string(&mut response).await.unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        (head.split(' ').nth(1).unwrap().parse().unwrap(), body.to_owned())
    }

    async fn event(&mut self) -> Option<Value> {
        let mut lines = (&mut self.0).lines();
        loop {
            if let Some(data) = lines.next_line().await.unwrap()?.strip_prefix("data: ") {
                return Some(serde_json::from_str(data).unwrap());
            }
        }
    }

    async fn until(&mut self, kind: &str) -> Value {
        loop {
            let event = self.event().await.unwrap();
            if event["type"] == kind {
                return event;
            }
        }
    }

    async fn events(mut self) -> Vec<Value> {
        let mut events = Vec::new();
        while let Some(event) = self.event().await {
            events.push(event);
        }
        events
    }
}

async fn events_of(reply: Reply) -> Vec<Value> {
    let fixture = Fixture::start([reply]).await.unwrap();
    let events = Client::ask(&fixture, "task").await.events().await;
    fixture.finish().await.unwrap();
    events
}

async fn last_event_of(reply: Reply) -> Value {
    events_of(reply).await.pop().unwrap()
}

#[tokio::test]
async fn streams_the_full_event_sequence() {
    let call = Reply::namespaced_tool_call("mcp__x", "look", json!({"at": 1}));
    let events = events_of(Reply::deltas(["a\n", "\u{2028}語"]).and(call)).await;

    let kinds = events.iter().map(|event| &event["type"].as_str().unwrap()["response.".len()..]);
    assert_eq!(
        kinds.collect::<Vec<_>>(),
        [
            "created",
            "in_progress",
            "output_item.added",
            "content_part.added",
            "output_text.delta",
            "output_text.delta",
            "output_text.done",
            "content_part.done",
            "output_item.done",
            "output_item.added",
            "function_call_arguments.delta",
            "function_call_arguments.done",
            "output_item.done",
            "completed",
        ]
    );
    assert!(events.iter().enumerate().all(|(n, event)| event["sequence_number"] == n));
    let (message, call) = (&events[8]["item"], &events[12]["item"]);
    assert_eq!(events[5]["delta"], "\u{2028}語");
    assert_eq!(events[5]["item_id"], message["id"]);
    assert_eq!(message["content"][0]["text"], "a\n\u{2028}語");
    assert_eq!(events[10]["output_index"], 1);
    assert_eq!(call["namespace"], "mcp__x");
    assert_eq!(call["arguments"], r#"{"at":1}"#);
    assert_eq!(events[13]["response"]["output"], json!([message, call]));
}

#[tokio::test]
async fn messages_carry_their_phase() {
    let reply = Reply::commentary("a")
        .and(Reply::from_fn(|_| Reply::message("b").and(Reply::message_with_phase("c", "odd"))))
        .and(Reply::answer("d"));
    let completed = last_event_of(reply).await;
    let output = completed["response"]["output"].as_array().unwrap();
    let phases: Vec<_> = output.iter().map(|item| item["phase"].as_str()).collect();
    assert_eq!(phases, [Some("commentary"), None, Some("odd"), Some("final_answer")]);
}

#[tokio::test]
async fn reports_usage() {
    let completed = last_event_of(Reply::answer("a").usage(100, 40, 20, 5)).await;
    let expected = json!({
        "input_tokens": 100,
        "input_tokens_details": {"cached_tokens": 40},
        "output_tokens": 20,
        "output_tokens_details": {"reasoning_tokens": 5},
        "total_tokens": 120,
    });
    assert_eq!(completed["response"]["usage"], expected);
}

#[tokio::test]
async fn streams_can_fail_or_be_cut() {
    let failed = last_event_of(Reply::answer("a").and(Reply::failed("code", "why"))).await;
    assert_eq!(failed["type"], "response.failed");
    assert_eq!(failed["response"]["error"], json!({"code": "code", "message": "why"}));

    let cut = last_event_of(Reply::answer("a").then_cut()).await;
    assert_eq!(cut["type"], "response.output_item.done");
}

#[tokio::test]
async fn replies_in_order_and_records_requests() {
    let script =
        [Reply::http_error(429, "slow down"), Reply::shell_call("a"), Reply::shell_call("b")];
    let fixture = Fixture::start(script).await.unwrap();
    let refused = Client::ask(&fixture, "one").await.status_and_body().await;
    assert_eq!(refused, (429, "slow down".into()));
    let first = Client::ask(&fixture, "two").await.until("response.output_item.done").await;
    let second = Client::ask(&fixture, "three").await.until("response.output_item.done").await;
    assert_ne!(first["item"]["call_id"], second["item"]["call_id"]);

    let requests = fixture.finish().await.unwrap();
    let texts: Vec<_> = requests.iter().flat_map(|request| request.user_texts()).collect();
    assert_eq!(texts, ["one", "two", "three"]);
    assert_eq!((requests[0].bearer(), requests[0].model()), (Some("dummy"), "m"));
}

#[tokio::test]
async fn accepts_a_request_of_several_megabytes() {
    let fixture = Fixture::start([Reply::answer("a")]).await.unwrap();
    Client::ask(&fixture, &"x".repeat(3 << 20)).await.until("response.completed").await;
    assert_eq!(fixture.requests()[0].user_texts()[0].len(), 3 << 20);
}

#[tokio::test]
async fn finish_reports_unused_replies() {
    let fixture = Fixture::start([Reply::answer("a"), Reply::hold()]).await.unwrap();
    Client::ask(&fixture, "task").await.events().await;
    assert!(matches!(fixture.finish().await, Err(Error::Script { received: 1, unused: 1, .. })));
}

#[tokio::test]
async fn finish_reports_surplus_and_malformed_requests() {
    let fixture = Fixture::start([]).await.unwrap();
    for (route, body, status) in [
        ("POST /v1/responses", r#"{"input":"one too many"}"#, 400),
        ("POST /v1/responses", "[]", 400),
        ("GET /v1/responses", "", 404),
        ("POST /v1/other", "", 404),
    ] {
        assert_eq!(Client::send(&fixture, route, body).await.status_and_body().await.0, status);
    }
    let report = fixture.finish().await.unwrap_err().to_string();
    for cause in ["one too many", "not a JSON object", "GET /v1/responses", "POST /v1/other"] {
        assert!(report.contains(cause), "{report}");
    }
}

#[tokio::test]
async fn finish_reports_faulty_replies() {
    let faults = [
        (Reply::from_fn(|request| panic!("saw {}", request.model())), "reply 1 panicked: saw m"),
        (Reply::answer("a").and(Reply::from_fn(|_| panic!("late"))), "panicked: late"),
        (Reply::http_error(42, ""), "invalid status 42"),
        (Reply::answer("a").and(Reply::http_error(500, "")), "HTTP error after"),
    ];
    for (reply, cause) in faults {
        let fixture = Fixture::start([reply]).await.unwrap();
        let events = Client::ask(&fixture, "task").await.events().await;
        assert!(events.iter().all(|event| event["type"] != "response.completed"));
        let report = fixture.finish().await.unwrap_err().to_string();
        assert!(report.contains(cause), "{report}");
    }
}

#[tokio::test]
async fn answers_overlapping_requests() {
    let barrier = Arc::new(Barrier::new(16));
    let fixture = Fixture::respond(move |request| {
        let barrier = Arc::clone(&barrier);
        Reply::answer(request.user_texts().concat()).after(async move { barrier.wait().await })
    });
    let fixture = &fixture.await.unwrap();
    join_all((0..16).map(|n| async move {
        let mut client = Client::ask(fixture, &n.to_string()).await;
        assert_eq!(client.until("response.output_text.done").await["text"], n.to_string());
    }))
    .await;
    assert_eq!(fixture.requests().len(), 16);
}

#[tokio::test]
async fn a_gate_pauses_a_response_midway() {
    let (open, gate) = oneshot::channel();
    let reply = Reply::commentary("early").and(Reply::answer("late").after(gate));
    let fixture = Fixture::start([reply]).await.unwrap();
    let mut client = Client::ask(&fixture, "task").await;
    assert_eq!(client.until("response.output_text.done").await["text"], "early");
    open.send(()).unwrap();
    assert_eq!(client.until("response.output_text.done").await["text"], "late");
}

#[tokio::test]
async fn a_client_that_leaves_frees_its_reply() {
    let (mut open, gate) = oneshot::channel::<()>();
    let fixture = Fixture::start([Reply::answer("a").after(gate)]).await.unwrap();
    let client = Client::ask(&fixture, "task").await;
    fixture.wait_for_requests(1).await.unwrap();
    drop(client);
    open.closed().await;
    assert_eq!(fixture.finish().await.unwrap().len(), 1);
}

#[tokio::test]
async fn dropping_closes_held_and_gated_connections() {
    let script =
        [Reply::answer("a").then_hold(), Reply::answer("b").after(std::future::pending::<()>())];
    let fixture = Fixture::start(script).await.unwrap();
    let mut held = Client::ask(&fixture, "one").await;
    held.until("response.output_item.done").await;
    let mut gated = Client::ask(&fixture, "two").await;
    fixture.wait_for_requests(2).await.unwrap();

    drop(fixture);
    assert_eq!(held.event().await, None);
    assert_eq!(gated.0.fill_buf().await.unwrap(), b"");
}

#[tokio::test(start_paused = true)]
async fn waiting_for_requests_gives_up() {
    // Spawned to show that the handle and its futures are `Send`.
    let waiting = tokio::spawn(async { Fixture::start([]).await?.wait_for_requests(1).await });
    assert!(matches!(waiting.await.unwrap(), Err(Error::Timeout { expected: 1, received: 0 })));
}

#[tokio::test]
async fn a_token_limit_and_a_refusal_leave_the_response_incomplete() {
    for (reply, reason) in [
        (Reply::answer("a").then_max_tokens(), "max_output_tokens"),
        (Reply::answer("a").then_refusal(), "content_filter"),
    ] {
        let last = last_event_of(reply).await;
        assert_eq!(last["type"], "response.incomplete");
        assert_eq!(last["response"]["incomplete_details"]["reason"], reason);
    }
}
