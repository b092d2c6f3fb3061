//! Nothing that Codex starts outlives its run or its host.

use std::fs;
use std::path::Path;

use fixture_responses::Reply;
use rustix::process::Signal;
use subagent_core::{Provider, StopReason};
use subagent_tests::processes::{self, wait_for_none_in};
use subagent_tests::real::{BYPASS, Rig, answer, conclude, until};

/// A new session, a double fork, an empty environment, deafness to signals, and a plain wait.
const ESCAPES: &str = "setsid sleep 600 &
    (setsid sh -c 'sleep 600 &' &)
    env -i setsid sleep 600 &
    (trap '' TERM HUP INT; exec setsid sleep 600) &
    sleep 600; true";
const ESCAPEES: usize = 5;

fn sleepers(folder: &Path) -> usize {
    let command = |pid| fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    let commands = processes::working_in(folder).into_iter().map(command);
    commands.filter(|command| command == b"sleep\x00600\0").count()
}

async fn escaping_model() -> Rig {
    Rig::respond(|request| match request.tool_outputs().len() {
        0 => Reply::shell_call(ESCAPES),
        _ => Reply::hold(),
    })
    .await
}

async fn all_escaped(rig: &Rig) {
    until(|| sleepers(&rig.folder()) == ESCAPEES).await;
}

#[tokio::test]
async fn escaped_commands_are_gone_when_dispose_returns() {
    let rig = escaping_model().await;
    let run = rig.launch(rig.provider().permission_mode(BYPASS)).await;
    all_escaped(&rig).await;
    run.dispose().await.unwrap();
    assert_eq!(run.result().await.stop_reason(), StopReason::Aborted);
    rig.finish().await;
}

#[tokio::test]
async fn commands_left_by_a_completed_turn_are_gone_too() {
    let (escaped, gate) = tokio::sync::oneshot::channel();
    let call = serde_json::json!({"cmd": ESCAPES, "yield_time_ms": 250});
    let script = [Reply::tool_call("exec_command", call), Reply::answer("Done.").after(gate)];
    let rig = Rig::start(script).await;
    let run = rig.launch(rig.provider().permission_mode(BYPASS)).await;
    all_escaped(&rig).await;
    escaped.send(()).unwrap();
    assert_eq!(answer(&conclude(run).await), "Done.");
    rig.finish().await;
}

#[tokio::test]
async fn a_stubborn_mcp_server_is_gone_when_dispose_returns() {
    let script = format!("trap '' TERM HUP; {ESCAPES}");
    let rig = Rig::respond(|_| Reply::hold()).await.configure(toml::toml! {
        [mcp_servers.stubborn]
        command = "sh"
        args = ["-c", script]
        startup_timeout_sec = 600
    });
    let run = rig.launch(rig.provider()).await;
    all_escaped(&rig).await;
    run.dispose().await.unwrap();
    rig.finish().await;
}

#[tokio::test]
async fn the_tree_ends_with_a_host_that_is_killed_or_aborts() {
    for signal in [Signal::KILL, Signal::ABORT] {
        let rig = escaping_model().await;
        let mut command = rig.command();
        let mut host = command.args(["--permission-mode", BYPASS.as_str(), "Go."]).spawn().unwrap();
        all_escaped(&rig).await;
        processes::signal(host.id().unwrap(), signal);
        assert_eq!(host.wait().await.unwrap().code(), None);
        wait_for_none_in(&rig.folder()).await;
        rig.finish().await;
    }
}

#[tokio::test]
async fn the_tree_ends_with_a_dropped_run() {
    let rig = escaping_model().await;
    let run = rig.launch(rig.provider().permission_mode(BYPASS)).await;
    all_escaped(&rig).await;
    drop(run);
    wait_for_none_in(&rig.folder()).await;
    rig.finish().await;
}

#[tokio::test]
async fn the_tree_ends_with_a_dropped_runtime_while_the_run_is_still_held() {
    let rig = escaping_model().await;
    let provider = rig.provider().permission_mode(BYPASS).build().unwrap();
    let request = rig.request("Go.");
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let run = runtime.spawn(async move { provider.start(request).await }).await.unwrap().unwrap();
    all_escaped(&rig).await;
    runtime.shutdown_background();
    wait_for_none_in(&rig.folder()).await;
    assert!(!run.result().await.is_completed());
    rig.finish().await;
}

/// Runs the tests above again, from copies: the originals may be where only root can read.
#[tokio::test]
async fn all_of_this_holds_unprivileged() {
    let passed = subagent_tests::real::rerun_unprivileged(&["containment::"], &[]).await;
    assert!(passed.is_none_or(|passed| passed.contains("a_dropped_run ... ok")));
}
