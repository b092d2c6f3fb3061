//! Numbers, damage, retention and the stored format of records.

use std::fs;
use std::path::{Path, PathBuf};

use futures_util::future::join_all;
use serde_json::json;
use subagent_tests::real::Outcome;
use subagent_tests::repo::sh;
use subagent_tests::scripted::{FOLDER_VARIABLE, Rig, Script};
use subagent_tests::{binary, subagent};

fn runs(rig: &Rig) -> PathBuf {
    rig.file(".local/state/subagent/runs")
}

async fn run(rig: &Rig, args: &[&str]) -> Outcome {
    Outcome::of(rig.command().args(args).args(["--json", "Go."])).await
}

async fn other(rig: &Rig, args: &[&str]) -> Outcome {
    Outcome::of(subagent(&rig.file("")).current_dir(rig.workspace()).args(args)).await
}

async fn listed(rig: &Rig) -> Vec<u64> {
    let list = other(rig, &["list", "--json"]).await.json();
    list.as_array().unwrap().iter().map(|run| run["run"].as_u64().unwrap()).collect()
}

fn save_profile(rig: &Rig, text: &str) {
    fs::create_dir_all(rig.file(".config/subagent")).unwrap();
    fs::write(rig.file(".config/subagent/config.toml"), text).unwrap();
}

#[tokio::test]
async fn a_sandboxs_mount_point_above_the_workspace_hides_no_run() {
    let rig = Rig::new(Script::answering("done"));
    sh(rig.workspace(), "mkdir below");
    run(&rig, &["-C", "below"]).await.success();
    sh(rig.workspace(), "mkdir .git");
    assert_eq!(other(&rig, &["show", "last", "--json", "-C", "below"]).await.json()["run"], 1);
}

