//! What `subagent run` reads, prints and exits with.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;

use serde_json::json;
use subagent_tests::scripted::{Rig, Script, Step, Stream, TASK, frames};

use crate::support::*;

async fn run(script: Script, args: &[&str]) -> Ended {
    let rig = Rig::new(script);
    Ended::running(&rig, rig.command().arg(TASK).args(args)).await
}

fn stdin_of(rig: &Rig, bytes: impl AsRef<[u8]>) -> File {
    fs::write(rig.file("stdin"), bytes).unwrap();
    File::open(rig.file("stdin")).unwrap()
}

#[tokio::test]
async fn stdout_holds_the_answer_alone() {
    let script =
        Script::in_turn().stderr("noise\n").send(frames::message(Some("commentary"), "hm"));
    let ended = run(script.finish(" done\x1b[0m"), &[]).await;
    ended.assert(0, " done\x1b[0m\n");
    assert_eq!(ended.stderr, "");
}

#[tokio::test]
async fn json_is_one_object_also_when_start_up_fails() {
    assert_eq!(
        run(Script::answering("a\nb"), &["--json"]).await.json(0),
        json!({ "stopReason": "completed", "output": [{ "type": "text", "text": "a\nb" }], "sandbox": "read-only", "run": 1 })
    );
    assert_eq!(
        run(Script::new().exit(2), &["--json"]).await.json(1),
        json!({
            "run": 1,
            "stopReason": "error",
            "output": [],
            "diagnostic": "Codex failed (stage: initialize; category: unknown; exit code: 2)",
            "failure": {
                "stage": "initialize",
                "category": "unknown",
                "class": "unknown",
                "httpStatus": null,
                "exitCode": 2,
                "signal": null,
            },
        })
    );
}

#[tokio::test]
async fn a_failure_gives_the_diagnostic_the_masked_cause_and_the_next_step() {
    let message = "Missing environment variable: `A_KEY`. Got sk-dummy-0123";
    let script = Script::in_turn().send(frames::answer("so far"));
    let script = script.send(frames::turn_failed("other", message));
    let ended = run(script, &["--env", "B_KEY=sk-dummy-0123"]).await;
    ended.assert(1, "so far\n");
    for part in ["Codex failed (stage: turn; category: other)", "Got [masked]", "--env A_KEY"] {
        assert_holds(&ended.stderr, part);
    }
}

#[tokio::test]
async fn a_failed_teardown_still_prints_the_answer() {
    let script = Script::in_turn().ignore_sigterm().finish("done").await_mark("exit");
    let rig = Rig::new(script);
    let mut child = rig.command().args([TASK, "--dispose-grace-ms", "3600000"]).spawn().unwrap();
    kill_guardians(rig.reached("sigterm").await);
    subagent_tests::promptly(child.wait()).await.unwrap();
    rig.mark("exit");
    subagent_tests::processes::wait_for_none_in(rig.workspace()).await;

    let ended = Ended::of(&rig, child).await;
    ended.assert(1, "done\n");
    assert_holds(&ended.stderr, "stage: teardown");
}

#[tokio::test]
async fn each_limit_exits_with_124() {
    for (script, flag, category) in [
        (Script::new(), "--startup-timeout", "timeout"),
        (Script::in_turn(), "--timeout", "timeout"),
        (Script::in_turn(), "--idle-timeout", "idle-timeout"),
    ] {
        let result = run(script, &["--json", flag, "100ms"]).await.json(124);
        assert_eq!(result["failure"]["category"], category, "{flag}");
    }
}

#[tokio::test]
async fn bad_usage_exits_with_2_names_the_cause_and_starts_nothing() {
    let rig = Rig::new(Script::answering("done"));
    fs::write(rig.workspace().join("a-file"), "").unwrap();
    for (args, cause) in [
        (&[" "][..], "the task is empty"),
        (&[], "the task is empty"),
        (&[TASK, "-C", "no-such-folder"], "no-such-folder"),
        (&[TASK, "-C", "a-file"], "a-file"),
        (&[TASK, "--permission-mode", "always"], "approve-for-me"),
        (&[TASK, "--dispose-grace-ms", "0"], "2147483647"),
        (&[TASK, "--timeout", "soon"], "90s"),
        (&[TASK, "--env", "NOT_SET"], "NOT_SET"),
        (&[TASK, "--env", "sk-dummy"], "--env: there is no such variable"),
        (&[TASK, "--env", "=value"], "name is empty"),
    ] {
        let ended = Ended::running(&rig, rig.command().args(args)).await;
        ended.assert(2, "");
        assert_holds(&ended.stderr, cause);
    }
    assert!(rig.received().is_empty());
}

#[tokio::test]
async fn a_task_from_stdin_loses_a_leading_byte_order_mark_and_nothing_else() {
    for args in [&[][..], &["-"]] {
        let rig = Rig::new(Script::answering("done"));
        let stdin = stdin_of(&rig, "\u{feff} a\r\n\u{feff}b\n\n");
        Ended::running(&rig, rig.command().args(args).stdin(stdin)).await.assert(0, "done\n");
        assert_eq!(rig.params("turn/start")["input"][0]["text"], " a\r\n\u{feff}b\n\n");
    }
}

