//! `subagent review`, on Codex's own reviewer.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use fixture_responses::Reply;
use serde_json::{Value, json};
use subagent_core::{Provider, ReviewVerdict, StopReason, Workspace};
use subagent_host::{Change, Delegation};
use subagent_tests::real::{Outcome, Rig, answer};
use subagent_tests::repo::{DIRTY, sh, visible_files};
use subagent_tests::{binary, isolated, promptly};
use subagent_worktree::Target;

pub fn finding(title: &str, priority: Value, path: &str, line: u32) -> Value {
    let place = json!({"absolute_file_path": path, "line_range": {"start": line, "end": line + 1}});
    json!({"title": title, "body": "Why.", "confidence_score": 0.5, "priority": priority, "code_location": place})
}

pub fn verdict(findings: &[Value]) -> String {
    let word = if findings.is_empty() { "patch is correct" } else { "patch is incorrect" };
    json!({"findings": findings, "overall_correctness": word, "overall_explanation": "In short.", "overall_confidence_score": 0.5}).to_string()
}

pub async fn rig(replies: impl IntoIterator<Item = Reply>) -> Rig {
    let rig = Rig::start(replies).await;
    rig.save_profile(rig.provider_row());
    sh(&rig.workspace(), DIRTY);
    rig
}

pub async fn review(rig: &Rig, args: &[&str]) -> Outcome {
    Outcome::of(rig.subagent().arg("review").args(args)).await
}

/// A reviewer that runs the command which its task names, and sums up with the output.
fn reading_the_diff() -> [Reply; 2] {
    [
        Reply::from_fn(|request| {
            let task = *request.user_texts().last().unwrap();
            Reply::shell_call(task.split('`').nth(1).unwrap().to_owned() + " --name-only")
                .usage(5, 0, 1, 0)
        }),
        Reply::from_fn(|request| {
            let output = request.tool_outputs().concat();
            let names = json!(output.split_once("Output:\n").unwrap().1).to_string();
            Reply::answer(verdict(&[]).replace("\"In short.\"", &names)).usage(7, 2, 3, 1)
        }),
    ]
}

#[tokio::test]
async fn each_target_is_shown_to_the_reviewer() {
    let rig = rig((0..4).flat_map(|_| reading_the_diff())).await;
    sh(&rig.workspace(), "git checkout -qb work; git commit -qm second; git checkout -q gone");
    let targets = [
        (&["Locking", "--model=m", "--effort=high"][..], "unstaged\n"),
        (&["--base=main"], "staged\nunstaged\n"),
        (&["--commit=HEAD", "-C", "sub"], "staged\n"),
        (&["--commit=main"], ".gitignore\ngone\nlong\nstaged\nsub/file\nunstaged\n"),
    ];
    for (args, names) in targets {
        let outcome = review(&rig, &[args, &["--json", "--fail-on=P3"]].concat()).await;
        outcome.success();
        let result = outcome.json();
        assert_eq!(
            result["review"],
            json!({"verdict": "correct", "summary": names, "findings": []})
        );
        let usage = json!({"inputTokens": 12, "cachedInputTokens": 2, "outputTokens": 4, "reasoningTokens": 1});
        assert_eq!((&result["usage"], result.get("notices")), (&usage, None));
    }
    let first = &rig.finish().await[0];
    assert!(first.user_texts().last().unwrap().contains("Focus: Locking"));
    assert!(first.body().to_string().contains("overall_correctness"));
    assert_eq!((first.model(), &first.body()["reasoning"]["effort"]), ("m", &json!("high")));
}

#[tokio::test]
async fn the_target_is_checked_before_a_model_is_called() {
    let rig = rig([]).await;
    for flag in ["--base=nowhere", "--commit=--all", "--commit=^HEAD", "--commit=HEAD:long"] {
        review(&rig, &[flag]).await.assert_exit(2, "has no commit");
    }
    review(&rig, &["-C", ".."]).await.assert_exit(2, "git repository");
    rig.save_profile("[[provider]]\nkind = 'acp'\ncommand = 'true'");
    review(&rig, &[]).await.assert_exit(2, "certain to be read-only");

    sh(&rig.workspace(), "git add .; git commit -qm all; touch long");
    let clean = review(&rig, &["--fail-on=P3"]).await;
    assert!(clean.success().contains("no changes to review"));
    clean.assert_exit(0, "--base or --commit reviews commits");
    assert_eq!(
        review(&rig, &["--json", "--base=main"]).await.json()["review"]["verdict"],
        "no-changes"
    );
    rig.finish().await;
}

