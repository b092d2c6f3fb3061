//! The variables and rules that plain Claude Code would obey, and what a run adds to its sandbox.

use std::fs;

use fixture_responses::Reply;
use serde_json::json;
use subagent_claude::PermissionMode::{ReadOnly, WorkspaceWrite};
use subagent_core::{FailureClass, OutputSchema};
use subagent_tests::real::{Outcome, answer};
use subagent_tests::repo::{DIRTY, sh};

use crate::rig::{
    config_dir, configure, delegate, offline, provider, provider_row, respond, scripted, start,
    variables, write,
};

#[tokio::test]
async fn a_gateway_never_gets_the_stored_login_in_place_of_its_token() {
    offline(async {
        let rig = start([Reply::answer("Done.")]).await;
        let login = json!({"accessToken": "stored-dummy", "refreshToken": "dummy", "expiresAt": 9e12, "scopes": ["user:inference"], "subscriptionType": "max"});
        configure(&rig, &json!({}));
        fs::write(config_dir(&rig).join(".credentials.json"), json!({"claudeAiOauth": login}).to_string()).unwrap();
        let run = async |args: &[&str]| {
            let mut command = rig.subagent();
            command.envs(variables(&rig)).env_remove("ANTHROPIC_API_KEY");
            command.envs([("ANTHROPIC_AUTH_TOKEN", "gateway-dummy"), ("CLAUDE_CODE_MAX_OUTPUT_TOKENS", "999")]);
            Outcome::of(command.args(["run", "--provider=claude", "Go."]).args(args)).await
        };
        run(&[]).await.assert_exit(1, "--env ANTHROPIC_AUTH_TOKEN");
        run(&["--env=ANTHROPIC_AUTH_TOKEN"]).await.assert_exit(0, "--env CLAUDE_CODE_MAX_OUTPUT_TOKENS");
        assert_eq!(rig.finish().await[0].bearer(), Some("gateway-dummy"));
    })
    .await;
}

#[tokio::test]
async fn no_command_reads_a_credential_of_its_own() {
    offline(async {
        let rig = start([Reply::shell_call("env"), Reply::answer("Done.")]).await;
        let passed = [("ANTHROPIC_FOUNDRY_API_KEY", "its-own"), ("NOTES_TOKEN", "for-the-task")];
        answer(&delegate(provider(&rig, WorkspaceWrite).envs(passed), rig.request("Go.")).await);
        let seen = rig.finish().await[1].tool_outputs().concat();
        assert!(seen.contains("for-the-task") && !seen.contains("its-own"), "{seen}");
    })
    .await;
}

