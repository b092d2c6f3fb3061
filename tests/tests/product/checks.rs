//! Checked edits, made by Codex.

use std::fs;

use fixture_responses::{CodexHome, Reply};
use serde_json::json;
use subagent_tests::checks::{self, run};
use subagent_tests::processes::wait_for_none_in;
use subagent_tests::promptly;
use subagent_tests::real::{Outcome, Rig, until};
use subagent_tests::repo::{DIRTY, sh, visible_files};

subagent_tests::check_scenarios!(on_codex);

async fn rig() -> Rig {
    let rig = Rig::respond(checks::model(|command| Reply::shell_call(command))).await;
    rig.save_profile(rig.provider_row() + "permissionMode = 'workspace-write'");
    rig
}

/// The user's own settings allow everything, which must not reach the check.
async fn on_codex(scenario: impl AsyncFnOnce(Rig)) {
    scenario(rig().await.configure("sandbox_mode = 'danger-full-access'")).await;
}

#[tokio::test]
async fn the_operators_mistakes_are_not_the_agents_to_repair() {
    let rig = rig().await;
    sh(&rig.workspace(), DIRTY);
    let task = "echo 1 > answer THEN true";
    let failed = run(&rig, &["--setup=echo no lock file; exit 4", task]).await;
    failed.assert_exit(1, "no lock file");
    assert_eq!(failed.json()["failure"]["category"], "setup-failed");
    Outcome::of(rig.subagent().args(["run", "--check=true", task]))
        .await
        .assert_exit(2, "--worktree");
    run(&rig, &["--check= ", task]).await.assert_exit(2, "must not be empty\n");
    let unparsed = run(&rig, &["--check=echo 'unclosed", task]).await;
    assert_eq!(unparsed.json()["failure"]["category"], "check-not-run");
    assert_eq!(rig.model.requests().len(), 0);

    let missing = run(&rig, &["--check=no-such-program", task]).await;
    missing.assert_exit(1, "no-such-program: not found");
    assert_eq!(missing.json()["failure"]["category"], "check-not-run");
    let cannot_write = run(&rig, &["--permission-mode=read-only", "--check=false", task]).await;
    cannot_write.assert_exit(1, "rounds: 1)");
    assert_eq!(rig.finish().await.len(), 4);
}

#[tokio::test]
async fn without_a_sandbox_no_model_is_called_unless_the_risk_is_taken() {
    let rig = rig().await;
    sh(&rig.workspace(), DIRTY);
    // Codex prefers a bubblewrap on the path to its own. Later versions pass over one that the sandbox
    // could write, as in `/tmp`.
    let outside = tempfile::tempdir_in("/var/tmp").unwrap();
    let broken = "echo \"bwrap: No permissions to create new namespace\" >&2; exit 1";
    let help = "[ \"$1\" = --help ] && echo --argv0 --perms --as-pid-1 --ro-bind-fd && exit";
    sh(
        outside.path(),
        &format!("mkdir bin; printf '#!/bin/sh\n{help}\n{broken}' > bin/bwrap; chmod +x bin/*"),
    );
    let path = format!("{}/bin:{}", outside.path().display(), std::env::var("PATH").unwrap());
    let checked = async |more: &[&str]| {
        let mut command = rig.subagent();
        command.env("PATH", &path).env("SUBAGENT_CHECK", "tree").args([
            "run",
            "--worktree",
            "--json",
            "--check=true",
            "true THEN true",
        ]);
        Outcome::of(command.args(more)).await
    };
    assert_eq!(checked(&[]).await.json()["failure"]["category"], "no-sandbox");
    assert_eq!(rig.model.requests().len(), 0);
    // Later versions of Codex open no thread whose own sandbox is broken.
    let mode = "--permission-mode=dangerously-bypass-approvals-and-sandbox";
    checked(&["--dangerously-check-without-sandbox", mode])
        .await
        .assert_exit(0, "the check passed");
    rig.finish().await;
}

#[tokio::test]
async fn the_output_is_masked_and_a_reply_is_checked_too() {
    let rig = rig().await;
    sh(&rig.workspace(), DIRTY);
    let check = "--check=cat answer; test $(cat ignored | wc -l) = 2 && grep -q 42 answer";
    let task = format!("echo ${} > answer THEN true", CodexHome::KEY_NAME);
    let first =
        run(&rig, &["--keep", "--setup=echo >> ignored", "--repairs=1", check, &task]).await;
    first.assert_exit(1, "[masked]");
    let told = rig.model.requests().pop().unwrap();
    assert!(!told.user_texts().concat().contains(CodexHome::KEY), "{told:?}");

    let reply =
        Outcome::of(rig.subagent().args(["reply", "1", "true THEN echo 42 > answer"])).await;
    reply.assert_exit(0, "the check passed");
    assert_eq!(fs::read_to_string(rig.workspace().join("answer")).unwrap(), "42\n");
    rig.finish().await;
}

