//! `subagent apply` and `subagent undo`.

use subagent_core::Workspace;
use subagent_worktree::{Changes, Error, ErrorKind, Store};

use crate::args::SavedArgs;
use crate::exit::Exit;
use crate::recovery;
use crate::signals::Signals;
use crate::terminal::tell;

pub(crate) async fn apply(args: SavedArgs) -> anyhow::Result<Exit> {
    let signals = Signals::listen()?;
    let changes = open(&args, &signals).await?;
    let applied = changes.apply_unless(&signals.first).await;
    Ok(report(applied, "applied", &changes))
}

pub(crate) async fn undo(args: SavedArgs) -> anyhow::Result<Exit> {
    let signals = Signals::listen()?;
    let changes = open(&args, &signals).await?;
    let undone = changes.undo(&signals.first).await;
    Ok(report(undone, "undid", &changes))
}

/// Opens the edits. An apply would end one that was cut short by itself, but would not say so.
async fn open(args: &SavedArgs, signals: &Signals) -> anyhow::Result<Changes> {
    let changes = Store::in_user_state()?.open(&args.run)?;
    recovery::finish_applies(&Workspace::open(changes.checkout())?, &signals.first).await;
    Ok(changes)
}

fn report(outcome: Result<(), Error>, verb: &str, changes: &Changes) -> Exit {
    match outcome {
        Ok(()) => {
            let (count, checkout) = (changes.files().len(), changes.checkout().display());
            let files = if count == 1 { "file" } else { "files" };
            tell(format_args!("{verb} the edits to {count} {files} in {checkout}"));
            Exit::Completed
        }
        Err(error) => failed(&error),
    }
}

/// Tells of an error with edits.
pub(crate) fn failed(error: &Error) -> Exit {
    tell(format_args!("error: {error}"));
    if error.kind() == ErrorKind::Cancelled { Exit::Cancelled } else { Exit::Failed }
}
