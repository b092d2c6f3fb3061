//! An agent as a child process that exchanges lines over stdin and stdout.
//!
//! This is the plumbing that out-of-process providers share: a scrubbed environment, bounded
//! buffers, exit facts, masked causes and the teardown.

mod blocked;
mod hook;
mod lines;
mod process;
mod secrets;
mod settings;

use std::error::Error;
use std::fmt;
use std::pin::Pin;
use std::time::Duration;

pub use proc_tree::{Command, Containment, SpawnError, StderrSink, StopError, is_credential};

// Shared by our providers, and no part of the API.
#[doc(hidden)]
pub use self::blocked::shows_a_block;
#[doc(hidden)]
pub use self::hook::forget_repository;
use self::process::Process;
pub use self::process::{Broken, FirstStep};
pub use self::settings::{Settings, SettingsError};
use crate::session::Ready;
use crate::{CancellationToken, Diagnostic, Origin, Workspace};

/// How much of the end of stderr goes into a cause.
const CAUSE_STDERR_BYTES: usize = 2048;
/// How long the news of a broken child waits for the end of its stderr.
const EXPLAIN_LIMIT: Duration = Duration::from_millis(500);

type Spawning = Pin<Box<dyn Future<Output = Result<Process, SpawnError>> + Send>>;

/// An agent and all its descendants. Dropping it kills them at once.
///
/// It exists before its process does, so that a session's `close` can stop whatever an `open` that
/// was cut short has started.
pub struct Child {
    settings: Settings,
    /// What its workspace is a copy of, if it is one.
    origin: Option<Origin>,
    spawning: Option<Spawning>,
    process: Option<Process>,
}

impl Child {
    /// Starts nothing yet.
    pub fn new(settings: Settings) -> Self {
        Self { settings, origin: None, spawning: None, process: None }
    }

    /// Says that its workspace is in a copy, if there is an `origin`. Its git is then not led to the
    /// host's repository, as a hook's variables would, and its Python imports the copy's code.
    pub fn set_origin(&mut self, origin: Option<Origin>) {
        self.origin = origin;
    }

    /// What it was made with.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Starts `command` in `workspace`, in place of any earlier process.
    ///
    /// # Errors
    ///
    /// If the program cannot be started.
    pub async fn spawn(
        &mut self,
        mut command: Command,
        workspace: &Workspace,
    ) -> Result<(), SpawnError> {
        if self.origin.is_some() {
            forget_repository(&mut command);
        }
        self.settings.apply(&mut command);
        let own = self.settings.var("PYTHONPATH");
        if let Some(path) = self.origin.as_ref().and_then(|origin| origin.python_path_before(own)) {
            command.env("PYTHONPATH", path);
        }
        // Some programs believe this variable rather than their real directory.
        command.current_dir(workspace.path()).env("PWD", workspace.path());
        self.spawning = Some(Box::pin(async move { command.spawn().await.map(Process::new) }));
        self.finish_spawning().await
    }

    async fn finish_spawning(&mut self) -> Result<(), SpawnError> {
        if let Some(spawning) = &mut self.spawning {
            let spawned = spawning.await;
            self.spawning = None;
            self.process = Some(spawned?);
        }
        Ok(())
    }

    /// The facts about its process, for [`Session::open`](crate::session::Session::open) to add to.
    pub fn ready(&self) -> Ready {
        let tree = self.process.as_ref().map(|process| &process.tree);
        Ready {
            process_id: tree.map(|tree| tree.id()),
            containment: tree.map(|tree| tree.containment()),
            ..Ready::default()
        }
    }

    /// Queues one line, without its newline. It is written while [`recv`](Self::recv) waits.
    pub fn send(&mut self, line: &[u8]) {
        if let Some(process) = &mut self.process {
            trace(&self.settings, process.tree.id(), "sending", line);
            process.send(line);
        }
    }

