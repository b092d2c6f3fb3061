//! A process tree with its pipes, and no buffer or wait that has no bound.

use std::collections::VecDeque;
use std::process::ExitStatus;
use std::time::Duration;

use proc_tree::{Pipes, ProcessTree, StopError};
use tokio::io::AsyncWriteExt;
use tokio::process::{ChildStdin, ChildStdout};
use tokio::time::{Instant, timeout};

use super::lines::{Lines, MAX_LINE_BYTES};
use crate::CancellationToken;

/// The most bytes that may wait for a child that does not read.
const MAX_UNSENT_BYTES: usize = 16 << 20;
/// Once the child is going, a descendant may hold its stdout open. Reading stops at the first
/// silence of this length, or after [`LAST_WORDS_LIMIT`] in all.
const LAST_WORDS_PAUSE: Duration = Duration::from_millis(100);
const LAST_WORDS_LIMIT: Duration = Duration::from_secs(2);
/// How long a child that closed a pipe gets to exit, so that its status can be reported.
const EXIT_WAIT: Duration = Duration::from_secs(2);

/// Why no more lines can be exchanged with a [`Child`](super::Child).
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

/// What a [`Child`](super::Child) is given the time for before its whole tree gets SIGTERM.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum FirstStep {
    /// Nothing.
    None,
    /// The commands under wrappers of this program name are ended, so that those can clean up.
    /// This works only on Linux.
    EndWrapped(&'static str),
    /// Its stdin is closed, and its main process may finish its work and exit.
    AwaitExit,
}

#[derive(Debug)]
pub(super) struct Process {
    pub(super) tree: ProcessTree,
    /// `None` once the teardown has closed them.
    pipes: Option<(ChildStdin, Lines<ChildStdout>)>,
    unsent: VecDeque<u8>,
    going_since: Option<Instant>,
}

impl Process {
    pub(super) fn new((tree, pipes): (ProcessTree, Pipes)) -> Self {
        tracing::debug!(pid = tree.id(), containment = %tree.containment(), "started the agent");
        let pipes = Some((pipes.stdin, Lines::new(pipes.stdout)));
        Self { tree, pipes, unsent: VecDeque::new(), going_since: None }
    }

    pub(super) fn send(&mut self, line: &[u8]) {
        self.unsent.extend(line);
        self.unsent.push_back(b'\n');
    }

    pub(super) async fn recv(&mut self) -> Result<&[u8], Broken> {
        if !self.advance().await? {
            return Err(match timeout(EXIT_WAIT, self.tree.wait_leader()).await {
                Ok(Ok(status)) => Broken::Exited(status),
                _ => Broken::Closed,
            });
        }
        self.pipes.as_ref().map(|(_, lines)| lines.current()).ok_or(Broken::Closed)
    }

    pub(super) fn try_recv(&mut self) -> Option<&[u8]> {
        let (_, lines) = self.pipes.as_mut()?;
        lines.advance_in_buffer().then(|| lines.current())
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

    pub(super) async fn stop(
        &mut self,
        step: FirstStep,
        grace: Duration,
        hurry: &CancellationToken,
    ) -> Result<(), StopError> {
        let began = Instant::now();
        // This comes before the pipes: a child that is told to stop may kill its wrappers.
        if let FirstStep::EndWrapped(wrapper) = step {
            hurry.run_until_cancelled(self.tree.end_wrapped(wrapper, grace)).await;
        }
        self.close_pipes().await;
        if step == FirstStep::AwaitExit {
            hurry.run_until_cancelled(timeout(grace, self.tree.wait_leader())).await;
        }
        let grace = grace.saturating_sub(began.elapsed());
        let exit = match hurry.run_until_cancelled(self.tree.stop(grace)).await {
            Some(exit) => exit,
            None => self.tree.stop(Duration::ZERO).await,
        }?;
        tracing::debug!(status = %exit.status(), forced = exit.forced(), "the agent is gone");
        Ok(())
    }

    /// Writes what stdin will take without waiting, and closes both pipes.
    async fn close_pipes(&mut self) {
        if let Some((mut stdin, _)) = self.pipes.take()
            && !self.unsent.is_empty()
        {
            _ = timeout(Duration::ZERO, stdin.write_all(self.unsent.make_contiguous())).await;
        }
    }
}
