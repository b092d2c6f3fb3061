//! Running an operator's shell command to its end, wherever that is, and reading how it went.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::Duration;

use subagent_core::child::{Command, StderrSink, error_chain, forget_repository};
use subagent_core::{CancellationToken, Diagnostic, FailureClass, StartError};
use tokio::io::AsyncReadExt;
use tokio::time::{Instant, sleep, timeout};

use super::{Checks, late, no_sandbox, not_run};

/// How much of the end of a command's output is kept.
const MAX_OUTPUT_BYTES: usize = 16 << 10;
/// How much of the end of the output fits into a cause.
const CAUSE_OUTPUT_BYTES: usize = 3500;
/// The wait between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(1);
/// How long to go on reading once the command's processes are gone.
const DRAIN_LIMIT: Duration = Duration::from_secs(1);
/// How long one of our own trials of a shell or a sandbox may take.
const TRIAL_LIMIT: Duration = Duration::from_secs(60);
/// How dash and bash say that they cannot parse a line.
const SYNTAX_ERRORS: [&str; 3] = ["Syntax error", "syntax error", "unexpected EOF"];

/// Runs the commands of one delegation, within its limits.
#[derive(Clone)]
pub(crate) struct Shell {
    pub(crate) checks: Checks,
    /// The pinned Codex, or `None` for no sandbox.
    pub(super) codex: Option<PathBuf>,
    pub(crate) cancel: CancellationToken,
    /// The end of the whole delegation's time.
    pub(crate) deadline: Option<Instant>,
}

/// How a command ended.
pub(super) enum Ran {
    Exited(ExitStatus),
    TimedOut,
    Cancelled,
    /// It could not be started or stopped, for this reason.
    Broken(String),
}

/// A command that is over, with the end of its output. That is masked.
pub(super) struct Finished {
    pub(super) ran: Ran,
    pub(super) output: String,
    /// For a check, the edited files that it has not read.
    pub(super) unread: Vec<PathBuf>,
}

impl Finished {
    pub(super) fn exit_code(&self) -> Option<i32> {
        match self.ran {
            Ran::Exited(status) => status.code(),
            _ => None,
        }
    }
}

impl Shell {
    /// Gets the sandbox, and refuses a line that cannot be parsed. `limit` begins after any download.
    pub(crate) async fn new(
        checks: &Checks,
        cancel: &CancellationToken,
        limit: Option<Duration>,
    ) -> Result<Self, StartError> {
        let installed = cancel.run_until_cancelled(checks.install_sandbox()).await;
        let shell = Self {
            checks: checks.clone(),
            codex: installed.ok_or(StartError::Cancelled)??,
            cancel: cancel.clone(),
            deadline: limit.and_then(|limit| Instant::now().checked_add(limit)),
        };
        for (line, failure) in [(&checks.setup, setup_failed()), (&checks.check, not_run())] {
            let Some(line) = line else { continue };
            if cfg!(windows) && line.contains('"') {
                // The line reaches `cmd` as one argument, in a quoting that it does not read.
                let why = "on Windows the line cannot hold a double quote; put it in a script";
                return Err(failure.with_cause(why).into());
            } else if cfg!(unix) {
                let mut parse_only = Command::new("/bin/sh");
                parse_only.args(["-n", "-c", line, "command-line"]);
                let parsed = shell.run_within(parse_only, TRIAL_LIMIT).await;
                shell.judge(&parsed, "setup", failure)?;
            }
        }
        Ok(shell)
    }

    /// Runs `command` to its end or its limit, and returns once all its processes are gone.
    pub(super) async fn run(&self, command: Command) -> Finished {
        self.run_within(command, self.checks.timeout).await
    }

    /// Runs a command of our own, which passes if the sandbox around it works.
    pub(super) async fn try_sandbox(&self, command: Command) -> Result<(), StartError> {
        let tried = self.run_within(command, TRIAL_LIMIT).await;
        match (&tried.ran, self.judge(&tried, "setup", not_run())) {
            (Ran::Exited(_), Err(_)) => Err(cannot_start(&tried.output)),
            (Ran::Broken(why), _) => Err(cannot_start(why)),
            (_, judged) => judged,
        }
    }

    /// Runs a set-up, which has to succeed.
    pub(super) async fn set_up(&self, command: Command) -> Result<(), StartError> {
        self.judge(&self.run(command).await, "setup", setup_failed())
    }

    async fn run_within(&self, command: Command, limit: Duration) -> Finished {
        let left = self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let (ran, output) = run(command, limit.min(left.unwrap_or(limit)), &self.cancel).await;
        Finished { ran, output: self.checks.secrets.mask_output(&output), unread: Vec::new() }
    }

