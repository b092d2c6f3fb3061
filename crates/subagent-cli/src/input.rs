//! Text that users pipe in or save in files.

use std::fs::File;
use std::io::{IsTerminal, Read};
use std::path::Path;

use anyhow::Context;
use subagent_core::RequestError;

use crate::terminal;

/// The most bytes of a profile or schema.
const MAX_FILE_BYTES: usize = 1 << 20;
const BYTE_ORDER_MARK: &str = "\u{feff}";

/// The task from stdin. Reading stops where no text could be within `limit` characters.
pub(crate) fn task_from_stdin(limit: usize) -> anyhow::Result<String> {
    let stdin = std::io::stdin();
    if stdin.is_terminal() {
        terminal::tell("Type the task, and end it with Ctrl-D.");
    }
    let task = read(stdin, limit * char::MAX_LEN_UTF8 + BYTE_ORDER_MARK.len());
    Ok(task
        .context("cannot read the task from stdin")?
        .ok_or(RequestError::TaskTooLong { limit })?)
}

/// Tells a person who piped something in beside a task. A script may mean its stdin for another.
pub(crate) fn warn_of_unread_stdin() {
    #[cfg(unix)]
    if std::io::stderr().is_terminal()
        && !std::io::stdin().is_terminal()
        && rustix::io::ioctl_fionread(std::io::stdin()).is_ok_and(|unread| unread > 0)
    {
        terminal::tell("stdin was not read, since a TASK was given; pipe the whole task instead");
    }
}

pub(crate) fn text_file(path: &Path) -> anyhow::Result<String> {
    let text = File::open(path).map_err(Into::into).and_then(|file| read(file, MAX_FILE_BYTES));
    let text = text.with_context(|| format!("cannot read {}", path.display()))?;
    text.with_context(|| format!("{} is larger than the limit of 1 MiB", path.display()))
}

/// All of `source` without a leading byte-order mark, or `None` if that is over `limit` bytes.
fn read(source: impl Read, limit: usize) -> anyhow::Result<Option<String>> {
    let mut bytes = Vec::new();
    if source.take(limit as u64 + 1).read_to_end(&mut bytes)? > limit {
        return Ok(None);
    }
    let text = str::from_utf8(&bytes).context("it is not UTF-8")?;
    Ok(Some(text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text).to_owned()))
}
