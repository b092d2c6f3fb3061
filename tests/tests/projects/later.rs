//! Checking and applying a run after the checkout has moved on.

use serde_json::json;
use subagent_tests::mcp::Host;
use subagent_tests::real::Outcome;

use crate::project::{Project, Way};

const CHECK: &str = "--check=cmp wanted answer";

#[tokio::test]
async fn check_runs_on_todays_checkout_and_apply_says_what_was_never_checked() {
    let project = Project::new("echo 42 > wanted; echo 0 > answer").await;
    let subagent = async |arguments: &[&str]| project.command(Way::View, arguments).await;
    let warning_of_apply = async || {
        let applied = subagent(&["apply", "1"]).await;
        applied.success();
        subagent(&["undo", "1"]).await.success();
        applied.stderr.split_once("warning: ").unwrap_or_default().1.to_owned()
    };
    project.run(Way::View, &[CHECK], "echo 42 > answer").await.success();
    let requests = project.rig.model.requests().len();
    assert_eq!(warning_of_apply().await, "");

    project.sh("echo 43 > wanted").await;
    assert!(warning_of_apply().await.starts_with("the check has not run on this result"));
    let failed = subagent(&["check", "1", "--json"]).await;
    failed.assert_exit(1, "wanted answer differ");
    assert_eq!(failed.json()["failure"]["category"], "check-failed");
    subagent(&["check", "1", "--check=grep -q 42 answer"]).await.assert_exit(0, "passed");
    assert!(warning_of_apply().await.starts_with("these edits did not pass"));

    project.sh("echo 42 > wanted; touch more").await;
    assert_eq!(subagent(&["check", "last", "--json"]).await.json()["passed"], true);
    assert_eq!(warning_of_apply().await, "");
    assert_eq!(project.rig.model.requests().len(), requests);

    project.run(Way::View, &[], "touch new").await.success();
    subagent(&["check", "2"]).await.assert_exit(2, "that run had no check");
    subagent(&["check", "2", "--check=test -e new"]).await.success();
    project.finish().await;
}

#[tokio::test]
async fn a_part_is_named_as_unchecked_also_if_the_rest_conflicts() {
    let project = Project::new("echo 0 | tee wanted > answer").await;
    let subagent = async |arguments: &[&str]| project.command(Way::View, arguments).await;
    project.run(Way::View, &[CHECK], "echo 42 | tee wanted > answer").await.success();
    project.sh("echo mine > wanted").await;
    subagent(&["apply", "1"]).await.assert_exit(1, "conflicts");
    let part = subagent(&["apply", "1", "--", "answer"]).await;
    part.assert_exit(0, "the check has not run on this part");

    project.sh("git checkout -q wanted").await;
    let rest = subagent(&["apply", "1"]).await;
    rest.success();
    assert!(!rest.stderr.contains("warning"), "{rest:?}");
    project.finish().await;
}

#[tokio::test]
async fn of_several_applies_at_once_only_the_first_gives_what_was_checked() {
    let project = Project::new("touch first").await;
    for file in ["a", "b", "c"] {
        project.run(Way::View, &["--check=true"], &format!("touch {file}")).await.success();
    }
    let apply = async |run| project.command(Way::View, &["apply", run]).await;
    let applies = futures_util::future::join_all(["1", "2", "3"].map(apply)).await;
    let warned = applies.iter().filter(|it| it.stderr.contains("the check has not run"));
    assert_eq!(warned.count(), 2, "{applies:?}");
    assert_eq!(project.sh("ls | xargs").await, "a b c first\n");
    project.finish().await;
}

#[tokio::test]
async fn check_passes_no_edits_that_it_has_not_run_on() {
    let project = Project::new("echo 42 > wanted; echo 0 > answer").await;
    let subagent = async |arguments: &[&str]| project.command(Way::View, arguments).await;
    let wrong = project.run(Way::View, &[CHECK], "echo 41 > answer").await;
    wrong.assert_exit(1, "check-failed");
    subagent(&["apply", "1"]).await.success();
    project.sh("echo 42 > answer").await;
    subagent(&["check", "1"]).await.assert_exit(1, "no check was run");
    subagent(&["apply", "1", "--branch=b", "--message=m"]).await.assert_exit(0, "did not pass");

    project.sh("git worktree add -q ../other").await;
    let mut elsewhere = project.subagent(Way::View);
    elsewhere.current_dir(project.rig.folder().join("other")).args(["check", "1"]);
    Outcome::of(&mut elsewhere).await.assert_exit(2, "only in its own checkout");
    project.run(Way::View, &[CHECK], "true").await.success();
    subagent(&["check", "2", "-C", "../other"]).await.assert_exit(2, "only in its own checkout");
    project.finish().await;
}

