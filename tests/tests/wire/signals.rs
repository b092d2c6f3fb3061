//! Signals to the command.

use std::process::Stdio;

use rustix::process::Signal;
use serde_json::json;
use subagent_tests::processes::signal;
use subagent_tests::scripted::{Rig, Script, TASK, frames};

use crate::support::*;

const NO_GRACE_ENDS: [&str; 2] = ["--dispose-grace-ms", "3600000"];

#[tokio::test]
async fn each_signal_cancels_cleanly_and_keeps_the_answer() {
    for which in [Signal::INT, Signal::TERM, Signal::HUP] {
        let script = Script::in_turn().ignore_sigterm().send(frames::answer("so far"));
        let rig = Rig::new(script.mark_when_heard("working"));
        let child = rig.command().args(NO_GRACE_ENDS).args([TASK, "--json"]).spawn().unwrap();
        rig.reached("working").await;
        signal(child.id().unwrap(), which);

        assert_eq!(
            Ended::of(&rig, child).await.json(130),
            json!({ "stopReason": "aborted", "output": [{ "type": "text", "text": "so far" }], "notices": ["agent-refused"], "sandbox": "read-only", "run": 1 })
        );
        assert_eq!(rig.params("turn/interrupt")["turnId"], frames::TURN);
    }
}

#[tokio::test]
async fn a_signal_during_start_up_cancels() {
    let rig = Rig::new(Script::new().mark("stuck").hang());
    let child = rig.command().arg(TASK).spawn().unwrap();
    rig.reached("stuck").await;
    signal(child.id().unwrap(), Signal::INT);
    Ended::of(&rig, child).await.assert(130, "");
}

#[tokio::test]
async fn a_second_interrupt_skips_the_grace() {
    for script in [Script::in_turn(), Script::new()] {
        let rig = Rig::new(script.ignore_sigterm().mark("stuck").hang());
        let mut child = rig.command().args(NO_GRACE_ENDS).arg(TASK).spawn().unwrap();
        rig.reached("stuck").await;
        signal(child.id().unwrap(), Signal::INT);
        rig.reached("sigterm").await;
        signal(child.id().unwrap(), Signal::INT);

        assert_eq!(subagent_tests::promptly(child.wait()).await.unwrap().code(), Some(130));
        subagent_tests::processes::wait_for_none_in(rig.workspace()).await;
    }
}

/// Without its grace, the agent would be killed before it could set the second mark.
#[tokio::test]
async fn a_hangup_that_comes_twice_keeps_the_grace() {
    let script =
        Script::in_turn().ignore_sigterm().mark("stuck").await_mark("go-on").mark("cleaned-up");
    let rig = Rig::new(script.exit(0));
    let mut child = rig.command().args(NO_GRACE_ENDS).arg(TASK).spawn().unwrap();
    rig.reached("stuck").await;
    signal(child.id().unwrap(), Signal::HUP);
    rig.reached("sigterm").await;
    signal(child.id().unwrap(), Signal::HUP);
    rig.mark("go-on");
    rig.reached("cleaned-up").await;
    assert_eq!(subagent_tests::promptly(child.wait()).await.unwrap().code(), Some(130));
}

#[tokio::test]
async fn a_signal_ends_a_command_whose_stdout_is_never_read() {
    let rig = Rig::new(Script::in_turn().ignore_sigterm().finish(&"x".repeat(200_000)).hang());
    let (_never_read, stdout) = std::io::pipe().unwrap();
    let mut command = rig.command();
    command.args([TASK, "--dispose-grace-ms", "1000"]).stdout(Stdio::from(stdout));
    let child = command.spawn().unwrap();
    rig.reached("sigterm").await;
    signal(child.id().unwrap(), Signal::TERM);

    let ended = Ended::of(&rig, child).await;
    ended.assert(1, "");
    assert_holds(&ended.stderr, "cannot write to stdout");
}
