//! Agents that want `authenticate`.

use serde_json::json;
use subagent_tests::real::Outcome;
use subagent_tests::scripted::{FOLDER_VARIABLE, Rig, Script, Step};
use subagent_tests::{binary, subagent};

use crate::scripted::{chunk, reply, stopping};

const NEXT_STEP: &str = r#"authMethod to one of: "saved" (Saved login), "key" (API key)"#;

fn offering() -> Script {
    let methods = json!([
        {"id": "saved", "name": "Saved login"},
        {"id": "tui", "name": "In a terminal", "type": "terminal"},
        {"id": "key", "name": "API key"},
    ]);
    let hello = json!({"protocolVersion": 1, "authMethods": methods});
    Script::new().expect("initialize").step(reply("initialize", hello))
}

fn in_session(script: Script) -> Script {
    script.expect("session/new").step(reply("session/new", json!({"sessionId": "ours"})))
}

fn refusing(script: Script, method: &str) -> Rig {
    let error = json!({"code": -32000, "message": "Authentication required. ".repeat(200)});
    let frame = json!({"jsonrpc": "2.0", "error": error});
    Rig::new(script.expect(method).step(Step::Respond { method: method.into(), frame }))
}

async fn run(rig: &Rig, auth_method: Option<&str>) -> Outcome {
    let env = json!({FOLDER_VARIABLE: rig.file("")});
    let mut row = json!({"kind": "acp", "command": binary("scripted-app-server"), "env": env});
    if let Some(id) = auth_method {
        row["authMethod"] = id.into();
    }
    let home = tempfile::tempdir().unwrap();
    let folder = home.path().join(".config/subagent");
    std::fs::create_dir_all(&folder).unwrap();
    let profile = toml::to_string(&json!({"provider": [row]})).unwrap();
    std::fs::write(folder.join("config.toml"), profile).unwrap();
    let mut command = subagent(home.path());
    let outcome = Outcome::of(command.args(["run", "Go."]).current_dir(rig.workspace())).await;
    rig.assert_no_process();
    outcome
}

#[tokio::test]
async fn the_profile_picks_the_method() {
    let script = offering().expect("authenticate").step(reply("authenticate", json!({})));
    let script = in_session(script).expect("session/prompt").send(chunk(None, "Done."));
    let rig = stopping(script, "end_turn");
    assert_eq!(run(&rig, Some("key")).await.success(), "Done.\n");
    assert_eq!(rig.methods(), ["initialize", "authenticate", "session/new", "session/prompt"]);
    assert_eq!(rig.params("authenticate"), json!({"methodId": "key"}));
}

#[tokio::test]
async fn each_failure_to_authenticate_lists_the_methods_and_names_the_key() {
    for (rig, method, requests) in [
        (refusing(offering(), "session/new"), None, 2),
        (refusing(in_session(offering()), "session/prompt"), None, 3),
        (refusing(offering(), "authenticate"), Some("saved"), 2),
        (refusing(offering(), "authenticate"), Some("misspelt"), 1),
        (refusing(offering(), "authenticate"), Some("tui"), 1),
    ] {
        let stderr = run(&rig, method).await.stderr;
        assert!(stderr.contains("auth-required") && stderr.contains(NEXT_STEP), "{stderr}");
        assert_eq!(rig.methods().len(), requests, "{method:?}");
    }
}

#[tokio::test]
async fn an_agent_without_methods_needs_its_own_login() {
    let hello = reply("initialize", json!({"protocolVersion": 1}));
    let rig = refusing(Script::new().expect("initialize").step(hello), "session/new");
    let stderr = run(&rig, None).await.stderr;
    assert!(stderr.contains("own command: it offers no method"), "{stderr}");
}
