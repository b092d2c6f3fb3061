//! From a run to the checkout or a branch, through the command, on real Codex.

use std::fs;

use serde_json::{Value, json};
use subagent_tests::real::{Outcome, Rig};
use subagent_tests::repo::{copies, sh};

const PROJECT: &str =
    "git init -q -b main; git config user.name Ann; git config user.email a@example.com
    printf 'lib/\\nnode_modules\\n' > .gitignore; seq 9 > a; git add .; git commit -qm first";

/// A model that runs each task as a command, and a profile that lets it write.
async fn project(profile: &str) -> Rig {
    let rig = Rig::respond(subagent_tests::blocks::model).await;
    rig.save_profile(format!(
        "{profile}\n{}permissionMode = 'workspace-write'",
        rig.provider_row()
    ));
    sh(&rig.workspace(), PROJECT);
    rig
}

async fn subagent(rig: &Rig, args: &[&str]) -> Outcome {
    Outcome::of(rig.subagent().args(args)).await
}

fn paths(files: &Value) -> Vec<&str> {
    files.as_array().unwrap().iter().map(|file| file["path"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn an_ignored_file_is_named_and_edits_are_taken_in_parts_or_on_a_branch() {
    let rig = project("").await;
    let task = "mkdir lib; echo u > lib/util; echo 10 >> a; echo b > b # task";
    let run = subagent(&rig, &["run", "--worktree", "--json", task]).await;
    run.assert_exit(0, "saved     \"lib/util\"");
    assert_eq!(run.json()["changes"]["ignored"], json!([{"path": "lib/util", "fate": "saved"}]));
    assert_eq!(run.json()["notices"], Value::Null);

    let stat = subagent(&rig, &["diff", "1", "--stat"]).await;
    let lines: Vec<_> = stat.success().lines().map(str::trim).collect();
    assert_eq!(lines, ["+1 -0  modified \"a\"", "+1 -0  added    \"b\"", "+2 -0  in 2 files"]);
    let part = subagent(&rig, &["diff", "1", "b"]).await;
    assert!(part.success().starts_with("diff --git a/b b/b") && !part.stdout.contains("a/a"));
    subagent(&rig, &["apply", "1", "--", "c"]).await.assert_exit(2, "names none of the edits");

    let commit = subagent(&rig, &["apply", "1", "--branch", "fix"]).await;
    commit.assert_exit(0, "\"lib/util\"");
    let log = sh(&rig.workspace(), "git status -s; git log -1 --format='%H%n%s' fix");
    assert_eq!(log, format!("{}{task}\n", commit.stdout));
    subagent(&rig, &["apply", "1", "--branch", "fix"]).await.assert_exit(1, "exists already");

    subagent(&rig, &["apply", "1", "--", "b", "lib"]).await.assert_exit(0, "applies the rest");
    assert_eq!(sh(&rig.workspace(), "git status -s; cat lib/util"), "?? b\nu\n");
    subagent(&rig, &["apply", "--", "1"]).await.assert_exit(0, "to 1 file in");
    let shown = subagent(&rig, &["show", "1", "--json"]).await.json();
    assert_eq!(shown["changes"]["written"], json!(["a", "b", "lib/util"]));

    sh(&rig.workspace(), "git worktree add -q ../pr");
    subagent(&rig, &["apply", "-C", "../pr", "1"]).await.success();
    assert_eq!(sh(&rig.folder().join("pr"), "git status -s"), " M a\n?? b\n");
    rig.finish().await;
}

#[tokio::test]
async fn discarded_edits_stay_discarded_and_the_check_sees_that() {
    let rig = project("").await;
    let check = "test ! -e caller || grep -q function a";
    let first = ["run", "--worktree", "--keep", "--apply", "--repairs=0", "--check", check];
    subagent(&rig, &[&first[..], &["echo function >> a # task"]].concat()).await.success();
    sh(&rig.workspace(), "git restore .");

    let reply = subagent(&rig, &["reply", "1", "--json", "touch caller # task"]).await;
    reply.assert_exit(1, "check-failed");
    assert_eq!(sh(&rig.workspace(), "git status -s"), "");
    let told = rig.model.requests().pop().unwrap().user_texts().join("\n");
    assert!(told.contains("discarded your earlier edits to these files, so they are gone:\n\"a\""));

    subagent(&rig, &["reply", "2", "echo function >> a # task"]).await.success();
    let last = subagent(&rig, &["reply", "3", "--json", "touch more # task"]).await.json();
    assert_eq!(paths(&last["changes"]["files"]), ["a", "caller", "more"]);
    assert_eq!(last["changes"]["written"], json!(["more"]));
    rig.finish().await;
}

#[tokio::test]
async fn a_conflict_is_resolved_by_a_reply_and_markers_are_never_applied() {
    let rig = project("").await;
    subagent(&rig, &["run", "--worktree", "--keep", "sed -i s/5/theirs/ a # task"]).await.success();
    sh(&rig.workspace(), "sed -i s/5/mine/ a");
    subagent(&rig, &["apply", "1"]).await.assert_exit(1, "`subagent reply 1 --apply");

    let idle = subagent(&rig, &["reply", "1", "--apply", "true # task"]).await;
    idle.assert_exit(1, "still hold the markers of a conflict:\n");
    subagent(&rig, &["apply", "2", "--branch=fix"]).await.assert_exit(1, "markers");
    subagent(&rig, &["reply", "2", "--apply", "sed -i '/^[<=>]/d' a # task"]).await.success();
    assert_eq!(sh(&rig.workspace(), "xargs < a"), "1 2 3 4 mine theirs 6 7 8 9\n");
    rig.finish().await;
}

#[tokio::test]
async fn edits_are_held_back_from_another_branch() {
    let rig = project("").await;
    let (begun, switched) = (rig.folder().join("begun"), rig.folder().join("switched"));
    let task = format!("touch b {begun:?}; until test -e {switched:?}; do sleep 0.1; done # task");
    subagent(&rig, &["run", "--worktree", "--detach", "--apply", &task]).await.success();
    subagent_tests::real::until(|| begun.exists()).await;
    sh(&rig.workspace(), "git switch -qc other");
    fs::write(switched, "").unwrap();

    subagent(&rig, &["wait", "1"]).await.assert_exit(1, "on another branch");
    assert_eq!(sh(&rig.workspace(), "git status -s"), "");
    subagent_tests::processes::wait_for_none_in(&rig.folder()).await;
    rig.finish().await;
}

#[tokio::test]
async fn kept_copies_count_and_are_dropped_and_made_again() {
    let rig = project("maxRecordMegabytes = 5").await;
    sh(
        &rig.workspace(),
        "mkdir node_modules; head -c 3000000 /dev/zero > node_modules/big; echo node_modules > .worktreeinclude",
    );
    for task in ["touch one # task", "touch two # task"] {
        subagent(&rig, &["run", "--worktree", "--keep", task]).await.success();
    }
    let list = subagent(&rig, &["list", "--json"]).await.json();
    let sizes = [0, 1].map(|row| list[row]["copyBytes"].as_u64().unwrap() / 1_000_000);
    assert_eq!(sizes, [3, 0]);
    assert!(subagent(&rig, &["list"]).await.success().contains("1 unapplied, 4 MB"));

    subagent(&rig, &["reply", "1", "--apply", "ls node_modules > seen # task"]).await.success();
    assert_eq!(sh(&rig.workspace(), "cat one seen"), "big\n");
    assert_eq!(copies(&rig.home().join(".local/state/subagent")).len(), 2);
    rig.finish().await;
}
