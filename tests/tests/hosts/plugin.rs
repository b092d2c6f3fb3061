//! This repository as a plugin marketplace of Claude Code.

use std::fs;

use fixture_responses::Reply;
use serde_json::json;
use subagent_tests::real::Outcome;

use crate::project::{Host, Project, offline};
use crate::session::{Session, assert_has, prompt};

const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

#[tokio::test]
async fn the_plugin_brings_the_starter_tools_and_the_skill() {
    offline(Host::ClaudeCode, async {
        let mut project = Project::new(Host::ClaudeCode).await;
        // A user who has only installed the command.
        fs::remove_dir_all(project.rig.home().join(".config/subagent")).unwrap();
        for args in [
            &["mcp", "remove", "subagent"][..],
            &["plugin", "validate", REPOSITORY],
            &["plugin", "marketplace", "add", REPOSITORY],
            &["plugin", "install", "subagent@subagent"],
        ] {
            Outcome::of(project.command("claude").args(args)).await.success();
        }
        project.server = "plugin_subagent_subagent";

        let mut session = Session::start(&mut project).await;
        session.reply(Reply::tool_call("Skill", json!({"skill": "subagent:delegate"})));
        assert_has(
            &session.next_request().await.body().to_string(),
            "Delegate what can be stated in full",
        );
        assert_has(&session.call("ask", prompt("Say plum")).await, "I say plum.");
        assert_has(
            &session.call("edit", prompt("Run touch new")).await,
            "Proposed 1 changed file.",
        );
        session.finish().await;
        project.finish().await;
    })
    .await;
}
