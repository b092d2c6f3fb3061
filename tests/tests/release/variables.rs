//! The environment variables, each known by its effect.

use std::fs;

use subagent_tests::real::Outcome;
use subagent_tests::scripted::{Rig, Script, Step, TASK};
use subagent_tests::{promptly, subagent};
use tempfile::TempDir;

use crate::data::{Facts, assert_kept};

#[tokio::test]
async fn every_variable_still_has_its_effect() {
    let rig = Rig::new(Script::in_turn().step(Step::Snapshot("environ".into())).finish("done"));
    let mut command = rig.command();
    command.env("SUBAGENT_LOG", "subagent=debug").env("SUBAGENT_DEPTH", "40");
    let run = promptly(command.arg(TASK).output()).await.unwrap();
    assert!(run.status.success(), "{run:?}");
    let log = String::from_utf8(run.stderr).unwrap();
    let agents = fs::read_to_string(rig.file("environ")).unwrap();

    // Without a `PATH` there is no npm, so the install ends once it has made its place.
    let home = TempDir::new().unwrap();
    let cache = home.path().join("chosen");
    let mut install = subagent(home.path());
    install.env("PATH", home.path()).env("SUBAGENT_CACHE_DIR", &cache);
    Outcome::of(install.arg("install")).await.assert_exit(1, "npm");

    let effects = [
        (
            "SUBAGENT_CONTAINMENT: process-group starts the agent without a guardian",
            is_agents_parent("process-group").await && !is_agents_parent("other").await,
        ),
        ("SUBAGENT_CACHE_DIR: where Codex is installed", cache.is_dir()),
        (
            "SUBAGENT_DEPTH: one more for the agent",
            agents.split('\0').any(|v| v == "SUBAGENT_DEPTH=41"),
        ),
        ("SUBAGENT_LOG: filters the log on stderr", log.contains("DEBUG")),
    ];
    let facts: Facts =
        effects.iter().filter(|(_, seen)| *seen).map(|(fact, _)| fact.to_string()).collect();
    assert_kept("variables.txt", &facts);
}

/// Whether the command itself is the agent's parent, with this `SUBAGENT_CONTAINMENT`.
async fn is_agents_parent(containment: &str) -> bool {
    let rig = Rig::new(Script::in_turn().step(Step::Snapshot("status".into())).finish("done"));
    let mut child =
        rig.command().env("SUBAGENT_CONTAINMENT", containment).arg(TASK).spawn().unwrap();
    let parent = format!("PPid:\t{}", child.id().unwrap());
    assert!(promptly(child.wait()).await.unwrap().success());
    fs::read_to_string(rig.file("status")).unwrap().lines().any(|line| line == parent)
}
