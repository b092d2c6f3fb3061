//! What users pipe in.

use std::io::IsTerminal;

use anyhow::Context;
use subagent_core::RequestError;
use subagent_host::{TextError, read_text};

use crate::terminal;

/// The task from stdin. Reading stops where no text could be within `limit` characters.
pub(crate) fn task_from_stdin(limit: usize) -> anyhow::Result<String> {
    let stdin = std::io::stdin();
    if stdin.is_terminal() {
        terminal::tell("Type the task, and end it with Ctrl-D.");
    }
    // One more character is room for a byte-order mark.
    match read_text(stdin, (limit + 1) * char::MAX_LEN_UTF8) {
        Err(TextError::TooLarge(_)) => Err(RequestError::TaskTooLong { limit }.into()),
        task => task.context("cannot read the task from stdin"),
    }
}

/// Warns if stdin holds input that nothing has read. It is left there: a script may mean it for
/// another command.
pub(crate) fn warn_of_unread_stdin() {
    #[cfg(unix)]
    if !std::io::stdin().is_terminal()
        && rustix::io::ioctl_fionread(std::io::stdin()).is_ok_and(|unread| unread > 0)
    {
        terminal::tell(
            "stdin was not read, since a TASK was given; add `--attach -` to send it too",
        );
    }
}
