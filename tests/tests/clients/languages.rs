//! The same programs in Python and in TypeScript.

use rustix::process::Signal;
use subagent_tests::agents::{Program, offline};
use subagent_tests::clients::Language;
use subagent_tests::processes::{signal, wait_for_none_in};
use subagent_tests::real::{Outcome, Rig, until};
use tokio::process::Command;

use crate::rig;

/// Makes a test for each language, which is given a rig and that language's script.
macro_rules! in_both {
    ($($test:ident: $path:literal),* $(,)?) => {$(
        mod $test {
            use super::*;

            #[tokio::test]
            async fn python() {
                run(Language::Python, include_str!(concat!($path, ".py")), super::$test).await;
            }

            #[tokio::test]
            async fn typescript() {
                run(Language::TypeScript, include_str!(concat!($path, ".mts")), super::$test).await;
            }
        }
    )*};
}

in_both! {
    the_example_has_six_tasks_on_both_agents: "../../../examples/harness",
    events_replies_and_errors_are_typed: "scripts/features",
    killing_the_harness_leaves_no_process: "scripts/killed",
    the_official_client_works_unchanged: "scripts/stock",
}

async fn run(language: Language, source: &str, test: impl AsyncFn(&Rig, &mut Command)) {
    language.install().await;
    let offline_test = async {
        let (rig, script) = (rig::start("").await, language.script(source).await);
        test(&rig, script.command(rig.home()).envs(rig.env()).current_dir(rig.workspace())).await;
        rig.finish().await;
    };
    offline(&[Program::ClaudeCode], offline_test).await;
}

async fn the_example_has_six_tasks_on_both_agents(rig: &Rig, harness: &mut Command) {
    let printed = Outcome::of(harness).await.success().replace("[ ", "[").replace(" ]", "]");
    assert_eq!(printed, "Hello. 3 plum\nIt ran. ['answer']\n");
    assert!(rig.workspace().join("approved").exists());
    assert_eq!(std::fs::read_to_string(rig.workspace().join("answer")).unwrap(), "42\n");
    let runs = Outcome::of(rig.subagent().args(["list", "--json"])).await.json();
    let states = runs.as_array().unwrap().iter().map(|run| run["state"].as_str().unwrap());
    assert_eq!(states.filter(|&state| state == "aborted").count(), 1, "{runs}");
}

async fn events_replies_and_errors_are_typed(rig: &Rig, script: &mut Command) {
    let expected = "seen\nIt ran.\n2: Turn b\nfailed auth\nrefused\ndenied\n";
    assert_eq!(Outcome::of(script).await.success(), expected);
    assert!(!rig.workspace().join("denied").exists());
}

async fn killing_the_harness_leaves_no_process(rig: &Rig, script: &mut Command) {
    let mut harness = script.spawn().unwrap();
    until(|| ["codex", "claude"].iter().all(|name| rig.workspace().join(name).exists())).await;
    signal(harness.id().unwrap(), Signal::KILL);
    harness.wait().await.unwrap();
    wait_for_none_in(&rig.folder()).await;
}

async fn the_official_client_works_unchanged(rig: &Rig, script: &mut Command) {
    let profile = rig.home().join(".config/subagent/config.toml");
    let asking = "kind = \"claude\"\npermissionMode = 'ask'";
    rig.save_profile(
        std::fs::read_to_string(profile).unwrap().replace("kind = \"claude\"", asking),
    );
    let expected = "asked\nend_turn It ran. tool_call\nerror\n";
    assert_eq!(Outcome::of(script).await.success(), expected);
    assert!(rig.workspace().join("approved").exists());
}
