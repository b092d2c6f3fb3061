//! Checked edits, made by opencode.

use fixture_responses::Reply;
use subagent_tests::checks;
use subagent_tests::real::Rig;

use crate::rig::{Agent, offline};

subagent_tests::check_scenarios!(on_opencode);

async fn on_opencode(scenario: impl AsyncFnOnce(Rig)) {
    offline(async {
        let agent = Agent::Opencode;
        let rig = agent.rig(checks::model(|command| Reply::shell_call(command))).await;
        // Of several opencodes that make a new home's database at once, all but one can fail.
        rig.save_profile(agent.profile(&rig, "allow") + "OPENCODE_DB = ':memory:'");
        scenario(rig).await;
    })
    .await;
}
