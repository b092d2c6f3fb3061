//! `subagent demo` and `subagent run`.

use std::fs::{self, File};

use fixture_responses::{CodexHome, Reply};
use serde_json::json;
use subagent_tests::real::{Outcome, Rig};

#[tokio::test]
async fn the_demo_runs_a_command_in_the_sandbox() {
    let rig = Rig::start([]).await;
    let demo = Outcome::of(rig.subagent().arg("demo").env("TMPDIR", rig.folder())).await;
    assert!(demo.success().contains("today's number is "), "{demo:?}");
    assert!(demo.stdout.contains("write: blocked by the sandbox"), "{demo:?}");
    assert!(demo.stderr.contains("only the model is scripted"), "{demo:?}");
    rig.finish().await;
}

#[tokio::test]
async fn run_uses_the_users_codex_home_and_prints_the_answer_alone() {
    let rig = Rig::start([Reply::commentary("Hm.").and(Reply::answer("Forty-two."))]).await;
    let rig = rig.configure("model = 'the-users-model'");
    let run = Outcome::of(rig.command().env_remove("CODEX_HOME").arg("What is it?")).await;
    assert_eq!((run.success(), &*run.stderr), ("Forty-two.\n", ""));

    let sent = &rig.finish().await[0];
    assert_eq!((sent.model(), sent.bearer()), ("the-users-model", Some(CodexHome::KEY)));
    assert!(sent.user_texts().ends_with(&["What is it?"]));
}

#[tokio::test]
async fn a_failure_is_one_json_object_and_exit_code_1() {
    let rig = Rig::start([Reply::http_error(500, "down")]).await;
    let run = Outcome::of(rig.command().args(["--json", "Go."])).await;
    run.assert_exit(1, "category: internalServerError");
    assert_eq!(run.json()["stopReason"], "error");
    let failure = json!({
        "stage": "turn", "category": "internalServerError",
        "class": "transient", "httpStatus": null, "exitCode": null, "signal": null,
    });
    assert_eq!(run.json()["failure"], failure);
    rig.finish().await;
}

#[tokio::test]
async fn a_200_kib_task_on_stdin_arrives_intact() {
    let rig = Rig::start([Reply::answer("Read it.")]).await;
    let task = "sixteen 語 \"\\\r\n\t".repeat(200 * 1024 / 16);
    let file = rig.folder().join("task.txt");
    fs::write(&file, format!("\u{feff}{task}")).unwrap();
    let run = Outcome::of(rig.command().stdin(File::open(file).unwrap())).await;
    assert_eq!(run.success(), "Read it.\n");
    assert!(rig.finish().await[0].user_texts().ends_with(&[&task]));
}

#[tokio::test]
async fn too_long_and_endless_tasks_are_refused_with_the_limit() {
    let rig = Rig::start([]).await;
    let too_long = rig.folder().join("task.txt");
    fs::write(&too_long, "x".repeat((1 << 20) + 1)).unwrap();
    for stdin in [too_long, "/dev/zero".into()] {
        let run = Outcome::of(rig.command().stdin(File::open(stdin).unwrap())).await;
        run.assert_exit(2, "limit of 1048576 characters");
    }
    rig.finish().await;
}
