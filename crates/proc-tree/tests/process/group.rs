//! The weaker containment, by choice and as a fallback.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{self, Stdio};
use std::time::Duration;

use proc_tree::{Command, Containment, ProcessTree};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncReadExt;

use crate::support::*;

/// A leader and its child. `setup` runs first.
async fn pair(setup: &str) -> (ProcessTree, Vec<Process>) {
    let mut command = sh(r#"eval "$0"; sh -c 'echo $$; exec sleep 600' & echo $$; wait"#);
    command.arg(setup).containment(Containment::ProcessGroup);
    let (tree, mut pipes) = command.spawn().await.unwrap();
    assert_eq!(tree.containment(), Containment::ProcessGroup);
    (tree, announced(&mut pipes, 2).await)
}

#[tokio::test]
async fn stop_terminates_the_group_and_kills_what_stays() {
    for (setup, grace, forced) in [("", PATIENCE, false), ("trap '' TERM", Duration::ZERO, true)] {
        let (mut tree, members) = pair(setup).await;
        assert_eq!(tree.stop(grace).await.unwrap().forced(), forced);
        assert!(!members.iter().any(Process::is_running));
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

fn grouped(script: &str) -> Command {
    let mut command = sh(script);
    command.containment(Containment::ProcessGroup).scrub_credentials();
    command
}

async fn escapees() -> (ProcessTree, Vec<Process>) {
    let (tree, mut pipes) = grouped(ESCAPEES).spawn().await.unwrap();
    (tree, announced(&mut pipes, 6).await)
}

#[tokio::test]
async fn stop_ends_every_escapee_and_nothing_else() {
    let mut sibling = process::Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    let ((mut first, members), (second, others)) = (escapees().await, escapees().await);
    assert!(first.stop(Duration::from_millis(50)).await.unwrap().forced());
    assert!(!members.iter().any(Process::is_running));
    assert!(others.iter().all(|other| other.is_running() && !other.status("State").contains('T')));
    drop(second);
    others.iter().for_each(Process::await_exit);
    assert!(sibling.wait().unwrap().success());
}

/// The orphan is often still in one of its `exec`s when the leader is reaped.
#[tokio::test]
async fn an_orphan_in_a_new_session_is_found_at_once() {
    for _ in 0..100 {
        let mut command = grouped("setsid env env sh -c 'sleep 600 &' &");
        let (mut tree, mut pipes) = command.spawn().await.unwrap();
        tree.wait_leader().await.unwrap();
        tree.stop(Duration::ZERO).await.unwrap();
        // The pipe ends only when every process that inherited it is gone.
        promptly(pipes.stdout.read_to_end(&mut Vec::new())).await.unwrap();
    }
}

#[tokio::test]
async fn a_tree_that_keeps_forking_is_emptied() {
    let script = r#"trap '' TERM
        for n in $(seq 200); do (setsid sh -c 'echo $$; exec sleep 600' &); done; sleep 600"#;
    let (mut tree, mut pipes) = grouped(script).spawn().await.unwrap();
    announced(&mut pipes, 20).await;
    tree.stop(Duration::ZERO).await.unwrap();
    promptly(pipes.stdout.read_to_end(&mut Vec::new())).await.unwrap();
}

#[tokio::test]
async fn a_nested_tree_keeps_the_outer_marker_even_with_a_cleared_environment() {
    if is_host() {
        let mut env = Command::new("env");
        env.env_clear().containment(Containment::ProcessGroup);
        let variables = output(env).await;
        assert!(variables.lines().all(|line| line.starts_with("PROC_TREE_")), "{variables}");
        return assert!(variables.lines().count() >= 2, "{variables}");
    }
    let host = host(&[]);
    let mut command = Command::new(host.get_program());
    command.args(host.get_args()).envs(host.get_envs().map(|(name, value)| (name, value.unwrap())));
    command.containment(Containment::ProcessGroup);
    assert!(output(command).await.contains(" 1 passed"));
}

/// A process without group, parent or marker, which was seen while it had its parent.
async fn unmarked_orphan() -> (ProcessTree, Vec<Process>) {
    let mut command = grouped("env -i setsid sh -c 'echo $$; exec sleep 600' & read never");
    let (mut tree, mut pipes) = command.spawn().await.unwrap();
    let orphan = announced(&mut pipes, 1).await;
    // Looking for wrappers spares the wait for the next periodic look.
    tree.end_wrapped("no-such-wrapper", PATIENCE).await;
    drop(pipes);
    tree.wait_leader().await.unwrap();
    (tree, orphan)
}

#[tokio::test]
async fn a_process_that_was_seen_once_is_remembered() {
    let (mut tree, orphan) = unmarked_orphan().await;
    assert!(!promptly(tree.stop(Duration::MAX)).await.unwrap().forced());
    assert!(!orphan[0].is_running());
}

#[test]
fn the_watcher_ends_the_trees_of_a_killed_host_and_no_others() {
    let runtime = runtime();
    let (_tree, members) = runtime.block_on(escapees());
    if is_host() {
        let mut unmarked = grouped("exec env -i sh -c 'echo $$; exec sleep 600'");
        let (_unmarked, mut pipes) = runtime.block_on(unmarked.spawn()).unwrap();
        let leader = runtime.block_on(announced(&mut pipes, 1));
        let (_orphaned, orphan) = runtime.block_on(unmarked_orphan());
        let ids =
            members.iter().chain(&leader).chain(&orphan).map(|process| process.id.to_string());
        eprintln!("{}", Vec::from_iter(ids).join(" "));
        return std::io::stdin().lines().for_each(drop);
    }
    let mut command = host(&[]);
    command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut host = command.spawn().unwrap();
    let _keeps_it_waiting = host.stdin.take();
    let line = BufReader::new(host.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    let all = Vec::from_iter(line.split(' ').map(|id| Process::running(id.parse().expect(&line))));
    kill_process_group(Pid::from_child(&host), Signal::KILL).unwrap();
    host.wait().unwrap();
    all.iter().for_each(Process::await_exit);
    assert!(members.iter().all(Process::is_running));
}

/// It leaves the group, its parent and its marker, unless a look happens to catch it before.
#[tokio::test]
async fn an_escapee_that_holds_stderr_does_not_hang_stop() {
    let mut command = grouped("env -i setsid sh -c 'sleep 600 & echo $!'");
    let (mut tree, mut pipes) = command.spawn().await.unwrap();
    let escapee = announced(&mut pipes, 1).await.remove(0);
    tree.wait_leader().await.unwrap();
    promptly(tree.stop(PATIENCE)).await.unwrap();
    if escapee.is_running() {
        escapee.signal(Signal::KILL);
    }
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
