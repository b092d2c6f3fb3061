//! What real agents will not do on demand, and programs that are no agent at all.

use std::time::Duration;

use serde_json::{Value, json};
use subagent_acp::{AcpProvider, Builder, Permission, StderrSink};
use subagent_core::{Provider, Request, RunResult, StopReason};
use subagent_tests::processes::memory_kib;
use subagent_tests::scripted::{FOLDER_VARIABLE, Rig, Script, Step, Stream};
use subagent_tests::{binary, promptly, subagent};

pub fn reply(method: &str, result: Value) -> Step {
    Step::Respond { method: method.into(), frame: json!({"jsonrpc": "2.0", "result": result}) }
}

fn prompted() -> Script {
    Script::new()
        .expect("initialize")
        .step(reply("initialize", json!({"protocolVersion": 1})))
        .expect("session/new")
        .step(reply("session/new", json!({"sessionId": "ours"})))
        .expect("session/prompt")
}

pub fn stopping(script: Script, reason: &str) -> Rig {
    Rig::new(script.step(reply("session/prompt", json!({"stopReason": reason}))))
}

fn update(session: &str, update: Value) -> Value {
    let params = json!({"sessionId": session, "update": update});
    json!({"jsonrpc": "2.0", "method": "session/update", "params": params})
}

pub fn chunk(id: Option<&str>, text: impl Into<Value>) -> Value {
    let content = json!({"type": "text", "text": text.into()});
    update(
        "ours",
        json!({"sessionUpdate": "agent_message_chunk", "messageId": id, "content": content}),
    )
}

fn tool_call() -> Value {
    update("ours", json!({"sessionUpdate": "tool_call", "toolCallId": "call", "title": "Look"}))
}

fn agent(rig: &Rig) -> Builder {
    AcpProvider::builder(binary("scripted-app-server")).env(FOLDER_VARIABLE, rig.file(""))
}

async fn run_as(rig: &Rig, agent: Builder, request: Request) -> RunResult {
    let result = promptly(agent.stderr(StderrSink::discard()).build().unwrap().run(request)).await;
    rig.assert_no_process();
    result.unwrap()
}

async fn run(rig: &Rig) -> RunResult {
    run_as(rig, agent(rig), rig.request()).await
}

#[tokio::test]
async fn the_answer_is_the_last_message_or_else_the_text_after_the_last_tool_call() {
    let (one, two) = (Some("one"), Some("two"));
    let mut foreign = chunk(None, "x");
    foreign["params"]["sessionId"] = "other".into();
    let novel = update("ours", json!({"sessionUpdate": "novel"}));
    for (updates, answer) in [
        (vec![chunk(one, "a"), chunk(two, "b"), tool_call(), chunk(two, "c")], Some("bc")),
        (vec![chunk(one, "a"), tool_call()], Some("a")),
        (vec![chunk(None, "a"), tool_call(), chunk(None, "b"), chunk(None, "c")], Some("bc")),
        (
            vec![
                chunk(None, "a"),
                foreign,
                novel,
                json!({"id": "log", "method": "GET"}),
                chunk(None, "b"),
            ],
            Some("ab"),
        ),
        (vec![chunk(one, "a"), chunk(two, "\n"), chunk(None, "")], Some("a")),
        (vec![chunk(one, "a"), chunk(two, " "), chunk(two, "b")], Some(" b")),
        (vec![chunk(None, "a"), tool_call()], None),
        (vec![chunk(None, "a"), json!({"id": 3, "result": {}})], None),
        (vec![chunk(None, "a"), chunk(None, 7)], None),
    ] {
        let result =
            run(&stopping(updates.into_iter().fold(prompted(), Script::send), "end_turn")).await;
        assert_eq!(result.is_completed().then(|| result.text()).as_deref(), answer);
    }
}

#[tokio::test]
async fn half_an_emoji_loses_no_text_and_an_error_without_an_id_ends_the_turn() {
    let cut = chunk(None, "a#b").to_string().replace('#', r"\ud83d") + "\n";
    assert_eq!(run(&stopping(prompted().stdout(cut), "end_turn")).await.to_string(), "a\u{fffd}b");

    let unread = json!({"jsonrpc": "2.0", "id": null, "error": {"code": -32700, "message": ""}});
    assert_eq!(run(&Rig::new(prompted().send(unread))).await.stop_reason(), StopReason::Error);
}

