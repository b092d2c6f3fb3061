//! Stands in for `codex app-server`, and plays a [`Script`](subagent_tests::scripted::Script).

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufRead, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{self, Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use anyhow::Context;
use serde_json::Value;
use subagent_tests::PATIENCE;
use subagent_tests::repo::sh;
use subagent_tests::scripted::{FOLDER_VARIABLE, RECEIVED_FILE, SCRIPT_FILE, Step, Stream};
use tokio::signal::unix::{SignalKind, signal};

/// Holds the steps of a process that a script started.
const STEPS_VARIABLE: &str = "SCRIPTED_APP_SERVER_STEPS";
/// Repeated bytes are written in batches of about what a pipe holds.
const BATCH_BYTES: usize = 64 << 10;

fn main() -> anyhow::Result<()> {
    let folder = PathBuf::from(env::var_os(FOLDER_VARIABLE).context(FOLDER_VARIABLE)?);
    let script = env::var(STEPS_VARIABLE).or_else(|_| fs::read_to_string(folder.join(SCRIPT_FILE)));
    let mut server = Server {
        // The standard handle would cut the output at newlines.
        stdout: io::stdout().as_fd().try_clone_to_owned()?.into(),
        received: File::options().append(true).open(folder.join(RECEIVED_FILE))?,
        requests: HashMap::new(),
        folder,
    };
    for step in serde_json::from_str::<Vec<Step>>(&script?)? {
        server.play(step)?;
    }
    server.read_until(|_| false).map(drop)
}

struct Server {
    folder: PathBuf,
    stdout: File,
    received: File,
    requests: HashMap<String, Value>,
}

impl Server {
    /// A write to a client that has closed its end is no error: the script goes on.
    fn play(&mut self, step: Step) -> anyhow::Result<()> {
        match step {
            Step::Expect(method) => {
                let request = self.read_until(|frame| frame["method"] == method)?;
                self.requests.insert(method, request);
            }
            Step::Respond { method, mut frame } => {
                let request = self.requests.remove(&method).context("no such request came")?;
                frame["id"] = request["id"].clone();
                if let Some(ephemeral @ Value::Null) = frame.pointer_mut("/result/thread/ephemeral")
                {
                    *ephemeral = (request["params"]["ephemeral"] == true).into();
                }
                if let Some(cwd @ Value::Null) = frame.pointer_mut("/result/cwd") {
                    *cwd = serde_json::to_value(env::current_dir()?)?;
                }
                _ = self.stdout.write_all(format!("{frame}\n").as_bytes());
            }
            Step::AwaitReply(id) => {
                self.read_until(|frame| frame["id"] == id && frame["method"].is_null())?;
            }
            Step::Write { stream: Stream::Stdout, bytes, times } => {
                _ = repeat(&self.stdout, &bytes, times);
            }
            Step::Write { stream: Stream::Stderr, bytes, times } => {
                _ = repeat(io::stderr(), &bytes, times);
            }
            Step::Trickle(bytes) => {
                for byte in bytes {
                    _ = self.stdout.write_all(&[byte]);
                    thread::sleep(Duration::from_micros(100));
                }
            }
            Step::Pause(duration) => thread::sleep(duration),
            Step::Mark(mark) => set_mark(&self.folder.join(mark))?,
            Step::AwaitMark(mark) => {
                while !self.folder.join(&mark).is_symlink() {
                    anyhow::ensure!(self.folder.exists(), "the test is over");
                    thread::sleep(Duration::from_millis(1));
                }
            }
            Step::Snapshot(name) => {
                fs::write(self.folder.join(&name), fs::read(Path::new("/proc/self").join(name))?)?;
            }
            Step::Shell(script) => _ = sh(Path::new("."), &script),
            Step::Spawn(steps) => {
                let mut command = Command::new(env::current_exe()?);
                command.env(STEPS_VARIABLE, serde_json::to_string(&steps)?);
                command.stdin(Stdio::null()).spawn()?;
            }
            Step::Setsid => _ = rustix::process::setsid()?,
            Step::IgnoreSigterm => ignore_sigterm(self.folder.join("sigterm"))?,
            Step::Exit(code) => process::exit(code),
            Step::Hang => {
                // Longer than any test waits, yet a failed one leaves nothing for good.
                thread::sleep(4 * PATIENCE);
                anyhow::bail!("nobody ended this process");
            }
        }
        Ok(())
    }

    fn read_until(&mut self, wanted: impl Fn(&Value) -> bool) -> anyhow::Result<Value> {
        loop {
            let mut line = Vec::new();
            io::stdin().lock().read_until(b'\n', &mut line)?;
            if !line.ends_with(b"\n") {
                process::exit(0);
            }
            self.received.write_all(&line)?;
            let frame = serde_json::from_slice(&line)?;
            if wanted(&frame) {
                return Ok(frame);
            }
        }
    }
}

fn repeat(mut stream: impl Write, bytes: &[u8], mut times: u64) -> io::Result<()> {
    let per_batch = times.min(BATCH_BYTES.div_ceil(bytes.len()) as u64);
    let batch = bytes.repeat(per_batch as usize);
    while times > 0 {
        let count = times.min(per_batch);
        stream.write_all(&batch[..count as usize * bytes.len()])?;
        times -= count;
    }
    Ok(())
}

fn set_mark(path: &Path) -> io::Result<()> {
    symlink(process::id().to_string(), path)
}

/// tokio is the one way to a signal handler here that needs no `unsafe`.
fn ignore_sigterm(mark: PathBuf) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let mut sigterm = runtime.block_on(async { signal(SignalKind::terminate()) })?;
    thread::spawn(move || {
        runtime.block_on(sigterm.recv());
        set_mark(&mark)
    });
    Ok(())
}
