//! From the request to the published run.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};
use subagent_codex::{CodexProvider, PermissionMode, Runtime};
use subagent_core::{Provider, Remedy, RequestError, StartError, Workspace};
use subagent_tests::scripted::frames::{self, With};
use subagent_tests::scripted::{Rig, Script, Step};

use crate::support::*;

#[tokio::test]
async fn one_handshake_one_thread_and_one_turn_with_the_blocks_unchanged() {
    let rig = Rig::new(Script::answering("done"));
    let blocks = ["\u{feff} first\r\n", "", "\"second\"\0\u{2028}"];
    assert_answer(&rig.run_request(rig.request_for(blocks)).await, "done");

    assert_eq!(rig.methods(), ["initialize", "initialized", "thread/start", "turn/start"]);
    let turn = rig.params("turn/start");
    assert_eq!(turn["threadId"], frames::THREAD);
    let texts: Vec<_> = turn["input"].as_array().unwrap().iter().map(|b| &b["text"]).collect();
    assert_eq!(texts, blocks);
}

#[tokio::test]
async fn codex_is_started_as_an_app_server_on_stdio() {
    let script = Script::new().step(Step::Snapshot("cmdline".into()));
    let rig = Rig::new(script.then(Script::answering("done")));
    assert_answer(&rig.run().await, "done");
    let command_line = fs::read_to_string(rig.file("cmdline")).unwrap();
    assert_eq!(
        Vec::from_iter(command_line.split_terminator('\0').skip(1)),
        ["app-server", "--stdio"]
    );
}

#[tokio::test]
async fn each_mode_sends_its_fields_and_never_a_cwd() {
    for (mode, fields) in [
        (PermissionMode::Never, json!({ "approvalPolicy": "never" })),
        (
            PermissionMode::ApproveForMe,
            json!({
                "approvalPolicy": "on-request",
                "approvalsReviewer": "auto_review",
                "sandbox": "workspace-write",
            }),
        ),
        (
            PermissionMode::DangerouslyBypassApprovalsAndSandbox,
            json!({ "approvalPolicy": "never", "sandbox": "danger-full-access" }),
        ),
        (
            PermissionMode::Ask,
            json!({ "approvalPolicy": "on-request", "approvalsReviewer": "user" }),
        ),
    ] {
        let rig = Rig::new(Script::answering("done")).with(|codex| codex.permission_mode(mode));
        assert_answer(&rig.run().await, "done");
        let filter = std::env::var("RUST_LOG").unwrap_or_default();
        let config = json!({"shell_environment_policy.set.RUST_LOG": filter});
        let expected = fields.with("/ephemeral", true).with("/config", config);
        assert_eq!(rig.params("thread/start"), expected, "{mode}");
        assert!(rig.received().iter().all(|frame| frame["params"].get("cwd").is_none()), "{mode}");
    }
}

#[tokio::test]
async fn a_thread_that_is_not_the_one_asked_for_is_never_published() {
    for (pointer, value, cause) in [
        ("/thread/id", json!(""), "no id"),
        ("/thread/id", Value::Null, "malformed"),
        ("/thread/ephemeral", json!(false), "ephemeral"),
        ("/cwd", json!("/"), "not in the workspace"),
        ("/cwd", json!("/no/such/folder"), "not in the workspace"),
    ] {
        let thread = frames::thread_result().with(pointer, value);
        let rig = Rig::new(Script::initialized().serve("thread/start", thread));
        let error = rig.provider().start(rig.request()).await.unwrap_err();
        rig.assert_no_process();
        assert_cause(assert_error(&error.try_into().unwrap(), "thread-start", "unknown"), cause);
    }
}

#[tokio::test]
async fn a_refused_or_malformed_reply_fails_at_its_own_stage() {
    for (script, method, stage) in [
        (Script::new(), "initialize", "initialize"),
        (Script::initialized(), "thread/start", "thread-start"),
        (Script::ready(), "turn/start", "turn-start"),
    ] {
        let refused = play(script.clone().refuse(method, "not today")).await;
        assert_cause(assert_error(&refused, stage, "unknown"), "not today");
        let malformed = play(script.serve(method, json!(7))).await;
        assert_cause(assert_error(&malformed, stage, "unknown"), "malformed");
    }
}

#[tokio::test]
async fn a_program_that_prints_its_usage_fails_at_initialize_with_its_exit_code() {
    let result = play(Script::new().stderr("\x1b[1mUsage:\x1b[0m codex [OPTIONS]\n").exit(2)).await;
    let diagnostic = assert_error(&result, "initialize", "unknown");
    assert_eq!(
        diagnostic.to_string(),
        "Codex failed (stage: initialize; category: unknown; exit code: 2)"
    );
    assert_cause(diagnostic, "Usage: codex [OPTIONS]");
}

