//! Real Codex as the MCP host, delegating to a second real Codex with the same settings.

use std::path::PathBuf;

use fixture_responses::{CodexHome, Reply, Request};
use serde_json::Value;
use subagent_tests::processes::{wait_for_none_in, working_in};
use subagent_tests::real::{Rig, until};
use subagent_tests::{binary, cache_dir, promptly};
use tokio::process::Command;

use super::{TOOL, in_background, prompt, waiting_for};

fn call(tool: &str, arguments: Value) -> Reply {
    Reply::namespaced_tool_call("mcp__subagent", tool, arguments)
}

fn relay(request: &Request) -> Reply {
    Reply::answer(format!("[{}]", request.tool_outputs().last().unwrap()))
}

/// A model that is both parent and child, and tells them apart by their task.
async fn family(profile: &str, model: fn(&str, usize) -> Option<Reply>) -> Rig {
    let rig = Rig::respond(move |request| {
        let task = *request.user_texts().last().unwrap();
        model(task, request.tool_outputs().len()).unwrap_or_else(|| relay(request))
    })
    .await;
    rig.save_profile(format!("{profile}\n{}", rig.provider_row()));
    let text = |path: PathBuf| path.to_str().unwrap().to_owned();
    let (command, cache) = (text(binary("subagent-under-test")), text(cache_dir()));
    let key = CodexHome::KEY_NAME;
    // SUBAGENT_DEPTH is left out of `env_vars` on purpose.
    rig.configure(toml::toml! {
        [mcp_servers.subagent]
        command = command
        args = ["mcp"]
        env = { SUBAGENT_CACHE_DIR = cache }
        env_vars = [key]
        default_tools_approval_mode = "approve"
        required = true
    })
}

/// `codex exec`, which nothing of ours contains.
fn host(rig: &Rig) -> Command {
    let mut host = subagent_tests::isolated(rig.codex.native(), rig.home());
    host.args(["exec", "--skip-git-repo-check", "Parent."]);
    host.envs(rig.env()).current_dir(rig.workspace());
    host
}

async fn answer_of_host(rig: Rig) -> String {
    let output = promptly(host(&rig).output()).await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    wait_for_none_in(&rig.folder()).await;
    rig.finish().await;
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
async fn codex_delegates_in_the_foreground_and_as_a_job() {
    let foreground = family("", |task, calls| match (task, calls) {
        ("Parent.", 0) => Some(call(TOOL, prompt("Child."))),
        ("Child.", _) => Some(Reply::answer("From the child.")),
        _ => None,
    });
    let background = family("", |task, calls| match (task, calls) {
        ("Parent.", 0) => Some(call(TOOL, in_background("Child."))),
        ("Parent.", 1) => Some(call("job_output", waiting_for("job-1"))),
        ("Child.", _) => Some(Reply::answer("From the child.")),
        _ => None,
    });
    for rig in [foreground.await, background.await] {
        let answer = answer_of_host(rig).await;
        assert!(answer.contains("From the child."), "{answer}");
    }
}

#[tokio::test]
async fn the_child_cannot_delegate_again_unless_the_profile_lets_it() {
    for (profile, expected) in [("", "depth limit"), ("maxDepth = 2", "From the grandchild.")] {
        let rig = family(profile, |task, calls| match (task, calls) {
            ("Parent.", 0) => Some(call(TOOL, prompt("Child."))),
            ("Child.", 0) => Some(call(TOOL, prompt("Grandchild."))),
            ("Grandchild.", _) => Some(Reply::answer("From the grandchild.")),
            _ => None,
        });
        let answer = answer_of_host(rig.await).await;
        assert!(answer.contains(expected), "{answer}");
    }
}

#[tokio::test]
async fn killing_the_host_leaves_no_process() {
    let rig = family("", |task, _| match task {
        "Parent." => Some(call(TOOL, prompt("Child."))),
        _ => Some(Reply::hold()),
    });
    let rig = rig.await;
    let mut host = host(&rig).spawn().unwrap();
    rig.model.wait_for_requests(2).await.unwrap();
    // Two Codexes, and the server of each.
    until(|| working_in(&rig.workspace()).len() >= 4).await;
    host.kill().await.unwrap();
    wait_for_none_in(&rig.folder()).await;
    rig.finish().await;
}
