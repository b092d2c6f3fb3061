//! `subagent run --worktree`.

use std::path::Path;

use anyhow::ensure;
use subagent_core::{Diagnostic, RunResult};
use subagent_worktree::{Changes, Error, Store};

use super::output::Output;
use super::status::StatusLine;
use super::{Ended, Job, delegate};
use crate::args::EditArgs;
use crate::exit::Exit;
use crate::signals::Signals;
use crate::terminal::tell;

/// How many files the summary names. The patch has them all.
const SUMMARY_LINES: usize = 100;

pub(super) async fn delegate_in_copy(
    job: Job<'_>,
    status: Option<StatusLine>,
    signals: &Signals,
    args: &EditArgs,
) -> anyhow::Result<Exit> {
    job.provider.check(&job.request)?;
    args.patch.as_deref().map(check_destination).transpose()?;
    let store = Store::in_user_state()?;
    let (worktree, request) = match store.isolate(job.request).await {
        Ok(isolated) => isolated,
        Err(error @ (Error::Refused(_) | Error::NotInRepository(_))) => return Err(error.into()),
        Err(error) => {
            tell(format_args!("error: {error}"));
            let result = RunResult::from(Diagnostic::from(error));
            _ = Output::new(job.format, signals.first.clone()).finish(&result).await;
            return Ok(Exit::Failed);
        }
    };
    let ended = delegate(Job { request, ..job }, status, signals).await?;

    let mut exit = ended.exit;
    let settling = async {
        let mut changes = worktree.finish().await?;
        let moved = args.patch.as_ref().map_or(Ok(()), |path| changes.move_patch(path));
        summarise(&changes, &ended);
        moved?;
        if args.apply && changes.patch().is_some() {
            if ended.completed && !signals.first.is_cancelled() {
                changes.apply().await?;
                tell("applied the patch");
            } else {
                tell("the patch was not applied, since the run failed or was cancelled");
                exit.spoil();
            }
        }
        Ok::<_, Error>(())
    };
    if let Err(error) = settling.await {
        tell(format_args!("error: {error}"));
        exit.spoil();
    }
    Ok(exit)
}

/// A mistyped path should not cost a whole run.
fn check_destination(patch: &Path) -> anyhow::Result<()> {
    let folder = std::path::absolute(patch)?.with_file_name("");
    ensure!(folder.is_dir(), "--patch: there is no directory {}", folder.display());
    ensure!(!patch.is_dir(), "--patch: {} is a directory", patch.display());
    Ok(())
}

fn summarise(changes: &Changes, ended: &Ended) {
    let Some(patch) = changes.patch() else {
        return tell(match ended.read_only {
            true => {
                "no file changed: the sandbox was read-only; `--permission-mode approve-for-me` can write"
            }
            false => "no file changed",
        });
    };
    let files = changes.files();
    let mut summary = format!("files changed: {}; the patch is {}", files.len(), patch.display());
    files.iter().take(SUMMARY_LINES).for_each(|file| summary += &format!("\n  {file}"));
    if files.len() > SUMMARY_LINES {
        summary += "\n  ...";
    }
    tell(summary);
}