#[tokio::test]
async fn attempts_without_a_check_are_only_listed_and_share_their_limits() {
    let rig = rig().await;
    sh(&rig.workspace(), DIRTY);
    let before = visible_files(&rig.workspace());
    let task = "echo {n} > answer THEN true";
    let listed = run(&rig, &["--attempts=3", task]).await;
    listed.assert_exit(0, "3: completed; files changed: 1");
    listed.assert_exit(0, "without --check, none is applied");
    assert_eq!(listed.json()["usage"]["inputTokens"], 21);

    let spent =
        run(&rig, &["--attempts=2", "--check=false", "--token-budget=25", task]).await.json();
    assert_eq!(spent["failure"]["category"], json!("token-budget"));
    let guess = Outcome::of(rig.subagent().args(["apply", "last"])).await;
    guess.assert_exit(2, "run 5 is the latest, but it is an attempt that did not complete");
    let late = run(&rig, &["--check=sleep 2; false", "--repairs=200", "--timeout=5s", task]).await;
    late.assert_exit(124, "category: timeout");
    assert_eq!(visible_files(&rig.workspace()), before);
    rig.finish().await;
}

#[tokio::test]
async fn a_race_that_is_stopped_is_not_won_by_an_attempt_that_did_nothing() {
    let rig = rig().await;
    sh(&rig.workspace(), DIRTY);
    let subagent = async |args: &[&str]| Outcome::of(rig.subagent().args(args)).await;
    let task = "test {n} = 1 || sleep 500 THEN true";
    let flags = ["--worktree", "--detach", "--attempts=2", "--check=true"];
    subagent(&[&["run", task], &flags[..]].concat()).await.success();
    promptly(async { while !subagent(&["list"]).await.success().contains("completed") {} }).await;
    subagent(&["stop", "1"]).await.assert_exit(0, "aborted");
    assert_eq!(subagent(&["wait", "1"]).await.code, Some(130));
    wait_for_none_in(&rig.folder()).await;
    rig.finish().await;
}

#[tokio::test]
async fn a_check_that_was_stopped_is_not_listed_as_failed() {
    let rig = rig().await;
    sh(&rig.workspace(), DIRTY);
    let subagent = async |args: &[&str]| Outcome::of(rig.subagent().args(args)).await;
    let begun = rig.folder().join("begun");
    let check = format!("--check=touch {}; sleep 500", begun.display());
    subagent(&["run", "--worktree", "--detach", &check, "touch new THEN true"]).await.success();
    subagent_tests::real::until(|| begun.exists()).await;
    subagent(&["stop", "1"]).await.assert_exit(0, "aborted");
    let listed = subagent(&["list"]).await;
    assert!(!listed.success().contains("failed"), "{listed:?}");
    wait_for_none_in(&rig.folder()).await;
    rig.finish().await;
}

#[tokio::test]
async fn a_check_sees_no_ignored_file_of_the_agents_and_its_typo_is_repaired() {
    let rig = rig().await;
    sh(&rig.workspace(), &format!("{DIRTY}\necho built >> .gitignore"));
    let check = "--check=test -f built/cache && mkdir -p new && sh lib";
    let task = "echo true > lib; echo lib >> .gitignore THEN sed -i /lib/d .gitignore; grep -q ehco lib && echo true > lib || echo ehco >> lib";
    let outcome = run(&rig, &["--setup=mkdir built; touch built/cache", check, task]).await;
    outcome.assert_exit(0, "the check passed, in round 3");
    assert_eq!(fs::read_to_string(rig.workspace().join("lib")).unwrap(), "true\n");
    rig.finish().await;
}

#[tokio::test]
async fn what_a_set_up_wrote_is_no_edit_after_the_host_is_killed() {
    let rig = rig().await;
    sh(&rig.workspace(), DIRTY);
    let mut host = rig.subagent();
    let mut host = host
        .args(["run", "--worktree", "--setup=rm long; touch begun; sleep 500", "Go."])
        .spawn()
        .unwrap();
    until(|| !sh(rig.home(), "find . -name begun || true").is_empty()).await;
    host.kill().await.unwrap();
    wait_for_none_in(rig.home()).await;
    Outcome::of(rig.subagent().args(["apply", "1"])).await.assert_exit(0, "no file changed");
    rig.finish().await;
}

#[tokio::test]
async fn the_demo_repairs_an_edit_without_a_key() {
    let rig = Rig::start([]).await;
    let demo = Outcome::of(subagent_tests::subagent(rig.home()).args(["demo", "--check"])).await;
    demo.assert_exit(0, "answer.txt in the checkout holds 42");
    rig.finish().await;
}