#[tokio::test]
async fn a_missing_program_fails_at_initialize() {
    let rig = Rig::new(Script::new());
    let missing = rig.file("no-codex");
    let rig = rig.with(|codex| codex.codex_path(missing));
    assert_cause(assert_error(&rig.run().await, "initialize", "unknown"), "no-codex");

    let empty_cache = Runtime::in_cache(rig.file("cache")).unwrap();
    let provider = CodexProvider::builder().runtime(empty_cache).build().unwrap();
    let result = provider.run(rig.request()).await.unwrap();
    let diagnostic = assert_error(&result, "initialize", "unknown");
    assert_cause(diagnostic, Runtime::VERSION);
    assert_eq!(diagnostic.remedy(), Some(&Remedy::Install));
}

#[tokio::test]
async fn nothing_is_retried_once_the_turn_was_sent() {
    let lost_race = "failed to initialize sqlite state runtime\n";
    let rig = Rig::new(Script::ready().expect("turn/start").stderr(lost_race).exit(1));
    assert_error(&rig.run().await, "process", "process-exit");
    assert_eq!(rig.methods(), ["initialize", "initialized", "thread/start", "turn/start"]);
}

#[tokio::test]
async fn a_large_task_arrives_intact() {
    let rig = Rig::new(Script::answering("done"));
    let task = "語 \"quoted\"\r\n".repeat(15_000);
    assert!(task.len() > 200 << 10);
    assert_answer(&rig.run_request(rig.request_for([&task])).await, "done");
    assert!(rig.params("turn/start")["input"][0]["text"] == task);
}

#[tokio::test]
async fn a_blank_or_oversized_task_starts_nothing() {
    let rig = Rig::new(Script::answering("done"));
    let limit = rig.provider().task_limit();
    for (blocks, expected) in [
        (vec![], RequestError::BlankTask),
        (vec![" \n".to_owned(), String::new()], RequestError::BlankTask),
        (vec!["x".repeat(limit), "x".to_owned()], RequestError::TaskTooLong { limit }),
    ] {
        let error = rig.provider().start(rig.request_for(blocks)).await.unwrap_err();
        assert!(matches!(&error, StartError::Refused(why) if *why == expected), "{error}");
    }
    assert!(rig.received().is_empty());
    assert_answer(&rig.run_request(rig.request_for(["語".repeat(limit)])).await, "done");
}

#[tokio::test]
async fn a_workspace_can_be_a_symlink_and_have_any_name() {
    let rig = Rig::new(Script::answering("done"));
    let (folder, link) = (rig.workspace().join("my é 語 'x'"), rig.workspace().join("link"));
    fs::create_dir(&folder).unwrap();
    symlink(&folder, &link).unwrap();
    for path in [folder, link] {
        let request = rig.request().with_workspace(Workspace::open(path).unwrap());
        assert_answer(&rig.run_request(request).await, "done");
    }
}

#[tokio::test]
async fn a_codex_without_the_experimental_api_still_runs() {
    let hello = frames::initialize_result().with("/userAgent", "subagent/9.0.0");
    let script = Script::new()
        .serve("initialize", hello)
        .refuse("thread/start", "unknown field `experimentalRawEvents`");
    let rig =
        Rig::new(script.serve("thread/start", frames::thread_result()).take_turn().finish("done"));
    assert_answer(&rig.run().await, "done");
    let asked: Vec<_> = rig
        .received()
        .iter()
        .map(|frame| frame["params"]["experimentalRawEvents"] == true)
        .collect();
    assert_eq!(asked, [false, false, true, false, false]);
}

#[tokio::test]
async fn a_wider_sandbox_or_reviewer_than_was_asked_for_fails_the_start() {
    let reviewed = frames::thread_result()
        .with("/approvalPolicy", "on-request")
        .with("/approvalsReviewer", "auto_review");
    for (mode, reply) in [
        (
            PermissionMode::ReadOnly,
            frames::thread_result().with("/sandbox", json!({"type": "workspaceWrite"})),
        ),
        (
            PermissionMode::WorkspaceWrite,
            frames::thread_result().with("/sandbox", json!({"type": "dangerFullAccess"})),
        ),
        (
            PermissionMode::ReadOnly,
            frames::thread_result().with("/activePermissionProfile", Value::Null),
        ),
        (PermissionMode::Never, reviewed.clone()),
        (PermissionMode::Ask, reviewed),
    ] {
        let rig = Rig::new(Script::initialized().serve("thread/start", reply))
            .with(|codex| codex.permission_mode(mode));
        let result = rig.run().await;
        assert_eq!(
            result.diagnostic().unwrap().class(),
            subagent_core::FailureClass::Config,
            "{mode}"
        );
        assert!(!rig.methods().contains(&"turn/start".to_owned()));
    }
}
