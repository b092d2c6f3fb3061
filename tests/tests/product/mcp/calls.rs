//! Calls in the foreground.

use std::sync::Arc;

use fixture_responses::{CodexHome, Reply};
use serde_json::json;
use subagent_tests::real::Rig;
use tokio::sync::Barrier;

use super::{TOOL, prompt};

#[tokio::test]
async fn success_is_the_answer_alone_and_progress_has_no_content() {
    let first = Reply::commentary("private").and(Reply::shell_call("echo private"));
    let rig = Rig::start([first, Reply::answer(" The answer.\n")]).await;
    let mut host = rig.serve(&rig.provider_row()).await;
    assert_eq!(host.tool_names().await, [TOOL, "job_output", "job_kill", "job_list", "job_steer"]);
    assert_eq!(host.call(TOOL, prompt("Go.")).await.success(), " The answer.\n");
    assert_eq!(host.call("job_list", json!({})).await.success(), "There are no jobs.");

    assert!(host.progress.iter().any(|note| note["message"] == "running a command"));
    assert!(!json!(host.progress).to_string().contains("private"));
    assert!(host.progress.is_sorted_by(|a, b| a["progress"].as_f64() < b["progress"].as_f64()));
    host.disconnect().await.success();
    rig.finish().await;
}

#[tokio::test]
async fn a_failure_is_safe_for_the_model_and_its_cause_goes_to_the_operator() {
    let first = Reply::message("Half of it.").and(Reply::shell_call("true"));
    let rig =
        Rig::start([first, Reply::http_error(400, format!("wording {}", CodexHome::KEY))]).await;
    let mut host = rig.serve(&rig.provider_row()).await;
    let reply = host.call(TOOL, prompt("Go.")).await;
    reply.assert_error("Stop reason: error\nCodex failed (stage: turn; category: ");
    reply.assert_error("\nPartial answer:\nHalf of it.");
    assert!(!reply.texts[0].contains("wording"));
    host.disconnect().await.assert_exit(0, "wording [masked]");
    rig.finish().await;
}

#[tokio::test]
async fn the_model_chooses_nothing_but_the_task() {
    let rig = Rig::start([]).await;
    let mut host = rig.serve(&rig.provider_row()).await;
    for key in ["cwd", "permissionMode", "env", "provider"] {
        host.call(TOOL, json!({"prompt": "Go.", key: "/"})).await.assert_error("unknown field");
    }
    host.call(TOOL, json!({})).await.assert_error("missing field `prompt`");
    host.call(TOOL, prompt(" ")).await.assert_error("the task is empty");
    assert_eq!(host.request("tools/call", json!({"name": "other"})).await["error"]["code"], -32602);
    host.disconnect().await.success();
    rig.finish().await;
}

#[tokio::test]
async fn sixteen_calls_overlap_and_each_gets_its_own_answer() {
    let all_at_work = Arc::new(Barrier::new(16));
    let rig = Rig::respond(move |request| {
        let all_at_work = Arc::clone(&all_at_work);
        let echo = Reply::answer(*request.user_texts().last().unwrap());
        echo.after(async move { all_at_work.wait().await })
    })
    .await;
    let mut host = rig.serve(&rig.provider_row()).await;
    let mut calls = Vec::new();
    for task in (0..16).map(|n| format!("Task {n}.")) {
        calls.push((host.begin(TOOL, prompt(&task)).await, task));
    }
    for (call, task) in calls {
        assert_eq!(host.finish(call).await.success(), task);
    }
    host.disconnect().await.success();
    rig.finish().await;
}

#[tokio::test]
async fn the_profiles_deadline_ends_a_call() {
    let rig = Rig::respond(|_| Reply::hold()).await;
    let mut host = rig.serve(&(rig.provider_row() + "idleTimeout = '100ms'")).await;
    host.call(TOOL, prompt("Go.")).await.assert_error("category: idle-timeout");
    host.disconnect().await.success();
    rig.finish().await;
}
