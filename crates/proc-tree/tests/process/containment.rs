//! Nothing outlives a guarded tree, however the tree, its guardians or its host end.

use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{self, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use rustix::process::{Pid, Signal, child_subreaper, geteuid, kill_process_group};
use tokio::io::AsyncWriteExt;

use crate::support::*;

#[tokio::test]
async fn stop_ends_every_escapee() {
    let Escapees { mut tree, members, inner, outer } = Escapees::start().await;
    let exit = tree.stop(Duration::from_millis(50)).await.unwrap();
    assert!(exit.forced());
    assert!(members.iter().chain([&inner, &outer]).all(Process::is_reaped));
}

#[tokio::test]
async fn sigterm_reaches_other_sessions_and_stopped_processes() {
    let script =
        r#"nap='echo $$; exec sleep 600'; (setsid sh -c "$nap" &); setsid sh -c "$nap"; :"#;
    let (mut tree, mut pipes) = sh(script).spawn().await.unwrap();
    let members = announced(&mut pipes, 2).await;
    members[0].freeze();
    assert!(!promptly(tree.stop(Duration::MAX)).await.unwrap().forced());
    assert!(members.iter().all(Process::is_reaped));
}

#[tokio::test]
async fn a_tree_that_keeps_forking_is_emptied() {
    let script = r#"trap '' TERM
        for n in $(seq 200); do setsid sh -c 'echo $$; exec sleep 600' & done; wait"#;
    let (mut tree, mut pipes) = sh(script).spawn().await.unwrap();
    let members = announced(&mut pipes, 20).await;
    tree.stop(Duration::ZERO).await.unwrap();
    assert!(members.iter().all(Process::is_reaped));
    // The pipe ends only when every process that inherited it is gone, announced or not.
    promptly(tokio::io::copy(&mut pipes.stdout, &mut tokio::io::sink())).await.unwrap();
}

#[test]
fn dropping_the_tree_after_its_runtime_leaves_no_process_or_zombie() {
    let Escapees { tree, members, inner, outer } = runtime().block_on(Escapees::start());
    drop(tree);
    eventually("the outer guardian is reaped", || outer.is_reaped());
    assert!(members.iter().chain([&inner]).all(Process::is_reaped));
}

#[test]
fn dropping_the_runtime_ends_a_tree_that_a_task_owns() {
    let runtime = runtime();
    let Escapees { mut tree, members, outer, .. } = runtime.block_on(Escapees::start());
    runtime.spawn(async move { tree.wait().await });
    drop(runtime);
    eventually("the outer guardian is reaped", || outer.is_reaped());
    assert!(members.iter().all(Process::is_reaped));
}

#[test]
fn a_tree_outlives_the_thread_that_started_it() {
    let runtime = runtime();
    let handle = runtime.handle().clone();
    let starter = thread::spawn(move || {
        let task = fs::canonicalize("/proc/thread-self").unwrap();
        (task, handle.block_on(sh("read word; echo $word").spawn()).unwrap())
    });
    let (task, (mut tree, mut pipes)) = starter.join().unwrap();
    let (_, outer) = guardians(&tree);
    eventually("the guardian has seen the thread end", || {
        !task.exists()
            && outer.status("ShdPnd").bytes().all(|digit| digit == b'0')
            && outer.status("State").starts_with('S')
    });
    runtime.block_on(async {
        pipes.stdin.write_all(b"alive\n").await.unwrap();
        assert_eq!(read_line(&mut pipes).await, "alive");
        assert!(promptly(tree.wait()).await.unwrap().success());
    });
}

/// As the host, starts a tree and waits. As the test, has `end` end that host.
fn end_the_host(end: impl FnOnce(Pid, &[Process])) {
    if is_host() {
        let Escapees { tree: _tree, members, inner, outer } = runtime().block_on(Escapees::start());
        let ids = [outer, inner].into_iter().chain(members).map(|process| process.id.to_string());
        eprintln!("{}", Vec::from_iter(ids).join(" "));
        io::stdin().lines().for_each(drop);
        return;
    }
    let mut command = host(&["env", "--default-signal", "prlimit", "--core=0"]);
    command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut host = command.spawn().unwrap();
    let _keeps_it_waiting = host.stdin.take();
    let line = BufReader::new(host.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    let all = Vec::from_iter(line.split(' ').map(|id| Process::running(id.parse().expect(&line))));
    end(Pid::from_child(&host), &all[..2]);
    assert!(host.wait().unwrap().signal().is_some());
    all.iter().for_each(Process::await_exit);
}

#[test]
fn the_tree_dies_with_a_killed_host() {
    end_the_host(|host, _| kill_process_group(host, Signal::KILL).unwrap());
}

#[test]
fn the_tree_dies_with_a_host_that_aborts() {
    end_the_host(|host, _| kill_process_group(host, Signal::ABORT).unwrap());
}

#[test]
fn the_tree_dies_with_a_host_that_gets_ctrl_c() {
    end_the_host(|host, _| kill_process_group(host, Signal::INT).unwrap());
}

#[test]
fn the_tree_dies_with_its_host_while_both_guardians_are_stopped() {
    end_the_host(|host, guardians| {
        guardians.iter().for_each(Process::freeze);
        kill_process_group(host, Signal::KILL).unwrap();
    });
}

#[tokio::test]
async fn either_guardian_clears_the_tree_when_the_other_is_killed() {
    for victim in 0..2 {
        let Escapees { mut tree, members, inner, outer } = Escapees::start().await;
        [inner, outer][victim].signal(Signal::KILL);
        assert_eq!(promptly(tree.wait()).await.unwrap().signal(), Some(9));
        assert!(members.iter().all(Process::is_reaped));
        tree.stop(Duration::ZERO).await.unwrap();
    }
}

#[tokio::test]
async fn losing_both_guardians_is_an_error() {
    let (mut tree, _pipes) = sh("exec cat").spawn().await.unwrap();
    let leader = Process::running(tree.id());
    let (inner, outer) = guardians(&tree);
    // Stopped, the outer one cannot take over in between.
    outer.freeze();
    inner.signal(Signal::KILL);
    outer.signal(Signal::KILL);
    leader.await_exit();
    let error = promptly(tree.stop(Duration::MAX)).await.unwrap_err();
    assert!(format!("{error:?}").contains("both guardians"), "{error:?}");
}

#[tokio::test]
async fn a_stopped_guardian_does_not_hide_the_end_of_the_tree() {
    for victim in 0..2 {
        let (mut tree, pipes) = sh("cat; exit 7").spawn().await.unwrap();
        <[Process; 2]>::from(guardians(&tree))[victim].signal(Signal::STOP);
        drop(pipes);
        assert_eq!(promptly(tree.wait()).await.unwrap().code(), Some(7));
    }
}

#[tokio::test]
async fn kill_works_while_both_guardians_are_stopped() {
    let Escapees { mut tree, members, inner, outer } = Escapees::start().await;
    outer.freeze();
    inner.freeze();
    tree.kill();
    promptly(tree.wait()).await.unwrap();
    assert!(members.iter().all(Process::is_reaped));
}

#[tokio::test]
async fn the_rest_of_the_host_is_untouched() {
    let mut sibling = process::Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    let (mut first, mut second) = (Escapees::start().await, Escapees::start().await);
    assert_eq!(child_subreaper().unwrap(), None);

    first.tree.stop(Duration::ZERO).await.unwrap();
    assert!(second.members.iter().all(Process::is_running));
    second.tree.stop(Duration::ZERO).await.unwrap();
    assert!(sibling.wait().unwrap().success());
}

#[test]
fn all_of_this_holds_for_an_unprivileged_user() {
    if !geteuid().is_root() {
        return skip("the other tests are already unprivileged");
    }
    let directory = tempfile::tempdir().unwrap();
    fs::set_permissions(&directory, fs::Permissions::from_mode(0o755)).unwrap();
    let copy = directory.path().join("process");
    // Written from here, the file could leak into another test's child and be too busy to execute.
    let mut install = process::Command::new("install");
    assert!(install.arg(env::current_exe().unwrap()).arg(&copy).status().unwrap().success());

    let mut tests = process::Command::new(copy);
    tests.args(["containment::", "--skip", "unprivileged"]).uid(65534).gid(65534);
    assert_passes(tests.current_dir(&directory).env("PATH", "/usr/bin:/bin"));
}
