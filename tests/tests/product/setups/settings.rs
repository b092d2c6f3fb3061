//! Logins, settings from other versions, instructions and goals.

use std::process::Stdio;

use serde_json::json;

use super::*;

#[tokio::test]
async fn a_passed_key_is_used_and_not_stored_and_a_stored_login_comes_first() {
    let rig = Rig::respond(|_| Reply::answer("Done.")).await;
    let provider = format!(
        "model_provider = 'login'\n[model_providers.login]\nname = 'login'\nbase_url = {:?}\nrequires_openai_auth = true",
        rig.model.base_url()
    );
    let rig = rig.configure(provider);
    rig.save_profile(rig.provider_row());
    let auth = rig.home().join(".codex/auth.json");
    for variable in ["--env=CODEX_API_KEY=dummy-first", "--env=OPENAI_API_KEY=dummy-second"] {
        run(&rig, &[variable, "Go."]).await.success();
        assert!(
            Outcome::of(rig.subagent().args(["doctor", variable]))
                .await
                .success()
                .contains("logged in")
        );
    }
    assert!(!auth.exists());

    let key = Stdio::from(fs::File::open(save(rig.folder().join("key"), "dummy-stored")).unwrap());
    Outcome::of(rig.subagent().args(["login", "--with-api-key"]).stdin(key)).await.success();
    let stored = fs::read(&auth).unwrap();
    run(&rig, &["--env=OPENAI_API_KEY=dummy-second", "Go."]).await.success();
    assert_eq!(fs::read(&auth).unwrap(), stored);
    let requests = rig.finish().await;
    let keys: Vec<_> = requests.iter().filter_map(|request| request.bearer()).collect();
    assert_eq!(keys, ["dummy-first", "dummy-second", "dummy-stored"]);
}

#[tokio::test]
async fn settings_that_this_codex_cannot_load_come_with_our_own_way_round() {
    let version = format!("Codex {} ran", subagent_tests::real::Codex::under_test().await.version);
    for (setting, words) in [
        ("[features.shell_tool]\nexperimental_mode = true", [&*version, "--codex-path"]),
        ("profile = 'fast'", ["config.toml", "--codex-profile"]),
    ] {
        let rig = Rig::start([]).await.configure(setting);
        rig.save_profile(rig.provider_row());
        let (outcome, doctor) =
            (run(&rig, &["Go."]).await, Outcome::of(rig.subagent().arg("doctor")).await);
        for words in words {
            outcome.assert_exit(1, words);
            assert!(
                doctor.stdout.contains(words) && !doctor.stdout.contains("not logged in"),
                "{doctor:?}"
            );
        }
        rig.finish().await;
    }
}

#[tokio::test]
async fn a_persona_adds_to_the_users_and_the_projects_instructions_also_on_resuming() {
    let rig = trusted(Rig::respond(|_| Reply::answer("Done.")).await)
        .configure("developer_instructions = 'THE USERS'");
    let kept = run(&rig, &["--keep", "--persona=FIRST", "Go."]).await.json();
    run(&rig, &["--resume", kept["conversation"].as_str().unwrap(), "--persona=SECOND", "Go."])
        .await
        .success();
    save(rig.workspace().join(".codex/config.toml"), "developer_instructions = 'THE PROJECTS'");
    run(&rig, &["--persona=THIRD", "Go."]).await.success();

    let expected = [["THE USERS", "FIRST"], ["THE USERS", "SECOND"], ["THE PROJECTS", "THIRD"]];
    for (request, words) in rig.finish().await.iter().zip(expected) {
        let mut input = request.body()["input"].as_array().unwrap().clone();
        input.retain(|item| item["role"] == "developer");
        assert!(words.iter().all(|words| json!(input).to_string().contains(words)), "{words:?}");
    }
}

#[tokio::test]
async fn a_conversation_with_a_goal_answers_when_it_is_resumed() {
    let rig = Rig::respond(|_| Reply::answer("Done.")).await;
    let kept = run(&rig, &["--keep", "Go."]).await.json();
    let id = kept["conversation"].as_str().unwrap();

    // Our own threads cannot make a goal, so Codex is given one directly, as its own client would.
    let thread = id.trim_start_matches("codex1-");
    let hello = json!({"clientInfo": {"name": "tests", "version": "0"}});
    let goal = json!({"threadId": thread, "objective": "Never stop."});
    let mut codex = subagent_tests::isolated(rig.codex.native(), rig.home());
    let mut codex = codex.arg("app-server").envs(rig.env()).stdin(Stdio::piped()).spawn().unwrap();
    let mut replies =
        tokio::io::AsyncBufReadExt::lines(tokio::io::BufReader::new(codex.stdout.take().unwrap()));
    for (method, params) in [("initialize", hello), ("thread/goal/set", goal)] {
        let line = format!("{}\n", json!({"id": method, "method": method, "params": params}));
        tokio::io::AsyncWriteExt::write_all(codex.stdin.as_mut().unwrap(), line.as_bytes())
            .await
            .unwrap();
        let reply = loop {
            let frame: Value = replies.next_line().await.unwrap().unwrap().parse().unwrap();
            if frame["id"] == method {
                break frame;
            }
        };
        assert!(reply["error"].is_null(), "{reply}");
    }
    codex.wait().await.unwrap();

    assert_eq!(run(&rig, &["--resume", id, "Again."]).await.json()["output"][0]["text"], "Done.");
    assert_eq!(rig.finish().await.len(), 2);
}

#[tokio::test]
async fn a_response_that_is_cut_at_its_output_limit_is_an_error_of_the_task() {
    let cut =
        Reply::failed("incomplete", "Incomplete response returned, reason: max_output_tokens");
    let rig = Rig::start([cut]).await;
    let result = run(&rig, &["Go."]).await.json();
    assert_eq!(
        (&result["stopReason"], &result["failure"]["class"]),
        (&json!("error"), &json!("task"))
    );
    rig.finish().await;
}
