//! Steering a run and answering it from another process, for every agent and way in.

use fixture_responses::{Reply, Request};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::processes::wait_for_none_in;
use crate::real::{Outcome, Rig};
use crate::{binary, promptly};

/// The flags of a run whose requests wait.
pub const WAITING: [&str; 2] = ["--permission-mode=ask", "--wait-for-approval"];
/// A task with two requests.
const TWO_REQUESTS: &str = "<ask touch first> <ask touch second>";

/// A model that carries out each `<run …>` and `<ask …>` of its task in turn. It answers with the
/// last output, and with whether it was steered.
pub fn model(request: &Request) -> Reply {
    let (task, outputs) = (request.user_texts().concat(), request.tool_outputs());
    let steps = task.split('<').filter_map(|step| step.split_once('>')?.0.split_once(' '));
    match steps.filter(|(verb, _)| ["run", "ask"].contains(verb)).nth(outputs.len()) {
        Some(("run", command)) => Reply::shell_call(command).usage(5, 0, 1, 0),
        Some((_, command)) => Reply::escalated_shell_call(command).usage(5, 0, 1, 0),
        None => {
            let is_steered = request.body().to_string().contains("GO LEFT");
            let output = outputs.last().cloned().unwrap_or_default();
            Reply::answer(format!("steered: {is_steered}\n{output}")).usage(7, 0, 3, 0)
        }
    }
}

/// Runs the command in the rig's workspace.
pub async fn subagent(rig: &Rig, args: &[&str]) -> Outcome {
    Outcome::of(rig.subagent().args(args)).await
}

/// Follows `run` until it has an event with all the keys and values of `wanted`.
pub async fn until_event(rig: &Rig, run: &str, wanted: Value) -> Value {
    let mut following = rig.subagent().args(["show", run, "--follow", "--events"]).spawn().unwrap();
    let mut lines = BufReader::new(following.stdout.take().unwrap()).lines();
    let mut seen = Vec::new();
    while let Some(line) = promptly(lines.next_line()).await.unwrap() {
        let event: Value = line.parse().unwrap();
        if wanted.as_object().unwrap().iter().all(|(key, value)| event[key] == *value) {
            following.kill().await.unwrap();
            return event;
        }
        seen.push(line);
    }
    panic!("no {wanted} among {seen:#?}");
}

/// Waits until the request of that `number` waits.
pub async fn until_request(rig: &Rig, run: &str, number: u32) {
    until_event(rig, run, json!({"type": "approval-waiting", "number": number})).await;
}

/// Approves the first request of `run` and denies the second, and checks what comes of it.
async fn answer_both(rig: &Rig, run: &str) {
    assert!(subagent(rig, &["list"]).await.success().contains("request 1 waits: "));
    assert!(subagent(rig, &["show", run]).await.success().contains("touch first"));
    subagent(rig, &["approve", run]).await.success();
    until_request(rig, run, 2).await;
    subagent(rig, &["approve", run]).await.assert_exit(2, "give the number");
    subagent(rig, &["approve", run, "1"]).await.assert_exit(2, "no such request");
    subagent(rig, &["deny", run, "2"]).await.success();
    assert!(subagent(rig, &["wait", run]).await.success().starts_with("steered: true"));

    std::fs::remove_file(rig.workspace().join("first")).unwrap();
    assert!(!rig.workspace().join("second").exists());
    let denial = until_event(rig, run, json!({"type": "permission", "allowed": false})).await;
    assert!(denial["subject"].as_str().unwrap().contains("touch second"), "{denial}");
    subagent(rig, &["steer", run, "Late."]).await.assert_exit(2, "reply to it if it was kept");
}

/// The rig has [`model`], and `row` is its provider.
pub async fn a_run_is_steered_and_answered_by_every_way_in(rig: Rig, row: &str) {
    rig.save_profile(row);
    let mut foreground = rig.subagent();
    let mut foreground =
        foreground.args(["run", "--events", TWO_REQUESTS]).args(WAITING).spawn().unwrap();
    let mut events = BufReader::new(foreground.stdout.take().unwrap()).lines();
    let first: Value = promptly(events.next_line()).await.unwrap().unwrap().parse().unwrap();
    assert_eq!((&first["type"], &first["run"]), (&json!("run-started"), &json!(1)));
    subagent(&rig, &[&["run", "--detach", TWO_REQUESTS][..], &WAITING].concat()).await.success();
    for run in ["1", "2"] {
        until_request(&rig, run, 1).await;
        subagent(&rig, &["steer", run, "GO LEFT"]).await.success();
        answer_both(&rig, run).await;
    }
    assert!(promptly(foreground.wait()).await.unwrap().success());

    let tool = "[[tool]]\nprovider = 'asker'\ntoolName = 'work'";
    let keys = "providerName = 'asker'\npermissionMode = 'ask'\nwaitForApproval = true";
    let mut host = rig.serve(&format!("{row}{keys}\n{tool}")).await;
    host.call("work", json!({"prompt": TWO_REQUESTS, "run_in_background": true})).await.success();
    until_request(&rig, "3", 1).await;
    assert!(!host.call("job_list", json!({})).await.success().contains("touch"));
    host.call("job_steer", json!({"job_id": "job-2", "text": "x"})).await.assert_error("job");
    host.call("job_steer", json!({"job_id": "job-3", "text": "GO LEFT"})).await.success();
    answer_both(&rig, "3").await;
    host.disconnect().await.success();

    let totals = subagent(&rig, &["usage", "--json"]).await.json();
    let sums = |key: &str| {
        totals.as_array().unwrap().iter().map(|it| it[key].as_u64().unwrap()).sum::<u64>()
    };
    assert_eq!([sums("runs"), sums("inputTokens"), sums("outputTokens")], [3, 51, 15], "{totals}");
    assert!(totals[0]["model"].is_string(), "{totals}");
    wait_for_none_in(&rig.folder()).await;
    rig.finish().await;
}

/// Has an agent with each of these flags, and the home as its workspace, try to answer and steer a
/// run that waits. The rig has [`model`] and a profile.
pub async fn no_sandboxed_agent_reaches_a_run(rig: Rig, flags: &[&[&str]]) {
    subagent(&rig, &[&["run", "--detach", TWO_REQUESTS][..], &WAITING].concat()).await.success();
    until_request(&rig, "1", 1).await;
    let (program, home) = (binary("subagent-under-test"), rig.home().to_str().unwrap());
    let program = program.display();
    let task = format!("<run touch tried; {program} approve 1; {program} steer 1 'GO LEFT'>");
    for flags in flags {
        let outcome = subagent(&rig, &[&["run", "-C", home, &task], *flags].concat()).await;
        assert_eq!(outcome.success().matches("subagent: error: ").count(), 2, "{outcome:?}");
        std::fs::remove_file(rig.home().join("tried")).expect("it could write in the home");
    }
    subagent(&rig, &["deny", "1", "1"]).await.success();
    until_request(&rig, "1", 2).await;
    subagent(&rig, &["deny", "1", "2"]).await.success();
    assert!(subagent(&rig, &["wait", "1"]).await.success().starts_with("steered: false"));
    wait_for_none_in(&rig.folder()).await;
    rig.finish().await;
}
