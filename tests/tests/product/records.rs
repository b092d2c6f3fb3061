//! Runs that outlive their caller, through the command and on real Codex.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use fixture_responses::{CodexHome, Reply};
use rustix::process::Signal;
use serde_json::{Value, json};
use subagent_tests::processes::{self, signal, wait_for_none_in};
use subagent_tests::real::{Outcome, Rig};
use subagent_tests::repo::{DIRTY, copies, files, sh, visible_files};

const WRITE: &str = "--permission-mode=workspace-write";

/// A model that runs each task as a command, and then answers with its output or hangs.
async fn shell_model() -> Rig {
    let rig = Rig::respond(|request| {
        let task = *request.user_texts().last().unwrap();
        match (request.follows_a_tool_call(), task.ends_with("# hang")) {
            (false, _) => Reply::shell_call(task),
            (true, true) => Reply::hold(),
            (true, false) => Reply::answer(request.tool_outputs().pop().unwrap()).usage(7, 0, 3, 0),
        }
    });
    let rig = rig.await;
    rig.save_profile(rig.provider_row());
    rig
}

async fn subagent(rig: &Rig, args: &[&str]) -> Outcome {
    Outcome::of(rig.subagent().args(args)).await
}

fn state(rig: &Rig) -> PathBuf {
    rig.home().join(".local/state/subagent")
}

async fn states(rig: &Rig) -> Vec<String> {
    let list = subagent(rig, &["list", "--json"]).await.json();
    list.as_array()
        .unwrap()
        .iter()
        .map(|run| format!("{} {}", run["run"], run["state"].as_str().unwrap()))
        .collect()
}

#[tokio::test]
async fn detached_runs_are_compared_replied_to_applied_and_undone() {
    let rig = shell_model().await;
    sh(&rig.workspace(), DIRTY);
    let before = visible_files(&rig.workspace());
    for n in 1..=4 {
        let task = format!("echo try {n} > new");
        let started =
            subagent(&rig, &["run", "--detach", "--worktree", "--keep", WRITE, &task]).await;
        assert_eq!(started.success(), format!("{n}\n"));
    }
    for n in ["1", "2", "3", "4"] {
        subagent(&rig, &["wait", n]).await.assert_exit(0, &format!("subagent apply {n}"));
        assert!(subagent(&rig, &["diff", n]).await.success().ends_with(&format!("+try {n}\n")));
    }
    assert!(subagent(&rig, &["list"]).await.success().contains("1 unapplied"));

    let reply = subagent(&rig, &["reply", "2", "--json", "cat new; : > more"]).await.json();
    assert_eq!(
        (&reply["run"], reply["changes"]["files"].as_array().unwrap().len()),
        (&json!(5), 2)
    );
    assert!(reply["output"][0]["text"].as_str().unwrap().contains("try 2"));
    subagent(&rig, &["apply", "last"]).await.success();
    // The next reply changes a line that the checkout has by now.
    subagent(&rig, &["reply", "5", "--apply", "echo better > new; rm more"]).await.success();
    assert_eq!(sh(&rig.workspace(), "cat new; test ! -e more"), "better\n");
    for run in ["6", "5"] {
        subagent(&rig, &["undo", run]).await.success();
    }
    assert_eq!(visible_files(&rig.workspace()), before);

    for (run, left) in [("1", 3), ("2", 3), ("3", 2), ("4", 1), ("5", 1), ("6", 0)] {
        subagent(&rig, &["remove", run]).await.success();
        assert_eq!(copies(&state(&rig)).len(), left, "{run}");
    }
    assert!(files(&state(&rig).join("patches")).is_empty());
    assert_eq!(subagent(&rig, &["run", "--json", "true"]).await.json()["run"], 7);
    wait_for_none_in(&rig.folder()).await;
    let requests = rig.finish().await;
    assert!(requests[8].body().to_string().contains("echo try 2"), "the reply has no history");
}

#[tokio::test]
async fn a_run_of_another_process_is_followed_and_stopped() {
    let rig = shell_model().await;
    assert_eq!(
        subagent(&rig, &["run", "--detach", "--json", "echo first # hang"]).await.json(),
        json!({"run": 1})
    );
    rig.model.wait_for_requests(2).await.unwrap();
    assert_eq!(states(&rig).await, ["1 running"]);
    subagent(&rig, &["remove", "1"]).await.assert_exit(2, "still running");
    let request: Value =
        fs::read_to_string(state(&rig).join("runs/1/request.json")).unwrap().parse().unwrap();
    assert_eq!(request["setup"]["options"]["timeout"], "1h");

    let (followed, waited, ()) = tokio::join!(
        subagent(&rig, &["show", "1", "--follow"]),
        subagent(&rig, &["wait", "job-1"]),
        // Checked at once, since the other two would wait for ever if it failed.
        async { subagent(&rig, &["stop", "last"]).await.assert_exit(0, "aborted") },
    );
    waited.assert_exit(130, "cancelled");
    assert!(
        followed.success().contains("$ ") && followed.stdout.contains("echo first"),
        "{followed:?}"
    );
    subagent(&rig, &["reply", "1", "more"]).await.assert_exit(2, "not kept");
    subagent(&rig, &["run", "--detach", "--worktree", "true"])
        .await
        .assert_exit(2, "git repository");
    assert_eq!(states(&rig).await, ["1 aborted"]);
    wait_for_none_in(&rig.folder()).await;
    rig.finish().await;
}

