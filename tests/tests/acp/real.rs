//! The same tests for each real agent.

use fixture_responses::Reply;
use serde_json::json;
use subagent_acp::Permission;
use subagent_core::{Event, NoticeKind, Provider, StopReason};
use subagent_tests::real::{Outcome, answer, conclude, until};
use subagent_tests::repo::{DIRTY, sh};
use subagent_tests::{conformance, lent, promptly};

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
            async fn codex_acp() {
                offline(super::$test(Agent::CodexAcp)).await;
            }

            #[tokio::test]
            async fn gemini() {
                offline(super::$test(Agent::Gemini)).await;
            }

            #[tokio::test]
            async fn zed_codex() {
                offline(super::$test(Agent::ZedCodex)).await;
            }
        }
    )*};
}

for_each_agent!(
    conforms,
    is_refused_or_allowed,
    is_interrupted_and_cancelled,
    serves_run_and_mcp,
    calls_a_tool_of_the_hosts,
    has_a_checked_edit_and_a_reply
);

async fn conforms(agent: Agent) {
    let rig = agent.rig(conformance::obey).await;
    let provider = agent.provider(&rig).permission(Permission::Ask).build().unwrap();
    conformance::check_capabilities(&provider, &rig).await;
    conformance::check(&provider, &rig).await;
    rig.finish().await;
}

async fn is_refused_or_allowed(agent: Agent) {
    let rig = agent.rig(|request| match request.tool_outputs().len() {
        0 => Reply::message("I will look.").and(Reply::escalated_shell_call("touch proof")),
        _ => Reply::deltas(["The ", "answer."]),
    });
    let rig = rig.await;
    for (permission, allowed) in [(Permission::Reject, false), (Permission::Allow, true)] {
        let mut request = rig.request("Go.");
        let mut events = request.subscribe_in_detail();
        let provider = agent.provider(&rig).permission(permission).build().unwrap();
        let result = promptly(provider.run(request)).await.unwrap();
        let mut seen = Vec::new();
        while let Some(event) = events.next().await {
            seen.push(event);
        }
        let is_the_decision = |event: &Event| {
            matches!(event, Event::Permission { request: "command execution", allowed: was, subject: Some(command), .. }
                if *was == allowed && command.contains("touch proof"))
        };
        assert!(seen.iter().any(is_the_decision), "{seen:?}");
        assert_eq!(rig.workspace().join("proof").exists(), allowed);
        if allowed {
            assert_eq!(answer(&result), "The answer.");
            assert!(
                seen.iter().any(|event| matches!(event, Event::CommandFinished { .. })),
                "{seen:?}"
            );
        } else if result.is_completed() {
            assert_eq!(result.notice_kinds(), [NoticeKind::AgentRefused]);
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
    let tool = "[[tool]]\nprovider = 'acp'\ntoolName = 'ask'";
    let mut host = rig.serve(&(agent.profile(&rig, "reject") + tool)).await;
    assert_eq!(host.call("ask", json!({"prompt": "Go."})).await.success(), "Done.");
    host.disconnect().await.success();

    let subagent = async |args: &[&str]| Outcome::of(rig.subagent().args(args)).await;
    assert_eq!(subagent(&["run", "Go."]).await.success(), "Done.\n");
    subagent(&["run", "--token-budget=9", "Go."]).await.assert_exit(2, "does not support token");
    subagent(&["run", "--permission-mode=never", "Go."]).await.assert_exit(2, "kind codex");
    assert!(subagent(&["doctor"]).await.success().contains("opens a session"));
    rig.finish().await;
}

async fn calls_a_tool_of_the_hosts(agent: Agent) {
    let rig = agent.rig(lent::model).await;
    let provider = agent.provider(&rig).permission(Permission::Ask).build().unwrap();
    lent::is_called_and_ends_with_the_run(&provider, &rig).await;
    rig.finish().await;
}

async fn has_a_checked_edit_and_a_reply(agent: Agent) {
    let rig = agent.rig(|request| {
        let word = if request.user_texts().concat().contains("Once more.") { "two" } else { "one" };
        if request.follows_a_tool_call() {
            return Reply::answer(format!("Wrote {word}.")).usage(9, 2, 4, 1);
        }
        Reply::escalated_shell_call(format!("echo {word} >> new"))
    });
    let rig = rig.await;
    sh(&rig.workspace(), DIRTY);
    rig.save_profile(agent.profile(&rig, "allow"));
    let subagent = async |args: &[&str]| Outcome::of(rig.subagent().args(args)).await;
    let first =
        subagent(&["run", "--worktree", "--keep", "--apply", "--check=grep one new", "Write it."])
            .await;
    assert_eq!(first.success(), "Wrote one.\n");
    let reply = subagent(&["reply", "1", "--json", "Once more."]).await;
    reply.success();
    let reply = reply.json();
    assert_eq!(
        (&reply["output"][0]["text"], &reply["checks"][0]["passed"]),
        (&json!("Wrote two."), &json!(true))
    );
    assert_eq!(sh(&rig.workspace(), "cat new"), "one\ntwo\n");
    let usage =
        json!({"inputTokens": 9, "cachedInputTokens": 2, "outputTokens": 4, "reasoningTokens": 1});
    assert_eq!(reply.get("usage"), (agent == Agent::Gemini).then_some(&usage));
    assert!(rig.finish().await.pop().unwrap().body().to_string().contains("Wrote one."));
}