    /// The next line, without its newline or any terminal escapes before a JSON object. All that
    /// the child wrote comes before the news of its exit. Cancel-safe.
    ///
    /// # Errors
    ///
    /// If there will be no more lines.
    pub async fn recv(&mut self) -> Result<&[u8], Broken> {
        let process = self.process.as_mut().ok_or(Broken::Closed)?;
        let pid = process.tree.id();
        let line = process.recv().await?;
        trace(&self.settings, pid, "received", line);
        Ok(without_leading_escapes(line))
    }

    /// The next line, if it came with the one that [`recv`](Self::recv) gave.
    pub fn try_recv(&mut self) -> Option<&[u8]> {
        let process = self.process.as_mut()?;
        let pid = process.tree.id();
        let line = process.try_recv()?;
        trace(&self.settings, pid, "received", line);
        Some(without_leading_escapes(line))
    }

    /// Begins to stop a broken child, and adds its exit facts and last words to `diagnostic`.
    pub async fn explain(&mut self, broken: Broken, diagnostic: Diagnostic) -> Diagnostic {
        // Stopping is repeatable, so the session's `close` finishes it and reports any failure.
        _ = tokio::time::timeout(EXPLAIN_LIMIT, self.stop(&CancellationToken::new())).await;
        let stderr = self.process.as_ref().map(|process| process.tree.stderr_tail());
        let stderr = self.settings.mask(&String::from_utf8_lossy(&stderr.unwrap_or_default()));
        let start = stderr.ceil_char_boundary(stderr.len().saturating_sub(CAUSE_STDERR_BYTES));
        let diagnostic = match stderr[start..].trim() {
            "" => diagnostic.with_cause(broken.to_string()),
            tail => diagnostic.with_cause(format!("{broken}; its stderr ends with:\n{tail}")),
        };
        match broken {
            Broken::Exited(status) => diagnostic.with_exit(status),
            _ => diagnostic,
        }
    }

    /// Writes what the pipe will take without waiting, closes it, and ends the whole tree: SIGTERM,
    /// then SIGKILL after the grace or once `hurry` is cancelled. Repeatable.
    ///
    /// # Errors
    ///
    /// If the tree is not empty by the final limit.
    pub async fn stop(&mut self, hurry: &CancellationToken) -> Result<(), StopError> {
        self.stop_after(FirstStep::None, hurry).await
    }

    /// Takes `step`, and then does what [`stop`](Self::stop) does. The two share one grace, and
    /// `hurry` cuts both short.
    ///
    /// # Errors
    ///
    /// If the tree is not empty by the final limit.
    pub async fn stop_after(
        &mut self,
        step: FirstStep,
        hurry: &CancellationToken,
    ) -> Result<(), StopError> {
        // A spawn that failed has left nothing to stop.
        _ = self.finish_spawning().await;
        match &mut self.process {
            Some(process) => process.stop(step, self.settings.grace, hurry).await,
            None => Ok(()),
        }
    }
}

impl fmt::Debug for Child {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Child").field("ready", &self.ready()).finish_non_exhaustive()
    }
}

/// `error` with its sources, as a cause for the operator.
pub fn error_chain(error: &(dyn Error + 'static)) -> String {
    let errors = std::iter::successors(Some(error), |&error| error.source());
    errors.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

/// The masking is done only if somebody listens at this level.
fn trace(settings: &Settings, pid: u32, direction: &str, line: &[u8]) {
    tracing::trace!(target: "subagent_core::wire", pid, line = %settings.mask(&String::from_utf8_lossy(line)), "{direction}");
}

/// A wrapper that sets a title or resets colours ends no line, so its codes land before a message.
fn without_leading_escapes(line: &[u8]) -> &[u8] {
    let (before, object) = line.split_at(line.iter().position(|&byte| byte == b'{').unwrap_or(0));
    if before.starts_with(b"\x1b") && strip_ansi_escapes::strip(before).trim_ascii().is_empty() {
        tracing::warn!(bytes = before.len(), "skipped terminal escapes before a message");
        return object;
    }
    line
}
