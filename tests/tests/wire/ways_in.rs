//! A delegation means the same through flags, through MCP and through a detached owner.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use subagent_tests::mcp::Host;
use subagent_tests::real::{Outcome, until};
use subagent_tests::repo::{files, sh};
use subagent_tests::scripted::{FOLDER_VARIABLE, Rig, Script, Step, frames};
use subagent_tests::{binary, isolated, subagent};

use crate::support::assert_holds;

/// A `[[provider]]` of the kind `codex` that plays the script of `rig`.
fn scripted_row(rig: &Rig) -> String {
    let (server, folder) = (binary("scripted-app-server"), rig.file(""));
    format!(
        "[[provider]]\nkind = 'codex'\ncodexPath = {server:?}\nenv.{FOLDER_VARIABLE} = {folder:?}\n"
    )
}

fn save_profile(rig: &Rig, text: &str) {
    fs::create_dir_all(rig.file(".config/subagent")).unwrap();
    fs::write(rig.file(".config/subagent/config.toml"), text).unwrap();
}

fn command(rig: &Rig) -> tokio::process::Command {
    let mut command = subagent(&rig.file(""));
    command.current_dir(rig.workspace());
    command
}

async fn run(rig: &Rig, args: &[&str]) -> Outcome {
    Outcome::of(command(rig).args(args)).await
}

fn in_background() -> Value {
    json!({"prompt": "Go.", "run_in_background": true})
}

/// The plan that the record of `run` holds, without the mark of a parent's call.
fn recorded_plan(rig: &Rig, run: u64) -> Value {
    let path = rig.file(&format!(".local/state/subagent/runs/{run}/request.json"));
    let mut asked: Value = fs::read_to_string(path).unwrap().parse().unwrap();
    asked["setup"]["tool"].take();
    asked["fallback"]["tool"].take();
    asked
}

#[tokio::test]
async fn one_table_of_orders_gives_the_same_plan_by_every_way_in() {
    let copy = "isolation = 'worktree'\n";
    let check = "check = 'true'\ndangerouslyCheckWithoutSandbox = true\nrepairs = 0\n";
    let check_flags = "--check=true --dangerously-check-without-sandbox --repairs=0";
    // The keys of a tool, the flags that say the same, and those that `--tool` needs beside it.
    let table = [
        (String::new(), "run Go. --timeout=1h".to_owned(), ""),
        (
            "timeout = '9m'\nmodel = 'm'\npersona = 'P.'\nwebSearch = false\ntokenBudget = 9"
                .to_owned(),
            "run Go. --timeout=9m --model=m --persona=P. --no-web-search --token-budget=9"
                .to_owned(),
            "",
        ),
        (
            format!("{copy}apply = false\nkeep = true"),
            "run Go. --timeout=1h --worktree --keep".to_owned(),
            "",
        ),
        (
            format!("{copy}{check}attempts = 2"),
            format!("run Go. --timeout=1h --worktree --apply --attempts=2 {check_flags}"),
            "--apply",
        ),
        ("task = 'review'".to_owned(), "review Go. --timeout=1h".to_owned(), ""),
    ];
    for (keys, flags, beside) in table {
        // Its agent ends at once. What counts here is what each way in has asked of it.
        let rig = Rig::new(Script::new().exit(1));
        sh(rig.workspace(), "git init -q; echo new > file");
        let row = scripted_row(&rig);
        save_profile(
            &rig,
            &format!(
                "defaultProvider = 'codex'\n{row}effort = 'low'\nfallback = 'spare'\n\
             {row}providerName = 'spare'\npermissionMode = 'workspace-write'\nnetwork = true\n\
             [[tool]]\ntoolName = 't'\nprovider = 'codex'\noutliveHost = true\n{keys}"
            ),
        );
        let flags: Vec<_> = flags.split(' ').collect();
        let preset: Vec<_> =
            ["run", "Go.", "--tool=t", beside].into_iter().filter(|it| !it.is_empty()).collect();
        run(&rig, &flags).await;
        run(&rig, &preset).await;
        run(&rig, &[&flags[..], &["--detach"]].concat()).await.success();
        let mut host = Host::connect(command(&rig).arg("mcp")).await;
        host.call("t", json!({"prompt": "Go."})).await;
        assert_holds(&host.call("t", in_background()).await.texts[0], "Started");
        host.disconnect().await.success();

        let runs = if keys.contains("attempts") { 10 } else { 5 };
        assert_eq!(recorded_plan(&rig, 1)["fallback"]["rights"]["network"], true);
        for number in 2..=runs {
            assert_eq!(
                recorded_plan(&rig, number),
                recorded_plan(&rig, 1),
                "run {number} of {keys}"
            );
            run(&rig, &["wait", &number.to_string()]).await;
        }
    }
}

