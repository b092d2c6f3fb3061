//! Shell trees, watching processes, and running a test as a host in its own process.

use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, fs, process, thread};

use proc_tree::{Command, Containment, Pipes, ProcessTree};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use tokio::io::AsyncReadExt;

/// Only a failing test waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);

/// Announces six processes on one line each.
pub(crate) const ESCAPEES: &str = r#"
    nap='echo $$; exec sleep 600'
    sh -c "$nap" &
    setsid sh -c "$nap" &
    (setsid sh -c "$nap" &)
    env -i setsid sh -c "$nap" &
    setsid sh -c "trap '' TERM HUP INT; $nap" &
    eval "$nap"
"#;

pub(crate) fn sh(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]);
    command
}

pub(crate) fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap()
}

pub(crate) async fn promptly<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.expect("it hung")
}

/// For the few changes that have no event, such as being reaped.
pub(crate) fn eventually(what: &str, holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "never happened: {what}");
        thread::sleep(Duration::from_millis(2));
    }
}

pub(crate) async fn read_line(pipes: &mut Pipes) -> String {
    let mut line = String::new();
    loop {
        match promptly(pipes.stdout.read_u8()).await.unwrap() {
            b'\n' => return line,
            byte => line.push(byte.into()),
        }
    }
}

pub(crate) async fn announced(pipes: &mut Pipes, count: usize) -> Vec<Process> {
    let mut processes = Vec::new();
    for _ in 0..count {
        processes.push(Process::running(read_line(pipes).await.parse().unwrap()));
    }
    processes
}

/// Runs `command` to a successful end and returns its stdout.
pub(crate) async fn output(mut command: Command) -> String {
    let (mut tree, mut pipes) = command.spawn().await.unwrap();
    let mut stdout = Vec::new();
    promptly(pipes.stdout.read_to_end(&mut stdout)).await.unwrap();
    assert!(promptly(tree.wait()).await.unwrap().success());
    String::from_utf8_lossy(&stdout).into_owned()
}

/// A guarded tree of [`ESCAPEES`].
pub(crate) struct Escapees {
    pub(crate) tree: ProcessTree,
    pub(crate) members: Vec<Process>,
    pub(crate) inner: Process,
    pub(crate) outer: Process,
}

impl Escapees {
    pub(crate) async fn start() -> Self {
        let (tree, mut pipes) = sh(ESCAPEES).spawn().await.unwrap();
        assert_eq!(tree.containment(), Containment::Guardian);
        let members = announced(&mut pipes, 6).await;
        let (inner, outer) = guardians(&tree);
        Self { tree, members, inner, outer }
    }
}

/// The inner and the outer guardian.
pub(crate) fn guardians(tree: &ProcessTree) -> (Process, Process) {
    let inner = Process::running(tree.id()).parent();
    let outer = inner.parent();
    assert_eq!(outer.status("PPid"), process::id().to_string());
    (inner, outer)
}

/// A process that this test started, directly or not. Dropping it does nothing.
pub(crate) struct Process {
    pub(crate) id: u32,
    pidfd: OwnedFd,
}

impl Process {
    pub(crate) fn running(id: u32) -> Self {
        let pid = Pid::from_raw(id.cast_signed()).unwrap();
        let process = Self { id, pidfd: pidfd_open(pid, PidfdFlags::empty()).unwrap() };
        assert!(process.is_running(), "{id} has already exited");
        process
    }

    pub(crate) fn parent(&self) -> Self {
        Self::running(self.status("PPid").parse().unwrap())
    }

    pub(crate) fn file(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.id).into()
    }

    pub(crate) fn status(&self, field: &str) -> String {
        let status = fs::read_to_string(self.file("status")).unwrap();
        let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        value.unwrap().trim().to_owned()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        pidfd_send_signal(&self.pidfd, signal).unwrap();
    }

    pub(crate) fn freeze(&self) {
        self.signal(Signal::STOP);
        eventually("it stops", || self.status("State").starts_with('T'));
    }

    pub(crate) fn is_running(&self) -> bool {
        !self.exits_within(Duration::ZERO)
    }

    pub(crate) fn is_reaped(&self) -> bool {
        !self.file("").exists()
    }

    pub(crate) fn await_exit(&self) {
        assert!(self.exits_within(PATIENCE), "{} survived", self.id);
    }

    fn exits_within(&self, limit: Duration) -> bool {
        let mut watched = [PollFd::new(&self.pidfd, PollFlags::IN)];
        let limit = limit.try_into().unwrap();
        rustix::io::retry_on_intr(|| poll(&mut watched, Some(&limit))).unwrap() == 1
    }
}

const HOST_MARKER: &str = "PROC_TREE_TEST_HOST";

/// Whether this process was started by [`host`].
pub(crate) fn is_host() -> bool {
    env::var_os(HOST_MARKER).is_some()
}

/// Runs the current test again in a process of its own, through `wrapper` if there is one.
pub(crate) fn host(wrapper: &[&str]) -> process::Command {
    let binary = env::current_exe().unwrap();
    let mut words = wrapper.iter().map(Path::new).chain([&*binary]);
    let mut command = process::Command::new(words.next().unwrap());
    command.args(words).args(["--exact", thread::current().name().unwrap(), "--nocapture"]);
    command.env(HOST_MARKER, "1");
    command
}

/// Checks that a run of this test binary ran some test, and passed.
pub(crate) fn assert_passes(command: &mut process::Command) -> process::Output {
    let output = command.output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    let passed = output.status.success() && !stdout.contains(" 0 passed");
    assert!(passed, "{stdout}\n{}", String::from_utf8_lossy(&output.stderr));
    output
}

/// Tells the person running the tests, past the harness's capture.
pub(crate) fn skip(reason: &str) {
    let notice = format!("skipped {}: {reason}\n", thread::current().name().unwrap());
    io::stderr().write_all(notice.as_bytes()).unwrap();
}
