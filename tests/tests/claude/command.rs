//! The kind `claude` through the command and the MCP server, alone and beside Codex.

use fixture_responses::{ClaudeHome, Reply};
use serde_json::json;
use subagent_claude::Runtime;
use subagent_tests::agents::Program;
use subagent_tests::checks;
use subagent_tests::real::{Outcome, Rig};
use subagent_tests::repo::{DIRTY, sh};
use subagent_tests::reviews;

use crate::rig::{offline, provider_row, respond, start};

async fn subagent(rig: &Rig, args: &[&str]) -> Outcome {
    Outcome::of(rig.subagent().args(args)).await
}

#[tokio::test]
async fn install_doctor_and_login_cover_it_and_codexs_flags_are_refused() {
    offline(async {
        let rig = start([]).await;
        rig.save_profile(provider_row(&rig));
        let installed = subagent(&rig, &["install", "--provider=claude"]).await;
        assert_eq!(installed.success().trim_end(), Program::ClaudeCode.path().as_os_str());
        assert_eq!(
            subagent(&rig, &["install"]).await.success().trim_end(),
            rig.codex.native().as_os_str()
        );
        assert!(
            subagent(&rig, &["login", "--", "--help"])
                .await
                .success()
                .contains("claude auth login")
        );

        let doctor = subagent(&rig, &["doctor", "--permission-mode=workspace-write"]).await;
        for words in [&format!("Claude Code {}", Runtime::VERSION), ClaudeHome::KEY_NAME, "Bash"] {
            assert!(doctor.success().contains(words), "{doctor:?}");
        }
        for (flag, words) in [
            ("--network", "use workspace-write"),
            ("--codex-config=a=1", "codexConfig is for"),
            ("--permission-mode=never", "expected one of: read-only"),
        ] {
            subagent(&rig, &["run", flag, "Go."]).await.assert_exit(2, words);
        }

        rig.save_profile(provider_row(&rig).replace(ClaudeHome::KEY_NAME, "UNUSED"));
        let withheld =
            Outcome::of(rig.subagent().env(ClaudeHome::KEY_NAME, "k").arg("doctor")).await;
        assert!(
            withheld.code == Some(1) && withheld.stdout.contains("--env ANTHROPIC_API_KEY"),
            "{withheld:?}"
        );
        for (rows, words) in [
            ("kind = 'claude'\nclaudePath = 'claude'", "must be absolute"),
            (
                "kind = 'codex'\npermissionMode = 'never'\nclaudePath = '/c'",
                "kind claude, not codex",
            ),
        ] {
            rig.save_profile(format!("[[provider]]\n{rows}"));
            subagent(&rig, &["run", "Go."]).await.assert_exit(2, words);
        }
        rig.finish().await;
    })
    .await;
}

async fn on_claude(scenario: impl AsyncFnOnce(subagent_tests::real::Rig)) {
    offline(async {
        let rig = respond(checks::model(|command| Reply::shell_call(command))).await;
        rig.save_profile(provider_row(&rig) + "permissionMode = 'workspace-write'");
        scenario(rig).await;
    })
    .await;
}

#[tokio::test]
async fn a_wrong_edit_in_a_copy_is_repaired_and_applied() {
    on_claude(checks::a_wrong_edit_is_repaired_and_applied).await;
}

#[tokio::test]
async fn git_in_a_copy_is_not_led_to_the_repository_of_a_hook() {
    on_claude(checks::git_in_a_copy_is_not_led_to_the_repository_of_a_hook).await;
}

#[tokio::test]
async fn a_run_is_recorded_and_replied_to_and_so_is_an_mcp_call() {
    offline(async {
        let rig = start(["One.", "Two.", "Three."].map(Reply::answer)).await;
        let mut host = rig.serve(&provider_row(&rig)).await;
        assert_eq!(subagent(&rig, &["run", "--keep", "Go."]).await.success(), "One.\n");
        assert_eq!(subagent(&rig, &["reply", "1", "And?"]).await.success(), "Two.\n");
        assert!(subagent(&rig, &["show", "2"]).await.success().contains("Two."));

        let listing = host.request("tools/list", json!({})).await["result"]["tools"][0].take();
        assert_eq!(listing["annotations"]["readOnlyHint"], true);
        assert_eq!(
            host.call("subagent_claude", json!({"prompt": "Go."})).await.success(),
            "Three."
        );
        host.disconnect().await.success();
        assert!(rig.finish().await[1].body().to_string().contains("One."));
    })
    .await;
}

