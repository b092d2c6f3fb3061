//! What a client can do under `_meta.subagent` and with the methods `_subagent/…`.

use std::path::Path;
use std::process::Stdio;

use fixture_responses::CodexHome;
use serde_json::json;
use subagent_tests::real::Outcome;
use subagent_tests::repo::sh;
use subagent_tests::{isolated, subagent};

use crate::editor::{Editor, assert_error};
use crate::rig;

#[tokio::test]
async fn edits_are_shown_checked_applied_and_undone() {
    let rig = rig::start("").await;
    let mut editor = Editor::open(&rig, &[]).await;
    let session =
        editor.session(json!({"permissionMode": "workspace-write", "worktree": true})).await;
    let result = editor.prompt(&session, "Run: echo 42 > answer").await["result"].take();
    let shown = Outcome::of(rig.subagent().args(["show", "1", "--json"])).await.json();
    assert_eq!(result["_meta"]["subagent"]["changes"], shown["changes"], "{result}");

    let (run, file) = (json!({"run": 1}), rig.workspace().join("answer"));
    let diff = editor.result("_subagent/diff", run.clone()).await;
    assert!(diff["patch"].as_str().unwrap().contains("+42"));
    for (check, passes) in [("grep 43 answer", false), ("grep 42 answer", true)] {
        let verdict = editor.result("_subagent/check", json!({"run": 1, "check": check})).await;
        assert_eq!(verdict["passed"], passes, "{verdict}");
    }
    let mistyped = editor.request("_subagent/check", json!({"run": 1, "command": "false"})).await;
    assert_error(&mistyped, "refused", "command");
    std::fs::write(&file, "mine\n").unwrap();
    assert_error(&editor.request("_subagent/apply", run.clone()).await, "conflict", "answer");
    std::fs::remove_file(&file).unwrap();
    sh(&rig.workspace(), "git worktree add -q ../other");
    for method in ["_subagent/check", "_subagent/apply", "_subagent/undo"] {
        let elsewhere = json!({"run": 1, "cwd": rig.folder().join("other")});
        assert_error(&editor.request(method, elsewhere).await, "refused", "another checkout");
    }
    editor.result("_subagent/apply", json!({"run": 1, "cwd": rig.workspace()})).await;
    assert_eq!(std::fs::read_to_string(&file).unwrap(), "42\n");
    editor.result("_subagent/undo", run).await;
    assert!(!file.exists());
    editor.close().await;
    rig.finish().await;
}

#[tokio::test]
async fn an_editor_and_show_name_what_a_check_never_read() {
    let rig = rig::start("").await;
    let mut editor = Editor::open(&rig, &[]).await;
    let options = json!({"permissionMode": "workspace-write", "worktree": true, "check": "true"});
    let session = editor.session(options).await;
    editor.prompt(&session, "Run: echo 42 > answer").await;
    let shown = Outcome::of(rig.subagent().args(["show", "1"])).await;
    for told in [&editor.text("agent_thought_chunk"), shown.success()] {
        let (_, files) = told.split_once("their content is untested:").expect(told);
        assert!(files.trim_start().starts_with("\"answer\""), "{told}");
    }
    editor.close().await;
    rig.finish().await;
}

#[tokio::test]
async fn attempts_that_could_never_be_applied_are_refused() {
    let rig = rig::start("").await;
    let mut editor = Editor::open(&rig, &[]).await;
    let options = json!({"provider": "codex", "worktree": true, "apply": true, "attempts": 2});
    let session = editor.session(options).await;
    assert_error(&editor.prompt(&session, "Say hello.").await, "refused", "no attempt wins");
    editor.close().await;
    rig.finish().await;
}

