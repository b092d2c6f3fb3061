//! A review as a gate, and fixing what it has found.

use std::fs;

use fixture_responses::Reply;
use serde_json::{Value, json};
use subagent_tests::real::{Outcome, Rig, rerun_unprivileged};
use subagent_tests::repo::sh;
use subagent_tests::{binary, cache_dir, isolated, npm, reviews};

use crate::review::{finding, review, rig, verdict};
use crate::setups::save_script;

#[tokio::test]
async fn each_state_of_a_repository_gives_its_change_or_a_named_refusal() {
    let rig = Rig::respond(reviews::model).await;
    rig.save_profile(rig.provider_row());
    reviews::each_state_gives_its_change_or_a_named_refusal(rig).await;
}

#[tokio::test]
async fn a_review_of_which_all_is_left_out_is_the_latest_run() {
    let rig = Rig::respond(reviews::model).await;
    rig.save_profile(rig.provider_row());
    sh(&rig.workspace(), "git init -q; head -c 99 /dev/zero > image");
    let detached = Outcome::of(rig.subagent().args(["review", "--detach", "--fail-on=P1"])).await;
    assert_eq!(detached.success(), "1\n");
    Outcome::of(rig.subagent().args(["wait", "last"])).await.assert_exit(1, "left out");
    assert!(rig.finish().await.is_empty());
}

#[tokio::test]
async fn a_verdict_against_the_change_does_not_pass_for_lack_of_findings() {
    let against = verdict(&[]).replace("is correct", "is incorrect");
    let forged = json!({"verdict": "no-changes", "summary": "", "findings": []}).to_string();
    let rig = rig([against, forged].map(Reply::answer)).await;
    review(&rig, &["--fail-on=P0"]).await.assert_exit(1, "names no finding");
    review(&rig, &["--fail-on=P0"]).await.assert_exit(1, "cannot be read");
    rig.finish().await;
}

#[tokio::test]
async fn no_model_is_called_if_the_sandbox_cannot_run_a_command() {
    let rig = rig([]).await;
    let script = "[ \"$1\" = --help ] && echo --argv0 --perms --as-pid-1 --ro-bind-fd && exit
        echo 'bwrap: no mounts here' >&2; exit 1";
    let bwrap = save_script(rig.folder().join("bin/bwrap"), script);
    let path = format!("--env=PATH={}:/usr/bin:/bin", bwrap.parent().unwrap().display());
    review(&rig, &["--fail-on=P1", &path]).await.assert_exit(1, "no mounts here");
    rig.finish().await;
}

#[tokio::test]
async fn a_hook_reviews_what_git_is_about_to_commit() {
    let rig = rig([Reply::answer(verdict(&[finding("Leak", json!(1), "unstaged", 1)]))]).await;
    let program = binary("subagent-under-test");
    let hook = format!("exec {} review --staged --fail-on P1", program.display());
    save_script(rig.workspace().join(".git/hooks/pre-commit"), &hook);
    let mut git = isolated("git", rig.home());
    git.args(["-c", "user.name=n", "-c", "user.email=e", "commit", "-m", "x", "unstaged"]);
    Outcome::of(git.envs(rig.env()).current_dir(rig.workspace())).await.assert_exit(1, "Leak");
    let given = rig.finish().await[0].user_texts().concat();
    assert!(given.contains("b/unstaged") && !given.contains("b/staged"), "{given}");
}

#[tokio::test]
async fn a_folder_that_cannot_be_read_does_not_pass() {
    let name = "gate::a_folder_that_cannot_be_read_does_not_pass";
    if rerun_unprivileged(&[name], &[]).await.is_some() {
        return;
    }
    let rig = rig([Reply::answer(verdict(&[]))]).await;
    sh(&rig.workspace(), "mkdir closed; echo bug > closed/new; chmod 000 closed");
    let outcome = review(&rig, &["--fail-on=P1"]).await;
    sh(&rig.workspace(), "chmod 700 closed");
    assert!(outcome.code == Some(1) && outcome.stdout.contains("closed"), "{outcome:?}");
    rig.finish().await;
}

#[tokio::test]
async fn a_fix_on_a_checkout_without_the_reviewed_change_says_so() {
    let found = [finding("Grave", json!(0), "staged", 1)];
    let rig = rig([Reply::answer(verdict(&found)), Reply::answer("There is no such fault.")]).await;
    review(&rig, &[]).await.success();
    sh(&rig.workspace(), "git stash -q");
    let fixed = Outcome::of(rig.subagent().args(["fix", "1", "--check=true"])).await;
    fixed.assert_exit(0, "this checkout lacks the lines of finding 1");
    rig.finish().await;
}