#[tokio::test]
async fn a_later_apply_names_what_it_leaves_out_and_what_no_check_has_seen() {
    let project = Project::new("echo .env > .gitignore; echo 42 > wanted").await;
    let subagent = async |arguments: &[&str]| project.command(Way::View, arguments).await;
    // git refuses this name, which is that of `.git` on Windows.
    project.run(Way::View, &[CHECK], "echo 42 > answer; touch git~1 .env").await.success();
    subagent(&["apply", "1", "--branch=b"]).await.assert_exit(0, "git~1");
    let applied = subagent(&["apply", "1", "--", "answer", ".env"]).await;
    applied.assert_exit(0, "git~1");
    applied.assert_exit(0, "the check has not run on this result");
    project.finish().await;
}

#[tokio::test]
async fn a_pass_is_not_claimed_for_a_checkout_or_a_commit_that_differs() {
    let project = Project::new("echo 41 > wanted; echo 0 > answer").await;
    let subagent = async |arguments: &[&str]| project.command(Way::View, arguments).await;
    project.run(Way::View, &[CHECK], "echo 42 > answer").await.assert_exit(1, "check-failed");
    project.sh("echo 42 > wanted").await;
    subagent(&["apply", "1"]).await.success();
    let as_applied = subagent(&["check", "1"]).await;
    assert!(as_applied.code == Some(0) && !as_applied.stderr.contains("warning"), "{as_applied:?}");

    project.sh("git checkout answer").await;
    let discarded = subagent(&["check", "1", "--json"]).await;
    discarded.assert_exit(0, "with them put back:\n  \"answer\"");
    assert!(discarded.stdout.contains(r#""putBack":["answer"]"#), "{discarded:?}");
    project.sh("git stash").await;
    subagent(&["apply", "1", "--branch=b"]).await.assert_exit(0, "the check may not have run");
    project.finish().await;
}

#[tokio::test]
async fn a_branch_names_an_edited_file_in_which_the_check_saw_the_users_work() {
    let project = Project::new("seq 20 > long").await;
    let subagent = async |arguments: &[&str]| project.command(Way::View, arguments).await;
    let run = project.run(Way::View, &["--check=grep -q mine long"], "echo end >> long").await;
    run.assert_exit(1, "check-failed");
    project.sh("sed -i 1s/1/mine/ long").await;
    subagent(&["check", "1"]).await.success();
    subagent(&["apply", "1", "--branch=b"]).await.assert_exit(0, "commit lacks:\n  \"long\"");
    project.finish().await;
}

#[tokio::test]
async fn a_branch_names_the_earlier_edits_that_only_it_still_has() {
    let project = Project::new("echo 0 > answer").await;
    let subagent = async |arguments: &[&str]| project.command(Way::View, arguments).await;
    project.run(Way::View, &["--keep"], "echo 42 > answer").await.success();
    subagent(&["apply", "1"]).await.success();
    subagent(&["reply", "1", "touch more THEN touch more"]).await.success();
    project.sh("git checkout answer").await;
    let committed = subagent(&["apply", "2", "--branch=b"]).await;
    committed.assert_exit(0, "edits that your checkout no longer has:\n  \"answer\"");
    assert_eq!(project.sh("git show b:answer").await, "42\n");
    project.finish().await;
}

#[tokio::test]
async fn an_undo_names_the_files_that_had_lost_their_edits() {
    let project = Project::new("echo 0 | tee one > two").await;
    project.run(Way::View, &["--apply"], "echo 1 | tee one > two").await.success();
    project.sh("git stash -- one").await;
    let undone = project.command(Way::View, &["undo", "1"]).await;
    assert!(undone.stderr.ends_with("may still have them:\n  \"one\"\n"), "{undone:?}");
    project.finish().await;
}

#[tokio::test]
async fn a_reply_is_told_of_a_task_that_never_reached_the_agent() {
    let project = Project::new("touch online").await;
    let subagent = async |arguments: &[&str]| project.command(Way::View, arguments).await;
    project
        .run(Way::View, &["--keep", "--check=true", "--setup=test -e online"], "true")
        .await
        .success();
    project.sh("rm online").await;
    let unheard = subagent(&["reply", "1", "true THEN true"]).await;
    assert!(unheard.code == Some(1) && !unheard.stderr.contains("never got"), "{unheard:?}");
    project.sh("touch online").await;
    subagent(&["reply", "2", "true THEN true"]).await.assert_exit(0, "never got the task");
    project.finish().await;
}

#[tokio::test]
async fn only_the_runs_own_check_counts_for_a_parent() {
    let project = Project::new("echo 43 > wanted; echo 0 > answer").await;
    project.rig.save_profile(
        project.rig.provider_row()
            + "permissionMode = 'workspace-write'
            [[tool]]
            toolName = 'edit'
            provider = 'codex'
            isolation = 'worktree'
            apply = false
            check = 'cmp wanted answer'
            repairs = 0",
    );
    let mut parent = Host::connect(project.subagent(Way::View).arg("mcp")).await;
    parent.call("edit", json!({"prompt": "echo 42 > answer THEN true"})).await;
    let mut apply =
        async || parent.call("job_apply", json!({"job_id": "job-1"})).await.texts.concat();
    project.command(Way::View, &["check", "1", "--check=true"]).await.success();
    assert!(apply().await.contains("for the user to decide on"));

    project.sh("echo 42 > wanted").await;
    project.command(Way::View, &["check", "1"]).await.success();
    assert!(project.command(Way::View, &["list"]).await.success().contains(" passed "));
    assert!(apply().await.contains("Applied 1 changed file."));

    parent.call("edit", json!({"prompt": "touch new THEN true"})).await;
    project.sh("touch other").await;
    let applied = parent.call("job_apply", json!({"job_id": "job-2"})).await.texts.concat();
    assert!(applied.contains("this result was never checked"), "{applied}");
    parent.disconnect().await;
    project.finish().await;
}

#[tokio::test]
async fn edits_that_cannot_be_laid_over_the_checkout_fail_as_a_conflict() {
    let project = Project::new("echo '*.log' > .gitignore; mkdir d; touch d/a d/mine.log").await;
    let run = project.run(Way::View, &["--check=true"], "rm -r d; echo file > d").await;
    run.assert_exit(1, "a folder of yours is there");
    run.assert_exit(1, "commits the edits for git to merge");
    assert_eq!(run.json()["failure"]["category"], "conflict");
    let patch = run.stderr.split_once("it is kept at ").unwrap().1.lines().next().unwrap();
    assert!(std::path::Path::new(patch).is_file(), "{patch}");
    project.finish().await;
}

#[tokio::test]
async fn an_edit_to_a_file_that_only_the_set_up_made_brings_that_file() {
    let project = Project::new("touch first").await;
    let subagent = async |arguments: &[&str]| project.command(Way::View, arguments).await;
    let flags = ["--keep", "--setup=seq 2 | tee lock > other", "--check=grep -q new lock"];
    let run = project.run(Way::View, &flags, "echo new >> lock; rm other").await;
    assert_eq!(run.json()["changes"]["files"], json!([{"path": "lock", "change": "added"}]));
    let committed = subagent(&["apply", "1", "--branch=b"]).await;
    assert!(![run, committed].iter().any(|it| it.code != Some(0) || it.stderr.contains("warning")));
    subagent(&["reply", "1", "--apply", "true THEN true"]).await.success();
    assert_eq!(project.sh("ls | xargs; git show b:lock | cmp - lock").await, "first lock\n");
    assert_eq!(project.read("lock"), "1\n2\nnew\n");
    subagent(&["undo", "2"]).await.success();
    assert_eq!(project.sh("ls").await, "first\n");

    project.sh("seq 0 2 > lock").await;
    subagent(&["apply", "1"]).await.success();
    assert_eq!(project.read("lock"), "0\n1\n2\nnew\n", "the user's own is merged");
    project.finish().await;
}

#[tokio::test]
async fn a_reply_that_leaves_markers_says_so() {
    let project = Project::new("echo 0 > answer").await;
    project.run(Way::View, &["--keep"], "echo 1 > answer").await.success();
    project.sh("echo 2 > answer").await;
    let reply = project.command(Way::View, &["reply", "1", "--json", "true THEN true"]).await;
    reply.assert_exit(0, "Resolve the conflicts");
    assert_eq!(reply.json()["changes"]["unresolved"], json!(["answer"]));
    project.finish().await;
}

#[tokio::test]
async fn an_apply_of_the_rest_names_the_files_that_it_leaves_as_they_are() {
    let project = Project::new("echo 0 | tee one > two").await;
    project.run(Way::View, &[], "echo 1 | tee one > two").await.success();
    project.command(Way::View, &["apply", "1", "--", "one"]).await.success();
    project.sh("echo mine > one").await;
    let rest = project.command(Way::View, &["apply", "1"]).await;
    rest.assert_exit(0, "stay as you have them now:\n  \"one\"\n");
    project.finish().await;
}