#[tokio::test]
async fn with_a_tool_the_client_can_only_narrow() {
    let writer = format!(
        "[[provider]]\nkind = 'codex'\nproviderName = 'writer'\npassEnv = ['{}']\n",
        CodexHome::KEY_NAME
    ) + "permissionMode = 'workspace-write'\n";
    let tool = "[[tool]]\nprovider = 'writer'\ntoolName = 'edit'\nisolation = 'worktree'\napply = false\ncheck = 'true'";
    let rig = rig::start(&(writer + tool)).await;
    let mut editor = Editor::open(&rig, &["--tool=edit"]).await;
    for wider in [
        json!({"permissionMode": "dangerously-bypass-approvals-and-sandbox"}),
        json!({"provider": "claude"}),
        json!({"network": true}),
        json!({"addDirs": [rig.home()]}),
        json!({"env": {"A": "b"}}),
        json!({"codexConfig": ["sandbox_mode='danger-full-access'"]}),
        json!({"codexPath": "/bin/true"}),
        json!({"check": ":"}),
        json!({"setup": "true"}),
        json!({"timeout": "2h"}),
        json!({"patch": "elsewhere"}),
        json!({"worktree": false}),
    ] {
        let session = editor.session(wider.clone()).await;
        let response = editor.prompt(&session, "Say hello.").await;
        assert_eq!(response["error"]["data"]["subagent"]["kind"], "refused", "{wider}: {response}");
    }
    let meta = json!({"subagent": {"resume": "codex1-other"}});
    let params = json!({"cwd": rig.workspace(), "mcpServers": [], "_meta": meta});
    assert_error(&editor.request("session/new", params).await, "refused", "its own sessions");
    assert!(rig.model.requests().is_empty());
    let session = editor.session(json!({"timeout": "1m", "label": "fine"})).await;
    assert_eq!(editor.prompt(&session, "Say hello.").await["result"]["stopReason"], "end_turn");
    editor.result("_subagent/diff", json!({"run": 1})).await;
    let mut other = rig.subagent();
    other.args(["run", "--provider=writer", "--worktree", "Run: echo x > new"]);
    Outcome::of(&mut other).await.success();
    assert_error(&editor.request("_subagent/apply", json!({"run": 2})).await, "refused", "tool");

    // The edits of a run that was cancelled never reached their check.
    let session = editor.session(json!({})).await;
    let id = editor.begin(&session, "Run: echo x > new; sleep 1000").await;
    let has_edits = async |editor: &mut Editor| {
        editor.request("_subagent/diff", json!({"run": 3})).await.to_string().contains("+x")
    };
    while !has_edits(&mut editor).await {}
    editor.cancel(&session).await;
    editor.until(|message| message["id"] == id).await;
    assert_error(&editor.request("_subagent/apply", json!({"run": 3})).await, "refused", "passed");
    editor.close().await;
    rig.finish().await;
}

#[tokio::test]
async fn a_mistyped_option_is_refused_and_a_run_can_leave_nothing() {
    let rig = rig::start("").await;
    let mut editor = Editor::open(&rig, &[]).await;
    let meta = json!({"subagent": {"readonly": true}});
    let params = json!({"cwd": rig.workspace(), "mcpServers": [], "_meta": meta});
    assert_error(&editor.request("session/new", params).await, "refused", "readonly");

    let session = editor.session(json!({"keep": false, "record": false})).await;
    assert_eq!(editor.prompt(&session, "Say hello.").await["result"]["stopReason"], "end_turn");
    assert_error(&editor.prompt(&session, "Again.").await, "refused", "was kept");
    assert_eq!(editor.result("_subagent/list", json!({})).await["runs"], json!([]));
    editor.close().await;
    assert!(!rig.home().join(".codex/sessions").exists());
    rig.finish().await;
}

#[tokio::test]
async fn the_generated_types_have_not_drifted_from_the_schema() {
    let home = tempfile::tempdir().unwrap();
    let mut server = subagent(home.path()).args(["schema", "acp"]).spawn().unwrap();
    let schema: Stdio = server.stdout.take().unwrap().try_into().unwrap();
    let generator = Path::new(env!("CARGO_MANIFEST_DIR")).join("../xtask/clients/generate.py");
    let mut check = isolated("python3", home.path());
    Outcome::of(check.arg(generator).arg("--check").stdin(schema)).await.success();
}
