//! Talking to a run while it works, and watching it.

use std::fs;

use fixture_responses::Reply;
use serde_json::{Value, json};
use subagent_tests::processes::wait_for_none_in;
use subagent_tests::real::Rig;
use subagent_tests::repo::{DIRTY, copies, files, sh};
use subagent_tests::talk::{self, WAITING, subagent, until_event, until_request};

async fn rig() -> Rig {
    let rig = Rig::respond(talk::model).await;
    rig.save_profile(rig.provider_row());
    rig
}

fn trusting_the_home(rig: Rig) -> Rig {
    let home = rig.home().canonicalize().unwrap();
    rig.configure(format!("projects.{home:?}.trust_level = 'trusted'"))
}

#[tokio::test]
async fn a_run_is_steered_and_answered_by_every_way_in() {
    let rig = rig().await;
    let row = rig.provider_row();
    talk::a_run_is_steered_and_answered_by_every_way_in(rig, &row).await;
}

#[tokio::test]
async fn no_sandboxed_agent_reaches_a_run() {
    let flags: [&[&str]; 4] = [
        &["--permission-mode=workspace-write", "--network"],
        &["--permission-mode=approve-for-me", "--network"],
        &["--permission-mode=never"],
        &WAITING,
    ];
    talk::no_sandboxed_agent_reaches_a_run(trusting_the_home(rig().await), &flags).await;
}

#[tokio::test]
async fn an_approved_command_leaves_the_sandbox_that_guards_the_records_also_in_a_reply() {
    let rig = trusting_the_home(rig().await);
    let home = rig.home().to_str().unwrap();
    let start = [&["run", "--keep", "-C", home, "<run true>"][..], &WAITING].concat();
    subagent(&rig, &start).await.success();
    let records = "$HOME/.local/state/subagent/runs";
    let task = format!("<run touch {records}/unasked> <ask touch {records}/asked>");
    subagent(&rig, &["reply", "1", "--detach", &task]).await.success();
    until_request(&rig, "2", 1).await;
    subagent(&rig, &["approve", "2"]).await.success();
    subagent(&rig, &["wait", "2"]).await.success();
    assert_eq!(sh(rig.home(), "cd .local/state/subagent/runs; echo *asked"), "asked\n");
    wait_for_none_in(&rig.folder()).await;
    rig.finish().await;
}

#[tokio::test]
async fn nothing_waits_without_a_sandbox_a_record_or_the_flag_or_past_its_limit() {
    let rig = rig().await;
    let run =
        async |flags: &[&str]| subagent(&rig, &[&["run", "<ask touch new>"], flags].concat()).await;
    let open = "--codex-config=sandbox_mode='danger-full-access'";
    run(&[WAITING[0], WAITING[1], open]).await.assert_exit(2, "no sandbox keeps this agent");
    run(&[WAITING[0], WAITING[1], "--no-record"]).await.assert_exit(2, "only in a record");
    assert!(rig.model.requests().is_empty());
    run(&[WAITING[0]]).await.assert_exit(0, "no terminal to ask on");
    run(&[WAITING[0], WAITING[1], "--approval-timeout=100ms"])
        .await
        .assert_exit(0, "agent-refused");
    assert!(!rig.workspace().join("new").exists());
    rig.finish().await;
}

