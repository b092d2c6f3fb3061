//! `subagent apply` and `undo`.

use std::path::PathBuf;

use anyhow::ensure;
use subagent_core::{CancellationToken, StopReason, Workspace};
use subagent_host::{EditsReport, HostError, RunState};
use subagent_worktree::{Changes, Commit, Error, ErrorKind, IgnoredFate, Standing};

use crate::args::{ApplyArgs, RunRef};
use crate::exit::Exit;
use crate::present::ending::{
    files_in_words, list, tell_of_ignored, tell_of_skipped, way_out_of_a_conflict,
};
use crate::signals::Signals;
use crate::terminal::tell;
use crate::{describe, recovery};

/// The edits that a command is to act on.
struct Found {
    changes: Changes,
    /// What the user can call them by.
    name: String,
    /// Whether `-C` has led them to another worktree than that of their run.
    is_elsewhere: bool,
    cancel: CancellationToken,
}

/// The edits that `run` names, in a checkout that no killed apply has left half done.
async fn find(run: &RunRef) -> anyhow::Result<Option<Found>> {
    run.refuse_a_guess().await?;
    let (Some(changes), name) = run.edits().await? else { return Ok(None) };
    let own = changes.checkout().to_owned();
    let (changes, cancel) = (run.in_its_place(changes).await?, Signals::listen()?.first);
    // An apply would end one that was cut short by itself, but would not say so.
    recovery::finish_applies(&Workspace::open(changes.checkout())?, &cancel).await;
    Ok(Some(Found { is_elsewhere: changes.checkout() != own, changes, name, cancel }))
}

pub(crate) async fn apply(args: ApplyArgs) -> anyhow::Result<Exit> {
    let ApplyArgs { run, paths, branch, message } = args;
    let is_for_all = paths.is_empty() && branch.is_none();
    let Some(found) = find(&run).await? else {
        ensure!(is_for_all, "that run changed no file");
        tell("no file changed");
        return Ok(Exit::Completed);
    };
    let Found { changes, name, cancel, .. } = &found;
    if changes.is_empty() && is_for_all {
        tell("no file changed");
        let report = EditsReport::from(changes).changes;
        tell_of_skipped(&report);
        tell_of_ignored(&report, name);
        return Ok(Exit::Completed);
    }
    ensure!(branch.is_none() || !changes.is_empty(), "that run changed no file");
    if let Some(branch) = branch {
        return commit(&run, &found, &branch, message.as_deref()).await;
    }

    let (was_applied, mut written_before) = (changes.is_applied(), changes.written());
    let workspace = run.place.workspace()?;
    let applying = changes.apply_with_standing(&paths, workspace.path(), cancel);
    let (written, standing) = match applying.await {
        Ok(applied) => applied,
        Err(error) if error.kind() == ErrorKind::NotFound => return Err(error.into()),
        Err(error) => {
            let exit = failure(&error);
            // Neither way out takes only some paths.
            if error.kind() == ErrorKind::Conflict && paths.is_empty() {
                let is_kept = run.record().is_ok_and(|record| record.summary().copy.is_some());
                tell(way_out_of_a_conflict(name, is_kept));
            }
            return Ok(exit);
        }
    };
    if written.is_empty() && was_applied {
        tell(format_args!("nothing was written: run {name} was applied before"));
        EditsReport::from(changes).changes.caveats().for_each(tell);
        return Ok(Exit::Completed);
    }
    let mut just_now = EditsReport::from(changes).changes;
    just_now.written = written.iter().map(|path| path.to_string_lossy().into_owned()).collect();
    let (files, checkout) =
        (files_in_words(just_now.count_written()), changes.checkout().display());
    tell(format_args!("applied the edits of run {name} to {files} in {checkout}"));
    // Whether the user has reworked these or has discarded their edits cannot always be told.
    written_before.retain(|path| is_for_all && !written.contains(path));
    if !written_before.is_empty() {
        let files = list(written_before.iter().map(|path| format!("{path:?}")));
        tell(format_args!("these were applied before, and stay as you have them now:{files}"));
    }
    warn_after_an_apply(&found, or_as_recorded(standing, &run).await);
    warn_if_unfinished(&run).await;
    Ok(Exit::Completed)
}

/// `standing`, unless no verdict is stored with the edits. Their record may then know of a check.
async fn or_as_recorded(standing: Standing, run: &RunRef) -> Standing {
    match (standing, run.job()) {
        (Standing::Unchecked, Ok(job)) => job.standing().await.unwrap_or(Standing::Outdated),
        _ => standing,
    }
}

