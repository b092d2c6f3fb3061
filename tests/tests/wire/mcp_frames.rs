//! An MCP host that sends faulty frames, sends too much, or reads nothing.

use std::process::Stdio;

use rustix::process::Signal;
use serde_json::{Value, json};
use subagent_core::{CancellationToken, Workspace};
use subagent_tests::processes::{self, memory_kib};
use subagent_tests::scripted::{FOLDER_VARIABLE, Rig, Script};
use subagent_tests::{binary, promptly, subagent};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines, duplex};
use tokio::process::{Child, ChildStdin, ChildStdout};

const PARSE_ERROR: i64 = -32700;
const INVALID_REQUEST: i64 = -32600;
const INVALID_PARAMS: i64 = -32602;
const INTERNAL_ERROR: i64 = -32603;

/// `subagent mcp`, spoken to in bytes. Its stderr is a pipe that is never read.
struct Session {
    rig: Rig,
    server: Child,
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
}

impl Session {
    async fn start(script: Script) -> Self {
        Self::logging(script, "subagent=warn").await
    }

    async fn logging(script: Script, filter: &str) -> Self {
        let rig = Rig::new(script);
        let profile = format!(
            "[[provider]]\nkind = 'codex'\ncodexPath = {:?}\nenv.{FOLDER_VARIABLE} = {:?}",
            binary("scripted-app-server"),
            rig.file("")
        );
        std::fs::write(rig.file("profile.toml"), profile).unwrap();
        let mut command = subagent(&rig.file(""));
        command.current_dir(rig.workspace()).env("SUBAGENT_LOG", filter).stdin(Stdio::piped());
        command.args(["mcp", "--config"]).arg(rig.file("profile.toml"));
        let mut server = command.spawn().unwrap();
        let input = server.stdin.take().unwrap();
        let output = BufReader::new(server.stdout.take().unwrap()).lines();
        let mut session = Self { rig, server, input, output };
        assert!(session.ask(hello()).await["result"].is_object());
        session
    }

    async fn send(&mut self, line: impl AsRef<[u8]>) {
        promptly(self.input.write_all(&[line.as_ref(), b"\n"].concat())).await.unwrap();
    }

    async fn next(&mut self) -> Value {
        promptly(self.output.next_line()).await.unwrap().expect("the server left").parse().unwrap()
    }

    async fn ask(&mut self, line: impl AsRef<[u8]>) -> Value {
        self.send(line).await;
        self.next().await
    }

    /// Also shows that no other reply came first.
    async fn assert_alive(&mut self) {
        let reply = self.ask(request("alive", "ping", json!({}))).await;
        assert_eq!((&reply["id"], reply.get("error")), (&json!("alive"), None));
    }

    #[track_caller]
    fn assert_peak_below(&self, mib: u64) {
        let peak = memory_kib(self.server.id().unwrap(), "VmHWM") >> 10;
        println!("peak: {peak} MiB");
        assert!(peak < mib, "{peak} MiB");
    }
}

fn request(id: impl Into<Value>, method: &str, params: Value) -> String {
    json!({"jsonrpc": "2.0", "id": id.into(), "method": method, "params": params}).to_string()
}

fn hello() -> String {
    let client = json!({"name": "tests", "version": "0"});
    let params = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
    request("hello", "initialize", params)
}

fn call(id: impl Into<Value>, tool: &str, arguments: Value) -> String {
    request(id, "tools/call", json!({"name": tool, "arguments": arguments}))
}

/// Requests whose replies are many times their size.
fn listings(count: u64) -> String {
    (0..count).map(|id| request(id, "tools/list", json!({}))).collect::<Vec<_>>().join("\n")
}

#[track_caller]
fn assert_refused(reply: &Value, id: impl Into<Value>, code: i64) {
    assert_eq!((&reply["id"], &reply["error"]["code"]), (&id.into(), &json!(code)), "{reply}");
}

