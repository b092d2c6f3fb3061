//! The mode `ask`.

use std::future::pending;
use std::time::Duration;

use fixture_responses::Reply;
use serde_json::json;
use subagent_codex::PermissionMode;
use subagent_core::{
    ApprovalKind, CancellationToken, Decision, Event, Request, RunResult, StopReason,
};
use subagent_tests::binary;
use subagent_tests::real::{Outcome, Rig, answer, delegate};
use tokio::sync::mpsc;

const TOUCH: &str = "touch proof";

/// A model that wants to leave the sandbox once.
pub(super) async fn escalating(command: &'static str) -> Rig {
    Rig::respond(move |request| match request.tool_outputs().len() {
        0 => Reply::escalated_shell_call(command),
        _ => Reply::answer("Went on."),
    })
    .await
}

/// The result in the mode `ask`, and whether the command had its effect.
async fn ask(command: &'static str, shape: impl FnOnce(Request) -> Request) -> (RunResult, bool) {
    let rig = escalating(command).await;
    let provider = rig.provider().permission_mode(PermissionMode::Ask);
    let result = delegate(provider, shape(rig.request("Go."))).await;
    let ran = rig.workspace().join("proof").exists();
    rig.finish().await;
    (result, ran)
}

#[tokio::test]
async fn the_handler_sees_what_is_asked_and_decides() {
    let patch = "apply_patch <<'END'\n*** Begin Patch\n*** Add File: proof\n+x\n*** End Patch\nEND";
    for (command, kind) in [(TOUCH, ApprovalKind::Command), (patch, ApprovalKind::FileChange)] {
        for (decision, allowed) in [(Decision::Allow, true), (Decision::Deny, false)] {
            let (seen, mut approvals) = mpsc::unbounded_channel();
            let mut events = None;
            let (result, ran) = ask(command, |mut request| {
                events = Some(request.subscribe());
                request.with_approvals(move |approval| {
                    seen.send(approval).unwrap();
                    async move { decision }
                })
            })
            .await;
            assert_eq!((answer(&result).as_str(), ran), ("Went on.", allowed));
            let approval = approvals.recv().await.unwrap();
            assert!(approval.kind == kind && approval.subject.contains("proof"), "{approval:?}");
            assert_eq!(approval.diff.is_some_and(|diff| diff.ends_with("x\n")), command == patch);
            let reported = loop {
                if let Event::Permission { allowed, .. } =
                    events.as_mut().unwrap().next().await.unwrap()
                {
                    break allowed;
                }
            };
            assert_eq!(reported, allowed);
        }
    }
}

#[tokio::test]
async fn the_handler_decides_a_call_of_an_mcp_tool() {
    let server = toml::Value::from(binary("subagent-under-test").to_str().unwrap());
    for (decision, called) in [(Decision::Allow, true), (Decision::Deny, false)] {
        let call = Reply::namespaced_tool_call("mcp__own", "job_kill", json!({"job_id": "job-7"}));
        let rig = Rig::start([call, Reply::answer("Went on.")]).await;
        let rig = rig.configure(format!(
            "[mcp_servers.own]\ncommand = {server}\nargs = ['mcp']\nrequired = true"
        ));
        let (seen, mut approvals) = mpsc::unbounded_channel();
        let request = rig.request("Go.").with_approvals(move |approval| {
            seen.send(approval).unwrap();
            async move { decision }
        });
        answer(&delegate(rig.provider().permission_mode(PermissionMode::Ask), request).await);
        let approval = approvals.recv().await.unwrap();
        let names_the_call =
            ["job_kill", "job-7"].iter().all(|part| approval.subject.contains(part));
        assert!(approval.kind == ApprovalKind::Tool && names_the_call, "{approval:?}");
        assert_eq!(rig.finish().await[1].tool_outputs()[0].contains("no such job"), called);
    }
}

#[tokio::test]
async fn the_handler_can_end_the_turn() {
    let (result, ran) =
        ask(TOUCH, |request| request.with_approvals(|_| async { Decision::EndTurn })).await;
    assert_eq!((result.stop_reason(), ran), (StopReason::Error, false));
    assert_eq!(result.diagnostic().unwrap().permission().unwrap().decision, "denied");
}

#[tokio::test]
async fn no_handler_a_late_one_and_a_panic_all_deny() {
    let shapes: [fn(Request) -> Request; 3] = [
        |request| request,
        |request| request.with_approvals(|_| pending()).with_approval_timeout(Duration::ZERO),
        |request| request.with_approvals(|_| async { panic!("on purpose") }),
    ];
    for shape in shapes {
        let (result, ran) = ask(TOUCH, shape).await;
        assert_eq!((answer(&result).as_str(), ran), ("Went on.", false));
    }
}

#[tokio::test]
async fn a_cancel_while_waiting_aborts_and_allows_nothing() {
    let cancel = CancellationToken::new();
    let (result, ran) = ask(TOUCH, |request| {
        request.with_cancel(cancel.clone()).with_approvals(move |_| {
            cancel.cancel();
            pending()
        })
    })
    .await;
    assert_eq!((result.stop_reason(), ran), (StopReason::Aborted, false));
}

#[tokio::test]
async fn an_unattended_mode_and_a_command_without_a_terminal_ask_nobody() {
    let rig = escalating(TOUCH).await.configure("approval_policy = 'on-request'");
    let request = rig.request("Go.").with_approvals(|_| async { Decision::Allow });
    answer(&delegate(rig.provider(), request).await);
    let outcome = Outcome::of(rig.command().args(["--permission-mode=ask", "Go."])).await;
    outcome.assert_exit(0, "no terminal to ask on");
    assert!(!rig.workspace().join("proof").exists());
    rig.finish().await;
}
