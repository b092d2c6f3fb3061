//! What each mode lets Codex do. `Rig::finish` checks that none of them edits `config.toml`.

use std::fs;
use std::sync::Arc;

use fixture_responses::{CodexHome, Reply};
use subagent_codex::PermissionMode;
use subagent_core::{Registry, StopReason};
use subagent_tests::promptly;
use subagent_tests::real::{BYPASS, Rig, answer};
use tokio::sync::Barrier;

const WRITE: &str = "echo written > proof.txt";

fn wrote(rig: &Rig) -> bool {
    rig.workspace().join("proof.txt").exists()
}

#[tokio::test]
async fn only_the_writable_modes_write_in_the_workspace() {
    for &mode in PermissionMode::ALL {
        let command = format!("{WRITE}; echo ran $((6 * 7))");
        let rig = Rig::start([Reply::shell_call(command), Reply::answer("Done.")]).await;
        assert_eq!(answer(&rig.run(rig.provider().permission_mode(mode)).await), "Done.");
        assert_eq!(
            wrote(&rig),
            [PermissionMode::ApproveForMe, PermissionMode::WorkspaceWrite, BYPASS].contains(&mode),
            "{mode}"
        );
        let output = rig.finish().await[1].tool_outputs().concat();
        assert!(output.contains("ran 42"), "{mode}: {output}");
    }
}

#[tokio::test]
async fn bypass_writes_outside_the_workspace() {
    let command = Reply::shell_call("echo written > ../beside.txt");
    let rig = Rig::start([command, Reply::answer("Done.")]).await;
    answer(&rig.run(rig.provider().permission_mode(BYPASS)).await);
    assert_eq!(fs::read_to_string(rig.folder().join("beside.txt")).unwrap(), "written\n");
    rig.finish().await;
}

#[tokio::test]
async fn never_overrides_a_configured_on_request() {
    let rig = Rig::start([Reply::escalated_shell_call(WRITE), Reply::answer("Refused.")]).await;
    let rig = rig.configure("approval_policy = 'on-request'");
    let result = rig.run(rig.provider()).await;
    assert_eq!((answer(&result).as_str(), result.diagnostic()), ("Refused.", None));
    assert!(!wrote(&rig));
    let output = rig.finish().await[1].tool_outputs().concat();
    assert!(output.contains("approval policy is Never"), "{output}");
}

#[tokio::test]
async fn a_denied_command_has_no_effect_and_a_failure_after_it_has_a_permission_line() {
    let rig = Rig::start([Reply::escalated_shell_call(WRITE), Reply::http_error(500, "")]).await;
    let result = rig.run(rig.provider()).await;
    assert_eq!(
        result.diagnostic().unwrap().to_string(),
        "Codex failed (stage: turn; category: internalServerError)\n\
         Permission (mode: never; request: command execution; decision: denied): \
         this mode does not let Codex leave its sandbox"
    );
    assert!(!wrote(&rig));
    rig.finish().await;
}

#[tokio::test]
async fn an_approval_that_nobody_can_give_is_denied() {
    let rig = Rig::respond(|request| match request.tool_outputs().len() {
        0 => Reply::escalated_shell_call(WRITE),
        _ => Reply::http_error(500, ""),
    })
    .await;
    let result = rig.run(rig.provider().permission_mode(PermissionMode::Ask)).await;
    assert_eq!(result.stop_reason(), StopReason::Error);
    let fact = result.diagnostic().unwrap().permission().unwrap();
    assert_eq!((fact.mode, fact.request, fact.decision), ("ask", "command execution", "denied"));
    assert!(!wrote(&rig));
    rig.finish().await;
}

#[tokio::test]
async fn approve_for_me_lets_the_automatic_reviewer_decide() {
    for (outcome, allowed) in [("allow", true), ("deny", false)] {
        let verdict = Reply::answer(serde_json::json!({"outcome": outcome}).to_string());
        let script = [Reply::escalated_shell_call(WRITE), verdict, Reply::answer("Done.")];
        let rig = Rig::start(script).await;
        let provider = rig.provider().permission_mode(PermissionMode::ApproveForMe);
        assert_eq!(answer(&rig.run(provider).await), "Done.");
        assert_eq!(wrote(&rig), allowed);
        let review = &rig.finish().await[1];
        assert!(review.user_texts().concat().contains(WRITE), "{review:?}");
    }
}

#[tokio::test]
async fn named_instances_keep_their_own_environment_and_mode_at_the_same_time() {
    let both_live = Arc::new(Barrier::new(2));
    let rig = Rig::respond(move |request| match request.tool_outputs().pop() {
        Some(output) => Reply::answer(format!("{} {output}", request.bearer().unwrap())),
        None => {
            let both_live = Arc::clone(&both_live);
            Reply::shell_call("touch \"$WHO\"; echo \"I am $WHO\"")
                .after(async move { both_live.wait().await })
        }
    })
    .await;
    let mut registry = Registry::new();
    for (name, mode) in [("reader", PermissionMode::Never), ("writer", BYPASS)] {
        let provider = rig.provider().name(name).permission_mode(mode).env("WHO", name);
        let provider = provider.env(CodexHome::KEY_NAME, format!("key-of-{name}"));
        registry.register(Arc::new(provider.build().unwrap())).unwrap();
    }

    let wrote = async |name: &str| {
        let run = registry.get(name).unwrap().run(rig.request("Go."));
        let answer = answer(&promptly(run).await.unwrap());
        assert!(answer.starts_with(&format!("key-of-{name} ")), "{answer}");
        assert!(answer.contains(&format!("I am {name}")), "{answer}");
        rig.workspace().join(name).exists()
    };
    assert_eq!(tokio::join!(wrote("reader"), wrote("writer")), (false, true));
    rig.finish().await;
}