#[tokio::test]
async fn half_an_emoji_in_a_prompt_reaches_the_agent_as_a_replacement_character() {
    let mut session = Session::start(Script::answering("done")).await;
    let cut = call(1, "subagent_codex", json!({"prompt": "a#b"})).replace('#', r"\ud83d");
    assert_eq!(session.ask(cut).await["result"]["content"][0]["text"], "done");
    assert_eq!(session.rig.params("turn/start")["input"][0]["text"], "a\u{fffd}b");
}

#[tokio::test]
async fn a_faulty_frame_gets_an_error_with_its_id_if_it_has_one() {
    let mut session = Session::start(Script::new()).await;
    let deep = request(1, "ping", json!({"a": "@"}))
        .replace(r#""@""#, &("[".repeat(200) + &"]".repeat(200)));
    let (none, one) = (&Value::Null, &json!(1));
    let cases: [(&[u8], _, _); 14] = [
        (b"hello", none, PARSE_ERROR),
        (b"\xff\xfe", none, PARSE_ERROR),
        (br#"{"jsonrpc":"2.0","id":1,"method":"ping""#, one, PARSE_ERROR),
        (br#"{"params":{"id":2,"a":NaN},"method":"ping", "id" : 1 }"#, one, PARSE_ERROR),
        (b"{\"method\":\"ping\",\"params\":{\"a\":\"\xe9\"},\"id\":1}", one, PARSE_ERROR),
        (deep.as_bytes(), one, PARSE_ERROR),
        (b"7", none, INVALID_REQUEST),
        (b"{}", none, INVALID_REQUEST),
        (b"[]", none, INVALID_REQUEST),
        (br#"{"id":1,"method":"ping"}"#, one, INVALID_REQUEST),
        (br#"{"jsonrpc":"2.0","id":1,"method":7}"#, one, INVALID_REQUEST),
        (br#"{"jsonrpc":"2.0","id":null,"method":"ping"}"#, none, INVALID_REQUEST),
        (br#"{"jsonrpc":"2.0","id":1.5,"method":"ping"}"#, &json!(1.5), INVALID_REQUEST),
        (br#"{"jsonrpc":"2.0","id":1,"method":"tools/call"}"#, one, INVALID_PARAMS),
    ];
    for (frame, id, code) in cases {
        assert_refused(&session.ask(frame).await, id.clone(), code);
    }
    for params in [json!(7), json!([]), json!({"name": 7}), json!({"_meta": 7})] {
        let reply = session.ask(request(1, "tools/call", params)).await;
        assert!(reply["id"] == 1 && reply["error"].is_object(), "{reply}");
    }
    let batch = format!("[{},{}]", request(1, "ping", json!({})), request("b", "ping", json!({})));
    let replies = session.ask(batch).await;
    assert_refused(&replies[0], 1, INVALID_REQUEST);
    assert_refused(&replies[1], "b", INVALID_REQUEST);
    session.assert_alive().await;
}

#[tokio::test]
async fn blank_lines_notifications_and_replies_get_no_answer() {
    let mut session = Session::start(Script::new()).await;
    session.send("\n \r").await;
    session.send(r#"{"jsonrpc":"2.0","method":"novel","params":7}"#).await;
    session.send(r#"{"jsonrpc":"2.0","id":1,"error":7}"#).await;
    session.assert_alive().await;
}

#[tokio::test]
async fn a_last_request_is_answered_despite_a_byte_order_mark_and_no_newline() {
    let Session { mut input, mut output, rig: _rig, server: _server } =
        Session::start(Script::new()).await;
    let ping = format!("\u{feff}{}", request(1, "ping", json!({})));
    input.write_all(ping.as_bytes()).await.unwrap();
    drop(input);
    assert!(promptly(output.next_line()).await.unwrap().unwrap().contains(r#""result""#));
}

#[tokio::test]
async fn a_frame_of_too_many_bytes_or_values_is_refused_by_its_id_in_little_memory() {
    let mut session = Session::start(Script::new()).await;
    for payload in [format!("[{}0]", "0,".repeat(8_000_000)), format!("{:?}", "x".repeat(17 << 20))]
    {
        // The id comes last, as the TypeScript SDK writes it.
        let params = format!(r#"{{"name":"job_list","arguments":{{"a":{payload}}}}}"#);
        let frame =
            format!(r#"{{"method":"tools/call","params":{params},"jsonrpc":"2.0","id":1}}"#);
        let reply = session.ask(frame).await;
        session.assert_peak_below(128);
        assert_refused(&reply, 1, INVALID_REQUEST);
    }
    session.assert_alive().await;
}

#[tokio::test]
async fn requests_past_the_limit_or_with_an_open_id_are_refused_and_a_cancel_makes_room() {
    let mut session = Session::start(Script::in_turn().hang()).await;
    let arguments = json!({"prompt": "Wait", "run_in_background": true});
    let started = session.ask(call("start", "subagent_codex", arguments)).await.to_string();
    let job = started.split_once(" as ").unwrap().1.split_once('.').unwrap().0;
    let wait = |id: u64| call(id, "job_output", json!({"job_id": job, "wait": true}));
    for id in 0..1024 {
        session.send(wait(id)).await;
    }
    assert_refused(&session.ask(wait(1024)).await, 1024, INTERNAL_ERROR);
    assert_refused(&session.ask(wait(0)).await, 0, INVALID_REQUEST);

    let cancel =
        json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 0}});
    session.send(cancel.to_string()).await;
    session.assert_alive().await;
}

#[tokio::test]
async fn a_host_that_reads_late_costs_little_memory_and_gets_every_result() {
    let mut session = Session::start(Script::new()).await;
    session.send(listings(20_000)).await;
    for _ in 0..20_000 {
        assert!(session.next().await["result"].is_object());
    }
    session.assert_peak_below(64);
}

#[tokio::test]
async fn the_end_of_input_and_a_signal_each_end_a_server_whose_replies_are_unread() {
    for signal in [None, Some(Signal::TERM)] {
        let mut session = Session::start(Script::in_turn().mark("working").hang()).await;
        session.send(call("run", "subagent_codex", json!({"prompt": "Wait"}))).await;
        session.rig.reached("working").await;
        session.send(listings(20_000)).await;
        match signal {
            Some(signal) => processes::signal(session.server.id().unwrap(), signal),
            None => drop(session.input),
        }
        assert!(promptly(session.server.wait()).await.unwrap().code().is_some());
        session.rig.assert_no_process();
    }
}

#[tokio::test(start_paused = true)]
async fn a_host_that_only_ever_writes_is_held_back_and_then_dropped() {
    let folder = tempfile::tempdir().unwrap();
    let server = subagent_mcp::Server::new(Workspace::open(folder.path()).unwrap());
    let ((mut host, input), (output, _unread)) = (duplex(1 << 16), duplex(1 << 16));
    let flooding = async {
        host.write_all(format!("{}\n", hello()).as_bytes()).await.unwrap();
        let (requests, mut sent) = (listings(1000) + "\n", 0);
        while host.write_all(requests.as_bytes()).await.is_ok() {
            sent += requests.len();
            assert!(sent < 20 << 20, "the server is still reading");
        }
    };
    let (served, ()) =
        tokio::join!(server.serve(input, output, CancellationToken::new()), flooding);
    served.unwrap();
}

#[tokio::test]
async fn stdout_holds_only_json_to_the_end_though_stderr_is_full() {
    for signal in [None, Some(Signal::TERM)] {
        let mut session = Session::logging(Script::new(), "trace").await;
        // Each is logged, which is more than a pipe holds.
        for id in 0..2000 {
            session.ask(request(id, "novel", json!({"padding": "x".repeat(1000)}))).await;
        }
        match signal {
            Some(signal) => processes::signal(session.server.id().unwrap(), signal),
            None => drop(session.input),
        }
        assert_eq!(promptly(session.output.next_line()).await.unwrap(), None);
        assert!(promptly(session.server.wait()).await.unwrap().code().is_some());
    }
}
