//! The conformance suites, and what they leave out of each capability.

use std::sync::Arc;

use fixture_responses::Reply;
use serde_json::json;
use subagent_claude::PermissionMode::{Ask, ReadOnly, WorkspaceWrite};
use subagent_core::{
    ConversationId, Decision, NoticeKind, OutputSchema, Provider, RequestError, StopReason,
    ToolKind,
};
use subagent_tests::real::{answer, conclude};
use subagent_tests::{conformance, promptly};
use tokio::sync::Notify;

use crate::rig::{
    config_dir, configure, delegate, offline, provider, respond, scripted, start, tools, write,
};

#[tokio::test]
async fn it_keeps_the_contract() {
    offline(async {
        let rig = respond(conformance::obey).await;
        conformance::check(&provider(&rig, ReadOnly).build().unwrap(), &rig).await;
        rig.finish().await;
    })
    .await;
}

#[tokio::test]
async fn it_has_every_capability_that_it_declares() {
    offline(async {
        // Claude Code passes a steering message on in a text that is not the user's.
        let rig = respond(|request| {
            if request.body().to_string().contains("<cue answer Steered.>") {
                return Reply::answer("Steered.");
            }
            conformance::obey(request)
        })
        .await;
        conformance::check_capabilities(&provider(&rig, Ask).build().unwrap(), &rig).await;
        rig.finish().await;
    })
    .await;
}

#[tokio::test]
async fn tools_become_events() {
    offline(async {
        let rig = scripted(|rig| {
            let glob = Reply::tool_call("Glob", json!({"pattern": "*"}));
            let outside = write(rig.folder().join("b"));
            vec![Reply::shell_call("ls missing"), write(rig.workspace().join("a")), outside, glob, Reply::answer("Done.")]
        })
        .await;
        let mut request = rig.request("Go.");
        let (mut events, mut seen) = (request.subscribe(), Vec::new());
        answer(&delegate(provider(&rig, WorkspaceWrite), request).await);
        while let Some(event) = events.next().await {
            let event = json!(event);
            let facts = ["type", "status", "exitCode"].map(|key| &event[key]).into_iter();
            let facts = Vec::from_iter(facts.filter(|fact| !fact.is_null()).map(ToString::to_string));
            seen.push(facts.join(" ").replace('"', ""));
        }
        let expected = "command-started, command-finished failed 2, file-change completed, permission, \
            file-change declined, tool-call running, tool-call completed, message-delta";
        assert_eq!(seen.join(", "), expected);
        rig.finish().await;
    })
    .await;
}