#[tokio::test]
async fn a_message_of_millions_of_values_takes_little_memory_and_fails_nothing() {
    let mut call = tool_call();
    call["params"]["update"]["rawOutput"] = "@".into();
    let call = format!("{call}\n");
    let (head, tail) = call.split_once(r#""@""#).unwrap();
    let script = prompted().stdout(format!("{head}[")).write(Stream::Stdout, "0,", 8_000_000);
    let script = script.stdout(format!("0]{tail}"));
    // The reply to a request shows that all before it has been read.
    let script = script.ask(json!({"jsonrpc": "2.0", "id": 0, "method": "novel"})).mark("read");
    let rig = stopping(script.await_mark("measured").send(chunk(None, "Done.")), "end_turn");
    let profile = format!(
        "[[provider]]\nkind = 'acp'\ncommand = {:?}\nenv.{FOLDER_VARIABLE} = {:?}",
        binary("scripted-app-server"),
        rig.file("")
    );
    std::fs::write(rig.file("profile.toml"), profile).unwrap();
    let mut command = subagent(&rig.file(""));
    command.current_dir(rig.workspace()).args(["run", "Look", "--config"]);
    let host = command.arg(rig.file("profile.toml")).spawn().unwrap();

    rig.reached("read").await;
    let peak = memory_kib(host.id().unwrap(), "VmHWM") >> 10;
    println!("peak: {peak} MiB");
    assert!(peak < 128, "{peak} MiB");
    rig.mark("measured");
    assert_eq!(promptly(host.wait_with_output()).await.unwrap().stdout, b"Done.\n");
}

#[tokio::test]
async fn a_key_among_the_arguments_is_masked() {
    let rig = Rig::new(Script::new());
    let args = ["-c", r#"echo "$@" >&2"#, "sh", "--api-key", "one", "--token=two", "three"];
    let result = run_as(&rig, AcpProvider::builder("sh").args(args), rig.request()).await;
    let cause = result.diagnostic().unwrap().operator_cause().unwrap();
    assert!(cause.ends_with("--api-key [masked] --token=[masked] three"), "{cause}");
}

#[tokio::test]
async fn each_stop_reason_is_mapped_and_keeps_the_answer() {
    for (said, reason, category) in [
        ("max_tokens", StopReason::MaxTokens, "max-tokens"),
        ("refusal", StopReason::Refusal, "refusal"),
        ("max_turn_requests", StopReason::Error, "max-turn-requests"),
        ("cancelled", StopReason::Error, "unknown"),
        ("novel", StopReason::Error, "unknown"),
    ] {
        let result = run(&stopping(prompted().send(chunk(None, "Half")), said)).await;
        let expected = format!("ACP agent failed (stage: turn; category: {category})");
        assert_eq!((result.stop_reason(), &*result.text()), (reason, "Half"));
        assert_eq!(result.diagnostic().unwrap().to_string(), expected);
    }
}

#[tokio::test]
async fn a_permission_is_never_given_for_good_and_other_requests_are_refused() {
    let request = |id, method, kinds: &[&str]| {
        let options: Vec<_> =
            kinds.iter().map(|kind| json!({"optionId": kind, "name": "", "kind": kind})).collect();
        let params =
            json!({"sessionId": "ours", "toolCall": {"toolCallId": "call"}, "options": options});
        json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
    };
    let script = prompted()
        .ask(request(0, "session/request_permission", &["allow_always", "allow_once"]))
        .ask(request(3, "session/request_permission", &["allow_always"]))
        .ask(request(4, "fs/read_text_file", &[]));
    let rig = stopping(script.send(chunk(None, "Done.")), "end_turn");
    assert!(
        run_as(&rig, agent(&rig).permission(Permission::Allow), rig.request()).await.is_completed()
    );
    let replies = rig.replies();
    assert_eq!(replies[0]["result"]["outcome"]["optionId"], "allow_once");
    assert_eq!(replies[1]["result"]["outcome"]["outcome"], "cancelled");
    assert_eq!(replies[2]["error"]["code"], -32601);
}

#[tokio::test]
async fn an_exit_silence_and_an_endless_message_each_end_the_turn() {
    let grace = |rig| agent(rig).dispose_grace(Duration::from_millis(10));
    let exits = Rig::new(prompted().spawn_escapee().exit(3));
    let result = run_as(&exits, grace(&exits), exits.request()).await;
    assert!(result.to_string().contains("stage: process; category: process-exit; exit code: 3"));

    let silent = Rig::new(prompted().hang());
    let request = silent.request().with_idle_timeout(Duration::from_millis(50));
    let result = run_as(&silent, grace(&silent), request).await;
    assert_eq!(result.diagnostic().unwrap().category(), "idle-timeout");

    let result = run(&Rig::new(prompted().repeat(chunk(None, "x".repeat(1 << 16)), 1025))).await;
    assert!(result.diagnostic().unwrap().operator_cause().unwrap().contains("64 MiB"));
}

#[tokio::test]
async fn a_program_that_is_no_agent_gives_a_clear_error_and_leaves_nothing() {
    let rig = Rig::new(Script::new());
    for (program, args, cause) in [
        ("no-such-agent", &[][..], "no such program"),
        ("true", &[], "true did not answer as an ACP agent: the process ended"),
        ("cat", &[], "cat did not answer as an ACP agent"),
        ("yes", &[], "lines that are no ACP"),
        ("sleep", &["600"], "not ready within"),
    ] {
        let limit = if program == "sleep" { Duration::from_millis(50) } else { Duration::MAX };
        let request = rig.request().with_startup_timeout(limit);
        let result = run_as(&rig, AcpProvider::builder(program).args(args), request).await;
        let failure = result.diagnostic().unwrap();
        assert_eq!(failure.stage(), "initialize");
        assert!(
            failure.operator_cause().unwrap().contains(cause),
            "{:?}",
            failure.operator_cause()
        );
    }
}

#[tokio::test]
async fn a_banner_and_a_late_history_are_no_part_of_the_answer() {
    let hello = json!({"protocolVersion": 1, "agentCapabilities": {"loadSession": true}});
    let script = Script::new().expect("initialize").step(reply("initialize", hello));
    let script = script.expect("session/load").send(chunk(None, "History."));
    // One write, so that no pause of this process can come between the two.
    let loaded = json!({"jsonrpc": "2.0", "id": 2, "result": null});
    let script = script.stdout(format!("{loaded}\n{}\n", chunk(None, "Banner.")));
    let rig = stopping(script.expect("session/prompt").send(chunk(None, "Done.")), "end_turn");
    let request = rig.request().resume(subagent_core::ConversationId::new("acp1-ours"));
    assert_eq!(run_as(&rig, agent(&rig), request).await.to_string(), "Done.");
}

#[tokio::test]
async fn what_an_agent_lacks_is_refused_before_its_task_is_sent() {
    let opened = || {
        let script = Script::new().expect("initialize");
        let script = script.step(reply("initialize", json!({"protocolVersion": 1})));
        script.expect("session/new").step(reply("session/new", json!({"sessionId": "ours"}))).hang()
    };
    for (flag, words) in [("--keep", "keeping and resuming"), ("--model=m", "choosing the model")] {
        let rig = Rig::new(opened());
        let (program, folder) = (binary("scripted-app-server"), rig.file(""));
        let profile = format!(
            "[[provider]]\nkind = 'acp'\ncommand = {program:?}\nenv.{FOLDER_VARIABLE} = {folder:?}"
        );
        std::fs::write(rig.file("profile.toml"), profile).unwrap();
        let mut command = subagent(&folder);
        command.current_dir(rig.workspace()).args(["run", "--json", flag, "Go.", "--config"]);
        let outcome =
            subagent_tests::real::Outcome::of(command.arg(rig.file("profile.toml"))).await;
        outcome.assert_exit(2, words);
        assert_eq!(outcome.stdout, "");
        rig.assert_no_process();
    }
}
