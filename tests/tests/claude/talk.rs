//! Talking to a run of Claude Code from another process.

use subagent_tests::talk::{self, subagent};

use crate::rig::{offline, provider_row, respond};

#[tokio::test]
async fn a_run_is_steered_and_answered_by_every_way_in() {
    offline(async {
        let rig = respond(talk::model).await;
        let row = provider_row(&rig);
        talk::a_run_is_steered_and_answered_by_every_way_in(rig, &row).await;
    })
    .await;
}

#[tokio::test]
async fn no_sandboxed_agent_reaches_a_run() {
    offline(async {
        let rig = respond(talk::model).await;
        rig.save_profile(provider_row(&rig));
        let flags = ["--permission-mode=workspace-write", "--network"];
        talk::no_sandboxed_agent_reaches_a_run(rig, &[&flags]).await;
    })
    .await;
}

#[tokio::test]
async fn its_own_cost_is_counted_once_also_across_a_reply() {
    offline(async {
        let rig = respond(talk::model).await;
        rig.save_profile(provider_row(&rig));
        let cost = async |args: &[&str]| {
            subagent(&rig, args).await.json()["usage"]["costUsd"].as_f64().unwrap()
        };
        let first = cost(&["run", "--keep", "--json", "One."]).await;
        assert!(first > 0.0);
        assert_eq!(cost(&["reply", "1", "--json", "Two."]).await, first);
        assert_eq!(subagent(&rig, &["usage", "--json"]).await.json()[0]["costUsd"], 2.0 * first);
        rig.finish().await;
    })
    .await;
}
