//! Every way in which a start or a turn ends, and what is left afterwards.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use fixture_responses::{ClaudeHome, Reply};
use rustix::process::Signal;
use serde_json::{Value, json};
use subagent_claude::PermissionMode::{ReadOnly, WorkspaceWrite};
use subagent_core::FailureClass::{Auth, Config, Limit, Task, Transient};
use subagent_core::{CancellationToken, ConversationId, Event, Provider, Remedy, StopReason};
use subagent_tests::real::{Rig, answer, conclude, until};
use subagent_tests::repo::visible_files;
use subagent_tests::{processes, promptly};

use crate::rig::{
    bare_provider, delegate, offline, provider, provider_row, respond, start, variables,
};

const LINGER: &str = "sleep 600 & touch started; sleep 600";

fn http_error(status: u16, kind: &str, message: &str) -> Reply {
    let message = format!("{message} UPSTREAM {}", ClaudeHome::KEY);
    Reply::http_error(
        status,
        json!({"type": "error", "error": {"type": kind, "message": message}}).to_string(),
    )
}

/// A program that gives `reply` to every control request, and keeps what it is sent.
fn stand_in(rig: &Rig, name: &str, reply: Value) -> PathBuf {
    let script = r#"#!/bin/sh
        while read -r line; do
            echo "$line" >> ~/sent; id=${line#*request_id\":\"}
            echo '{"type":"control_response","response":{"request_id":"'${id%%\"*}'","response":REPLY}}'
        done"#;
    let path = rig.home().join(name);
    fs::write(&path, script.replace("REPLY", &reply.to_string())).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    path
}

#[tokio::test]
async fn a_failure_is_classified_by_its_facts_and_another_turn_can_follow() {
    offline(async {
        let rig = respond(|request| {
            let texts = request.user_texts();
            match *texts
                .iter()
                .rev()
                .find_map(|text| text.trim().strip_prefix("case "))
                .get_or_insert("")
            {
                "401" => http_error(401, "authentication_error", ""),
                "429" => http_error(429, "rate_limit_error", ""),
                "500" => http_error(500, "api_error", ""),
                "529" => http_error(529, "overloaded_error", ""),
                "long" => http_error(
                    400,
                    "invalid_request_error",
                    "prompt is too long: 9 tokens > 8 maximum",
                ),
                "cut" => Reply::answer("Piece.").then_max_tokens(),
                "refusal" => Reply::answer("No.").then_refusal(),
                "blank" => Reply::answer(" "),
                _ => Reply::answer("Done."),
            }
        })
        .await;
        let claude = provider(&rig, ReadOnly).build().unwrap();
        for (case, stop_reason, category, class) in [
            ("401", StopReason::Error, "authentication_failed", Auth),
            ("429", StopReason::Error, "rate_limit", Limit),
            ("500", StopReason::Error, "server_error", Transient),
            ("529", StopReason::Error, "server_error", Transient),
            ("long", StopReason::MaxTokens, "prompt_too_long", Task),
            ("cut", StopReason::MaxTokens, "max_output_tokens", Task),
            ("refusal", StopReason::Refusal, "refusal", Task),
            ("blank", StopReason::Error, "unknown", subagent_core::FailureClass::Unknown),
        ] {
            let request = rig.request(format!("case {case}")).with_follow_ups();
            let run = promptly(claude.start(request)).await.unwrap();
            let result = promptly(run.result()).await;
            let failure = result.diagnostic().unwrap_or_else(|| panic!("{case}: {result}"));
            let facts = (result.stop_reason(), failure.category(), failure.class());
            assert_eq!(facts, (stop_reason, category, class), "{case}");
            if let Ok(status) = case.parse() {
                assert_eq!((failure.http_status(), &*result.text()), (Some(status), ""));
            }
            assert!(!format!("{result} {result:?}").contains("UPSTREAM"), "{result}");
            assert!(!failure.operator_cause().unwrap().contains(ClaudeHome::KEY));
            run.follow_up("case well").await.unwrap();
            assert_eq!(answer(&conclude(run).await), "Done.", "{case}");
        }
        rig.finish().await;
    })
    .await;
}

#[tokio::test]
async fn an_answer_is_whole_after_the_output_limit_and_after_a_broken_stream() {
    offline(async {
        let rig = start([
            Reply::answer("Half, ").then_max_tokens(),
            Reply::answer("and ").then_context_full(),
            Reply::answer("the ").then_cut(),
            Reply::answer("rest."),
            Reply::failed("api_error", "Broken"),
            Reply::answer("Whole.").usage(9, 0, 2, 0),
        ])
        .await;
        let run = async || delegate(provider(&rig, ReadOnly), rig.request("Go.")).await;
        assert_eq!(answer(&run().await), "Half, and the rest.");
        let result = run().await;
        assert_eq!((&*answer(&result), result.usage().unwrap().total()), ("Whole.", 11));
        rig.finish().await;
    })
    .await;
}