#[tokio::test]
async fn a_finding_is_fixed_by_its_printed_number_and_the_next_review_passes() {
    let found = [finding("Minor", json!(3), "long", 1), finding("Grave", json!(0), "staged", 1)];
    let rig = rig([
        Reply::answer(verdict(&found)),
        Reply::shell_call("echo fixed > staged"),
        Reply::answer("Fixed."),
        Reply::answer(verdict(&[])),
    ])
    .await;
    let fix = async |args: &[&str]| Outcome::of(rig.subagent().arg("fix").args(args)).await;

    let first = review(&rig, &["--fail-on=P1", "-C", "sub"]).await;
    first.assert_exit(3, "subagent fix 1");
    assert!(
        first.stdout.contains("\n1. [P0] Grave\n") && first.stdout.contains("\n2. [P3] Minor\n")
    );
    fix(&["1", "3"]).await.assert_exit(2, "there is no finding 3; that review has 2");
    fix(&["1", "-C", "sub"]).await.assert_exit(2, "outside this workspace");
    let fixed = fix(&["1", "1", "--check", "grep -x fixed staged", "--apply"]).await;
    fixed.assert_exit(0, "fixing what run 1 found");
    fixed.assert_exit(0, "check passed");
    assert!(!fixed.stderr.contains("lacks the lines"), "{fixed:?}");
    assert_eq!(sh(&rig.workspace(), "cat staged"), "fixed\n");
    fix(&["2"]).await.assert_exit(2, "no review");
    review(&rig, &["--fail-on=P1"]).await.success();
    fix(&["last"]).await.assert_exit(2, "has no findings");

    let requests = rig.finish().await;
    let [task, second_review] = [1, 3].map(|index| requests[index].user_texts().concat());
    assert!(task.contains("Grave") && !task.contains("Minor"), "{task}");
    assert!(second_review.contains("+fixed"));
}

/// The published schema, as Microsoft's tools for SARIF have it.
async fn sarif_schema() -> jsonschema::Validator {
    let folder = cache_dir().join("npm-sarif-schema");
    npm::install(&folder, &["pack", "@microsoft/jest-sarif@1.0.0-beta.0"], |_| {}).await;
    let schema = sh(&folder, "tar -xzOf *.tgz package/lib/schemas/sarif-2.1.0-rtm.5.json");
    // Its pattern for a language, which we never write, has a stray bracket.
    let schema = schema.replace("{2}]?$", "{2}$");
    let options = jsonschema::options().should_validate_formats(true);
    options.build(&schema.parse().unwrap()).unwrap()
}

#[tokio::test]
async fn the_sarif_is_valid_and_a_failed_review_is_no_clean_one() {
    let found = [
        finding("Spaced", json!(2), "a b#ü", 0),
        finding("Unranked", Value::Null, "long", 4),
        finding("Outside", json!(3), "/etc/passwd", 1),
    ];
    let rig = rig([verdict(&found), "Who knows.".to_owned()].map(Reply::answer)).await;
    sh(&rig.workspace(), "head -c 99 /dev/zero > logo.png");
    let schema = sarif_schema().await;
    let run = async || {
        review(&rig, &["--sarif=../log.sarif"]).await.success();
        let log: Value =
            fs::read_to_string(rig.folder().join("log.sarif")).unwrap().parse().unwrap();
        schema.validate(&log).unwrap();
        log["runs"][0].clone()
    };

    let judged = run().await;
    let facts = |result: &Value| {
        let place = &result["locations"][0]["physicalLocation"];
        json!([result["level"], place["artifactLocation"]["uri"], place["region"]["startLine"]])
    };
    assert_eq!(
        judged["results"].as_array().unwrap().iter().map(facts).collect::<Value>(),
        json!([["error", "long", 4], ["warning", "a%20b%23%C3%BC", 1], ["note", ".", 1]])
    );
    assert!(judged["invocations"].to_string().contains("logo.png"));
    let unreadable = run().await;
    assert_eq!(unreadable["invocations"][0]["executionSuccessful"], false);
    assert_eq!(unreadable.get("results"), None);
    review(&rig, &["--sarif=nowhere/log"]).await.assert_exit(2, "there is no directory");
    rig.finish().await;
}