#[tokio::test]
async fn an_acp_agent_takes_over_in_the_foreground_and_one_that_is_passed_over_says_why() {
    let reply = |method: &str, result| Step::Respond {
        method: method.into(),
        frame: json!({"jsonrpc": "2.0", "result": result}),
    };
    let chunk = json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": "Spare."}});
    let spare = Script::new()
        .expect("initialize")
        .step(reply("initialize", json!({"protocolVersion": 1})))
        .expect("session/new")
        .step(reply("session/new", json!({"sessionId": "s"})))
        .expect("session/prompt")
        .send(json!({"jsonrpc": "2.0", "method": "session/update", "params": {"sessionId": "s", "update": chunk}}))
        .step(reply("session/prompt", json!({"stopReason": "end_turn"})));
    let (rig, spare) = (Rig::new(Script::in_turn().fail("usageLimitExceeded")), Rig::new(spare));
    save_profile(
        &rig,
        &format!(
            "defaultProvider = 'codex'\n{}fallback = 'acp'\n\
         [[provider]]\nkind = 'acp'\ncommand = {:?}\nenv.{FOLDER_VARIABLE} = {:?}",
            scripted_row(&rig),
            binary("scripted-app-server"),
            spare.file(""),
        ),
    );
    assert_eq!(run(&rig, &["run", "Go."]).await.success(), "Spare.\n");
    for (flag, reason) in [
        ("--permission-mode=never", "it may do more than the mode never"),
        ("--persona=A pirate.", "this provider does not support"),
    ] {
        let outcome = run(&rig, &["run", "--json", flag, "Go."]).await;
        outcome.assert_exit(1, &format!("the fallback acp was not used: {reason}"));
        assert_eq!(outcome.json()["failure"]["category"], "usageLimitExceeded");
    }
}

#[tokio::test]
async fn a_detached_call_has_the_servers_plan_the_foregrounds_answer_and_needs_no_file() {
    let rig = Rig::new(Script::answering("It is in eu-west-1, with sk-dummy-key."));
    let profile = format!(
        "{}passEnv = ['AWS_REGION', 'MY_KEY']\n[[tool]]\ntoolName = 't'\nprovider = 'codex'\noutliveHost = true\n",
        scripted_row(&rig)
    );
    save_profile(&rig, &profile);
    let program = rig.file("subagent");
    sh(&rig.file(""), &format!("cp '{}' subagent", binary("subagent-under-test").display()));
    let mut server = isolated(&program, &rig.file(""));
    server.env("AWS_REGION", "eu-west-1").env("MY_KEY", "sk-dummy-key");
    let mut host = Host::connect(server.current_dir(rig.workspace()).arg("mcp")).await;

    // The profile is widened, and an upgrade deletes the program, while the server runs.
    save_profile(&rig, &profile.replace("passEnv", "permissionMode = 'approve-for-me'\npassEnv"));
    fs::remove_file(program).unwrap();
    host.call("t", in_background()).await.success();
    let answer = host.call("job_output", json!({"job_id": "job-1", "wait": true})).await;
    assert_eq!(answer.success(), "It is in eu-west-1, with [masked].");
    assert_eq!(rig.params("thread/start")["approvalPolicy"], "never");
    host.disconnect().await.success();
    assert_holds(run(&rig, &["show", "1"]).await.success(), "It is in [masked]");
}