#[tokio::test]
async fn a_live_run_shows_its_edits_and_tokens_and_a_dead_or_earlier_owner_is_refused() {
    let rig = rig().await;
    sh(&rig.workspace(), DIRTY);
    let task = "<ask echo half | tee ../new; git init -q nested> <ask true>";
    let mut owner = rig.subagent();
    let mut owner =
        owner.args(["run", "--worktree", "-Csub", "--events", task]).args(WAITING).spawn().unwrap();
    let mut events = tokio::io::BufReader::new(owner.stdout.take().unwrap());
    tokio::io::AsyncBufReadExt::read_line(&mut events, &mut String::new()).await.unwrap();
    until_request(&rig, "1", 1).await;
    subagent(&rig, &["approve", "1"]).await.success();
    until_request(&rig, "1", 2).await;

    let state = rig.home().join(".local/state/subagent");
    let before = files(&copies(&state)[0]);
    assert!(
        subagent(&rig, &["diff", "1"])
            .await
            .success()
            .ends_with("+++ b/new\n@@ -0,0 +1 @@\n+half\n")
    );
    assert!(files(&copies(&state)[0]) == before, "the copy was disturbed");

    // The record of an earlier release is the same but for this folder.
    fs::remove_dir(state.join("runs/1/inbox")).unwrap();
    subagent(&rig, &["steer", "1", "Left."]).await.assert_exit(2, "an earlier version");
    owner.kill().await.unwrap();
    wait_for_none_in(&rig.folder()).await;
    subagent(&rig, &["steer", "1", "Left."]).await.assert_exit(2, "that run is over");
    let listed = subagent(&rig, &["list", "--json"]).await.json()[0].take();
    let facts = ["state", "subfolder", "waiting"].map(|key| &listed[key]);
    assert_eq!(json!(facts), json!(["lost", "sub", []]));
    assert!(listed["usage"]["inputTokens"].as_u64() >= Some(5), "{listed}");
    assert_eq!(listed["model"], rig.finish().await[0].model());
}

#[tokio::test]
async fn a_run_in_its_check_says_so() {
    let rig = rig().await;
    sh(&rig.workspace(), DIRTY);
    let flags = ["--worktree", "--permission-mode=workspace-write", "--check=sleep 600"];
    subagent(&rig, &[&["run", "--detach", "<run touch new>"][..], &flags].concat()).await.success();
    until_event(&rig, "1", json!({"type": "check-started"})).await;
    subagent(&rig, &["steer", "1", "Left."]).await.assert_exit(2, "is in its check");
    subagent(&rig, &["stop", "1"]).await.success();
    wait_for_none_in(&rig.folder()).await;
    rig.finish().await;
}

#[tokio::test]
async fn events_fit_their_schema_and_a_command_has_the_end_of_its_output() {
    let rig = rig().await;
    let schema =
        jsonschema::validator_for(&subagent(&rig, &["schema", "event"]).await.json()).unwrap();
    let outcome = subagent(&rig, &["run", "--events", "<run seq 3000>"]).await;
    let events: Vec<Value> = outcome.success().lines().map(|line| line.parse().unwrap()).collect();
    for event in &events {
        schema.validate(event).unwrap();
    }
    assert!(!schema.is_valid(&json!({"type": "command-finished"})));
    let of_type = |name: &'static str| events.iter().filter(move |event| event["type"] == name);
    let output = of_type("command-finished").next().unwrap()["output"].as_str().unwrap();
    assert!(output.len() == 4096 && output.ends_with("2999\n3000\n"), "{output}");
    let counted: Value =
        of_type("usage").map(|event| event["usage"]["inputTokens"].clone()).collect();
    assert_eq!(counted, json!([5, 12]));
    rig.finish().await;
}

#[tokio::test]
async fn text_can_be_followed_before_its_message_ends_and_a_time_out_is_told_from_an_error() {
    // On a busy machine, the second run is out of time before it has asked the model.
    let rig = Rig::respond(|_| Reply::deltas(["So ", "far"]).then_hold()).await;
    rig.save_profile(rig.provider_row());
    subagent(&rig, &["run", "--detach", "Go."]).await.success();
    until_event(&rig, "1", json!({"type": "message-delta"})).await;
    subagent(&rig, &["stop", "1"]).await.success();
    assert!(subagent(&rig, &["show", "1"]).await.success().contains("  said: So far\n"));
    subagent(&rig, &["run", "--idle-timeout=2s", "Go."]).await.assert_exit(124, "idle-timeout");
    assert!(subagent(&rig, &["list"]).await.success().contains("2  timed-out"));
    assert_eq!(subagent(&rig, &["usage", "--json", "--since=1ms"]).await.json(), json!([]));
    wait_for_none_in(&rig.folder()).await;
    rig.finish().await;
}
