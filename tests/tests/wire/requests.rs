//! Codex's requests when nobody is there to ask, and the permission line that they leave.

use serde_json::{Value, json};
use subagent_codex::{PermissionMode, StderrSink};
use subagent_core::RunResult;
use subagent_tests::promptly;
use subagent_tests::scripted::frames::{self, *};
use subagent_tests::scripted::{Rig, Script, Step};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

use crate::support::*;

const POLICY_SIGNATURE: &str = "approval policy is Never; reject command";
const SANDBOX_SIGNATURE: &str = "recorded sandbox violation:";

fn denied(result: &RunResult) -> Option<&'static str> {
    result.diagnostic().unwrap().permission().map(|fact| fact.request)
}

/// A server that lives to record the last reply.
fn recording(script: Script) -> Rig {
    Rig::new(Script::new().ignore_sigterm().then(script)).with_grace(HOUR)
}

#[tokio::test]
async fn each_request_is_refused_once_whatever_its_id() {
    // 3 is also the id of our own `turn/start`, which is still open.
    let ids = [json!(0), json!("text"), json!("3"), json!(3)];
    for (method, refusal, label) in [
        (COMMAND_APPROVAL, json!({ "decision": "decline" }), "command execution"),
        (FILE_APPROVAL, json!({ "decision": "decline" }), "file change"),
        (PERMISSIONS, json!({ "permissions": {}, "scope": "turn" }), "permissions"),
        (USER_INPUT, json!({ "answers": {} }), "user input"),
        (ELICITATION, json!({ "action": "decline" }), "MCP elicitation"),
    ] {
        let requests = ids.iter().map(|id| request(id.clone(), method));
        let script = requests.fold(Script::ready().expect("turn/start"), Script::ask);
        let rig = recording(script.reply("turn/start", turn_result()).fail("other"));
        assert_eq!(denied(&rig.run().await), Some(label));

        assert!(rig.received().iter().any(|f| f["method"] == "turn/start" && f["id"] == 3));
        assert_eq!(rig.replies(), ids.each_ref().map(|id| json!({ "id": id, "result": refusal })));
    }
}

#[tokio::test]
async fn an_approval_is_cancelled_if_that_is_offered_else_declined() {
    // Only a command's decisions can be objects.
    for (method, new) in
        [(COMMAND_APPROVAL, json!({ "aNewDecision": {} })), (FILE_APPROVAL, json!("aNewDecision"))]
    {
        for (offered, decision) in [
            (json!(["accept", "decline", "cancel"]), "cancel"),
            (json!(["accept", new, "cancel"]), "cancel"),
            (json!(["accept", "decline"]), "decline"),
            (Value::Null, "decline"),
        ] {
            let approval = request(0, method).with("/params/availableDecisions", offered);
            let rig = Rig::new(Script::in_turn().ask(approval).finish("done"));
            assert_answer(&rig.run().await, "done");
            assert_eq!(rig.replies(), [json!({ "id": 0, "result": { "decision": decision } })]);
        }
    }
}

#[tokio::test]
async fn a_request_without_a_safe_answer_gets_an_error_and_fails_the_run() {
    let offering = |method, list| request(0, method).with("/params/availableDecisions", list);
    for unanswerable in [
        offering(COMMAND_APPROVAL, json!(["accept"])),
        offering(FILE_APPROVAL, json!([])),
        request(0, PERMISSIONS).with("/params/permissions", 7),
        request(0, "attestation/generate"),
        request(0, "a/new/request"),
    ] {
        for (script, stage) in [
            (Script::initialized().expect("thread/start"), "thread-start"),
            (Script::in_turn(), "turn"),
        ] {
            let rig = recording(script.ask(unanswerable.clone()).finish("too late"));
            assert_error(&rig.run().await, stage, "unknown");
            let replies = rig.replies();
            assert_eq!(replies.len(), 1, "{unanswerable}");
            assert!(replies[0]["id"] == 0 && replies[0]["error"]["code"].is_i64(), "{replies:?}");
        }
    }
}