#[tokio::test]
async fn retries_are_few_and_are_reported() {
    offline(async {
        let rig = respond(|_| http_error(429, "rate_limit_error", "")).await;
        let env = variables(&rig).into_iter().filter(|(name, _)| !name.ends_with("RETRIES"));
        let mut request = rig.request("Go.");
        let (mut events, mut retries) = (request.subscribe(), 0);
        let result = delegate(bare_provider().envs(env), request).await;
        while let Some(event) = events.next().await {
            retries += usize::from(matches!(event, Event::Retry { .. }));
        }
        assert_eq!((result.diagnostic().unwrap().class(), retries), (Limit, 4));
        rig.finish().await;
    })
    .await;
}

#[tokio::test]
async fn no_login_and_each_refused_start_say_so() {
    offline(async {
        let rig = start([]).await;
        let keyless = provider(&rig, ReadOnly).env(ClaudeHome::KEY_NAME, "");
        let result = delegate(keyless, rig.request("Go.")).await;
        let failure = result.diagnostic().unwrap();
        assert_eq!((failure.class(), failure.remedy()), (Auth, Some(&Remedy::LogIn)));

        let old = stand_in(&rig, "old", json!({"claude_code_version": "2.1.99"}));
        let hello = json!({
            "claude_code_version": "3.0.0",
            "current_permission_mode": "default",
            "state": {"rules": [], "managedOnly": true},
        });
        let managed = stand_in(&rig, "managed", hello);
        let unknown = ConversationId::new("claude1-00000000-0000-4000-8000-000000000000");
        for (claude, request, words) in [
            (provider(&rig, ReadOnly), rig.request("Go.").resume(unknown), "No conversation found"),
            (provider(&rig, ReadOnly).claude_path(old), rig.request("Go."), "2.1.99 is too old"),
            (
                provider(&rig, WorkspaceWrite).claude_path(managed),
                rig.request("Go."),
                "ignores the rules",
            ),
        ] {
            let result = delegate(claude, request).await;
            let failure = result.diagnostic().unwrap();
            assert_eq!((failure.stage(), failure.class()), ("initialize", Config));
            assert!(
                failure.operator_cause().unwrap().contains(words),
                "{:?}",
                failure.operator_cause()
            );
        }
        assert!(!fs::read_to_string(rig.home().join("sent")).unwrap().contains("Go."));
        rig.finish().await;
    })
    .await;
}

#[tokio::test]
async fn a_cancel_an_interrupt_and_a_crash_leave_no_process() {
    offline(async {
        let rig = respond(|_| Reply::commentary("Starting.").and(Reply::shell_call(LINGER))).await;
        let claude = provider(&rig, WorkspaceWrite).build().unwrap();
        let started = rig.workspace().join("started");
        for ending in ["cancel", "interrupt", "crash"] {
            let token = CancellationToken::new();
            let run = promptly(claude.start(rig.request("Go.").with_cancel(token.clone())))
                .await
                .unwrap();
            until(|| started.exists()).await;
            match ending {
                "cancel" => token.cancel(),
                "interrupt" => run.interrupt().await.unwrap(),
                _ => processes::signal(run.ready().process_id.unwrap(), Signal::KILL),
            }
            let result = conclude(run).await;
            processes::assert_none_in(&rig.folder());
            fs::remove_file(&started).unwrap();
            if ending == "crash" {
                let failure = result.diagnostic().unwrap();
                assert_eq!((failure.category(), failure.signal()), ("process-exit", Some(9)));
            } else {
                assert_eq!((result.stop_reason(), &*result.text()), (StopReason::Aborted, ""));
                assert!(visible_files(&rig.workspace()).is_empty(), "the sandbox left files");
            }
        }
        rig.finish().await;
    })
    .await;
}

#[tokio::test]
async fn killing_the_host_leaves_no_process() {
    offline(async {
        let rig = start([Reply::shell_call(LINGER)]).await;
        rig.save_profile(provider_row(&rig));
        let mut host = rig
            .subagent()
            .args(["run", "--permission-mode=workspace-write", "Go."])
            .spawn()
            .unwrap();
        until(|| rig.workspace().join("started").exists()).await;
        host.kill().await.unwrap();
        processes::wait_for_none_in(&rig.folder()).await;
        rig.finish().await;
    })
    .await;
}
