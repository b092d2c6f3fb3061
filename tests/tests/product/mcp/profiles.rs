//! Which tools and providers a profile makes.

use std::fs;

use fixture_responses::Reply;
use serde_json::Value;
use subagent_tests::mcp::Host;
use subagent_tests::real::{Outcome, Rig, until};

use super::{TOOL, prompt};

const TOOLS: &str = "
[[tool]]
provider = 'reader'
toolName = 'read'

[[tool]]
provider = 'writer'
toolName = 'write'
description = '''Two
lines.'''

[[tool]]
provider = 'writer'
toolName = 'off'
disabled = true
";

fn two_providers(rig: &Rig) -> String {
    let row = rig.provider_row();
    format!(
        "{row}providerName = 'reader'\n{row}providerName = 'writer'\npermissionMode = 'approve-for-me'\n"
    )
}

async fn writing_model() -> Rig {
    Rig::respond(|request| match request.tool_outputs().len() {
        0 => Reply::shell_call("touch proof"),
        _ => Reply::answer("Done."),
    })
    .await
}

#[tokio::test]
async fn each_tool_has_its_providers_mode_however_the_file_was_saved() {
    let rig = writing_model().await;
    let clean = two_providers(&rig) + TOOLS;
    let mut listings = Vec::new();
    for profile in [format!("\u{feff}\r\n{}", clean.replace('\n', "\r\n")), clean] {
        let mut host = rig.serve(&profile).await;
        assert_eq!(host.tool_names().await[..3], ["read", "write", "job_output"]);
        listings.push(host.request("tools/list", serde_json::json!({})).await);
        for (tool, writes) in [("read", false), ("write", true)] {
            let reply = host.call(tool, prompt("Go.")).await;
            // The blocked write is told in a block of its own.
            assert!(
                !reply.is_error && reply.texts.len() == if writes { 1 } else { 2 },
                "{reply:?}"
            );
            assert_eq!(fs::remove_file(rig.workspace().join("proof")).is_ok(), writes);
        }
        host.disconnect().await.success();
    }
    assert_eq!(listings[0], listings[1]);
    rig.finish().await;
}

#[tokio::test]
async fn run_picks_a_provider_and_flags_override_it() {
    let rig = writing_model().await;
    rig.save_profile(two_providers(&rig));
    let run =
        async |flags: &[&str]| Outcome::of(rig.subagent().args(["run", "Go."]).args(flags)).await;
    run(&[]).await.assert_exit(2, "reader, writer; set that, or give --provider");
    run(&["--config=missing.toml"]).await.assert_exit(2, "cannot read missing.toml");
    run(&["--provider=writer", "--permission-mode=never"]).await.success();
    assert!(!rig.workspace().join("proof").exists());
    run(&["--provider=writer"]).await.success();
    assert!(rig.workspace().join("proof").exists());
    rig.finish().await;
}

#[tokio::test]
async fn a_server_without_a_tool_says_why_and_does_not_start() {
    let rig = Rig::start([]).await;
    let tool = |rest| format!("[[tool]]\nprovider = 'codex'\n{rest}");
    for (profile, words) in [
        (rig.provider_row() + "permissionMode = 'approve-for-me'", "offers no tool"),
        (two_providers(&rig), "offers no tool"),
        (tool("toolName = 'off'\ndisabled = true"), "offers no tool"),
        (tool("toolName = 'job_list'"), "config.toml:3: there is already a tool"),
        (tool("toolName = 'a b'"), "config.toml:3: the tool name"),
    ] {
        rig.save_profile(profile);
        Outcome::of(rig.subagent().arg("mcp")).await.assert_exit(2, words);
    }
    rig.finish().await;
}

#[tokio::test]
async fn the_workspace_has_no_say_and_an_install_does_not_delay_the_handshake() {
    let rig = Rig::start([]).await;
    for name in ["config.toml", "subagent.toml", ".config/subagent/config.toml"] {
        let path = rig.workspace().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "not a profile").unwrap();
    }
    let (npm, began) = (rig.folder().join("npm"), rig.folder().join("npm.began"));
    let mut script = tokio::process::Command::new("sh");
    // Written by another process, so that no child of this one holds it open when it is run.
    let text = "#!/bin/sh\n: > \"$0.began\"\nexec /bin/sleep 600";
    script.args(["-c", r#"echo "$1" > "$0"; chmod +x "$0""#]).arg(&npm).arg(text);
    assert!(script.status().await.unwrap().success());

    let mut server = rig.subagent();
    server
        .arg("mcp")
        .env("PATH", rig.folder())
        .env("SUBAGENT_CACHE_DIR", rig.folder().join("cache"));
    let mut host = Host::connect(server.env("XDG_CONFIG_HOME", ".config")).await;
    until(|| began.exists()).await;
    assert_eq!(host.tool_names().await[0], TOOL);
    host.disconnect().await.success();
    subagent_tests::processes::wait_for_none_in(&rig.folder()).await;
    rig.finish().await;
}

#[tokio::test]
async fn the_printed_schemas_fit_real_profiles_and_results() {
    let rig = Rig::start([Reply::answer("Done."), Reply::http_error(500, "")]).await;
    let schemas = Outcome::of(rig.subagent().arg("schema")).await.json();
    let fits = |name: &str, value: &Value| jsonschema::is_valid(&schemas[name], value);
    assert!(fits("profile", &toml::from_str(&(two_providers(&rig) + TOOLS)).unwrap()));
    for wrong in ["permissionMode = 'yolo'", "novel = 1", "disposeGraceMs = 0"] {
        assert!(
            !fits("profile", &toml::from_str(&(rig.provider_row() + wrong)).unwrap()),
            "{wrong}"
        );
    }
    for _ in 0..2 {
        assert!(fits("result", &Outcome::of(rig.command().args(["--json", "Go."])).await.json()));
    }
    assert!(!fits("result", &serde_json::json!({"stopReason": "novel", "output": []})));
    let completions = Outcome::of(rig.subagent().args(["completions", "bash"])).await;
    assert!(completions.success().contains("--permission-mode"));
    rig.finish().await;
}