#[tokio::test]
async fn a_recorded_value_that_stays_masked_has_a_notice() {
    let rig = Rig::new(Script::answering(r#"{"stage":"production"}"#));
    save_profile(&rig, &scripted_row(&rig));
    let schema = json!({"type": "object", "properties": {"stage": {"enum": ["production"]}}});
    fs::write(rig.workspace().join("schema"), schema.to_string()).unwrap();
    run(&rig, &["run", "--env=STAGE=production", "--output-schema=schema", "Go."]).await.success();

    let masked = run(&rig, &["wait", "1", "--json"]).await.json();
    assert_eq!(masked["notices"], json!(["value-masked"]));
    let mut knowing = command(&rig);
    let whole = Outcome::of(knowing.env("STAGE", "production").args(["wait", "1", "--json"])).await;
    assert_eq!(whole.json()["value"], json!({"stage": "production"}));
    assert_eq!(whole.json()["notices"], Value::Null);
}

#[tokio::test]
async fn no_credential_in_a_setting_or_across_a_cut_is_stored() {
    let mut long = frames::command("inProgress");
    long["method"] = "item/started".into();
    long["params"]["startedAtMs"] = 0.into();
    long["params"]["item"]["command"] = format!("{} s3cr3t-header", "x".repeat(4087)).into();
    let rig = Rig::new(Script::in_turn().send(long).finish("s3cr3t-header s3cr3t-table"));
    let mut command = rig.command();
    command.arg(
        "--codex-config=model_providers.x.http_headers.Authorization=\"Bearer s3cr3t-header\"",
    );
    command.arg("--codex-config=model_providers.y={ experimental_bearer_token = 's3cr3t-table' }");
    Outcome::of(command.arg("Go.")).await.success();
    let stored = files(&rig.file(".local/state/subagent/runs/1"));
    assert_holds(str::from_utf8(&stored[Path::new("events.jsonl")].1).unwrap(), "x [masked]");
    for (path, (_, bytes)) in stored {
        assert!(!String::from_utf8(bytes).unwrap().contains("s3cr"), "{path:?}");
    }
}

#[tokio::test]
async fn a_detached_review_that_is_too_long_has_its_failure_in_its_record() {
    let rig = Rig::new(Script::new());
    sh(rig.workspace(), "git init -q; seq 300000 > large; git add large");
    save_profile(&rig, "[[provider]]\nkind = 'claude'\nclaudePath = '/unused'");
    assert_eq!(run(&rig, &["review", "--detach"]).await.success(), "1\n");
    run(&rig, &["wait", "1"]).await.assert_exit(1, "the diff is too large");
}

#[tokio::test]
async fn a_call_that_was_answered_is_completed_though_its_server_dies_in_the_teardown() {
    let rig = Rig::new(Script::in_turn().ignore_sigterm().finish("done").hang());
    save_profile(&rig, &(scripted_row(&rig) + "disposeGraceMs = 600000"));
    let mut host = Host::connect(command(&rig).arg("mcp")).await;
    assert_eq!(host.call("subagent_codex", json!({"prompt": "Go."})).await.success(), "done");
    host.server.kill().await.unwrap();
    assert_eq!(run(&rig, &["wait", "1"]).await.success(), "done\n");
    assert_eq!(run(&rig, &["list", "--json"]).await.json()[0]["state"], "completed");
}

#[tokio::test]
async fn a_server_answers_while_its_sweep_waits() {
    let rig = Rig::new(Script::answering("done"));
    save_profile(&rig, &format!("maxRecordAge = '1ms'\n{}", scripted_row(&rig)));
    run(&rig, &["run", "Go."]).await.success();
    // A sweep that reads this record waits until the test writes to the pipe.
    let runs = rig.file(".local/state/subagent/runs");
    sh(&runs, "mv 1/run.json held; mkfifo 1/run.json");

    let mut host = Host::connect(command(&rig).arg("mcp")).await;
    host.call("subagent_codex", json!({"prompt": "Go."})).await.success();
    let pipe = tokio::fs::OpenOptions::new().write(true).open(runs.join("1/run.json")).await;
    assert_eq!(host.request("ping", json!({})).await["result"], json!({}));
    assert_eq!(host.call("subagent_codex", json!({"prompt": "Go."})).await.success(), "done");

    sh(&runs, "cat held > 1/run.json");
    drop(pipe.unwrap());
    until(|| !runs.join("1").exists()).await;
    host.disconnect().await.success();
}
