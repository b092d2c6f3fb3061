//! Orders and jobs on real Codex: steering, approvals, replies and attempts.

use std::fs;

use fixture_responses::{CodexHome, Reply};
use serde_json::json;
use subagent_core::{Decision, StopReason, Workspace};
use subagent_host::{Host, Order, Profile, Records, Retention};
use subagent_tests::real::{Outcome, Rig};
use subagent_tests::repo::{DIRTY, copies, sh};
use subagent_tests::{binary, checks, isolated, promptly};
use subagent_worktree::Store;

const WRITE: &str = "--permission-mode=workspace-write";

async fn subagent(rig: &Rig, args: &[&str]) -> Outcome {
    Outcome::of(rig.subagent().env("NODE_ENV", "production").args(args)).await
}

#[tokio::test]
async fn the_example_steers_a_checked_edit_and_applies_it_by_its_number() {
    const STEERING: &str = "Leave the tests as they are.";
    let rig = Rig::respond(|request| match request.user_texts().contains(&STEERING) {
        // The text reaches the model with its next request.
        false => Reply::shell_call("true"),
        true if request.tool_outputs().concat().contains("wrote") => Reply::answer("Fixed."),
        true => Reply::shell_call("echo fixed > parser; echo wrote"),
    });
    let rig = rig.await;
    rig.save_profile(rig.provider_row());
    sh(&rig.workspace(), "git init -q; echo 'grep fixed parser' > test.sh; chmod +x test.sh");
    let mut example = isolated(binary("checked-edit"), rig.home());
    let outcome = Outcome::of(example.envs(rig.env()).current_dir(rig.workspace())).await;
    assert_eq!(outcome.success(), "Fixed.\n");
    assert_eq!(fs::read_to_string(rig.workspace().join("parser")).unwrap(), "fixed\n");
    rig.finish().await;

    let example = include_str!("../../../crates/subagent-host/examples/checked_edit.rs");
    let readme = include_str!("../../../crates/subagent-host/README.md");
    assert!(readme.contains(example.split_once("\n\n").unwrap().1));
}

#[tokio::test]
async fn a_reply_repeats_the_steering_of_a_run_that_was_stopped() {
    // A later Codex asks the model again as soon as it is steered.
    let rig = Rig::respond(|request| match request.user_texts().last() {
        Some(task) if task.starts_with("On.") => Reply::answer("Done."),
        _ => Reply::hold(),
    });
    let rig = rig.await;
    rig.save_profile(rig.provider_row());
    subagent(&rig, &["run", "--detach", "--keep", "Go."]).await.success();
    rig.model.wait_for_requests(1).await.unwrap();
    for command in [&["steer", "1", "Leave the lexer."][..], &["stop", "1"], &["reply", "1", "On."]]
    {
        subagent(&rig, command).await.success();
    }
    subagent_tests::processes::wait_for_none_in(&rig.folder()).await;
    let requests = rig.finish().await;
    let told = *requests.last().unwrap().user_texts().last().unwrap();
    assert!(told.starts_with("On.") && told.ends_with("Leave the lexer."), "{told}");
}

#[tokio::test]
async fn without_a_record_a_job_is_approved_interrupted_and_replied_to_in_its_copy() {
    let script = [
        Reply::escalated_shell_call("echo one > new"),
        Reply::hold(),
        Reply::escalated_shell_call("echo two >> new"),
        Reply::answer("Done."),
    ];
    let rig = Rig::start(script).await;
    sh(&rig.workspace(), DIRTY);
    let store = Store::at(rig.folder().join("store")).unwrap();
    let row = rig.provider_row() + &format!("codexPath = {:?}", rig.codex.native());
    let row = if rig.codex.path().is_some() { rig.provider_row() } else { row };
    let host = Host::new(Profile::parse(&row, None).unwrap())
        .with_records(Records::new(store.clone(), Retention::default()))
        .with_approvals(async |_| Decision::Allow);
    let mut order = Order::new("Go.", Workspace::open(rig.workspace()).unwrap());
    order.overrides.env = rig.env().into_iter().collect();
    order.overrides.permission_mode = Some("ask".to_owned());
    order.worktree = true;
    order.keep = true;
    order.record = false;

    let job = host.start(order).await.unwrap();
    rig.model.wait_for_requests(2).await.unwrap();
    promptly(job.interrupt()).await.unwrap();
    assert_eq!(promptly(job.answer()).await.unwrap().stop_reason, StopReason::Aborted);
    let reply = host.start(job.reply("Go on.").await.unwrap()).await.unwrap();
    promptly(reply.apply()).await.unwrap();
    assert_eq!(fs::read_to_string(rig.workspace().join("new")).unwrap(), "one\ntwo\n");
    assert_eq!(
        reply.steer("Late.").await.unwrap_err().to_string(),
        "that run is over; reply to it if it was kept, or start a new one"
    );

    host.shutdown().await;
    assert_eq!((host.list(None).count(), copies(store.path()).len()), (0, 0));
    rig.finish().await;
}

