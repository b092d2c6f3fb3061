//! The command among pipes that nobody serves, ignored signals and job control.

use std::io::{self, Write};
use std::time::Duration;

use rustix::process::Signal;
use subagent_tests::processes::signal;
use subagent_tests::scripted::{Rig, Script, TASK, frames};
use tokio::process::Command;

use crate::support::*;

/// A pipe that takes no more, with the end that keeps it open.
fn full_pipe() -> (io::PipeReader, io::PipeWriter) {
    let (reader, mut writer) = io::pipe().unwrap();
    rustix::io::ioctl_fionbio(&writer, true).unwrap();
    while writer.write(&[b'x'; 4096]).is_ok() {}
    rustix::io::ioctl_fionbio(&writer, false).unwrap();
    (reader, writer)
}

#[tokio::test]
async fn an_unread_stderr_holds_up_neither_the_time_limit_nor_a_signal() {
    for (log, timeout, code) in [("off", "500ms", 124), ("trace", "1h", 130)] {
        let rig = Rig::new(Script::in_turn().stderr("noise\n").mark("working").hang());
        let (_never_read, stderr) = full_pipe();
        let mut command = rig.command();
        command.args([TASK, "-v", "--timeout", timeout]).env("SUBAGENT_LOG", log);
        let child = command.stderr(stderr).spawn().unwrap();
        if code == 130 {
            rig.reached("working").await;
            signal(child.id().unwrap(), Signal::TERM);
        }
        Ended::of(&rig, child).await.assert(code, "");
    }
}

/// `command`, started by `nohup`.
fn under_nohup(command: &Command, rig: &Rig) -> Command {
    let command = command.as_std();
    let mut nohup = subagent_tests::isolated("nohup", rig.workspace());
    nohup.arg(command.get_program()).args(command.get_args()).current_dir(rig.workspace());
    nohup.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    nohup
}

#[tokio::test]
async fn a_signal_that_was_ignored_at_the_start_stays_ignored() {
    let script = Script::in_turn().mark("working").await_mark("hung-up");
    let rig = Rig::new(script.mark_when_heard("still-working").finish("done"));
    let child = under_nohup(rig.command().arg(TASK), &rig).spawn().unwrap();
    rig.reached("working").await;
    signal(child.id().unwrap(), Signal::HUP);
    rig.mark("hung-up");
    Ended::of(&rig, child).await.assert(0, "done\n");
}

#[tokio::test]
async fn time_spent_suspended_is_not_idle_time() {
    let script = Script::in_turn().send(frames::answer("so far")).mark_when_heard("working");
    let rig = Rig::new(script.await_mark("resumed").finish("done"));
    let child = rig.command().args([TASK, "--idle-timeout", "2s"]).spawn().unwrap();
    rig.reached("working").await;
    signal(child.id().unwrap(), Signal::STOP);
    // The passing of the limit is the input here, and another process's clock cannot be moved.
    tokio::time::sleep(Duration::from_millis(2500)).await;
    signal(child.id().unwrap(), Signal::CONT);
    rig.mark("resumed");
    Ended::of(&rig, child).await.assert(0, "done\n");
}

#[tokio::test]
async fn unread_input_gets_a_warning_without_a_terminal_too() {
    for input in ["a diff", ""] {
        let rig = Rig::new(Script::answering("done"));
        let (stdin, mut writer) = io::pipe().unwrap();
        writer.write_all(input.as_bytes()).unwrap();
        let ended = Ended::running(&rig, rig.command().arg(TASK).stdin(stdin)).await;
        ended.assert(0, "done\n");
        assert_eq!(ended.stderr.contains("--attach -"), !input.is_empty(), "{ended:?}");
    }
}
