//! Checked edits, made by opencode.

use std::collections::BTreeMap;

use serde_json::json;
use subagent_tests::checks;
use subagent_tests::real::Rig;

use crate::rig::{Agent, offline};

subagent_tests::check_scenarios!(on_opencode);

async fn on_opencode(scenario: impl AsyncFnOnce(Rig)) {
    offline(async {
        let agent = Agent::Opencode;
        let rig = agent.rig(checks::model(move |command| agent.asking_to_run(command))).await;
        let (command, args) = agent.command();
        let env: BTreeMap<_, _> = agent.variables(&rig).into_iter().collect();
        let provider =
            json!({"kind": "acp", "command": command, "args": args, "env": env, "permission": "allow"});
        rig.save_profile(toml::to_string(&json!({"provider": [provider]})).unwrap());
        scenario(rig).await;
    })
    .await;
}
