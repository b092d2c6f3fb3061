//! How a release writes the state that later versions must open.

use std::fs;

use serde_json::json;
use subagent_tests::mcp::Host;
use subagent_tests::processes::wait_for_none_in;
use subagent_tests::promptly;
use subagent_tests::real::Outcome;
use subagent_tests::scripted::{FOLDER_VARIABLE, Rig, Script, TASK};

use super::{ARCHIVE, CUT_SHORT, PERSONA, PROPOSAL_THREAD, VARIABLE, archive};
use crate::data::record;
use crate::project::{NO_SANDBOX, Project, editing, editing_in, resuming_with_persona};

const IN_A_COPY: [&str; 4] = ["run", TASK, "--worktree", "--permission-mode=workspace-write"];

/// Makes the runs in the order of their numbers in [`super`].
#[tokio::test]
#[ignore = "writes the state of a new release"]
async fn a_new_release_writes_its_state() {
    let project = Project::new();
    project.delegate(Script::answering("done"), &["run", TASK]).await.success();
    edit(&project, "echo applied > file", &["--apply"]).await;
    edit(&project, "echo unapplied > unapplied", &[]).await;
    keep_and_reply(&project).await;
    edit(&project, "echo attempt > attempt", &["--attempts=2"]).await;
    keep_with_a_value_in_the_check(&project).await;
    propose(&project).await;
    edit(&project, "echo new > first; echo new > second", &[]).await;
    // These two come last, since any further run would clear up after them.
    kill_during_the_check(&project).await;
    record(ARCHIVE, with_a_killed_apply(&archive::pack(&project)).await);
}

async fn edit(project: &Project, edits: &str, flags: &[&str]) {
    project.delegate(editing(edits), &[&IN_A_COPY, flags].concat()).await.success();
}

async fn keep_and_reply(project: &Project) {
    let flags =
        ["--keep", "--check=grep -q one kept", NO_SANDBOX, "--env", VARIABLE, "--persona", PERSONA];
    for (script, args) in [
        (editing("echo one > kept"), [&IN_A_COPY[..], &flags].concat()),
        (resuming_with_persona("echo two >> kept"), vec!["reply", "last", "Go on"]),
    ] {
        let agent = Rig::new(script);
        let mut command = project.command_with(&agent, &args);
        Outcome::of(command.env(VARIABLE, "a dummy value")).await.success();
    }
}

/// The second release masks the value in the record's check too, which damages that.
async fn keep_with_a_value_in_the_check(project: &Project) {
    let agent = Rig::new(editing_in("masked-thread", "thread/start", "echo masked > masked"));
    let mut command = project.command_with(&agent, &IN_A_COPY);
    command.args(["--keep", "--env=NODE_ENV", "--check=test $NODE_ENV = production", NO_SANDBOX]);
    Outcome::of(command.env("NODE_ENV", "production")).await.success();
}

async fn propose(project: &Project) {
    let agent = Rig::new(editing_in(PROPOSAL_THREAD, "thread/start", "echo one > proposed"));
    let mut host = Host::connect(&mut project.command_with(&agent, &["mcp"])).await;
    assert!(!host.call("edit", json!({"prompt": TASK})).await.is_error);
    host.disconnect().await.success();
}

async fn kill_during_the_check(project: &Project) {
    let check = format!(
        "echo check >> checked; echo check > litter; ln -s $$ \"${FOLDER_VARIABLE}/checking\"; sleep 90"
    );
    let agent = Rig::new(editing("echo agent > checked"));
    let mut command = project.command_with(&agent, &IN_A_COPY);
    let mut child = command.args(["--check", &check, NO_SANDBOX]).spawn().unwrap();
    agent.reached("checking").await;
    promptly(child.kill()).await.unwrap();
    wait_for_none_in(project.home()).await;
}

/// The archive `before`, with an apply killed at the first step at which only one file is new. Each
/// try has a home of its own, since a killed apply leaves files that change the steps of the next.
async fn with_a_killed_apply(before: &str) -> String {
    let mut step = 1;
    loop {
        let project = archive::unpack(before);
        let mut apply = project.command(&["apply", CUT_SHORT]);
        let outcome = Outcome::of(apply.env("SUBAGENT_FAULT", format!("kill:{step}"))).await;
        assert_eq!(outcome.code, None, "{outcome:?}");
        let is_new =
            |name| fs::read(project.checkout().join(name)).is_ok_and(|text| text == b"new\n");
        if is_new("first") != is_new("second") {
            return archive::pack(&project);
        }
        step += 1;
    }
}
