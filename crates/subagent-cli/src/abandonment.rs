//! Noticing that whoever asked for a run is gone without a signal, as a killed harness is.
//!
//! A run is abandoned once its stdout has no reader and its parent has died. Either alone is
//! ordinary: `| head -1` closes the pipe, and a shell may exit before its background pipeline.

use std::sync::LazyLock;

use subagent_core::CancellationToken;

static ABANDONED: LazyLock<CancellationToken> = LazyLock::new(CancellationToken::new);

/// A new token that is cancelled if this process is abandoned. Only [`watch`] finds that out.
pub(crate) fn token() -> CancellationToken {
    ABANDONED.child_token()
}

/// Begins to watch, on a thread that sleeps for as long as stdout has a reader. Call it early,
/// since it takes the present parent for the one that started this process.
#[cfg(unix)]
pub(crate) fn watch() {
    /// How often the parent is looked at, once there is no reader.
    const INTERVAL: std::time::Duration = std::time::Duration::from_millis(100);

    // Whoever ignores SIGHUP for us, as `nohup` does, wants the run to outlive them.
    let is_meant_to_outlive = proc_tree::is_signal_ignored(rustix::process::Signal::HUP.as_raw());
    if is_meant_to_outlive || !stdout_is_a_pipe() {
        return;
    }
    let starter = rustix::process::getppid();
    let watching = move || {
        if wait_until_stdout_has_no_reader().is_ok() {
            while rustix::process::getppid() == starter {
                std::thread::sleep(INTERVAL);
            }
            ABANDONED.cancel();
        }
    };
    // A run that cannot have this thread can still do its work.
    _ = std::thread::Builder::new().name("abandonment".to_owned()).spawn(watching);
}

/// A socket counts too, since that is what Node gives its children for a pipe.
#[cfg(unix)]
fn stdout_is_a_pipe() -> bool {
    use rustix::fs::{FileType, fstat};

    let kind = fstat(std::io::stdout()).map(|stat| FileType::from_raw_mode(stat.st_mode));
    matches!(kind, Ok(FileType::Fifo | FileType::Socket))
}

#[cfg(unix)]
fn wait_until_stdout_has_no_reader() -> rustix::io::Result<()> {
    use rustix::event::{PollFd, PollFlags, poll};

    // Linux reports a hang-up or an error unasked. macOS watches only for what is asked.
    let stdout = std::io::stdout();
    rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&stdout, PollFlags::HUP)], None)).map(drop)
}