fn warn_after_an_apply(found: &Found, standing: Standing) {
    let Found { changes, is_elsewhere, .. } = found;
    // Without the flag, each of these commands would act on the run's own checkout.
    let name = &format!("{}{}", found.name, if *is_elsewhere { " -C DIR" } else { "" });
    let is_partial = !changes.is_applied();
    if is_partial {
        tell(format_args!("`subagent apply {name}` applies the rest"));
    }
    match standing {
        Standing::Failed => tell(format_args!(
            "warning: these edits did not pass their check; `subagent undo {name}` takes them back"
        )),
        Standing::Outdated if is_partial => {
            tell("warning: the check has not run on this part of the edits alone");
        }
        Standing::Outdated if *is_elsewhere => {
            tell("warning: the check has not run on this result; run its command there");
        }
        Standing::Outdated => tell(format_args!(
            "warning: the check has not run on this result; `subagent check {name}` runs it"
        )),
        _ => {}
    }
    let report = EditsReport::from(changes).changes;
    tell_of_skipped(&report);
    tell_of_ignored(&report, name);
    report.caveats().for_each(tell);
    if changes.has_stash() {
        tell("the agent left a stash or a branch; if work of yours is missing, undo this");
    }
}

/// Says so if the run ended early, and before any check, whose verdict would say more.
async fn warn_if_unfinished(run: &RunRef) {
    let Ok(job) = run.job() else { return };
    let Ok(Some(record)) = job.record().await else { return };
    if record.summary().checks.is_empty()
        && record.state() != RunState::Ended(StopReason::Completed)
    {
        tell("warning: that run did not complete, so these edits may be half of a change");
    }
}

/// Commits the edits on `branch`, and prints the commit's id.
async fn commit(
    run: &RunRef,
    Found { changes, name, .. }: &Found,
    branch: &str,
    message: Option<&str>,
) -> anyhow::Result<Exit> {
    let committed = match (run.number()?, message) {
        (Some(_), _) => run.job()?.commit(branch, message).await,
        (None, Some(message)) => changes.commit(branch, message).await.map_err(HostError::from),
        (None, None) => anyhow::bail!("no task is recorded for these edits; give --message"),
    };
    let Commit { id, lacks, .. } = match committed {
        Ok(commit) => commit,
        Err(error) => return Ok(Exit::after_telling(error)),
    };
    tell(format_args!("committed the edits of run {name} on the new branch {branch}"));
    if !lacks.is_empty() {
        let files = list(lacks.iter().map(|path| format!("{path:?}")));
        tell(format_args!(
            "warning: the agent or the check saw work of yours that this commit lacks:{files}"
        ));
    }
    let ignored = changes.ignored().filter(|(_, fate)| *fate != IgnoredFate::Cache);
    let ignored = list(ignored.map(|(path, _)| format!("{path:?}")));
    if !ignored.is_empty() {
        tell(format_args!("it also lacks what the agent wrote and git ignores:{ignored}"));
    }
    tell_of_skipped(&EditsReport::from(changes).changes);
    // The commit has the conversation's edits as they were when this run began.
    let is_committed = |path: &PathBuf| changes.files().iter().any(|file| file.path == *path);
    let (held, lacking): (Vec<_>, Vec<_>) =
        changes.lost_from_earlier_runs().into_iter().partition(is_committed);
    for (paths, warning) in [
        (lacking, "it also lacks an earlier run's edits"),
        (held, "it has an earlier run's edits that your checkout no longer has"),
    ] {
        let files = list(paths.iter().map(|path| format!("{path:?}")));
        if !files.is_empty() {
            tell(format_args!("warning: {warning}:{files}"));
        }
    }
    let standing = changes.standing().await.unwrap_or(Standing::Outdated);
    match or_as_recorded(standing, run).await {
        Standing::Failed => tell("warning: these edits did not pass their check"),
        Standing::Outdated => tell("warning: the check may not have run on what this commit has"),
        _ => {}
    }
    warn_if_unfinished(run).await;
    Ok(describe::print(format!("{id}\n").as_bytes()))
}

pub(crate) async fn undo(run: RunRef) -> anyhow::Result<Exit> {
    let found = find(&run).await?.filter(|found| !found.changes.is_empty());
    let Some(Found { changes, name, cancel, .. }) = found else {
        tell("no file changed");
        return Ok(Exit::Completed);
    };
    let (checkout, mut missing) = (changes.checkout().display(), changes.written());
    let undone = match changes.undo_latest(&cancel).await {
        Ok(undone) => undone,
        Err(error) => return Ok(failure(&error)),
    };
    if undone.is_empty() {
        tell(format_args!(
            "nothing was written: {checkout} did not have the latest apply of run {name}, which now \
             counts as undone. If a stash or another branch has it, `subagent diff {name} | git apply -R` \
             at the root takes it out there"
        ));
        return Ok(Exit::Completed);
    }
    tell(format_args!("undid the latest apply of run {name} in {checkout}"));
    let still_applied = changes.written();
    missing.retain(|path| !undone.contains(path) && !still_applied.contains(path));
    if !missing.is_empty() {
        let files = list(missing.iter().map(|path| format!("{path:?}")));
        tell(format_args!(
            "warning: these files did not have its edits; a stash, another branch or another \
             name may still have them:{files}"
        ));
    }
    Ok(Exit::Completed)
}

fn failure(error: &Error) -> Exit {
    if error.kind() == ErrorKind::Cancelled { Exit::Cancelled } else { Exit::after_telling(error) }
}
