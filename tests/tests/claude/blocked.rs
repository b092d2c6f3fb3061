//! What the user's settings or the sandbox block never looks like a clean run, or like an edit.

use fixture_responses::{ClaudeHome, Reply};
use serde_json::{Value, json};
use subagent_claude::PermissionMode::{ReadOnly, WorkspaceWrite};
use subagent_core::{NoticeKind, Provider};
use subagent_tests::processes::wait_for_none_in;
use subagent_tests::real::{Outcome, answer, conclude, until};
use subagent_tests::repo::{DIRTY, sh, visible_files};
use subagent_tests::{blocks, promptly};

use crate::rig::{configure, delegate, offline, provider, provider_row, respond, start};

fn hook(event: &str, command: &str) -> Value {
    json!({"hooks": {event: [{"hooks": [{"type": "command", "command": command}]}]}})
}

#[tokio::test]
async fn a_task_that_a_hook_blocks_fails_and_only_the_operator_learns_why() {
    offline(async {
        let stop = r#"echo '{"continue": false, "stopReason": "forbidden"}'"#;
        for block in ["echo forbidden $ANTHROPIC_API_KEY >&2; exit 2", stop] {
            let rig = start([Reply::answer("Fine.")]).await;
            configure(
                &rig,
                &hook("UserPromptSubmit", &format!("if grep -q Second; then {block}; fi")),
            );
            let claude = provider(&rig, ReadOnly).build().unwrap();
            let run =
                promptly(claude.start(rig.request("First.").with_follow_ups())).await.unwrap();
            assert_eq!(answer(&promptly(run.result()).await), "Fine.");
            run.follow_up("Second.").await.unwrap();
            let follow_up = conclude(run).await;
            let first = promptly(claude.run(rig.request("Second."))).await.unwrap();
            for result in [follow_up, first] {
                let failure = result.diagnostic().unwrap();
                let cause = failure.operator_cause().unwrap();
                assert_eq!(failure.category(), "hook_stopped");
                assert!(cause.contains("forbidden") && !cause.contains(ClaudeHome::KEY), "{cause}");
                assert!(!result.to_string().contains("forbidden"), "{result}");
            }
            rig.finish().await;
        }
    })
    .await;
}

#[tokio::test]
async fn a_steering_text_that_a_hook_blocks_gives_a_notice_and_no_hang() {
    offline(async {
        let (steered, gate) = tokio::sync::oneshot::channel::<()>();
        let look = Reply::tool_call("Glob", json!({"pattern": "*"})).after(gate);
        let rig = start([look, Reply::answer("Fine.")]).await;
        configure(&rig, &hook("UserPromptSubmit", "if grep -q Second; then exit 2; fi"));
        let claude = provider(&rig, ReadOnly).build().unwrap();
        let run = promptly(claude.start(rig.request("First."))).await.unwrap();
        rig.model.wait_for_requests(1).await.unwrap();
        run.steer("Second.").await.unwrap();
        drop(steered);
        let result = conclude(run).await;
        assert_eq!(answer(&result), "Fine.");
        assert_eq!(result.notice_kinds(), [NoticeKind::AgentRefused]);
        rig.finish().await;
    })
    .await;
}

#[tokio::test]
async fn each_kind_of_blocked_call_gives_a_notice() {
    offline(async {
        let shell = Reply::shell_call;
        let read = Reply::tool_call("Read", json!({"file_path": "private"}));
        for (what, mode, settings, call) in [
            ("a rule", ReadOnly, json!({"permissions": {"deny": ["Read(./private)"]}}), read),
            ("a hook", WorkspaceWrite, hook("PreToolUse", "exit 2"), shell("ls")),
            ("a withheld tool", ReadOnly, json!({}), shell("ls")),
            ("a write", WorkspaceWrite, json!({}), shell("touch ../outside; echo done")),
            ("the network", WorkspaceWrite, json!({}), shell("git ls-remote http://127.0.0.1:1/")),
        ] {
            let rig = start([call, Reply::answer("Done.")]).await;
            configure(&rig, &settings);
            let result = delegate(provider(&rig, mode), rig.request("Go.")).await;
            let kinds: Vec<_> = result.notices().iter().map(|notice| notice.kind()).collect();
            assert_eq!(
                (answer(&result), kinds),
                ("Done.".into(), vec![NoticeKind::AgentRefused]),
                "{what}"
            );
            rig.finish().await;
        }
    })
    .await;
}

#[tokio::test]
async fn the_table_of_blocks_holds() {
    offline(async {
        let rig = respond(blocks::model).await;
        rig.save_profile(provider_row(&rig));
        blocks::only_a_blocked_command_gives_a_notice(rig).await;
    })
    .await;
}

#[tokio::test]
async fn the_mount_points_of_a_killed_sandbox_are_no_edits() {
    offline(async {
        let rig = start([Reply::shell_call("touch .made sleeping; sleep 500")]).await;
        rig.save_profile(provider_row(&rig));
        sh(&rig.workspace(), &format!("{DIRTY}\ntouch .gitconfig; chmod 444 .gitconfig"));
        let mut expected = visible_files(&rig.workspace());
        let mut command = rig.subagent();
        command.args(["run", "--worktree", "--permission-mode=workspace-write", "Go."]);
        let mut host = command.spawn().unwrap();
        let copy_has = |name| !sh(rig.home(), &format!("find . -name {name} || true")).is_empty();
        until(|| copy_has("sleeping")).await;
        host.kill().await.unwrap();
        wait_for_none_in(rig.home()).await;
        assert!(copy_has(".ripgreprc"), "the sandbox has left nothing");

        Outcome::of(rig.subagent().args(["apply", "1"])).await.success();
        expected.extend([".made", "sleeping"].map(|name| (name.into(), (false, Vec::new()))));
        assert_eq!(visible_files(&rig.workspace()), expected);
        rig.finish().await;
    })
    .await;
}
