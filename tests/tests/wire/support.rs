//! Assertions and controls that several topics use.

use std::process::Output;
use std::time::Duration;

use subagent_core::{Diagnostic, RunResult, StopReason};
use subagent_tests::scripted::{Rig, Script};
use subagent_tests::{isolated, promptly};
use tokio::process::Command;

/// A limit that only [`skip`] can reach.
pub const HOUR: Duration = Duration::from_secs(3600);
/// A limit whose passing is all that a test waits for.
pub const MOMENT: Duration = Duration::from_millis(50);

pub async fn play(script: Script) -> RunResult {
    Rig::new(script).run().await
}

/// Moves the clock of this test's runtime on.
pub async fn skip(duration: Duration) {
    tokio::time::pause();
    tokio::time::advance(duration).await;
    tokio::time::resume();
}

#[track_caller]
pub fn assert_answer(result: &RunResult, text: &str) {
    let cause = result.diagnostic().and_then(Diagnostic::operator_cause);
    assert_eq!(
        (result.stop_reason(), result.diagnostic()),
        (StopReason::Completed, None),
        "{cause:?}"
    );
    assert_eq!(result.text(), text);
}

#[track_caller]
pub fn assert_aborted(result: &RunResult, partial: &str) {
    assert_eq!((result.stop_reason(), result.diagnostic()), (StopReason::Aborted, None));
    assert_eq!(result.text(), partial);
}

#[track_caller]
pub fn assert_error<'a>(result: &'a RunResult, stage: &str, category: &str) -> &'a Diagnostic {
    assert_eq!(result.stop_reason(), StopReason::Error, "{result}");
    let diagnostic = result.diagnostic().unwrap();
    let cause = diagnostic.operator_cause();
    assert_eq!((diagnostic.stage(), diagnostic.category()), (stage, category), "{cause:?}");
    diagnostic
}

#[track_caller]
pub fn assert_cause(diagnostic: &Diagnostic, part: &str) {
    assert_holds(diagnostic.operator_cause().unwrap(), part);
}

#[track_caller]
pub fn assert_holds(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}

/// A shell that runs `script` with `command` as its arguments, and with its directory and variables.
pub fn in_shell(script: &str, command: &Command) -> Command {
    let command = command.as_std();
    // `HOME` is among the variables.
    let mut shell = isolated("sh", "".as_ref());
    shell.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell.current_dir(command.get_current_dir().unwrap());
    shell.args(["-c", script, "sh"]).arg(command.get_program()).args(command.get_args());
    shell
}

/// How the command ended.
#[derive(Debug)]
pub struct Ended {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ended {
    /// Waits for the command, and checks that it left no process.
    pub async fn of(rig: &Rig, child: tokio::process::Child) -> Self {
        let Output { status, stdout, stderr } = promptly(child.wait_with_output()).await.unwrap();
        rig.assert_no_process();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: status.code(), stdout: text(stdout), stderr: text(stderr) }
    }

    pub async fn running(rig: &Rig, command: &mut Command) -> Self {
        Self::of(rig, command.spawn().unwrap()).await
    }

    #[track_caller]
    pub fn assert(&self, code: i32, stdout: &str) {
        assert_eq!((self.code, &*self.stdout), (Some(code), stdout), "{}", self.stderr);
    }

    #[track_caller]
    pub fn json(&self, code: i32) -> serde_json::Value {
        assert_eq!((self.code, self.stdout.lines().count()), (Some(code), 1), "{self:?}");
        serde_json::from_str(&self.stdout).unwrap()
    }
}

/// Kills both guardians above a scripted server, after which no teardown can vouch for the tree.
pub fn kill_guardians(server: u32) {
    use rustix::process::Signal;
    let parent = |pid| subagent_tests::processes::parent(pid).unwrap();
    let guardians = [parent(server), parent(parent(server))];
    assert!(!guardians.contains(&std::process::id()), "the server has no guardians");
    // Stopped first, so that neither can act on the other's death.
    for signal in [Signal::STOP, Signal::KILL] {
        guardians.iter().for_each(|&pid| subagent_tests::processes::signal(pid, signal));
    }
}
