//! The weaker containment, by choice and as a fallback.

use std::process;
use std::time::Duration;

use proc_tree::{Containment, ProcessTree};

use crate::support::*;

/// A leader and its child. `setup` runs first.
async fn pair(setup: &str) -> (ProcessTree, Vec<Process>) {
    let mut command = sh(r#"eval "$0"; sh -c 'echo $$; exec sleep 600' & echo $$; wait"#);
    command.arg(setup).containment(Containment::ProcessGroup);
    let (tree, mut pipes) = command.spawn().await.unwrap();
    assert_eq!(tree.containment(), Containment::ProcessGroup);
    (tree, announced(&mut pipes, 2).await)
}

/// Runs the test in a host whose guardian reaps orphans, which this machine's `init` may not do.
async fn under_a_reaper() {
    let host = host(&[]);
    let mut command = proc_tree::Command::new(host.get_program());
    command.args(host.get_args()).envs(host.get_envs().map(|(name, value)| (name, value.unwrap())));
    assert!(output(command).await.contains(" 1 passed"));
}

#[tokio::test]
async fn stop_terminates_the_group_and_kills_what_stays() {
    if !is_host() {
        return under_a_reaper().await;
    }
    for (setup, grace, forced) in [("", PATIENCE, false), ("trap '' TERM", Duration::ZERO, true)] {
        let (mut tree, members) = pair(setup).await;
        assert_eq!(tree.stop(grace).await.unwrap().forced(), forced);
        assert!(members.iter().all(Process::is_reaped));
    }
}

#[test]
fn dropping_kills_the_group_and_reaps_the_leader() {
    let (tree, members) = runtime().block_on(pair("trap '' TERM"));
    let leader = Process::running(tree.id());
    drop(tree);
    members.iter().for_each(Process::await_exit);
    eventually("the leader is reaped", || leader.is_reaped());
}

#[tokio::test]
async fn an_escapee_that_holds_stderr_does_not_hang_stop() {
    let mut command = sh("setsid sh -c 'echo $$; exec sleep 600' &");
    command.containment(Containment::ProcessGroup);
    let (mut tree, mut pipes) = command.spawn().await.unwrap();
    let escapee = announced(&mut pipes, 1).await.remove(0);
    promptly(tree.stop(PATIENCE)).await.unwrap();
    assert!(escapee.is_running());
    escapee.signal(rustix::process::Signal::KILL);
}

#[tokio::test]
async fn a_proc_of_another_pid_namespace_means_a_group() {
    if is_host() {
        let (mut tree, mut pipes) = sh("echo ran; exec cat").spawn().await.unwrap();
        assert_eq!(tree.containment(), Containment::ProcessGroup);
        assert_eq!(read_line(&mut pipes).await, "ran");
        assert!(!tree.stop(PATIENCE).await.unwrap().forced());
        return;
    }
    let unshare = ["unshare", "--map-root-user", "--pid", "--fork"];
    let probe = process::Command::new(unshare[0]).args(&unshare[1..]).arg("true").output();
    if !probe.is_ok_and(|probe| probe.status.success()) {
        return skip("this user cannot create a pid namespace");
    }
    assert_passes(&mut host(&unshare));
}
