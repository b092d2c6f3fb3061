//! What the leader starts with, and why it may not start.

use std::ffi::OsStr;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::task::{Context, Waker};
use std::time::Duration;

use proc_tree::{Command, Containment};

use crate::support::*;

#[tokio::test]
async fn spawn_errors_name_their_cause() {
    let cases = [
        ("/no/such/program", "/", ErrorKind::NotFound, "/no/such/program"),
        ("no-such-program", "/", ErrorKind::NotFound, "no-such-program"),
        ("/etc/passwd", "/", ErrorKind::PermissionDenied, "/etc/passwd"),
        ("/bin/s\0h", "/", ErrorKind::InvalidInput, "/bin/s"),
        ("sh", "/no/such/directory", ErrorKind::NotFound, "/no/such/directory"),
        ("sh", "/etc/passwd", ErrorKind::NotADirectory, "/etc/passwd"),
    ];
    for containment in [Containment::Guardian, Containment::ProcessGroup] {
        for (program, directory, kind, named) in cases {
            let mut command = Command::new(program);
            command.current_dir(directory).containment(containment);
            let error = command.spawn().await.unwrap_err();
            assert_eq!(error.kind(), kind, "{containment}: {error:?}");
            assert!(error.to_string().contains(named), "{error}");
        }
    }
}

#[tokio::test]
async fn a_bare_name_is_found_in_the_childs_path_and_arguments_arrive_intact() {
    let directory = tempfile::Builder::new().prefix("sp ace é").tempdir().unwrap();
    symlink("/bin/sh", directory.path().join("own-shell")).unwrap();
    for containment in [Containment::Guardian, Containment::ProcessGroup] {
        let with_path = |path: &OsStr| {
            let mut command = Command::new("own-shell");
            command.args(["-c", r#"printf '[%s]' "$@"; pwd -P"#, "-", "", "a b", "$HOME"]);
            command.env("PATH", path).current_dir(&directory).containment(containment);
            command
        };
        let expected =
            format!("[][a b][$HOME]{}\n", directory.path().canonicalize().unwrap().display());
        assert_eq!(output(with_path(directory.path().as_os_str())).await, expected);
        let relative = with_path(OsStr::new("/nowhere::.")).spawn().await;
        assert_eq!(relative.unwrap_err().kind(), std::io::ErrorKind::NotFound);
    }
}

#[tokio::test]
async fn env_clear_leaves_only_what_is_set_afterwards() {
    let mut command = Command::new("env");
    command.env("BEFORE", "1").env_clear().envs([("AFTER", "2")]);
    assert_eq!(output(command).await, "AFTER=2\n");
}

#[tokio::test]
async fn scrubbed_secrets_reach_neither_the_child_nor_its_guardians() {
    if !is_host() {
        let mut host = host(&[]);
        host.envs([("my_Api_Key", "hunter2"), ("GIT_CONFIG_COUNT", "1")]);
        host.envs([("GIT_CONFIG_KEY_0", "http.extraheader"), ("GIT_CONFIG_VALUE_0", "hunter2")]);
        host.env(OsStr::from_bytes(b"RAW\xff"), OsStr::from_bytes(b"kept\xfe"));
        assert_passes(host.env(OsStr::from_bytes(b"\xffTOKEN"), "hunter2"));
        return;
    }
    let mut command = Command::new("cat");
    command.scrub_credentials().env("PASSED_KEY", "explicit");
    let (tree, mut pipes) = command.spawn().await.unwrap();
    tokio::io::AsyncWriteExt::write_all(&mut pipes.stdin, b"running\n").await.unwrap();
    read_line(&mut pipes).await;
    let (inner, outer) = guardians(&tree);
    for process in [Process::running(tree.id()), inner, outer] {
        let environment = fs::read(process.file("environ")).unwrap().escape_ascii().to_string();
        assert!(environment.contains("PASSED_KEY=explicit"));
        assert!(environment.contains(r"RAW\xff=kept\xfe"));
        assert!(!environment.contains("hunter2"));
    }

    let home = tempfile::tempdir().unwrap();
    let mut git = sh("git init --quiet && git config --list");
    git.scrub_credentials().current_dir(&home).env("HOME", home.path());
    let settings = output(git).await;
    assert!(settings.contains("core.bare=false") && !settings.contains("hunter2"));
}

#[tokio::test]
async fn the_leader_inherits_no_signal_state_and_no_descriptor() {
    if !is_host() {
        let leak = ["sh", "-c", r#"exec "$@" 3</dev/null 9</dev/null"#, "-"];
        let mask = ["env", "--ignore-signal=HUP,INT,CHLD", "--block-signal=USR1,TERM"];
        assert_passes(&mut host(&[&leak[..], &mask].concat()));
        return;
    }
    let mut signals = Command::new("grep");
    signals.args(["-E", "^Sig(Blk|Ign)", "/proc/self/status"]);
    assert_eq!(output(signals).await, "SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n");
    assert_eq!(output(sh("ls /proc/$$/fd; :")).await, "0\n1\n2\n");
}

#[tokio::test]
async fn guardians_do_not_answer_to_the_leaders_command_line() {
    let (tree, _pipes) = sh("cat; : needle").spawn().await.unwrap();
    for guardian in <[Process; 2]>::from(guardians(&tree)) {
        assert_eq!(guardian.status("Name"), "tree-guardian");
        eventually("the command is erased", || {
            let command_line = fs::read_to_string(guardian.file("cmdline")).unwrap();
            command_line.trim_end_matches('\0') == "tree-guardian"
        });
    }
}

#[tokio::test]
async fn dropping_the_spawn_future_ends_what_it_started() {
    let mut spawn = Box::pin(async { sh(ESCAPEES).spawn().await });
    // This thread runs the I/O driver, so the guardian's report cannot have been seen yet.
    assert!(spawn.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    let child = fs::read_to_string("/proc/thread-self/children").unwrap();
    let outer = Process::running(child.trim().parse().unwrap());
    drop(spawn);
    eventually("the outer guardian is reaped", || outer.is_reaped());
}

#[tokio::test]
async fn trees_leave_no_descriptor_thread_or_child_behind() {
    if !is_host() {
        assert_passes(&mut host(&[]));
        return;
    }
    let count = |directory| fs::read_dir(directory).unwrap().count();
    let mut counts = Vec::new();
    for _ in 0..20 {
        Command::new("/no/such/program").spawn().await.unwrap_err();
        Command::new("cat").spawn().await.unwrap().0.stop(Duration::ZERO).await.unwrap();
        counts.push((count("/proc/self/fd"), count("/proc/self/task")));
    }
    assert!(counts.iter().all(|count| *count == counts[0]), "{counts:?}");
    assert_eq!(fs::read_to_string("/proc/thread-self/children").unwrap(), "");
}
