//! What must hold on each host.

use std::fs;

use serde_json::{Value, json};

use crate::project::{Host, Project, offline};
use crate::session::{Session, TOOLS, assert_has, job_in, prompt};

macro_rules! on_each_host {
    ($($test:ident),*) => {$(
        mod $test {
            use super::*;

            #[tokio::test]
            async fn claude_code() {
                offline(Host::ClaudeCode, super::$test(Host::ClaudeCode)).await;
            }

            #[tokio::test]
            async fn codex() {
                offline(Host::Codex, super::$test(Host::Codex)).await;
            }

            #[tokio::test]
            async fn opencode() {
                offline(Host::Opencode, super::$test(Host::Opencode)).await;
            }
        }
    )*};
}

on_each_host!(names_itself_and_applies_a_proposal, runs_questions_side_by_side);

/// The server's table of foreground limits goes by the name, and heartbeats need the token.
async fn names_itself_and_applies_a_proposal(host: Host) {
    let mut project = Project::new(host).await;
    let (sent, file) = (project.tap_server(), project.rig.workspace().join("note"));
    let mut session = Session::start(&mut project).await;
    let instructions = "These tools hand a self-contained task";
    assert!(session.request().body().to_string().contains(instructions));
    let offered = session.request().tool_names();
    for tool in TOOLS {
        assert!(offered.iter().any(|name| name.ends_with(tool)), "no {tool} in {offered:?}");
    }
    let job = job_in(&session.call("edit", prompt("Run echo new > note")).await);
    assert!(!file.exists());
    assert_has(&session.call("job_apply", json!({"job_id": job})).await, "Applied 1 changed file.");
    assert_eq!(fs::read_to_string(file).unwrap(), "new\n");
    session.finish().await;

    let sent = fs::read_to_string(sent).unwrap();
    let messages = Vec::from_iter(sent.lines().map(|line| line.parse::<Value>().unwrap()));
    let params = |method| &messages.iter().find(|sent| sent["method"] == method).unwrap()["params"];
    let meta = &params("tools/call")["_meta"];
    // MCP 2026-07-28, which Claude Code and later versions of Codex speak, has no `initialize`.
    let info = meta.get("io.modelcontextprotocol/clientInfo");
    let info = info.unwrap_or_else(|| &params("initialize")["clientInfo"]);
    let name = match host {
        Host::ClaudeCode => "claude-code",
        Host::Codex => "codex-mcp-client",
        Host::Opencode => "opencode",
    };
    assert_eq!(info["name"], name);
    assert!(meta["progressToken"].is_number(), "{sent}");
    project.finish().await;
}

/// Calls that ran one after another would hang, as none is answered until all four have arrived.
async fn runs_questions_side_by_side(host: Host) {
    let mut project = Project::with_meeting(host, 4).await;
    let mut session = Session::start(&mut project).await;
    let names = ["Ada", "Bo", "Cy", "Di"];
    let answers = session.call_all("ask", names.map(|name| prompt(format!("Meet {name}")))).await;
    for (answer, name) in answers.iter().zip(names) {
        assert_has(answer, &format!("Met {name}."));
    }
    session.finish().await;
    project.finish().await;
}

/// Codex passes only the variables that its set-up lists.
#[tokio::test]
async fn a_certificate_file_reaches_the_child_through_codex() {
    offline(Host::Codex, async {
        let mut project = Project::new(Host::Codex).await;
        let certificate = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/hosts/authority.pem");
        let mut codex = project.host_command();
        codex.env("SSL_CERT_FILE", certificate);
        let mut session = Session::start_with(&mut project, codex).await;
        assert_has(&session.call("ask", prompt("Run printenv SSL_CERT_FILE")).await, certificate);
        session.finish().await;
        project.finish().await;
    })
    .await;
}