#[tokio::test]
async fn requests_from_a_spawned_thread_and_during_start_up_get_the_same_reply() {
    let script = Script::initialized().expect("thread/start").ask(request(0, COMMAND_APPROVAL));
    let script = script.reply("thread/start", thread_result()).take_turn();
    let foreign = request(1, COMMAND_APPROVAL).with("/params/threadId", "child");
    let rig = Rig::new(script.ask(foreign).finish("done"));
    assert_answer(&rig.run().await, "done");
    assert_eq!(
        rig.replies(),
        [0, 1].map(|id| json!({ "id": id, "result": { "decision": "decline" } }))
    );
}

#[tokio::test]
async fn the_permission_line_names_the_mode_the_request_and_a_fixed_reason() {
    let script = Script::in_turn().ask(request(0, COMMAND_APPROVAL));
    let rig = Rig::new(script.send(turn_ended("interrupted")))
        .with(|codex| codex.permission_mode(PermissionMode::ApproveForMe));
    assert_eq!(
        assert_error(&rig.run().await, "turn", "unknown").to_string(),
        "Codex failed (stage: turn; category: unknown)\n\
         Permission (mode: approve-for-me; request: command execution; decision: denied): \
         the run is unattended, so nobody could be asked"
    );
}

#[tokio::test]
async fn the_latest_permission_fact_is_the_one_shown() {
    let turn = Script::in_turn;
    let theirs = command("declined").with("/params/threadId", "child");
    for (script, expected) in [
        (turn().send(command("failed")).send(theirs).fail("other"), None),
        (turn().send(command("declined")).fail("other"), Some("command execution")),
        (
            turn().ask(request(0, USER_INPUT)).send(file_change("declined")).exit(1),
            Some("file change"),
        ),
        (
            turn().send(command("declined")).ask(request(0, USER_INPUT)).fail("other"),
            Some("user input"),
        ),
        (turn().send(command("declined")).fail("sandboxError"), Some("sandboxed operation")),
        (turn().stderr(POLICY_SIGNATURE).exit(1), Some("command execution")),
        (turn().stderr(SANDBOX_SIGNATURE).exit(1), Some("sandboxed operation")),
    ] {
        assert_eq!(denied(&play(script).await), expected);
    }
}

#[tokio::test]
async fn a_signature_on_stderr_is_found_across_chunks_and_in_arrival_order() {
    for (signature, afterwards, expected) in [
        (POLICY_SIGNATURE, frames::delta("x"), "command execution"),
        (SANDBOX_SIGNATURE, frames::delta("x"), "sandboxed operation"),
        (SANDBOX_SIGNATURE, file_change("declined"), "file change"),
    ] {
        let (head, tail) = signature.split_at(12);
        let script = Script::in_turn().ask(request(0, USER_INPUT));
        let script = script.stderr(head).await_mark("head").stderr(tail).await_mark("tail");
        let (writer, mut stderr) = pipe::pipe().unwrap();
        let sink = StderrSink::writer(std::fs::File::from(writer.into_blocking_fd().unwrap()));
        let rig = Rig::new(script.send(afterwards).fail("other")).with(|codex| codex.stderr(sink));

        let run = rig.start(rig.request()).await;
        for (chunk, mark) in [(head, "head"), (tail, "tail")] {
            promptly(stderr.read_exact(&mut vec![0; chunk.len()])).await.unwrap();
            rig.mark(mark);
        }
        assert_eq!(denied(&rig.finish(&run).await), Some(expected));
    }
}

#[tokio::test]
async fn a_request_that_outlives_its_turn_or_comes_between_turns_is_denied() {
    let from_child = |id| request(id, COMMAND_APPROVAL).with("/params/threadId", "child");
    let script = Script::in_turn().send(from_child(0)).finish("done");
    let script = script.step(Step::AwaitReply(0.into())).ask(from_child(1)).mark("answered");
    let rig = Rig::new(script).with(|codex| codex.permission_mode(PermissionMode::Ask));
    let undecided = rig.request().with_follow_ups().with_approvals(|_| std::future::pending());
    let run = rig.start(undecided).await;
    rig.reached("answered").await;
    assert_answer(&rig.finish(&run).await, "done");
    assert_eq!(
        rig.replies(),
        [0, 1].map(|id| json!({ "id": id, "result": { "decision": "decline" } }))
    );
}
