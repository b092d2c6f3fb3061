//! What a client gets that knows only the protocol.

use fixture_responses::Fixture;
use serde_json::json;
use subagent_acp::{AcpProvider, Permission, StderrSink};
use subagent_tests::processes::wait_for_none_in;
use subagent_tests::real::{Outcome, Rig, until};
use subagent_tests::{binary, cache_dir, conformance, lent};

use crate::editor::{Editor, assert_error};
use crate::rig;

#[tokio::test]
async fn our_own_provider_finds_that_it_conforms() {
    let rig = Rig::unaudited(Fixture::respond(conformance::obey).await.unwrap()).await;
    rig.save_profile(rig.provider_row() + "permissionMode = 'ask'");
    let server = AcpProvider::builder(binary("subagent-under-test")).args(["acp"]).envs(rig.env());
    let server = server.env("SUBAGENT_CACHE_DIR", cache_dir()).stderr(StderrSink::discard());
    let provider = server.permission(Permission::Ask).build().unwrap();
    conformance::check_capabilities(&provider, &rig).await;
    conformance::check(&provider, &rig).await;
    rig.finish().await;
}

#[tokio::test]
async fn a_session_goes_on_after_a_restart_and_each_prompt_is_recorded() {
    let rig = rig::start("").await;
    let mut editor = Editor::open(&rig, &[]).await;
    let session = editor.session(json!(null)).await;
    for (task, answer) in [("Turn a", "1: Turn a"), ("Turn b", "2: Turn b")] {
        assert_eq!(editor.prompt(&session, task).await["result"]["stopReason"], "end_turn");
        assert_eq!(editor.text("agent_message_chunk"), answer);
    }
    editor.close().await;

    let mut editor = Editor::open(&rig, &[]).await;
    let load = |id| json!({"sessionId": id, "cwd": rig.workspace(), "mcpServers": []});
    assert_error(&editor.request("session/load", load(json!("x"))).await, "refused", "no such");
    editor.result("session/load", load(session.clone())).await;
    assert_eq!(editor.text("user_message_chunk"), "Turn aTurn b");
    assert_eq!(editor.text("agent_message_chunk"), "1: Turn a2: Turn b");
    editor.prompt(&session, "Turn c").await;
    assert_eq!(editor.text("agent_message_chunk"), "3: Turn c");
    let runs = editor.result("_subagent/list", json!({})).await;
    assert_eq!(runs["runs"].as_array().unwrap().len(), 3);
    editor.close().await;
    rig.finish().await;
}

#[tokio::test]
async fn a_failure_is_no_normal_end_and_nothing_of_ours_is_in_the_answer() {
    let rig = rig::start("").await;
    let mut editor = Editor::open(&rig, &[]).await;
    let session = editor.session(json!(null)).await;
    let failure = editor.prompt(&session, "Fail.").await;
    assert_error(&failure, "failed", "upstream wording");
    assert_eq!(failure["error"]["data"]["subagent"]["result"]["stopReason"], "error");
    assert_eq!(editor.text("agent_message_chunk"), "");

    let session = editor.session(json!(null)).await;
    editor.prompt(&session, "Run: echo x > blocked").await;
    assert_eq!(editor.text("agent_message_chunk"), "It ran.");
    assert!(editor.text("agent_thought_chunk").contains("notice ("), "{:?}", editor.updates);

    let failing = json!({"permissionMode": "workspace-write", "worktree": true, "check": "false", "apply": true});
    let session = editor.session(failing).await;
    assert_error(&editor.prompt(&session, "Run: echo x > new").await, "failed", "check");
    assert!(!rig.workspace().join("new").exists());
    editor.close().await;
    rig.finish().await;
}

