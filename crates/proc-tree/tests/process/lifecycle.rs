//! Waiting for a tree and stopping it.

use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use proc_tree::{Command, Containment, ProcessTree};
use tokio::io::AsyncReadExt;

use crate::support::*;

#[tokio::test]
async fn the_leaders_code_or_signal_is_reported_and_remembered() {
    let cases =
        [("exit 0", Some(0), None), ("exit 42", Some(42), None), ("kill -9 0", None, Some(9))];
    for containment in [Containment::Guardian, Containment::ProcessGroup] {
        for (script, code, signal) in cases {
            let mut command = sh(script);
            command.containment(containment);
            let (mut tree, _pipes) = command.spawn().await.unwrap();
            let status = promptly(tree.wait_leader()).await.unwrap();
            assert_eq!((status.code(), status.signal()), (code, signal));
            assert_eq!(promptly(tree.wait()).await.unwrap(), status);

            let exit = tree.stop(Duration::ZERO).await.unwrap();
            assert_eq!((exit.status(), exit.forced()), (status, false));
            assert_eq!(tree.stop(Duration::ZERO).await.unwrap(), exit);
            assert_eq!(tree.wait_leader().await.unwrap(), status);
        }
    }
}

#[tokio::test]
async fn wait_outlasts_the_leader_until_its_orphan_ends() {
    let script = "exec 3<&0; setsid sh -c 'echo $$; exec cat' <&3 & exit 5";
    let (mut tree, mut pipes) = sh(script).spawn().await.unwrap();
    let orphan = announced(&mut pipes, 1).await.remove(0);
    assert_eq!(promptly(tree.wait_leader()).await.unwrap().code(), Some(5));
    assert!(tokio::time::timeout(Duration::from_millis(20), tree.wait()).await.is_err());
    assert!(orphan.is_running());

    drop(pipes);
    assert_eq!(promptly(tree.wait()).await.unwrap().code(), Some(5));
    assert!(orphan.is_reaped());
}

#[tokio::test]
async fn the_grace_lets_the_leader_clean_up() {
    let script = "trap 'echo cleaned >&2; exit 3' TERM; echo ready; read never";
    let mut command = sh(script);
    command.stderr(proc_tree::StderrSink::discard());
    let (mut tree, mut pipes) = command.spawn().await.unwrap();
    read_line(&mut pipes).await;
    let exit = promptly(tree.stop(Duration::MAX)).await.unwrap();
    assert_eq!((exit.status().code(), exit.forced()), (Some(3), false));
    assert_eq!(tree.stderr_tail(), b"cleaned\n");
}

#[tokio::test]
async fn an_abandoned_stop_can_be_cut_short() {
    let script = "trap 'echo refused' TERM; echo ready; while :; do read never; done";
    let (mut tree, mut pipes) = sh(script).spawn().await.unwrap();
    read_line(&mut pipes).await;
    tokio::select! {
        exit = tree.stop(Duration::MAX) => panic!("stopped early: {exit:?}"),
        line = read_line(&mut pipes) => assert_eq!(line, "refused"),
    }
    let exit = tree.stop(Duration::ZERO).await.unwrap();
    assert_eq!((exit.status().signal(), exit.forced()), (Some(9), true));
}

#[tokio::test]
async fn guardians_do_not_hold_the_leaders_pipes_open() {
    let (mut tree, mut pipes) = sh("echo $$; exec sleep 600 >&-").spawn().await.unwrap();
    let mut stdout = String::new();
    promptly(pipes.stdout.read_to_string(&mut stdout)).await.unwrap();
    assert_eq!(stdout.trim(), tree.id().to_string());
    assert_eq!(tree.stop(PATIENCE).await.unwrap().status().signal(), Some(15));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_tree_can_be_moved_and_shared_between_threads() {
    let spawning = tokio::spawn(async { Command::new("cat").spawn().await });
    let (tree, _pipes) = spawning.await.unwrap().unwrap();
    let shared: &ProcessTree = &tree;
    let id = std::thread::scope(|scope| scope.spawn(|| shared.id()).join().unwrap());
    let leader = Process::running(id);
    let mut tree = tree;
    tokio::spawn(async move { tree.stop(PATIENCE).await }).await.unwrap().unwrap();
    assert!(leader.is_reaped());
}
