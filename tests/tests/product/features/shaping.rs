//! Structured output, the persona, the model and the tools.

use std::fs;

use fixture_responses::Reply;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use subagent_core::run_typed;
use subagent_tests::promptly;
use subagent_tests::real::{Outcome, Rig};

#[tokio::test]
async fn a_typed_call_sends_a_strict_schema_and_gives_the_value() {
    #[derive(Debug, PartialEq, Deserialize, JsonSchema)]
    struct Finding {
        line: Option<u32>,
    }
    let rig = Rig::start([Reply::answer(r#"{"answer":[{"line":7},{"line":null}]}"#)]).await;
    let codex = rig.provider().build().unwrap();
    let typed = promptly(run_typed::<Vec<Finding>>(&codex, rig.request("Go."))).await;
    assert_eq!(typed.unwrap().0, [Finding { line: Some(7) }, Finding { line: None }]);

    let requests = rig.finish().await;
    let format = &requests[0].body()["text"]["format"];
    assert_eq!(format["strict"], true);
    assert_eq!(format["schema"]["$defs"]["Finding"]["required"], json!(["line"]));
}

#[tokio::test]
async fn a_schema_file_decides_the_result_however_it_was_saved() {
    let clean = "{\n\"type\": \"object\",\n\"required\": [\"ok\"]\n}\n";
    let rig = Rig::start([Reply::answer(r#"{"ok":1}"#), Reply::answer("{}")]).await;
    let run = async |schema: &str| {
        fs::write(rig.workspace().join("schema.json"), schema).unwrap();
        Outcome::of(rig.command().args(["--json", "--output-schema=schema.json", "Go."])).await
    };
    run(clean).await.success();
    let mismatch = run(&format!("\u{feff}{}", clean.replace('\n', "\r\n"))).await;
    assert_eq!(mismatch.json()["failure"]["category"], "invalid-output");
    run("{").await.assert_exit(2, "schema.json is not JSON");
    run(&json!({"$ref": rig.model.base_url()}).to_string()).await.assert_exit(2, "never fetched");

    let requests = rig.finish().await;
    assert_eq!(requests[0].body()["text"], requests[1].body()["text"]);
}

#[tokio::test]
async fn persona_model_and_effort_reach_the_model() {
    let rig = Rig::start([Reply::answer("Done.")]).await;
    let rig = rig.configure("model_supports_reasoning_summaries = true");
    let flags = ["--persona=Speak as a pirate.", "--model=other-model", "--effort=high", "Go."];
    Outcome::of(rig.command().args(flags)).await.success();

    let request = &rig.finish().await[0];
    assert_eq!(request.model(), "other-model");
    assert_eq!(request.body()["reasoning"]["effort"], "high");
    let mut input = request.body()["input"].as_array().unwrap().iter();
    let persona = input.find(|item| item.to_string().contains("Speak as a pirate.")).unwrap();
    assert_eq!(persona["role"], "developer");
}

#[tokio::test]
async fn each_switch_takes_away_its_own_tool_only() {
    let switches = [
        ("--no-shell", "exec_command"),
        ("--no-web-search", "web_search"),
        ("--no-subagents", "spawn_agent"),
    ];
    let rig = Rig::respond(|_| Reply::answer("Done.")).await.with_direct_calls();
    for (flag, _) in switches {
        Outcome::of(rig.command().args([flag, "Go."])).await.success();
    }
    for (request, (flag, _)) in rig.finish().await.iter().zip(switches) {
        for (its_flag, tool) in switches {
            let offered = request.tool_names().contains(&tool.to_owned());
            assert_eq!(offered, its_flag != flag, "{tool} with {flag}");
        }
    }
}

#[tokio::test]
async fn subagents_go_also_where_the_model_or_the_user_asks_for_them() {
    for setting in ["model = 'gpt-5.6-sol'", "features.multi_agent_v2 = true"] {
        let rig = Rig::respond(|_| Reply::answer("Done.")).await.configure(setting);
        for flags in [&["Go."][..], &["--no-subagents", "Go."]] {
            Outcome::of(rig.command().args(flags)).await.success();
        }
        let requests = rig.finish().await;
        let offered = requests.iter().map(|sent| sent.body().to_string().contains("spawn_agent"));
        assert_eq!(offered.collect::<Vec<_>>(), [true, false], "{setting}");
    }
}

#[tokio::test]
async fn a_script_cannot_reach_a_shell_that_is_switched_off() {
    let rig = Rig::start([Reply::shell_call("echo $((6 * 7))"), Reply::answer("Done.")]).await;
    Outcome::of(rig.command().args(["--no-shell", "Go."])).await.success();
    let request = rig.finish().await.remove(1);
    assert!(request.is_in_code_mode() && request.tool_outputs()[0].starts_with("Script failed"));
}

#[tokio::test]
async fn a_tool_of_the_hosts_is_called_unless_the_mode_is_read_only() {
    use subagent_codex::PermissionMode::{Ask, Never, ReadOnly, WorkspaceWrite};
    use subagent_tests::lent;

    let rig = Rig::respond(lent::model).await;
    let provider = |mode| rig.provider().permission_mode(mode).build().unwrap();
    for mode in [Never, WorkspaceWrite, Ask] {
        lent::is_called_and_ends_with_the_run(&provider(mode), &rig).await;
    }
    let request = rig.request("Go.").with_mcp_server(lent::server());
    assert!(subagent_core::Provider::check(&provider(ReadOnly), &request).is_err());
    rig.finish().await;
}