#[tokio::test]
async fn no_change_is_overlooked() {
    let rig = rig((0..2).flat_map(|_| reading_the_diff())).await;
    let staged =
        "git add .; git commit -qm all; echo z >> long; git add long; git show HEAD:long > long";
    let moved = "git reset -q; git config diff.ignoreSubmodules all; mkdir module
        git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),module; git commit -qm module";
    for (script, args, name) in [(staged, &[][..], "long"), (moved, &["--commit=HEAD"], "module")] {
        sh(&rig.workspace(), script);
        assert_eq!(review(&rig, args).await.success(), format!("Verdict: correct\n{name}\n"));
    }
    sh(&rig.workspace(), "git tag main");
    review(&rig, &["--base=main"]).await.assert_exit(2, "both a branch and a tag");
    rig.finish().await;
}

#[tokio::test]
async fn findings_are_data_and_their_places_are_checked() {
    let findings = || {
        Reply::from_fn(|request| {
            let context = request.user_texts().concat();
            let root = context.split_once("<cwd>").unwrap().1.split_once("</cwd>").unwrap().0;
            let text = verdict(&[
                finding("[P2] Gone", json!(3), &format!("{root}/long"), 500),
                finding("[P1] Off \u{1b}[2Jby one", Value::Null, &format!("{root}/long"), 41),
                finding("Linked", json!(3), &format!("{root}/link/secret"), 1),
                finding("Above", json!(3), "nothing/../../secret", 1),
            ]);
            Reply::answer(format!("```json\n{text}\n```"))
        })
    };
    let rig = rig((0..4).map(|_| findings())).await;
    sh(&rig.workspace(), "echo hidden > ../secret; ln -s .. link");
    let failed = review(&rig, &["--json", "--fail-on=P1"]).await;
    let (result, outside) = (
        failed.json(),
        |number, title| json!({"number": number, "title": title, "body": "Why.", "priority": 3, "path": null, "startLine": 1, "endLine": 2, "location": "outside"}),
    );
    let expected = json!([
        {"number": 1, "title": "Off \u{1b}[2Jby one", "body": "Why.", "priority": 1, "path": "long", "startLine": 41, "endLine": 42, "location": "found"},
        {"number": 2, "title": "Gone", "body": "Why.", "priority": 2, "path": "long", "startLine": 500, "endLine": 501, "location": "missing"},
        outside(3, "Linked"),
        outside(4, "Above"),
    ]);
    assert_eq!((failed.code, &result["review"]["findings"]), (Some(3), &expected));
    assert!(
        review(&rig, &["--fail-on=p0"])
            .await
            .success()
            .contains("[P2] Gone\nlong:500-501 (no such place)")
    );

    // A commit's lines are its own, whatever the file holds now.
    sh(&rig.workspace(), "echo other > long");
    review(&rig, &["--commit=HEAD", "--detach", "--fail-on=P1"]).await.success();
    assert_eq!(Outcome::of(rig.subagent().args(["wait", "last"])).await.code, Some(3));
    let lines = "\n    1. Off by one\n    long:41-42\n       41 | 41\n       42 | 42\n    Why.\n";
    let shown = Outcome::of(rig.subagent().args(["show", "last"])).await;
    assert!(shown.success().contains(lines) && !shown.stdout.contains("hidden"), "{shown:?}");

    let mut terminal = isolated("script", rig.home());
    terminal
        .envs(rig.env())
        .env("BINARY", binary("subagent-under-test"))
        .current_dir(rig.workspace());
    let shown =
        Outcome::of(terminal.args(["-qec", "$BINARY review --commit=HEAD", "/dev/null"])).await;
    assert!(
        shown.success().contains("P1\r\n\r\n  1. Off by one\r\n  long:41-42\r\n     41 | 41"),
        "{shown:?}"
    );
    rig.finish().await;
}