#[tokio::test]
async fn stdin_that_is_too_long_endless_or_no_text_is_refused() {
    let refusal = async |stdin: fn(&Rig) -> File| {
        let rig = Rig::new(Script::answering("done"));
        let ended = Ended::running(&rig, rig.command().stdin(stdin(&rig))).await;
        ended.assert(2, "");
        ended.stderr
    };
    assert_holds(&refusal(|rig| stdin_of(rig, "x".repeat((1 << 20) + 1))).await, "1048576");
    assert_holds(&refusal(|_| File::open("/dev/zero").unwrap()).await, "1048576");
    assert_holds(&refusal(|rig| stdin_of(rig, b"\xff")).await, "not UTF-8");
}

#[tokio::test]
async fn with_a_task_stdin_is_not_waited_for() {
    let rig = Rig::new(Script::answering("done"));
    let (stdin, _never_closed) = io::pipe().unwrap();
    Ended::running(&rig, rig.command().arg(TASK).stdin(stdin)).await.assert(0, "done\n");
}

#[tokio::test]
async fn a_stdout_that_is_closed_early_is_no_failure() {
    let rig = Rig::new(Script::answering("done"));
    let (_, closed) = io::pipe().unwrap();
    let ended = Ended::running(&rig, rig.command().arg(TASK).stdout(closed)).await;
    ended.assert(0, "");
    assert_eq!(ended.stderr, "");
}

#[tokio::test]
async fn a_stderr_that_is_closed_or_never_read_holds_nothing_up() {
    let rig = Rig::new(Script::in_turn().write(Stream::Stderr, "x", 100 << 20).finish("done"));
    let ((_, closed), (_never_read, full)) = (io::pipe().unwrap(), io::pipe().unwrap());
    for stderr in [closed, full] {
        let ended = Ended::running(&rig, rig.command().args([TASK, "-v"]).stderr(stderr)).await;
        ended.assert(0, "done\n");
    }
}

#[tokio::test]
async fn verbose_shows_the_stderr_of_codex() {
    let ended = run(Script::in_turn().stderr("noise\n").finish("done"), &["-v"]).await;
    ended.assert(0, "done\n");
    assert_eq!(ended.stderr, "noise\n");
}

#[tokio::test]
async fn the_workspace_is_relative_to_the_current_directory() {
    let rig = Rig::new(Script::in_turn().mark("working").await_mark("finish").finish("done"));
    let folder = rig.workspace().canonicalize().unwrap().join("a é");
    fs::create_dir(&folder).unwrap();
    let child = rig.command().args([TASK, "-C", "a é"]).spawn().unwrap();
    let server = rig.reached("working").await;
    assert_eq!(fs::read_link(format!("/proc/{server}/cwd")).unwrap(), folder);
    rig.mark("finish");
    Ended::of(&rig, child).await.assert(0, "done\n");
}

#[tokio::test]
async fn credentials_and_variables_that_are_not_utf8_are_withheld() {
    let rig = Rig::new(Script::in_turn().step(Step::Snapshot("environ".into())).finish("done"));
    let mut command = rig.command();
    command.envs([("T_api_key", "a"), ("T_PASSED_TOKEN", "b"), ("T_PLAIN", "c"), ("T_SET", "d")]);
    command.env("T_BYTES", OsStr::from_bytes(b"\xfe"));
    command.env(OsStr::from_bytes(b"T_\xff"), "e");
    command.args([TASK, "--env", "T_PASSED_TOKEN", "--env", "T_SET=x=y", "--env", "T_EMPTY="]);
    Ended::running(&rig, &mut command).await.assert(0, "done\n");

    let environ = fs::read(rig.file("environ")).unwrap();
    let ours = environ.split(|&byte| byte == 0).filter(|variable| variable.starts_with(b"T_"));
    let mut ours: Vec<_> = ours.map(|variable| variable.escape_ascii().to_string()).collect();
    ours.sort();
    assert_eq!(ours, ["T_EMPTY=", "T_PASSED_TOKEN=b", "T_PLAIN=c", "T_SET=x=y"]);
}

#[tokio::test]
async fn the_log_names_the_run_thread_and_turn_and_holds_no_credential() {
    let script = Script::in_turn().stdout("a banner with sk-dummy-0123\n");
    let rig = Rig::new(script.send(frames::turn_failed("other", "bad sk-dummy-0123")));
    let mut command = rig.command();
    command.env("SUBAGENT_LOG", "trace").args([TASK, "--env", "A_KEY=sk-dummy-0123"]);
    let log = Ended::running(&rig, &mut command).await.stderr;

    let skipped = log.lines().find(|line| line.contains("skipped a line")).expect(&log);
    for id in ["run-", frames::THREAD, frames::TURN] {
        assert_holds(skipped, id);
    }
    assert!(
        log.lines().any(|line| line.contains("WARN") && line.contains("bad [masked]")),
        "{log}"
    );
    assert!(!log.contains("sk-dummy"), "{log}");
}
