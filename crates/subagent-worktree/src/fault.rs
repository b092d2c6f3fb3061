//! Failures on demand, for this project's tests.
//!
//! Every operation on a file or with git ends at [`point`]. With `SUBAGENT_FAULT=fail:N` the Nth
//! one reports an error although it was done, and with `kill:N` the process is killed there.

use std::io;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

static PASSED: AtomicU64 = AtomicU64::new(0);
static FAULT: LazyLock<Option<(String, u64)>> = LazyLock::new(|| {
    let fault = std::env::var("SUBAGENT_FAULT").ok()?;
    let (action, number) = fault.split_once(':')?;
    Some((action.to_owned(), number.parse().ok()?))
});

pub(crate) fn point() -> io::Result<()> {
    let Some((action, number)) = &*FAULT else { return Ok(()) };
    if PASSED.fetch_add(1, Ordering::Relaxed) + 1 != *number {
        return Ok(());
    }
    eprintln!("injected a fault");
    if action == "kill" {
        #[cfg(unix)]
        rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL)?;
        std::process::abort();
    }
    Err(io::Error::other("an injected fault"))
}
