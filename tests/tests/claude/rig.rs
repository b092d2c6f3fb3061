//! Claude Code in the throwaway home of a [`Rig`], whose model serves Codex too.

use std::collections::{BTreeMap, VecDeque};
use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use fixture_responses::{ClaudeHome, Fixture, Reply};
use serde_json::{Value, json};
use subagent_claude::{Builder, ClaudeProvider, PermissionMode, StderrSink};
use subagent_core::{Provider, Request, RunResult};
use subagent_tests::agents::{self, Program};
use subagent_tests::promptly;
use subagent_tests::real::Rig;

pub async fn offline(test: impl Future<Output = ()>) {
    agents::offline(&[Program::ClaudeCode], test).await;
}

/// A rig whose model gives `replies` in order. The audit of frames knows only Codex's.
pub async fn start(replies: impl IntoIterator<Item = Reply>) -> Rig {
    Rig::unaudited(Fixture::start(replies).await.unwrap()).await
}

/// A rig whose model answers any number of requests.
pub async fn respond(
    reply: impl Fn(&fixture_responses::Request) -> Reply + Send + Sync + 'static,
) -> Rig {
    Rig::unaudited(Fixture::respond(reply).await.unwrap()).await
}

pub fn config_dir(rig: &Rig) -> PathBuf {
    rig.home().join(".claude")
}

pub fn variables(rig: &Rig) -> Vec<(&'static str, String)> {
    let text = |path: PathBuf| path.into_os_string().into_string().unwrap();
    vec![
        ("HOME", text(rig.home().to_owned())),
        ("CLAUDE_CONFIG_DIR", text(config_dir(rig))),
        ("CLAUDE_CODE_TMPDIR", text(rig.home().to_owned())),
        ("ANTHROPIC_BASE_URL", rig.model.origin().to_owned()),
        (ClaudeHome::KEY_NAME, ClaudeHome::KEY.to_owned()),
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1".to_owned()),
        ("CLAUDE_CODE_MAX_RETRIES", "0".to_owned()),
    ]
}

/// A provider that is given none of [`variables`].
pub fn bare_provider() -> Builder {
    ClaudeProvider::builder().runtime(agents::claude_runtime()).stderr(StderrSink::discard())
}

pub fn provider(rig: &Rig, mode: PermissionMode) -> Builder {
    bare_provider().envs(variables(rig)).permission_mode(mode)
}

/// A profile's `[[provider]]`. More keys can follow it.
pub fn provider_row(rig: &Rig) -> String {
    let env = toml::Value::from(variables(rig).into_iter().collect::<BTreeMap<_, _>>());
    format!("[[provider]]\nkind = 'claude'\nenv = {env}\n")
}

/// Writes the user's `settings.json`.
pub fn configure(rig: &Rig, settings: &Value) {
    fs::create_dir_all(config_dir(rig)).unwrap();
    fs::write(config_dir(rig).join("settings.json"), settings.to_string()).unwrap();
}

pub async fn delegate(provider: Builder, request: Request) -> RunResult {
    promptly(provider.build().unwrap().run(request)).await.unwrap()
}

/// The tools that the model was offered, without Claude Code's stand-in for those it loads later.
pub fn tools(request: &fixture_responses::Request) -> Vec<String> {
    request.tool_names().into_iter().filter(|name| name != "DeferredToolPlaceholder").collect()
}

/// A call of the tool `Write`.
pub fn write(path: PathBuf) -> Reply {
    Reply::tool_call("Write", json!({"file_path": path, "content": "new\n"}))
}

/// A script that is filled in once the rig, and so its paths, exist.
pub async fn scripted(script: impl FnOnce(&Rig) -> Vec<Reply>) -> Rig {
    let queue = Arc::new(Mutex::new(VecDeque::new()));
    let replies = Arc::clone(&queue);
    let rig =
        respond(move |_| replies.lock().unwrap().pop_front().expect("no reply is left")).await;
    queue.lock().unwrap().extend(script(&rig));
    rig
}