#[tokio::test]
async fn parallel_runs_get_their_own_numbers_and_a_bad_record_hides_no_other() {
    let rig = Rig::new(Script::answering("done"));
    let outcomes = join_all((0..8).map(|_| run(&rig, &[]))).await;
    let mut numbers: Vec<_> =
        outcomes.iter().map(|outcome| outcome.json()["run"].as_u64().unwrap()).collect();
    numbers.sort_unstable_by(|one, other| other.cmp(one));
    assert_eq!(
        (&numbers[..], listed(&rig).await),
        (&[8, 7, 6, 5, 4, 3, 2, 1][..], numbers.clone())
    );

    sh(&runs(&rig), r#"echo '{' > 3/run.json; sed -i 's/"version": 1/"version": 2/' 4/run.json"#);
    assert_eq!(listed(&rig).await, [8, 7, 6, 5, 2, 1]);
    other(&rig, &["show", "4"]).await.assert_exit(2, "format 2");
    other(&rig, &["remove", "4"]).await.assert_exit(2, "format 2");
    for number in ["3", "8"] {
        other(&rig, &["remove", number]).await.success();
    }
    other(&rig, &["show", "8"]).await.assert_exit(2, "no run 8");
    assert_eq!(run(&rig, &[]).await.json()["run"], 9);
    assert_eq!(other(&rig, &["list", "--json", "-C", "/"]).await.json(), json!([]));
    assert_eq!(other(&rig, &["list", "--json", "--all", "--limit=2"]).await.json()[1]["run"], 7);
}

#[tokio::test]
async fn recording_can_be_off_or_impossible_and_the_answer_still_comes() {
    let rig = Rig::new(Script::answering("done"));
    assert_eq!(run(&rig, &["--no-record"]).await.json().get("run"), None);
    save_profile(&rig, "record = false");
    assert_eq!(run(&rig, &[]).await.json().get("run"), None);
    assert!(!runs(&rig).exists());
    run(&rig, &["--detach"]).await.assert_exit(2, "needs a record");

    save_profile(&rig, "");
    let outcome =
        Outcome::of(rig.command().env("XDG_STATE_HOME", "/dev/null/state").arg("Go.")).await;
    assert_eq!(outcome.success(), "done\n");
    outcome.assert_exit(0, "not recorded");
}

#[tokio::test]
async fn a_state_directory_that_fills_up_at_any_point_costs_only_a_warning() {
    let rig = Rig::new(Script::answering("done"));
    let (subagent, server) = (binary("subagent-under-test"), binary("scripted-app-server"));
    let script = format!(
        "export HOME='{}' XDG_STATE_HOME=$PWD/state {FOLDER_VARIABLE}='{0}'; mkdir state
        for pages in 1 2 3 4 5 6 7; do
            unshare -rm sh -c \"mount -t tmpfs -o nr_blocks=$pages full state; '{}' run --codex-path '{}' Go. 2>> told\"
        done",
        rig.file("").display(),
        subagent.display(),
        server.display(),
    );
    assert_eq!(sh(rig.workspace(), &script), "done\n".repeat(7));
    sh(rig.workspace(), "grep -q 'is not recorded' told; grep -q 'not wholly recorded' told");
}

#[tokio::test]
async fn old_records_go_but_not_those_with_work_that_is_nowhere_else() {
    let rig = Rig::new(Script::answering("done"));
    sh(
        rig.workspace(),
        "git init -q; echo held > held; git add held; git commit -qm a; echo loose > loose",
    );
    // An agent that edits before it answers, by the script that it is given.
    let agent = rig.file("agent");
    fs::write(
        &agent,
        format!(
            "#!/bin/sh\neval \"$EDIT\"; exec '{}' \"$@\"",
            binary("scripted-app-server").display()
        ),
    )
    .unwrap();
    sh(&rig.file(""), "chmod +x agent");
    for (edit, apply) in [
        ("echo x > new", false),
        ("echo x > loose", true),
        ("echo x > held", true),
        ("echo x > named", true),
        ("true", false),
    ] {
        let mut command = subagent(&rig.file(""));
        command.env(FOLDER_VARIABLE, rig.file("")).env("EDIT", edit).current_dir(rig.workspace());
        command.args(["run", "--worktree", "--codex-path"]).arg(&agent).arg("Go.");
        if apply {
            command.arg("--apply");
        }
        if apply && !edit.ends_with("named") {
            command.arg("--patch").arg(rig.file("patch"));
        }
        Outcome::of(&mut command).await.success();
    }
    assert_eq!(listed(&rig).await, [5, 4, 3, 2, 1]);

    for (limit, left) in
        [("maxRecordAge = '1ms'", [6, 4, 2, 1]), ("maxRecordMegabytes = 0", [7, 4, 2, 1])]
    {
        save_profile(&rig, limit);
        run(&rig, &[]).await.success();
        assert_eq!(listed(&rig).await, left, "{limit}");
    }
    other(&rig, &["undo", "2"]).await.success();
    assert_eq!(sh(rig.workspace(), "cat loose"), "loose\n");
}

#[tokio::test]
async fn a_record_and_edits_in_format_1_still_open() {
    let rig = Rig::new(Script::new());
    let data = Path::new(env!("CARGO_MANIFEST_DIR")).join("data/records-1");
    let script = format!(
        "mkdir -p .local/state; cp -r '{}' .local/state/subagent; cd .local/state/subagent
        sed -i 's#/checkout#{}#' runs/1/*.json edits/*/edits.json",
        data.display(),
        rig.workspace().display(),
    );
    sh(&rig.file(""), &script);
    sh(rig.workspace(), "echo old > changed; seq 20 > moved");

    let shown = other(&rig, &["show", "1", "--json"]).await.json();
    assert_eq!((&shown["state"], &shown["task"]), (&json!("completed"), &json!("Go.")));
    assert!(other(&rig, &["show", "1", "--events"]).await.success().starts_with(r#"{"#));
    assert_eq!(other(&rig, &["wait", "1"]).await.success(), "done\n");
    other(&rig, &["apply", "1"]).await.success();
    assert_eq!(sh(rig.workspace(), "cat changed; ls"), "new\nchanged\nrenamed\n");
}