#[tokio::test]
async fn a_subagent_stays_in_the_foreground_and_each_token_counts_once() {
    offline(async {
        let subagent = json!({"description": "d", "prompt": "p", "run_in_background": true});
        let rig = start([
            Reply::tool_call("Agent", subagent).usage(100, 40, 1, 0),
            Reply::answer("The subagent's.").usage(200, 0, 2, 0),
            Reply::answer("Ours.").usage(400, 0, 4, 0),
            Reply::answer("Resumed.").usage(10, 0, 1, 0),
        ])
        .await;
        configure(&rig, &json!({"env": {"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "0"}}));
        let request = rig.request("Go.").with_approvals(|_| async { Decision::Allow });
        let result = delegate(provider(&rig, Ask), request.with_persona("FIRST").keep()).await;
        assert_eq!(answer(&result), "Ours.");
        let usage = result.usage().unwrap();
        assert_eq!(
            [usage.input_tokens, usage.cached_input_tokens, usage.output_tokens],
            [700, 40, 7]
        );

        let conversation = result.conversation().unwrap().clone();
        assert!(conversation.as_str().starts_with("claude1-"));
        let request = rig.request("And?").resume(conversation).with_persona("SECOND");
        let resumed = delegate(provider(&rig, ReadOnly), request).await;
        assert_eq!((&*answer(&resumed), resumed.usage().unwrap().total()), ("Resumed.", 11));
        let last = rig.finish().await.pop().unwrap().body().to_string();
        assert!(last.contains("SECOND") && !last.contains("FIRST") && last.contains("Ours."));
    })
    .await;
}

#[tokio::test]
async fn a_steer_during_the_last_reply_gives_one_result_and_an_interrupt_drops_it() {
    offline(async {
        let gate = Arc::new(Notify::new());
        let early = Reply::answer("Early.").after(Arc::clone(&gate).notified_owned());
        let rig =
            start([early, Reply::answer("Steered."), Reply::hold(), Reply::answer("Next.")]).await;
        let claude = provider(&rig, ReadOnly).build().unwrap();
        let run = promptly(claude.start(rig.request("Go.").with_follow_ups())).await.unwrap();
        rig.model.wait_for_requests(1).await.unwrap();
        promptly(run.steer("Also this.")).await.unwrap();
        gate.notify_one();
        assert_eq!(answer(&promptly(run.result()).await), "Steered.");

        run.follow_up("Wait.").await.unwrap();
        rig.model.wait_for_requests(3).await.unwrap();
        promptly(run.steer("DROPPED")).await.unwrap();
        run.interrupt().await.unwrap();
        assert_eq!(promptly(run.result()).await.stop_reason(), StopReason::Aborted);
        run.follow_up("Go on.").await.unwrap();
        assert_eq!(answer(&conclude(run).await), "Next.");

        let saved = subagent_tests::repo::files(&config_dir(&rig)).into_keys();
        assert!(
            !saved.into_iter().any(|path| path.starts_with("projects")),
            "it was not to be kept"
        );
        assert!(!rig.finish().await[3].body().to_string().contains("DROPPED"));
    })
    .await;
}

#[tokio::test]
async fn structured_output_is_valid_or_the_turn_fails() {
    offline(async {
        let rig = respond(|request| match request.user_texts().concat() {
            task if task.contains("VALID") => Reply::tool_call("StructuredOutput", json!({"n": 1})),
            task if task.contains("WRONG") => {
                Reply::tool_call("StructuredOutput", json!({"n": "x"}))
            }
            _ => Reply::answer("Prose."),
        })
        .await;
        let schema = json!({
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            "type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"],
        });
        let run = async |task| {
            let request =
                rig.request(task).with_output_schema(OutputSchema::new(schema.clone()).unwrap());
            delegate(provider(&rig, ReadOnly), request).await
        };
        assert_eq!(run("VALID").await.value(), Some(json!({"n": 1})));
        for task in ["WRONG", "IGNORED"] {
            assert_eq!(
                run(task).await.diagnostic().unwrap().category(),
                "invalid-output",
                "{task}"
            );
        }
        rig.finish().await;
    })
    .await;
}

#[tokio::test]
async fn options_outrank_the_users_and_none_is_passed_over_in_silence() {
    offline(async {
        let rig = start([Reply::http_error(403, "{}"), Reply::answer("Done.")]).await;
        configure(&rig, &json!({"env": {"CLAUDE_CODE_EFFORT_LEVEL": "high"}}));
        let claude = provider(&rig, Ask).env("CLAUDE_CODE_EFFORT_LEVEL", "high");
        let request = rig.request("Go.").with_model("sonnet").with_effort("low");
        let request = request.without_tool(ToolKind::WebSearch).without_tool(ToolKind::Subagents);
        let result = delegate(claude.clone(), request).await;
        assert_eq!(answer(&result), "Done.");
        assert_eq!(
            result.notice_kinds(),
            [NoticeKind::SettingOverridden],
            "an older model answered"
        );

        let list = OutputSchema::new(json!({"type": "array"})).unwrap();
        for request in [
            rig.request("Go.").with_effort("minimal"),
            rig.request("Go.").with_output_schema(list),
            rig.request("Go.").resume(ConversationId::new("--continue")),
        ] {
            let refusal = claude.clone().build().unwrap().check(&request);
            assert!(matches!(refusal, Err(RequestError::Invalid(_))));
        }
        let first = &rig.finish().await[0];
        assert_eq!(first.body()["output_config"]["effort"], "low");
        assert_eq!(tools(first), ["Bash", "Edit", "Glob", "Grep", "NotebookEdit", "Read", "Write"]);
    })
    .await;
}

#[tokio::test]
async fn a_tool_of_the_hosts_is_called_unless_the_mode_is_confined() {
    use subagent_claude::PermissionMode;
    use subagent_tests::lent;

    offline(async {
        let rig = crate::rig::respond(lent::model).await;
        let provider = |mode| provider(&rig, mode).build().unwrap();
        lent::is_called_and_ends_with_the_run(&provider(PermissionMode::Ask), &rig).await;
        for mode in [PermissionMode::ReadOnly, PermissionMode::WorkspaceWrite] {
            assert!(
                provider(mode).check(&rig.request("Go.").with_mcp_server(lent::server())).is_err()
            );
        }
        rig.finish().await;
    })
    .await;
}