#[tokio::test]
async fn a_bad_answer_never_passes_for_a_clean_one() {
    let (clean, unranked) = (verdict(&[]), verdict(&[finding("Odd", Value::Null, "long", 1)]));
    let beside = format!("It leaks memory. {clean}");
    let unreadable = ["Looks risky.", &clean[..clean.len() - 5], r#"{"findings":[]}"#, &beside];
    let replies = unreadable.iter().flat_map(|text| [*text, *text]).chain([" ", &unranked]);
    let failure = Reply::failed("invalid_prompt", "No.");
    let rig = rig(replies.map(Reply::answer).chain([failure]).collect::<Vec<_>>()).await;
    for text in unreadable {
        let result = review(&rig, &["--json"]).await.json();
        assert_eq!((&result["output"][0]["text"], result.get("review")), (&json!(text), None));
        assert_eq!(result["notices"], json!(["review-unreadable"]));
        review(&rig, &["--fail-on=P0"]).await.assert_exit(1, "does not pass");
    }
    let blank = review(&rig, &[]).await;
    blank.assert_exit(1, "without an answer");
    assert_eq!(review(&rig, &["--fail-on=P0"]).await.code, Some(3));
    let failed = review(&rig, &[]).await;
    failed.assert_exit(1, "No.");
    assert_eq!(blank.stdout + &failed.stdout, "", "Codex's stock text is no answer");
    rig.finish().await;
}

#[tokio::test]
async fn a_verdict_from_a_summary_does_not_pass() {
    let reading = Reply::shell_call("true").usage(60_000, 0, 1, 0);
    let rig = rig([reading, Reply::answer("A summary."), Reply::answer(verdict(&[]))]).await;
    let rig = rig.configure("model_auto_compact_token_limit = 50000");
    let outcome = review(&rig, &["--fail-on=P0", "--json", "--sarif=../log"]).await;
    outcome.assert_exit(1, "judged from a summary");
    let log: Value = serde_json::from_slice(&fs::read(rig.folder().join("log")).unwrap()).unwrap();
    assert_eq!(log["runs"][0]["invocations"][0]["executionSuccessful"], false);
    assert_eq!(log["runs"][0].get("results"), None);
    assert_eq!(outcome.json()["notices"], json!(["review-compacted"]));
    rig.finish().await;
}

#[tokio::test]
async fn a_review_and_its_reply_write_nothing_whatever_the_settings() {
    let write = || Reply::shell_call("touch written");
    let found = Reply::answer(verdict(&[finding("Leak", json!(1), "long", 1)]));
    let rig = rig([write(), found, write(), Reply::answer("Sure.")]).await;
    let rig = rig.configure("sandbox_mode = 'danger-full-access'");
    fs::create_dir(rig.home().join(".codex/rules")).unwrap();
    let rule = "prefix_rule(pattern = [\"touch\"], decision = \"allow\")";
    fs::write(rig.home().join(".codex/rules/default.rules"), rule).unwrap();
    rig.save_profile(
        rig.provider_row() + "permissionMode = 'dangerously-bypass-approvals-and-sandbox'",
    );
    let before = visible_files(&rig.workspace());

    assert_eq!(review(&rig, &["--keep", "--json"]).await.json()["sandbox"], "read-only");
    assert_eq!(
        Outcome::of(rig.subagent().args(["reply", "1", "Sure?"])).await.success(),
        "Sure.\n"
    );
    assert_eq!(visible_files(&rig.workspace()), before);
    assert!(rig.finish().await[2].user_texts().concat().contains("Leak"));
}

#[tokio::test]
async fn a_review_is_interrupted_limited_and_typed() {
    let rig = Rig::respond(move |request| match *request.user_texts().last().unwrap() {
        "Go on." => Reply::answer("Went on.").usage(4, 0, 0, 0),
        task if task.contains("Focus: spend") && request.tool_outputs().is_empty() => {
            Reply::shell_call("true").usage(50, 0, 0, 0)
        }
        task if task.contains("Focus: answer") => Reply::answer(verdict(&[])),
        _ => Reply::hold(),
    });
    let rig = rig.await;
    rig.save_profile(rig.provider_row());
    sh(&rig.workspace(), DIRTY);
    let codex = rig.provider().build().unwrap();
    let run =
        promptly(codex.start(rig.request("Review.").as_review().with_follow_ups())).await.unwrap();
    rig.model.wait_for_requests(1).await.unwrap();
    run.interrupt().await.unwrap();
    let result = promptly(run.result()).await;
    assert_eq!((result.stop_reason(), &*result.text()), (StopReason::Aborted, ""));
    run.follow_up("Go on.").await.unwrap();
    assert_eq!(answer(&promptly(run.result()).await), "Went on.");
    run.dispose().await.unwrap();

    review(&rig, &["spend", "--token-budget=10"]).await.assert_exit(1, "token-budget");
    review(&rig, &["--timeout=2s", "--fail-on=P0"]).await.assert_exit(124, "timeout");

    let workspace = Workspace::open(rig.workspace()).unwrap();
    let change = Change::find(&workspace, Target::Uncommitted).await.unwrap().unwrap();
    let delegation =
        Delegation::new(std::sync::Arc::new(codex), rig.request(change.task("answer")));
    let outcome = promptly(delegation.reviewing(change).run()).await.unwrap();
    assert_eq!(outcome.result.review().unwrap().verdict, ReviewVerdict::Correct);
    rig.finish().await;
}

/// The scripts of the manual, in their order.
fn recipes() -> Vec<&'static str> {
    let blocks = include_str!("../../../docs/guides/review-gate.md").split("```sh\n").skip(1);
    blocks
        .map(|block| block.split_once("```").unwrap().0)
        .filter(|block| block.starts_with("#!"))
        .collect()
}

