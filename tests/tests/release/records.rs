//! The exit codes and the JSON of the commands for recorded runs.

use subagent_tests::processes::wait_for_none_in;
use subagent_tests::real::Outcome;
use subagent_tests::scripted::{Rig, Script, TASK};

use crate::data::{Facts, assert_kept};
use crate::json::describe_outcome;
use crate::project::{Project, editing, resuming};

#[tokio::test]
async fn each_command_for_a_kept_run_has_its_exit_code_and_json() {
    let project = Project::new();
    let mut facts = Facts::new();
    let agent = Rig::new(editing("echo one > file"));
    let detach = ["run", TASK, "--provider=writer", "--worktree", "--keep", "--detach", "--json"];
    let detached = Outcome::of(&mut project.command_with(&agent, &detach)).await;
    describe_outcome(&mut facts, "run --detach", &detached);
    describe_outcome(&mut facts, "wait", &project.run(&["wait", "1", "--json"]).await);
    let reply = ["reply", "last", "Go on", "--json"];
    describe_outcome(
        &mut facts,
        "reply",
        &project.delegate(resuming("echo two >> file"), &reply).await,
    );

    for line in [
        "apply 2",
        "list --json",
        "show 2 --json",
        "show job-1 --events",
        "undo 2",
        "remove 2",
        "show 2",
    ] {
        let args: Vec<_> = line.split(' ').collect();
        describe_outcome(&mut facts, line, &project.run(&args).await);
    }
    assert_kept("records.txt", &facts);
    wait_for_none_in(project.home()).await;
}

#[tokio::test]
async fn a_detached_run_is_listed_while_it_works_and_can_be_stopped() {
    let project = Project::new();
    let mut facts = Facts::new();
    let agent = Rig::new(Script::in_turn().mark_when_heard("working"));
    let detached = Outcome::of(&mut project.command_with(&agent, &["run", TASK, "--detach"])).await;
    describe_outcome(&mut facts, "run --detach", &detached);
    agent.reached("working").await;

    for line in ["list --json", "stop 1", "wait 1 --json", "show 1 --json"] {
        let args: Vec<_> = line.split(' ').collect();
        describe_outcome(&mut facts, line, &project.run(&args).await);
    }
    assert_kept("stopping.txt", &facts);
    wait_for_none_in(project.home()).await;
}
