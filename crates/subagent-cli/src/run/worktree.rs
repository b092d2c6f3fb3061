//! `subagent run --worktree`.

use std::path::Path;

use anyhow::ensure;
use subagent_core::{RunResult, StartError};
use subagent_worktree::{Changes, Error, ErrorKind, Store, Worktree};

use super::output::{Format, Output};
use super::report::ChangesReport;
use super::{Delegation, Ended, attend, dispose, present};
use crate::args::EditArgs;
use crate::exit::Exit;
use crate::signals::Signals;
use crate::terminal::tell;

/// How many files a list on stderr names.
const LISTED_FILES: usize = 100;

pub(super) async fn delegate_in_copy(
    delegation: Delegation<'_>,
    signals: &Signals,
    args: &EditArgs,
) -> anyhow::Result<Exit> {
    delegation.provider.check(&delegation.request)?;
    args.patch.as_deref().map(check_destination).transpose()?;
    let request = delegation.request.with_cancel(signals.first.clone());
    let (worktree, request) = match Store::in_user_state()?.isolate(request).await {
        Ok(isolated) => isolated,
        Err(error) if error.kind() == ErrorKind::NotInRepository => return Err(error.into()),
        Err(error) => {
            let result = RunResult::try_from(StartError::from(error))?;
            let output = Output::new(delegation.format, signals.first.clone());
            return Ok(present(&result, None, output).await);
        }
    };
    let Ended { result, run, output } =
        attend(Delegation { request, ..delegation }, signals).await?;
    let read_only = run.as_ref().is_some_and(|run| run.ready().read_only);
    let gone = dispose(run, signals).await;
    let ending = Ending { completed: result.is_completed(), gone, read_only };
    // Only a report that holds the changes has to wait for them.
    if output.format == Format::Answer {
        let exit = present(&result, None, output).await;
        return Ok(exit.or(settle(worktree, &ending, args, signals).await.0));
    }
    let (settled, report) = settle(worktree, &ending, args, signals).await;
    Ok(present(&result, report, output).await.or(settled))
}

/// What decides the fate of the edits.
struct Ending {
    completed: bool,
    /// Whether the agent is known to have stopped writing.
    gone: bool,
    read_only: bool,
}

async fn settle(
    worktree: Worktree,
    ending: &Ending,
    args: &EditArgs,
    signals: &Signals,
) -> (Exit, Option<ChangesReport>) {
    let mut changes = match worktree.finish().await {
        Ok(changes) => changes,
        Err(error) => return (failed(&error), None),
    };
    let saved = args.patch.as_ref().map_or(Ok(()), |path| changes.save_patch(path));
    summarise(&changes, ending.read_only);
    let mut exit = saved.map_or_else(|error| failed(&error), |()| Exit::Completed);
    exit.spoil_unless(ending.gone);

    let mut applied = false;
    if args.apply && changes.patch().is_some() {
        if !ending.completed {
            tell("the patch was not applied, since the run did not complete");
        } else if exit != Exit::Completed {
            tell("the patch was not applied, because of the error above");
        } else if let Err(error) = changes.apply_unless(&signals.first).await {
            exit = failed(&error);
        } else {
            tell("applied the patch");
            applied = true;
        }
    }
    (exit, Some(ChangesReport::new(&changes, applied)))
}

fn failed(error: &Error) -> Exit {
    tell(format_args!("error: {error}"));
    if error.kind() == ErrorKind::Cancelled { Exit::Cancelled } else { Exit::Failed }
}

/// A mistyped path should not cost a whole run.
fn check_destination(patch: &Path) -> anyhow::Result<()> {
    let folder = std::path::absolute(patch)?.with_file_name("");
    ensure!(folder.is_dir(), "--patch: there is no directory {}", folder.display());
    ensure!(!patch.is_dir(), "--patch: {} is a directory", patch.display());
    Ok(())
}

fn summarise(changes: &Changes, read_only: bool) {
    let (files, skipped) = (changes.files(), changes.skipped());
    match changes.patch() {
        Some(patch) => tell(format_args!(
            "files changed: {}; the patch is {}{}",
            files.len(),
            patch.display(),
            list(files.iter().map(ToString::to_string))
        )),
        None if read_only => tell(
            "no file changed: the sandbox was read-only; `--permission-mode approve-for-me` can write",
        ),
        None => tell("no file changed"),
    }
    if !skipped.is_empty() {
        let names = list(skipped.iter().map(|path| format!("{path:?}")));
        tell(format_args!(
            "left out, since they are in a submodule or git cannot take them:{names}"
        ));
    }
}

fn list(mut lines: impl Iterator<Item = String>) -> String {
    let listed = lines.by_ref().take(LISTED_FILES).map(|line| format!("\n  {line}"));
    listed.collect::<String>() + lines.next().map_or("", |_| "\n  ...")
}
