//! With guardians switched off, as on macOS, Codex's commands still end with their run or host.

use std::fs;
use std::sync::Mutex;

use fixture_responses::Reply;
use rustix::process::Signal;
use subagent_tests::processes::{self, wait_for_none_in};
use subagent_tests::promptly;
use subagent_tests::real::{BYPASS, Outcome, Rig, until};
use tokio::process::Command;
use tokio::sync::oneshot;

/// A new session whose parent exits at once, deafness to signals, no marker, and a plain wait.
const COMMANDS: &str = "(setsid sh -c 'sleep 500 &' &)
    (trap '' TERM HUP INT; exec setsid sleep 500) &
    env -i sleep 500 &
    sleep 500; true";
const SLEEPERS: usize = 4;

fn grouped(mut command: Command) -> Command {
    command.env("SUBAGENT_CONTAINMENT", "process-group");
    command
}

async fn model(commands: &'static str) -> Rig {
    Rig::respond(move |request| match request.tool_outputs().len() {
        0 => Reply::shell_call(commands),
        _ => Reply::hold(),
    })
    .await
}

async fn all_asleep(rig: &Rig, count: usize) {
    let command = |pid| fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    until(|| {
        let commands = processes::working_in(&rig.folder()).into_iter().map(command);
        commands.filter(|command| command == b"sleep\x00500\0").count() == count
    })
    .await;
}

#[tokio::test]
async fn the_commands_are_gone_when_a_cancelled_run_returns() {
    for (commands, sleepers) in [("sleep 500; true", 1), (COMMANDS, SLEEPERS)] {
        let rig = model(commands).await;
        let mut command = grouped(rig.command());
        let mut host = command.args(["--permission-mode", BYPASS.as_str(), "Go."]).spawn().unwrap();
        all_asleep(&rig, sleepers).await;
        processes::signal(host.id().unwrap(), Signal::INT);
        assert_eq!(promptly(host.wait()).await.unwrap().code(), Some(130));
        rig.finish().await;
    }
}

#[tokio::test]
async fn the_commands_end_with_a_killed_host() {
    let rig = model(COMMANDS).await;
    let mut command = grouped(rig.command());
    let mut host = command.args(["--permission-mode", BYPASS.as_str(), "Go."]).spawn().unwrap();
    all_asleep(&rig, SLEEPERS).await;
    host.kill().await.unwrap();
    wait_for_none_in(&rig.folder()).await;
    rig.finish().await;
}

#[tokio::test]
async fn a_cancelled_sandbox_leaves_no_mount_points() {
    let (swept, gate) = oneshot::channel();
    let gate = Mutex::new(Some(gate));
    let rig = Rig::respond(move |_| match gate.lock().unwrap().take() {
        Some(gate) => Reply::shell_call("sleep 500; true").after(gate),
        None => Reply::hold(),
    })
    .await;
    let mut command = grouped(rig.command());
    let mut host = command.args(["--permission-mode", "workspace-write", "Go."]).spawn().unwrap();
    until(|| !rig.model.requests().is_empty()).await;
    // 0.171.0 can leave mount points as it starts. Only those of the cancelled command are ours.
    if rig.codex.is_at_least("0.171.0") && !rig.codex.is_at_least("0.177.3") {
        for entry in fs::read_dir(rig.workspace()).unwrap() {
            fs::remove_dir(entry.unwrap().path()).unwrap();
        }
    }
    swept.send(()).unwrap();
    all_asleep(&rig, 1).await;
    processes::signal(host.id().unwrap(), Signal::INT);
    promptly(host.wait()).await.unwrap();
    assert_eq!(fs::read_dir(rig.workspace()).unwrap().count(), 0);
    rig.finish().await;
}

#[tokio::test]
async fn a_detached_run_outlives_its_launcher_until_it_is_stopped() {
    let rig = model(COMMANDS).await;
    let mut launcher = grouped(rig.command());
    launcher.args(["--detach", "--permission-mode", BYPASS.as_str(), "Go."]);
    assert_eq!(Outcome::of(&mut launcher).await.success(), "1\n");
    all_asleep(&rig, SLEEPERS).await;
    Outcome::of(rig.subagent().args(["stop", "1"])).await.success();
    wait_for_none_in(&rig.folder()).await;
    rig.finish().await;
}

#[tokio::test]
async fn doctor_calls_it_a_process_group() {
    let rig = Rig::start([]).await;
    rig.save_profile(rig.provider_row());
    let doctor = Outcome::of(grouped(rig.subagent()).arg("doctor")).await;
    assert!(doctor.success().contains("a process group"), "{doctor:?}");
    rig.finish().await;
}