#[tokio::test]
async fn the_clients_servers_are_lent_where_the_mode_allows_and_else_dropped_with_a_notice() {
    let rig = Rig::unaudited(Fixture::respond(lent::model).await.unwrap()).await;
    rig.save_profile(rig.provider_row());
    let mut editor = Editor::open(&rig, &[]).await;
    let (script, token) = (include_str!("../../src/lent_server.py"), lent::SECRET);
    let env = json!([{"name": "OWN_TOKEN", "value": token}]);
    let servers =
        json!([{"name": "own", "command": "python3", "args": ["-c", script], "env": env}]);
    for (mode, is_lent) in [("workspace-write", true), ("read-only", false)] {
        let meta = json!({"subagent": {"permissionMode": mode}});
        let params = json!({"cwd": rig.workspace(), "mcpServers": servers, "_meta": meta});
        let session = editor.result("session/new", params).await["sessionId"].take();
        editor.prompt(&session, "Look it up.").await;
        assert_eq!(editor.text("agent_message_chunk") == "Found.", is_lent, "{:?}", editor.updates);
        assert_eq!(editor.text("agent_thought_chunk").contains("your MCP servers"), !is_lent);
    }
    editor.close().await;
    rig.finish().await;
}

#[tokio::test]
async fn runs_end_with_their_client_but_for_detached_ones() {
    let rig = rig::start("").await;
    let mut editor = Editor::open(&rig, &[]).await;
    let mut session = json!(null);
    for (count, options) in [(1, json!({})), (2, json!({"detach": true}))] {
        session = editor.session(options).await;
        editor.begin(&session, "Think for ever.").await;
        until(|| rig.model.requests().len() == count).await;
    }
    editor.close().await;
    let runs = Outcome::of(rig.subagent().args(["list", "--json"])).await.json();
    assert_eq!([&runs[0]["state"], &runs[1]["state"]], ["running", "aborted"], "{runs}");

    let mut editor = Editor::open(&rig, &[]).await;
    let load = json!({"sessionId": session, "cwd": rig.workspace(), "mcpServers": []});
    editor.result("session/load", load).await;
    assert!(editor.text("agent_thought_chunk").contains("run 2 is not over"));
    editor.cancel(&session).await;
    Outcome::of(rig.subagent().args(["wait", "2"])).await.assert_exit(130, "cancelled");
    editor.close().await;
    wait_for_none_in(&rig.folder()).await;
    rig.finish().await;
}

#[tokio::test]
async fn a_later_prompt_never_has_more_than_its_session_or_itself_says() {
    let rig = rig::start("").await;
    let mut editor = Editor::open(&rig, &[]).await;
    let session =
        editor.session(json!({"permissionMode": "workspace-write", "network": true})).await;
    editor.prompt(&session, "Say hello.").await;
    let resume = |options| json!({"sessionId": session, "cwd": rig.workspace(), "_meta": {"subagent": options}});
    for narrower in [json!({"network": false}), json!({"worktree": true}), json!({"keep": false})] {
        editor.result("session/resume", resume(narrower)).await;
        assert_error(&editor.prompt(&session, "Run: echo > new").await, "refused", "new");
    }
    editor.result("session/resume", resume(json!({"permissionMode": "read-only"}))).await;
    let response = editor.prompt(&session, "Run: echo > new").await;
    assert_eq!(response["result"]["_meta"]["subagent"]["sandbox"], "read-only", "{response}");
    assert!(!rig.workspace().join("new").exists());
    editor.close().await;
    rig.finish().await;
}

#[tokio::test]
async fn one_prompts_option_does_not_become_the_sessions_by_a_load() {
    let rig = rig::start("").await;
    let mut editor = Editor::open(&rig, &[]).await;
    let session = editor.session(json!({"permissionMode": "read-only"})).await;
    let once = json!({"subagent": {"permissionMode": "workspace-write"}});
    let prompt = json!([{"type": "text", "text": "Say hello."}]);
    let prompt = json!({"sessionId": session, "prompt": prompt, "_meta": once});
    editor.result("session/prompt", prompt).await;

    let mut resume = json!({"sessionId": session, "cwd": rig.workspace()});
    editor.result("session/resume", resume.clone()).await;
    assert_error(&editor.prompt(&session, "Run: echo > new").await, "refused", "permissionMode");
    resume["_meta"] = json!({"subagent": {"permissionMode": "read-only"}});
    editor.result("session/resume", resume).await;
    assert_eq!(
        editor.prompt(&session, "Run: echo > new").await["result"]["stopReason"],
        "end_turn"
    );
    assert!(!rig.workspace().join("new").exists());
    editor.close().await;
    rig.finish().await;
}