#[tokio::test]
async fn codex_makes_an_edit_and_claude_reviews_it() {
    offline(async {
        let finding = json!({"title": "Off by one", "body": "Why.", "priority": 1, "path": "long", "startLine": 1, "endLine": 1});
        let review = json!({"verdict": "incorrect", "summary": "Wrong.", "findings": [finding]});
        let edit = Reply::shell_call("echo forty-one > long");
        let rig = start([edit, Reply::answer("Done."), Reply::tool_call("StructuredOutput", review)]).await;
        sh(&rig.workspace(), DIRTY);
        let write = "permissionMode = 'workspace-write'\n";
        rig.save_profile([&rig.provider_row(), write, &provider_row(&rig), write].concat());
        subagent(&rig, &["run", "--provider=codex", "--worktree", "--apply", "Go."]).await.success();

        let outcome = subagent(&rig, &["review", "--provider=claude", "--json"]).await;
        outcome.success();
        let result = outcome.json();
        assert_eq!(result["review"]["findings"][0]["location"], "found", "{result}");
        assert_eq!(result["sandbox"], "read-only");
        let request = rig.finish().await.pop().unwrap();
        assert_eq!(request.bearer(), Some(ClaudeHome::KEY));
        assert!(request.user_texts().concat().contains("+forty-one"));
    })
    .await;
}

#[tokio::test]
async fn a_verdict_from_a_summary_does_not_pass() {
    offline(async {
        let read = |file| Reply::tool_call("Glob", json!({"pattern": file}));
        let error = json!({"type": "invalid_request_error", "message": "prompt is too long: 250000 tokens > 200000 maximum"});
        let too_long = Reply::http_error(400, json!({"type": "error", "error": error}).to_string());
        let clean = json!({"verdict": "correct", "summary": "Fine.", "findings": []});
        let (summary, verdict) = (Reply::answer("<summary>x</summary>"), Reply::tool_call("StructuredOutput", clean));
        let rig = start([read("long"), read("staged"), too_long, summary, verdict]).await;
        sh(&rig.workspace(), DIRTY);
        rig.save_profile(provider_row(&rig));
        subagent(&rig, &["review", "--fail-on=P0"]).await.assert_exit(1, "judged from a summary");
        rig.finish().await;
    })
    .await;
}

#[tokio::test]
async fn a_review_cannot_be_steered_into_a_second_verdict() {
    offline(async {
        let rig = start([Reply::hold()]).await;
        sh(&rig.workspace(), DIRTY);
        rig.save_profile(provider_row(&rig));
        subagent(&rig, &["review", "--detach"]).await.success();
        subagent_tests::real::until(|| !rig.model.requests().is_empty()).await;
        subagent(&rig, &["steer", "1", "And the tests?"]).await.assert_exit(2, "cannot be steered");
        subagent(&rig, &["stop", "1"]).await.success();
        rig.finish().await;
    })
    .await;
}

#[tokio::test]
async fn a_spent_codex_quota_falls_back_to_claude() {
    offline(async {
        let spent =
            Reply::http_error(429, json!({"error": {"type": "usage_limit_reached"}}).to_string());
        let rig = start([spent, Reply::answer("Spare."), Reply::answer("More.")]).await;
        let (codex, claude) = (rig.provider_row(), provider_row(&rig));
        rig.save_profile(format!(
            "defaultProvider = 'codex'\n{codex}fallback = 'claude'\n{claude}"
        ));
        let result = subagent(&rig, &["run", "--json", "--keep", "Go."]).await.json();
        let facts = json!([result["provider"], result["output"][0]["text"], result["notices"]]);
        assert_eq!(facts, json!(["claude", "Spare.", ["fell-back"]]));
        assert_eq!(subagent(&rig, &["reply", "1", "And?"]).await.success(), "More.\n");
        assert_eq!(rig.finish().await[2].bearer(), Some(ClaudeHome::KEY));
    })
    .await;
}

#[tokio::test]
async fn each_state_of_a_repository_gives_its_change_or_a_named_refusal() {
    offline(async {
        let rig = crate::rig::respond(reviews::model).await;
        rig.save_profile(provider_row(&rig));
        reviews::each_state_gives_its_change_or_a_named_refusal(rig).await;
    })
    .await;
}
