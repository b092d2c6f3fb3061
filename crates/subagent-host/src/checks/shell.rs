//! Running an operator's shell command in a copy, on code that an agent wrote.

use std::collections::VecDeque;
use std::path::Path;
use std::process::ExitStatus;
use std::time::Duration;

use subagent_core::CancellationToken;
use subagent_core::child::{Command, StderrSink, error_chain, forget_repository};
use tokio::io::AsyncReadExt;
use tokio::time::{sleep, timeout};

/// How much of the end of a command's output is kept.
const MAX_OUTPUT_BYTES: usize = 16 << 10;
/// The wait between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(1);
/// How long to go on reading once the command's processes are gone.
const DRAIN_LIMIT: Duration = Duration::from_secs(1);
/// How dash and bash say that they cannot parse a line.
const SYNTAX_ERRORS: [&str; 3] = ["Syntax error", "syntax error", "unexpected EOF"];
/// The variables through which common package managers find their cache.
const CACHE_VARIABLES: [(&str, &str); 5] = [
    ("XDG_CACHE_HOME", "xdg"),
    ("npm_config_cache", "npm"),
    ("PIP_CACHE_DIR", "pip"),
    ("UV_CACHE_DIR", "uv"),
    ("YARN_CACHE_FOLDER", "yarn"),
];

/// Where a command runs, and what it may do.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    /// Its directory, in the copy.
    pub(super) directory: &'a Path,
    pub(super) copy: &'a Path,
    pub(super) checkout: &'a Path,
    /// A folder of the copy's own, beside it.
    pub(super) scratch: &'a Path,
    pub(super) cache: &'a Path,
    pub(super) network: bool,
    /// The pinned Codex, or `None` for no sandbox.
    pub(super) sandbox: Option<&'a Path>,
}

/// How a command ended.
pub(super) enum Ran {
    Exited(ExitStatus),
    TimedOut,
    Cancelled,
    /// It could not be started or stopped, for this reason.
    Broken(String),
}

/// Runs `line` to its end or `limit`, and returns once all its processes are gone. Also gives the
/// end of its stdout and stderr.
pub(super) async fn run(
    line: &str,
    place: Place<'_>,
    limit: Duration,
    cancel: &CancellationToken,
) -> (Ran, String) {
    let mut command = command(line, place);
    command.scrub_credentials().stderr(StderrSink::discard());
    forget_repository(&mut command);
    command.current_dir(place.directory).env("PWD", place.directory);
    command.envs(CACHE_VARIABLES.map(|(name, folder)| (name, place.cache.join(folder))));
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
        tail.extend(tree.stderr_tail());
    }
    // The cut may have gone through a secret, whose rest would not be known for one.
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

fn command(line: &str, place: Place<'_>) -> Command {
    // The line is an argument of its own. The outer shell only joins the two streams.
    let shell: &[&str] = if cfg!(windows) {
        &["cmd", "/c"]
    } else {
        &["/bin/sh", "-c", "exec /bin/sh -c \"$0\" command-line 2>&1"]
    };
    let mut command = match place.sandbox {
        Some(codex) => {
            let mut command = Command::new(codex);
            // An empty home, so that none of the user's settings can widen the sandbox.
            command.env("CODEX_HOME", place.scratch.join("codex"));
            if place.scratch.starts_with(std::env::temp_dir()) {
                // Codex makes no helper programs in a home that is within its temporary directory.
                command.env("TMPDIR", place.cache);
            }
            command
                .arg("sandbox")
                .arg(format!("--config=permissions.check={}", permissions(place)));
            command.args(["-P", "check", "-C"]).arg(place.directory).arg("--").arg(shell[0]);
            command
        }
        None => Command::new(shell[0]),
    };
    command.args(&shell[1..]).arg(line);
    command
}

/// Codex's profile of permissions for a command. The checkout is named since it may be in `/tmp`.
fn permissions(place: Place<'_>) -> toml::Value {
    let mut paths = toml::Table::new();
    paths.insert(place.checkout.to_string_lossy().into_owned(), "read".into());
    for path in [place.copy, place.cache, Path::new(":slash_tmp"), Path::new(":tmpdir")] {
        paths.insert(path.to_string_lossy().into_owned(), "write".into());
    }
    let network = place.network;
    toml::Value::Table(toml::toml! {
        extends = ":read-only"
        filesystem = paths
        network.enabled = network
    })
}