#[tokio::test]
async fn the_recipes_of_the_manual_stop_a_bad_change() {
    let (bad, good) = (verdict(&[finding("Leak", json!(1), "staged", 1)]), verdict(&[]));
    let rig = rig([&bad, &bad, &good, &good].map(Reply::answer)).await;
    let remote = "git clone -q --bare . ../remote; git remote add origin ../remote; git fetch -q";
    sh(
        &rig.workspace(),
        &format!("{remote}; git remote set-head origin main; git commit -qam second"),
    );
    for (path, recipe) in [".git/hooks/pre-push", "../ci"].into_iter().zip(recipes()) {
        fs::write(rig.workspace().join(path), recipe).unwrap();
        fs::set_permissions(rig.workspace().join(path), fs::Permissions::from_mode(0o755)).unwrap();
    }
    std::os::unix::fs::symlink(binary("subagent-under-test"), rig.folder().join("subagent"))
        .unwrap();
    let code = async |script: &str| {
        let mut shell = isolated("sh", rig.home());
        shell.envs(rig.env()).current_dir(rig.workspace()).env("BASE_BRANCH", "main");
        Outcome::of(shell.args(["-c", &format!("PATH=$PWD/..:$PATH; {script}")])).await.code
    };
    let mut codes = Vec::new();
    for script in ["../ci", "git push origin main", "../ci", "git push origin main"] {
        codes.push(code(script).await.unwrap());
    }
    assert_eq!(codes, [3, 1, 0, 0]);
    let elsewhere = "git branch other $(git commit-tree -p HEAD -m other HEAD~^{tree})";
    sh(&rig.workspace(), elsewhere);
    assert_eq!(code("git push origin other").await, Some(1), "no review has seen that branch");
    sh(&rig.workspace(), "git -C ../remote branch old; echo more >> long");
    assert_eq!(code("git push origin :old").await, Some(0), "a deletion needs no review");
    assert!(
        fs::read_to_string(rig.workspace().join("review.json")).unwrap().contains("\"correct\"")
    );
    rig.finish().await;
}
