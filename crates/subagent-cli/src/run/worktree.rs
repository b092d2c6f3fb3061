//! `subagent run --worktree`.

use std::path::Path;

use anyhow::ensure;
use subagent_core::{RunResult, StartError};
use subagent_worktree::{Changes, Error, ErrorKind, Store};

use super::output::Output;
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
    let mut went_well = dispose(run, signals).await;

    let mut report = None;
    if let Some(mut changes) = reported(worktree.finish().await) {
        let saved = args.patch.as_ref().map_or(Ok(()), |path| changes.save_patch(path));
        summarise(&changes, read_only);
        went_well &= reported(saved).is_some();
        let wanted = args.apply && changes.patch().is_some();
        let applied = wanted && apply(&changes, went_well && result.is_completed(), signals).await;
        went_well &= applied == wanted;
        report = Some(ChangesReport::new(&changes, applied));
    }
    went_well &= report.is_some();
    let mut exit = present(&result, report, output).await;
    exit.spoil_unless(went_well);
    Ok(exit)
}

/// A mistyped path should not cost a whole run.
fn check_destination(patch: &Path) -> anyhow::Result<()> {
    let folder = std::path::absolute(patch)?.with_file_name("");
    ensure!(folder.is_dir(), "--patch: there is no directory {}", folder.display());
    ensure!(!patch.is_dir(), "--patch: {} is a directory", patch.display());
    Ok(())
}

/// Says whether the checkout has the edits now.
async fn apply(changes: &Changes, run_went_well: bool, signals: &Signals) -> bool {
    if !run_went_well {
        tell("the patch was not applied, since the run failed or was cancelled");
        return false;
    }
    reported(changes.apply_unless(&signals.first).await)
        .inspect(|()| tell("applied the patch"))
        .is_some()
}

fn reported<T>(outcome: Result<T, Error>) -> Option<T> {
    outcome.inspect_err(|error| tell(format_args!("error: {error}"))).ok()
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
