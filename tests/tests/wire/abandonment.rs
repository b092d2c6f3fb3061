//! A run whose harness is killed, and so sends no signal.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::time::Duration;

use subagent_tests::processes::wait_for_none_in;
use subagent_tests::real::Outcome;
use subagent_tests::scripted::{Rig, Script, Step, TASK, frames};
use subagent_tests::{promptly, subagent};
use tokio::process::Child;

use crate::support::in_shell;

/// A harness that stays the parent of the command.
const HARNESS: &str = r#""$@"; exit"#;
const HARNESS_WITH_NOHUP: &str = r#"nohup "$@"; exit"#;

/// A run whose agent is at work. After the mark `go-on`, it answers.
struct Working {
    rig: Rig,
    harness: Child,
}

impl Working {
    async fn start(harness: &str, stdout: impl Into<Stdio>) -> Self {
        // No event tells that a run was left alone, so the agent gives the command time to end it.
        let time_to_notice = Step::Pause(Duration::from_millis(500));
        let script = Script::in_turn().mark_when_heard("working").await_mark("go-on");
        Self::playing(script.step(time_to_notice).finish("done"), harness, stdout).await
    }

    async fn playing(script: Script, harness: &str, stdout: impl Into<Stdio>) -> Self {
        let rig = Rig::new(script);
        let mut command = in_shell(harness, rig.command().args([TASK, "--json"]));
        let harness = command.stdout(stdout).stderr(Stdio::null()).spawn().unwrap();
        rig.reached("working").await;
        Self { rig, harness }
    }

    async fn kill_harness(&mut self) {
        promptly(self.harness.kill()).await.unwrap();
    }

    /// Lets the agent go on, and gives the run's stop reason once all its processes are gone.
    async fn stop_reason(&self) -> String {
        self.rig.mark("go-on");
        wait_for_none_in(self.rig.workspace()).await;
        let result = Outcome::of(subagent(&self.rig.file("")).args(["wait", "1", "--json"])).await;
        result.json()["stopReason"].as_str().unwrap().to_owned()
    }
}

fn pipe() -> (OwnedFd, OwnedFd) {
    let (reader, writer) = std::io::pipe().unwrap();
    (reader.into(), writer.into())
}

fn socket() -> (OwnedFd, OwnedFd) {
    let (reader, writer) = UnixStream::pair().unwrap();
    (reader.into(), writer.into())
}

#[tokio::test]
async fn a_run_without_a_reader_and_a_parent_is_cancelled_in_order() {
    for (channel, reader_goes_first) in [(pipe as fn() -> _, true), (pipe, false), (socket, true)] {
        let (reader, writer) = channel();
        let endless = Script::in_turn().ignore_sigterm().mark_when_heard("working");
        let mut run = Working::playing(endless, HARNESS, writer).await;
        if reader_goes_first {
            drop(reader);
            run.kill_harness().await;
        } else {
            run.kill_harness().await;
            drop(reader);
        }
        assert_eq!(run.stop_reason().await, "aborted");
        assert_eq!(run.rig.params("turn/interrupt")["turnId"], frames::TURN);
    }
}

#[tokio::test]
async fn a_run_goes_on_while_its_parent_lives() {
    let (reader, writer) = pipe();
    let run = Working::start(HARNESS, writer).await;
    drop(reader);
    assert_eq!(run.stop_reason().await, "completed");
}

#[tokio::test]
async fn a_run_goes_on_while_its_output_has_a_reader() {
    let (_reader, writer) = pipe();
    let mut run = Working::start(HARNESS, writer).await;
    run.kill_harness().await;
    assert_eq!(run.stop_reason().await, "completed");
}

#[tokio::test]
async fn a_run_goes_on_if_its_output_is_a_file() {
    let file = tempfile::tempfile().unwrap();
    let mut run = Working::start(HARNESS, file).await;
    run.kill_harness().await;
    assert_eq!(run.stop_reason().await, "completed");
}

#[tokio::test]
async fn a_run_goes_on_under_nohup() {
    let (reader, writer) = pipe();
    let mut run = Working::start(HARNESS_WITH_NOHUP, writer).await;
    drop(reader);
    run.kill_harness().await;
    assert_eq!(run.stop_reason().await, "completed");
}

/// Its owner has neither a reader nor its first parent.
#[tokio::test]
async fn a_detached_run_goes_on() {
    let run = Working::start(r#""$@" --detach; exit"#, Stdio::null()).await;
    assert_eq!(run.stop_reason().await, "completed");
}
