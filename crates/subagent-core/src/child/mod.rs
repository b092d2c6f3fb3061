//! An agent as a child process that exchanges lines over stdin and stdout.
//!
//! This is the plumbing that out-of-process providers share: a scrubbed environment, bounded
//! buffers, exit facts, masked causes and the teardown.

mod lines;
mod secrets;
mod settings;
mod spawner;

use std::collections::VecDeque;
use std::process::ExitStatus;
use std::time::Duration;

use proc_tree::ProcessTree;
pub use proc_tree::{Command, Containment, SpawnError, StderrSink};
use tokio::io::AsyncWriteExt;
use tokio::process::{ChildStdin, ChildStdout};
use tokio::time::{Instant, timeout};

use self::lines::{Lines, MAX_LINE_BYTES};
pub use self::settings::{Settings, SettingsError};
pub use self::spawner::Spawner;
use crate::session::Ready;
use crate::{CancellationToken, Diagnostic};

/// The most bytes that may wait for a child that does not read.
const MAX_UNSENT_BYTES: usize = 16 << 20;
/// Once the child is going, a descendant may hold its stdout open. Reading stops at the first
/// silence of this length, or after [`LAST_WORDS_LIMIT`] in all.
const LAST_WORDS_PAUSE: Duration = Duration::from_millis(100);
const LAST_WORDS_LIMIT: Duration = Duration::from_secs(2);
/// How long a child that closed a pipe gets to exit, so that its status can be reported.
const EXIT_WAIT: Duration = Duration::from_secs(2);
/// How much of the end of stderr goes into a cause.
const CAUSE_STDERR_BYTES: usize = 2048;

/// Why no more lines can be exchanged with a [`Child`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Broken {
    /// Its main process ended.
    #[error("the process ended ({0})")]
    Exited(ExitStatus),
    /// It closed stdin or stdout, and lives on.
    #[error("the process closed its end of the connection")]
    Closed,
    /// It wrote a line of more than 64 MiB.
    #[error("the process wrote a line over the limit of {} MiB", MAX_LINE_BYTES >> 20)]
    LineTooLong,
    /// More than 16 MiB were waiting for it to read.
    #[error("the process left more than the limit of {} MiB unread", MAX_UNSENT_BYTES >> 20)]
    NotReading,
}

/// A running agent and all its descendants, from a [`Spawner`]. Dropping it kills them at once.
#[derive(Debug)]
pub struct Child {
    tree: ProcessTree,
    settings: Settings,
    /// `None` once the teardown has closed them.
    pipes: Option<(ChildStdin, Lines<ChildStdout>)>,
    unsent: VecDeque<u8>,
    going_since: Option<Instant>,
}

impl Child {
    async fn spawn(command: Command, settings: Settings) -> Result<Self, SpawnError> {
        let (tree, pipes) = command.spawn().await?;
        tracing::debug!(pid = tree.id(), containment = %tree.containment(), "started the agent");
        Ok(Self {
            tree,
            settings,
            pipes: Some((pipes.stdin, Lines::new(pipes.stdout))),
            unsent: VecDeque::new(),
            going_since: None,
        })
    }

    /// The facts about its process, for [`Session::open`](crate::session::Session::open) to add to.
    pub fn ready(&self) -> Ready {
        Ready {
            process_id: Some(self.tree.id()),
            containment: Some(self.tree.containment()),
            ..Ready::default()
        }
    }

    /// Queues one line, without its newline. It is written while [`recv`](Self::recv) waits.
    pub fn send(&mut self, line: &[u8]) {
        self.trace("sending", line);
        self.unsent.extend(line);
        self.unsent.push_back(b'\n');
    }

    /// The next line, without its newline or any terminal escapes before a JSON object. All that
    /// the child wrote comes before the news of its exit. Cancel-safe.
    ///
    /// # Errors
    ///
    /// If there will be no more lines.
    pub async fn recv(&mut self) -> Result<&[u8], Broken> {
        if !self.advance().await? {
            return Err(match timeout(EXIT_WAIT, self.tree.wait_leader()).await {
                Ok(Ok(status)) => Broken::Exited(status),
                _ => Broken::Closed,
            });
        }
        let line = self.pipes.as_ref().map(|(_, lines)| lines.current()).ok_or(Broken::Closed)?;
        self.trace("received", line);
        Ok(without_leading_escapes(line))
    }

    /// The masking is done only if somebody listens at this level.
    fn trace(&self, direction: &str, line: &[u8]) {
        let masked = || self.settings.mask(&String::from_utf8_lossy(line));
        tracing::trace!(pid = self.tree.id(), line = %masked(), "{direction}");
    }

    /// Writes, reads and watches for the exit until there is a line, or none will come.
    async fn advance(&mut self) -> Result<bool, Broken> {
        let Some((stdin, lines)) = &mut self.pipes else { return Ok(false) };
        // A child that never pauses must not keep deadlines and cancels from being seen.
        tokio::task::coop::consume_budget().await;
        loop {
            if self.unsent.len() > MAX_UNSENT_BYTES {
                return Err(Broken::NotReading);
            }
            if lines.has_buffered_line() {
                return lines.advance().await;
            }
            if let Some(since) = self.going_since {
                if since.elapsed() > LAST_WORDS_LIMIT {
                    return Ok(false);
                }
                return timeout(LAST_WORDS_PAUSE, lines.advance()).await.unwrap_or(Ok(false));
            }
            tokio::select! {
                more = lines.advance() => return more,
                written = stdin.write(self.unsent.as_slices().0), if !self.unsent.is_empty() => {
                    match written {
                        Ok(count) => drop(self.unsent.drain(..count)),
                        Err(_) => self.going_since = Some(Instant::now()),
                    }
                }
                _ = self.tree.wait_leader() => self.going_since = Some(Instant::now()),
            }
        }
    }

    /// Stops a broken child, and adds its exit facts and last words on stderr to `diagnostic`.
    pub async fn explain(&mut self, broken: Broken, diagnostic: Diagnostic) -> Diagnostic {
        // Stopping is repeatable, so the session's `close` reports a failure of this one.
        _ = self.stop(&CancellationToken::new()).await;
        let stderr = self.settings.mask(&String::from_utf8_lossy(&self.tree.stderr_tail()));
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
    pub async fn stop(&mut self, hurry: &CancellationToken) -> Result<(), proc_tree::StopError> {
        if let Some((mut stdin, _)) = self.pipes.take()
            && !self.unsent.is_empty()
        {
            _ = timeout(Duration::ZERO, stdin.write_all(self.unsent.make_contiguous())).await;
        }
        let exit = match hurry.run_until_cancelled(self.tree.stop(self.settings.grace)).await {
            Some(exit) => exit,
            None => self.tree.stop(Duration::ZERO).await,
        }?;
        tracing::debug!(status = %exit.status(), forced = exit.forced(), "the agent is gone");
        Ok(())
    }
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