#[tokio::test]
async fn a_reply_has_the_exact_options_and_the_rights_of_its_run_whatever_is_masked() {
    let rig = Rig::respond(|_| Reply::answer("Done.")).await;
    sh(&rig.workspace(), DIRTY);
    rig.save_profile(
        rig.provider_row()
            + "providerName = 'ollama'\nenv.OTHER_KEY = 'ollama'\n\
               permissionMode = 'dangerously-bypass-approvals-and-sandbox'",
    );
    let options = ["--check=test $NODE_ENV = production", "--model=ollama/production"];
    let first = ["run", "--worktree", "--keep", "--env=NODE_ENV", WRITE, "Go."];
    subagent(&rig, &[&first[..], &options].concat()).await.success();
    let stored = rig.home().join(".local/state/subagent/runs/1/request.json");
    assert!(!fs::read_to_string(stored).unwrap().contains("production"));

    let reply = subagent(&rig, &["reply", "1", "--json", "And?"]).await.json();
    assert_eq!(
        json!([reply["sandbox"], reply["checks"][0]["passed"]]),
        json!(["workspace-write", true])
    );
    let other =
        Outcome::of(rig.subagent().args(["reply", "2", "--env=NODE_ENV=staging", "And?"])).await;
    other.assert_exit(2, "its options hold the value that NODE_ENV had");
    let requests = rig.finish().await;
    assert_eq!(requests.iter().map(|it| it.model()).collect::<Vec<_>>(), ["ollama/production"; 2]);
}

#[tokio::test]
async fn a_reply_takes_a_setting_again_whose_key_has_changed() {
    let rig = Rig::respond(|_| Reply::answer("Done.")).await;
    rig.save_profile(rig.provider_row());
    let setting = |key| format!("--codex-config=shell_environment_policy.set.MY_KEY='{key}'");
    subagent(&rig, &["run", "--keep", &setting("old-key"), "Go."]).await.success();
    subagent(&rig, &["reply", "1", "And?"]).await.assert_exit(2, "--codex-config");
    subagent(&rig, &["reply", "1", &setting("new-key"), "And?"]).await.success();
    rig.finish().await;
}

#[tokio::test]
async fn providers_race_as_attempts_and_the_first_number_means_the_winner() {
    let model = checks::model(|command| Reply::shell_call(command));
    let rig = Rig::respond(move |request| match request.model() {
        "slow" => Reply::hold(),
        _ => model(request),
    });
    let rig = rig.await;
    sh(&rig.workspace(), DIRTY);
    let row = rig.provider_row();
    rig.save_profile(format!(
        "{row}providerName = 'slow'\nmodel = 'slow'\n{row}providerName = 'quick'\n\
         [[tool]]\ntoolName = 'edit'\nprovider = 'slow'\nisolation = 'worktree'\nkeep = true\n\
         check = 'grep -q 42 answer'"
    ));
    let race = ["run", "--tool=edit", "--provider=slow", "--provider=quick", "--detach", WRITE];
    let started = subagent(&rig, &[&race[..], &["echo 42 > answer THEN true"]].concat()).await;
    assert_eq!(started.success(), "1\n2\n");

    let result = subagent(&rig, &["wait", "1", "--json"]).await.json();
    let facts =
        json!([result["run"], result["attempts"][0]["stopReason"], result["changes"]["applied"]]);
    assert_eq!(facts, json!([2, "aborted", false]));
    for name in ["1", "2", "last"] {
        assert!(subagent(&rig, &["diff", name]).await.success().ends_with("+42\n"), "{name}");
    }
    subagent(&rig, &["apply", "1"]).await.assert_exit(0, "applied the edits of run 2");

    let race = ["run", "--tool=edit", "--provider=quick", "--provider=slow", WRITE];
    subagent(&rig, &[&race[..], &["echo 420 > answer THEN true"]].concat()).await.success();
    subagent(&rig, &["remove", "last"]).await.assert_exit(0, "removed run 3,");
    subagent_tests::processes::wait_for_none_in(&rig.folder()).await;
    assert!(rig.finish().await.iter().all(|request| request.bearer() == Some(CodexHome::KEY)));
}