#[tokio::test]
async fn the_deny_rules_of_the_project_and_the_user_hold_also_in_a_copy() {
    offline(async {
        const DENIED: [&str; 4] = [".env", "keys/a", "local", "users"];
        let rig = respond(|request| {
            let read = |name: &str| Reply::tool_call("Read", json!({"file_path": name}));
            if request.tool_outputs().is_empty() {
                let first = Reply::shell_call("python3 -c \"import glob; print([open(f).read() for f in glob.glob('us*')])\"");
                return DENIED.into_iter().chain(["open"]).map(read).fold(first, Reply::and);
            }
            Reply::answer("Done.")
        });
        let rig = rig.await;
        rig.save_profile(provider_row(&rig));
        let project = json!({"permissions": {"deny": ["Read(./.env)", "Read(/keys/**)"], "allow": ["Edit(//**)"]}});
        let local = json!({"permissions": {"deny": ["Read(local)"]}});
        sh(&rig.workspace(), "git init -q; mkdir -p keys .claude/rules; echo '*.local.json' > .gitignore
            echo HIDDEN | tee .env keys/a local > users; echo SHOWN > open
            echo 'A RULE, and @../../more.md' > .claude/rules/style.md; echo IMPORTED > more.md");
        fs::write(rig.workspace().join(".claude/settings.json"), format!("\u{feff}{project}\r\n")).unwrap();
        fs::write(rig.workspace().join(".claude/settings.local.json"), local.to_string()).unwrap();
        configure(&rig, &json!({"permissions": {"deny": [format!("Read(/{}/users)", rig.workspace().display())]}}));

        for args in [&[][..], &["--worktree", "--permission-mode=workspace-write"]] {
            let outcome = Outcome::of(rig.subagent().args(["run", "--json", "Go."]).args(args)).await;
            assert_eq!(outcome.json()["notices"], json!(["agent-refused"]), "{outcome:?}");
            let sent = rig.model.requests().pop().unwrap();
            let body = sent.body().to_string();
            assert!(["SHOWN", "A RULE", "IMPORTED"].iter().all(|text| body.contains(text)), "{args:?}");
            assert!(!body.contains("HIDDEN"), "{args:?}: {:?}", sent.tool_outputs());
        }
        rig.finish().await;
    })
    .await;
}

#[tokio::test]
async fn a_folder_and_the_network_are_added_only_where_a_sandbox_holds_them() {
    offline(async {
        let added = tempfile::tempdir_in("/var/tmp").unwrap();
        let rig = scripted(|rig| {
            let folder = added.path().display();
            // An empty JSON object reaches the script as a request of its own.
            let fetch =
                format!("curl -s --noproxy '' -d '{{}}' {}/v1/messages", rig.model.origin());
            let command = Reply::shell_call(format!("touch {folder}/ran; {fetch}"));
            vec![
                write(added.path().join("written")),
                command,
                Reply::answer("REACHED"),
                Reply::answer("Done."),
            ]
        });
        let rig = rig.await;
        rig.save_profile(provider_row(&rig));
        let run = async |mode| {
            let mut command = rig.subagent();
            command.args(["run", "--network", "--permission-mode", mode, "Go.", "--add-dir"]);
            Outcome::of(command.arg(added.path())).await
        };
        run("ask").await.assert_exit(2, "use workspace-write");
        assert_eq!(run("workspace-write").await.success(), "Done.\n");
        assert_eq!(sh(added.path(), "ls"), "ran\nwritten\n");
        assert!(rig.finish().await.last().unwrap().tool_outputs()[1].contains("REACHED"));
    })
    .await;
}

#[tokio::test]
async fn in_a_copy_an_added_folder_of_the_checkout_is_the_copys() {
    offline(async {
        let project = tempfile::tempdir_in("/var/tmp").unwrap();
        sh(project.path(), &format!("{DIRTY} mkdir app; touch app/main"));
        let sub = project.path().join("sub");
        let touch = format!("touch ../sub/in-copy {}/in-checkout", sub.display());
        let rig = start([Reply::shell_call(touch), Reply::answer("Done.")]).await;
        rig.save_profile(provider_row(&rig));
        let mut command = rig.subagent();
        command.args(["run", "--worktree", "--permission-mode=workspace-write", "Go."]);
        command.arg("-C").arg(project.path().join("app")).arg("--add-dir").arg(&sub);
        Outcome::of(&mut command).await.assert_exit(0, "sub/in-copy");
        assert_eq!(sh(&sub, "ls"), "file\n");
        rig.finish().await;
    })
    .await;
}

#[tokio::test]
async fn a_structured_answer_has_every_digit_of_its_integers() {
    offline(async {
        let value = json!({"ids": [1_234_567_890_123_456_789_u64, -9_007_199_254_740_993_i64]});
        let rig = start([Reply::tool_call("StructuredOutput", value.clone())]).await;
        let schema = OutputSchema::new(json!({"type": "object"})).unwrap();
        let request = rig.request("Go.").with_output_schema(schema);
        assert_eq!(answer(&delegate(provider(&rig, ReadOnly), request).await), value.to_string());
        rig.finish().await;
    })
    .await;
}

#[tokio::test]
async fn a_long_schema_works_and_a_spent_allowance_is_a_limit() {
    offline(async {
        let spent = json!({"type": "error", "error": {"type": "invalid_request_error", "message": "You have reached your specified API usage limits."}});
        let rig = respond(move |request| match request.user_texts().contains(&"Spend.") {
            true => Reply::http_error(400, spent.to_string()),
            false => Reply::tool_call("StructuredOutput", json!({"name": "Ann"})),
        });
        let rig = rig.await;
        let name = json!({"type": "string", "description": "x".repeat(160_000)});
        let schema = OutputSchema::new(json!({"type": "object", "properties": {"name": name}})).unwrap();
        let result = delegate(provider(&rig, ReadOnly), rig.request("Go.").with_output_schema(schema)).await;
        assert_eq!(answer(&result), r#"{"name":"Ann"}"#);

        let result = delegate(provider(&rig, ReadOnly), rig.request("Spend.")).await;
        assert_eq!(result.diagnostic().unwrap().class(), FailureClass::Limit);
        rig.finish().await;
    })
    .await;
}
