//! The tools of `subagent mcp`, and their arguments.

use std::fs;

use serde_json::json;
use subagent_tests::mcp::Host;
use subagent_tests::scripted::{FOLDER_VARIABLE, Rig, Script, TASK};
use subagent_tests::{binary, subagent};

use crate::data::{Facts, assert_kept};
use crate::json::{Writer, describe_schema, describe_value};
use crate::project::{Project, editing, resuming};
use crate::review::reviewing;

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
    let host = serve(&rig).await;
    assert_kept("mcp-tools.txt", &describe_tools(host).await);
}

#[tokio::test]
async fn every_tool_and_argument_of_the_starter_profile_is_still_listed() {
    let project = Project::new();
    fs::remove_file(project.profile()).unwrap();
    let mut server = project.command(&["mcp", "--starter"]);
    // Without a `PATH` there is no npm, so the server cannot begin to install Codex.
    server.env("PATH", project.home()).env("SUBAGENT_CACHE_DIR", project.home());
    assert_kept("mcp-starter.txt", &describe_tools(Host::connect(&mut server).await).await);
}

async fn describe_tools(mut host: Host) -> Facts {
    let listing = host.request("tools/list", json!({})).await;
    host.disconnect().await.success();

    let mut facts = Facts::new();
    for tool in listing["result"]["tools"].as_array().unwrap() {
        let name = tool["name"].as_str().unwrap();
        facts.extend(describe_schema(name, &tool["inputSchema"], Writer::User));
        describe_value(
            &mut facts,
            &format!("{name}: readOnlyHint"),
            &(tool["annotations"]["readOnlyHint"] == true).into(),
        );
    }
    facts
}

#[tokio::test]
async fn a_proposal_a_follow_up_and_a_review_have_their_replies() {
    let project = Project::new();
    let mut facts = Facts::new();
    let no_agent = Script::new;
    let follow_up = json!({"prompt": TASK, "continue_job": "job-1"});
    // Each call has a server of its own, so a job is known only by its record.
    for (name, tool, arguments, script) in [
        ("proposal", "edit", json!({"prompt": TASK}), editing("echo one > file")),
        ("follow-up", "edit", follow_up, resuming("echo two >> file")),
        ("diff", "job_diff", json!({"job_id": "job-2"}), no_agent()),
        ("apply", "job_apply", json!({"job_id": "job-2"}), no_agent()),
        ("output", "job_output", json!({"job_id": "job-2", "offset": 1, "limit": 2}), no_agent()),
        ("review", "review", json!({"focus": "Locking"}), reviewing()),
        ("failure", "ask", json!({"prompt": TASK}), Script::in_turn().fail("usageLimitExceeded")),
        ("unknown job", "job_apply", json!({"job_id": "job-99"}), no_agent()),
    ] {
        let agent = Rig::new(script);
        let mut host = Host::connect(&mut project.command_with(&agent, &["mcp"])).await;
        let reply = host.request("tools/call", json!({"name": tool, "arguments": arguments})).await;
        host.disconnect().await.success();
        let result = &reply["result"];
        facts.insert(format!("{name}: isError = {}", result["isError"] == true));
        if let Some(meta) = result.get("_meta") {
            describe_value(&mut facts, &format!("{name}: _meta"), meta);
        }
        if tool == "job_diff" {
            let patch = result["content"][0]["text"].as_str().unwrap();
            assert!(patch.ends_with("+one\n+two\n"), "{patch}");
        }
    }
    assert_eq!(project.read("file"), "one\ntwo\n");
    assert_kept("mcp-replies.txt", &facts);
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
