//! The exit codes, results and events of checks and attempts.

use subagent_tests::scripted::TASK;

use crate::data::{Facts, assert_kept};
use crate::json::describe_outcome;
use crate::project::{NO_SANDBOX, Project, editing};

#[tokio::test]
async fn each_ending_of_a_check_has_its_exit_code_result_and_events() {
    let check = "--check=grep -q right file";
    let wrong = || editing("echo wrong > file");
    let repaired = wrong().take_turn().shell("echo right > file").finish("repaired");
    let mut facts = Facts::new();
    for (name, script, flags) in [
        ("repaired", repaired, &[check, "--apply"][..]),
        ("failed", wrong(), &[check, "--repairs=0"]),
        ("mistyped", wrong(), &["--check=no-such-command"]),
        ("failed set-up", wrong(), &["--setup=exit 4"]),
        ("attempts", wrong(), &["--attempts=2"]),
        ("failed attempts", wrong(), &["--attempts=2", check, "--repairs=0"]),
    ] {
        let run = ["run", TASK, "--provider=writer", "--worktree", "--events", NO_SANDBOX];
        let outcome = Project::new().delegate(script, &[&run, flags].concat()).await;
        describe_outcome(&mut facts, name, &outcome);
    }
    // Which attempt is chosen depends on which ends first.
    facts.retain(|fact| !fact.contains("attempts: result.run ="));
    assert_kept("checks.txt", &facts);
}
