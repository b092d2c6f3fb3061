//! Codex and Claude Code in one profile, on one model, in a checkout.

use fixture_responses::{ClaudeHome, Fixture, Reply, Request};
use serde_json::json;
use subagent_tests::real::Rig;
use subagent_tests::repo::{DIRTY, sh};

/// Answers by the task's words. It repeats any other, after the count of the tasks before it.
fn model(request: &Request) -> Reply {
    let texts = request.user_texts();
    let task = texts.iter().rev().find(|text| !text.starts_with('<')).unwrap().trim();
    let has_run = request.follows_a_tool_call();
    match task.split_once("Run: ") {
        _ if request.body().to_string().contains("The word is plum.") => Reply::answer("plum"),
        Some(_) if has_run => Reply::deltas(["It ", "ran."]),
        Some((_, command)) if command.starts_with("touch") => Reply::escalated_shell_call(command),
        Some((_, command)) => Reply::shell_call(command),
        None if task.starts_with("Wait for a word") => Reply::shell_call("sleep 0.2"),
        None if task.starts_with("Think for ever") => Reply::hold(),
        None if task.starts_with("Fail") => Reply::http_error(401, "upstream wording"),
        None if task.starts_with("Count the files") => typed(request, json!({"files": 3})),
        None if task.starts_with("Say hello") => Reply::answer("Hello."),
        None => {
            let turns = texts.iter().filter(|text| text.starts_with("Turn")).count();
            Reply::answer(format!("{turns}: {task}"))
        }
    }
}

/// Claude Code takes a typed answer by a tool.
fn typed(request: &Request, value: serde_json::Value) -> Reply {
    let tool = "StructuredOutput".to_owned();
    if request.tool_names().contains(&tool) && !request.follows_a_tool_call() {
        return Reply::tool_call(tool, value);
    }
    Reply::answer(value.to_string())
}

/// `more` follows the profile's two providers.
pub async fn start(more: &str) -> Rig {
    let rig = Rig::unaudited(Fixture::respond(model).await.unwrap()).await;
    let home = rig.home().to_str().unwrap();
    let variables = json!({
        "CLAUDE_CODE_TMPDIR": home,
        "ANTHROPIC_BASE_URL": rig.model.origin(),
        ClaudeHome::KEY_NAME: ClaudeHome::KEY,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_MAX_RETRIES": "0",
    });
    let claude = json!({"provider": [{"kind": "claude", "env": variables}]});
    rig.save_profile([&rig.provider_row(), &toml::to_string(&claude).unwrap(), more].join("\n"));
    sh(&rig.workspace(), DIRTY);
    rig
}