#[tokio::test]
async fn a_run_whose_owner_was_killed_is_lost_and_keeps_its_edits_and_conversation() {
    let rig = shell_model().await;
    sh(&rig.workspace(), DIRTY);
    let mut owner = rig
        .subagent()
        .args(["run", "--worktree", "--keep", WRITE, "echo work > new # hang"])
        .spawn()
        .unwrap();
    rig.model.wait_for_requests(2).await.unwrap();
    signal(owner.id().unwrap(), Signal::KILL);
    owner.wait().await.unwrap();
    processes::wait_for_none_in(rig.home()).await;

    assert_eq!(states(&rig).await, ["1 lost"]);
    let waited = subagent(&rig, &["wait", "1", "--json"]).await;
    assert_eq!((waited.code, &waited.json()["failure"]["category"]), (Some(1), &json!("lost")));
    assert!(subagent(&rig, &["diff", "1"]).await.success().ends_with("+work\n"));
    subagent(&rig, &["reply", "1", "--apply", "echo more >> new"]).await.success();
    assert_eq!(sh(&rig.workspace(), "cat new"), "work\nmore\n");
    rig.finish().await;
}

#[tokio::test]
async fn records_are_private_hold_no_credential_and_show_as_text() {
    let rig = shell_model().await;
    sh(&rig.workspace(), DIRTY);
    let task =
        format!("echo $MINE ${} | tee new; printf '\\033]0;title\\007'", CodexHome::KEY_NAME);
    let pass_on = "--codex-config=shell_environment_policy.ignore_default_excludes=true";
    let first = subagent(
        &rig,
        &["run", "--keep", "--worktree", WRITE, pass_on, "--env=MINE=hunter2-hunter2", &task],
    )
    .await;
    assert!(first.success().contains("hunter2"), "{first:?}");

    let records = state(&rig).join("runs");
    for (path, (_, bytes)) in files(&records) {
        let text = String::from_utf8(bytes).unwrap();
        assert!(!text.contains("hunter2") && !text.contains(CodexHome::KEY), "{path:?}: {text}");
        assert_eq!(records.join(&path).metadata().unwrap().mode() & 0o077, 0, "{path:?}");
    }
    assert!(subagent(&rig, &["diff", "1"]).await.success().contains("+hunter2-hunter2"));
    let shown = subagent(&rig, &["show", "1"]).await;
    assert!(shown.success().contains("[masked]") && !shown.stdout.contains('\x1b'), "{shown:?}");

    subagent(&rig, &["reply", "1", "echo $MINE"]).await.assert_exit(2, "no value is kept for MINE");
    assert!(
        subagent(&rig, &["reply", "1", "--env=MINE=other", "echo $MINE"])
            .await
            .success()
            .contains("other")
    );
    rig.finish().await;
}

#[tokio::test]
async fn mcp_calls_are_recorded_and_their_ids_never_repeat() {
    let rig = shell_model().await;
    for id in ["job-1", "job-2"] {
        let mut host = rig.serve(&rig.provider_row()).await;
        let call = json!({"prompt": format!("echo {id}"), "run_in_background": true});
        assert!(host.call("subagent_codex", call).await.success().contains(id));
        host.call("job_output", json!({"job_id": id, "wait": true})).await;
        host.disconnect().await.success();
        assert!(subagent(&rig, &["wait", id]).await.success().contains(id));
    }
    rig.finish().await;
}

#[tokio::test]
async fn a_checkout_is_one_workspace_and_a_lost_copy_is_refused_at_once() {
    let rig = shell_model().await;
    sh(&rig.workspace(), DIRTY);
    subagent(&rig, &["run", "-C", "sub", "--worktree", "--keep", WRITE, ": > new"]).await.success();
    assert!(subagent(&rig, &["diff", "last"]).await.success().contains("sub/new"));
    crate::snapshots::assert_none_is_left(&rig);

    fs::remove_dir_all(&copies(&state(&rig))[0]).unwrap();
    subagent(&rig, &["reply", "1", "--detach", "ls"]).await.assert_exit(2, "its copy is gone");
    subagent(&rig, &["apply", "last"]).await.assert_exit(0, "the edits of run 1");
    rig.finish().await;
}