    /// Nothing if the command succeeded, and else why not: a cancel, the time limit, or `failure`.
    pub(super) fn judge(
        &self,
        finished: &Finished,
        stage: &'static str,
        failure: Diagnostic,
    ) -> Result<(), StartError> {
        let Finished { ran, output, .. } = finished;
        let cut = output.ceil_char_boundary(output.len().saturating_sub(CAUSE_OUTPUT_BYTES));
        let failure =
            failure.with_cause(format!("{}\n{}", self.ending(ran), output[cut..].trim_end()));
        match ran {
            Ran::Exited(status) if status.success() => Ok(()),
            Ran::Exited(status) => Err(failure.with_exit(*status).into()),
            Ran::Cancelled => Err(StartError::Cancelled),
            Ran::TimedOut if self.is_late() => Err(late(stage).into()),
            Ran::TimedOut | Ran::Broken(_) => Err(failure.into()),
        }
    }

    pub(super) fn is_late(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    pub(super) fn ending(&self, ran: &Ran) -> String {
        match ran {
            Ran::Exited(status) => format!("it ended with {status}"),
            Ran::TimedOut => format!("it did not end within {:?}", self.checks.timeout),
            Ran::Cancelled => "it was cancelled".to_owned(),
            Ran::Broken(why) => why.clone(),
        }
    }
}

fn setup_failed() -> Diagnostic {
    Diagnostic::new("The set-up", "setup", "setup-failed").with_class(FailureClass::Config)
}

fn cannot_start(why: &str) -> StartError {
    no_sandbox(&format!("the sandbox cannot start: {why}")).into()
}

/// The program and the arguments that run `line`, which stays an argument of its own.
pub(super) fn words(line: &str) -> Vec<&str> {
    if cfg!(windows) {
        vec!["cmd", "/c", line]
    } else {
        // The outer shell only joins the two streams.
        vec!["/bin/sh", "-c", "exec /bin/sh -c \"$0\" command-line 2>&1", line]
    }
}

/// Has `command` start in `directory`, with no credential and no pointer to the host's repository.
pub(super) fn prepare(command: &mut Command, directory: &Path) {
    command.scrub_credentials();
    forget_repository(command);
    command.current_dir(directory).env("PWD", directory);
}

/// Runs `command` to its end or to `limit`. Gives how it ended, and the last of its output.
async fn run(mut command: Command, limit: Duration, cancel: &CancellationToken) -> (Ran, String) {
    command.stderr(StderrSink::discard());
    let (mut tree, mut pipes) = match command.spawn().await {
        Ok(started) => started,
        Err(error) => return (Ran::Broken(error_chain(&error)), String::new()),
    };
    drop(pipes.stdin);

    let mut tail = VecDeque::new();
    let ran = {
        let mut reading = std::pin::pin!(async {
            let mut chunk = vec![0; MAX_OUTPUT_BYTES];
            while let Ok(length @ 1..) = pipes.stdout.read(&mut chunk).await {
                tail.extend(&chunk[..length]);
                tail.drain(..tail.len().saturating_sub(MAX_OUTPUT_BYTES));
            }
        });
        let mut ending = std::pin::pin!(async {
            let ran = tokio::select! {
                biased;
                () = cancel.cancelled() => Ran::Cancelled,
                status = tree.wait_leader() => status.map_or_else(|error| Ran::Broken(error.to_string()), Ran::Exited),
                () = sleep(limit) => Ran::TimedOut,
            };
            tree.stop(GRACE).await.map_or_else(|error| Ran::Broken(error_chain(&error)), |_| ran)
        });
        tokio::select! {
            ran = &mut ending => {
                _ = timeout(DRAIN_LIMIT, reading).await;
                ran
            }
            () = &mut reading => ending.await,
        }
    };
    // Only the sandbox itself writes to stderr, which says why if the command never ran.
    if tail.is_empty() && matches!(ran, Ran::Exited(status) if !status.success()) {
        let complaint = String::from_utf8_lossy(&tree.stderr_tail()).into_owned();
        if complaint.contains("bwrap: ") {
            return (Ran::Broken(complaint.trim().to_owned()), String::new());
        }
        tail.extend(complaint.bytes());
    }
    // The output was cut, perhaps in the middle of a secret. Masking would not find that half.
    if tail.len() == MAX_OUTPUT_BYTES {
        let first_word = tail.iter().position(u8::is_ascii_whitespace);
        tail.drain(..first_word.unwrap_or(0));
    }
    (ran, String::from_utf8_lossy(tail.make_contiguous()).into_owned())
}

/// Whether the line itself cannot be parsed, or names a command that does not exist. The same in a
/// script gives the same exit code, but may be the agent's mistake, and is reported under another name.
pub(super) fn is_mistyped(exit_code: Option<i32>, output: &str) -> bool {
    let mut complaints = output.lines().filter_map(|line| line.strip_prefix("command-line: "));
    match exit_code {
        Some(127) => complaints.next().is_some(),
        Some(2) => complaints.any(|text| SYNTAX_ERRORS.iter().any(|words| text.contains(words))),
        _ => false,
    }
}
