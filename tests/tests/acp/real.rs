//! The same tests for opencode and for Zed's adapter of Codex.

use fixture_responses::Reply;
use serde_json::json;
use subagent_acp::Permission;
use subagent_core::{Event, Provider, StopReason};
use subagent_tests::real::{Outcome, answer, conclude, until};
use subagent_tests::{conformance, promptly};

use crate::rig::{Agent, offline};

macro_rules! for_each_agent {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use super::*;

            #[tokio::test]
            async fn opencode() {
                offline(super::$test(Agent::Opencode)).await;
            }

            #[tokio::test]
            async fn zed_codex() {
                offline(super::$test(Agent::ZedCodex)).await;
            }
        }
    )*};
}

for_each_agent!(conforms, is_refused_or_allowed, is_interrupted_and_cancelled, serves_run_and_mcp);

async fn conforms(agent: Agent) {
    let rig = agent.rig(conformance::obey).await;
    let provider = agent.provider(&rig).build().unwrap();
    conformance::check(&provider, &rig).await;
    conformance::check_capabilities(&provider, &rig).await;
    rig.finish().await;
}

async fn is_refused_or_allowed(agent: Agent) {
    let rig = agent.rig(move |request| match request.tool_outputs().len() {
        0 => Reply::message("I will look.").and(agent.asking_to_run("touch proof")),
        _ => Reply::deltas(["The ", "answer."]),
    });
    let rig = rig.await;
    for (permission, allowed) in [(Permission::Reject, false), (Permission::Allow, true)] {
        let mut request = rig.request("Go.");
        let mut events = request.subscribe();
        let provider = agent.provider(&rig).permission(permission).build().unwrap();
        let result = promptly(provider.run(request)).await.unwrap();
        let mut seen = Vec::new();
        while let Some(event) = events.next().await {
            seen.push(event);
        }
        assert!(seen.contains(&Event::permission("command execution", allowed)), "{seen:?}");
        assert_eq!(rig.workspace().join("proof").exists(), allowed);
        if allowed {
            assert_eq!(answer(&result), "The answer.");
            assert!(
                seen.iter().any(|event| matches!(event, Event::CommandFinished { .. })),
                "{seen:?}"
            );
        } else {
            assert!(result.to_string().contains("Permission (mode: reject; "), "{result}");
        }
    }
    rig.finish().await;
}

async fn is_interrupted_and_cancelled(agent: Agent) {
    let rig = agent.rig(|request| match *request.user_texts().last().unwrap() {
        "Answer." => Reply::answer("Went on."),
        _ => Reply::hold(),
    });
    let rig = rig.await;
    let is_asked = |task| {
        let asks = move |request: &fixture_responses::Request| {
            request.user_texts().last() == Some(&task) && !request.tool_names().is_empty()
        };
        let model = &rig.model;
        move || model.requests().iter().any(asks)
    };
    let provider = agent.provider(&rig).build().unwrap();
    let run = promptly(provider.start(rig.request("Too soon.").with_follow_ups())).await.unwrap();
    run.interrupt().await.unwrap();
    assert_eq!(promptly(run.result()).await.stop_reason(), StopReason::Aborted);
    run.follow_up("Hold.").await.unwrap();
    until(is_asked("Hold.")).await;
    run.interrupt().await.unwrap();
    assert_eq!(promptly(run.result()).await.stop_reason(), StopReason::Aborted);
    run.follow_up("Answer.").await.unwrap();
    assert_eq!(answer(&promptly(run.result()).await), "Went on.");

    run.follow_up("Hold again.").await.unwrap();
    until(is_asked("Hold again.")).await;
    promptly(run.dispose()).await.unwrap();
    assert_eq!(conclude(run).await.stop_reason(), StopReason::Aborted);
    rig.finish().await;
}

async fn serves_run_and_mcp(agent: Agent) {
    let rig = agent.rig(|_| Reply::answer("Done.")).await;
    let (command, args) = agent.command();
    let env: std::collections::BTreeMap<_, _> = agent.variables(&rig).into_iter().collect();
    let profile = toml::to_string(&json!({
        "provider": [{"kind": "acp", "command": command, "args": args, "env": env}],
        "tool": [{"provider": "acp", "toolName": "ask"}],
    }));
    let mut host = rig.serve(&profile.unwrap()).await;
    assert_eq!(host.call("ask", json!({"prompt": "Go."})).await.success(), "Done.");
    host.disconnect().await.success();

    let subagent = async |args: &[&str]| Outcome::of(rig.subagent().args(args)).await;
    assert_eq!(subagent(&["run", "Go."]).await.success(), "Done.\n");
    subagent(&["run", "--keep", "Go."]).await.assert_failure(2, "does not support keeping");
    subagent(&["run", "--permission-mode=never", "Go."]).await.assert_failure(2, "kind codex");
    assert!(subagent(&["doctor"]).await.success().contains("opens a session"));
    rig.finish().await;
}
