//! The tools of `subagent mcp`, and their arguments.

use std::fs;

use serde_json::json;
use subagent_tests::mcp::Host;
use subagent_tests::scripted::{FOLDER_VARIABLE, Rig, Script, TASK};
use subagent_tests::{binary, subagent};

use crate::data::{Facts, assert_kept};
use crate::json::{Writer, describe_schema};

/// A server with the default tools, on the scripted app-server.
async fn serve(rig: &Rig) -> Host {
    let codex = toml::Value::from(binary("scripted-app-server").to_str().unwrap());
    let (home, profile) = (rig.file(""), rig.file("profile.toml"));
    fs::write(&profile, format!("[[provider]]\nkind = 'codex'\ncodexPath = {codex}")).unwrap();
    let mut command = subagent(&home);
    command.env(FOLDER_VARIABLE, &home).current_dir(rig.workspace());
    Host::connect(command.args(["mcp", "--config"]).arg(profile)).await
}

#[tokio::test]
async fn every_tool_and_argument_is_still_listed() {
    let rig = Rig::new(Script::new());
    let mut host = serve(&rig).await;
    let listing = host.request("tools/list", json!({})).await;
    host.disconnect().await.success();

    let mut facts = Facts::new();
    for tool in listing["result"]["tools"].as_array().unwrap() {
        let name = tool["name"].as_str().unwrap();
        facts.extend(describe_schema(name, &tool["inputSchema"], Writer::User));
    }
    assert_kept("mcp-tools.txt", &facts);
}

/// The listing alone would let a new argument be required.
#[tokio::test]
async fn the_released_arguments_are_still_enough_for_each_call() {
    let rig = Rig::new(Script::answering("done"));
    let mut host = serve(&rig).await;
    assert_eq!(host.call("subagent_codex", json!({"prompt": TASK})).await.success(), "done");

    let job = json!({"prompt": TASK, "description": "a label", "run_in_background": true});
    let started = host.call("subagent_codex", job).await;
    let id = started.success().split([' ', '.']).find(|word| word.starts_with("job-")).unwrap();
    let waiting = json!({"job_id": id, "wait": true, "timeout_ms": 50_000});
    assert_eq!(host.call("job_output", waiting).await.success(), "done");
    assert!(host.call("job_list", json!({})).await.success().contains("a label"));
    assert!(host.call("job_kill", json!({"job_id": id})).await.success().contains(id));
    host.disconnect().await.success();
    rig.assert_no_process();
}
