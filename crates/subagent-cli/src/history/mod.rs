//! The commands that look back at recorded runs, and act on them.

mod check;
mod list;
mod show;

use std::io::IsTerminal;

use anyhow::{Context, bail, ensure};
use subagent_core::{CancellationToken, StopReason, Workspace};
use subagent_host::{RecordError, RunState};
use subagent_worktree::{Changes, ErrorKind, Standing};

pub(crate) use self::check::check;
pub(crate) use self::list::{list, size_in_words};
pub(crate) use self::show::show;
use crate::args::{RunRef, WaitArgs};
use crate::exit::Exit;
use crate::present::ending;
use crate::present::output::{Format, Output};
use crate::signals::Signals;
use crate::terminal::{plain, tell};
use crate::{describe, lookup, recovery};

/// The edits that `named` means, and the name to call them by. Those of a run without a record are
/// named by their id.
async fn edits(named: &RunRef, refuses_a_guess: bool) -> anyhow::Result<(Option<Changes>, String)> {
    if named.number()?.is_none() {
        return Ok((Some(lookup::records()?.store().open(&named.run)?), named.run.clone()));
    }
    let record = named.job()?.record().await?.context("that run has no record")?;
    let run = record.summary().run;
    let is_attempt = !record.summary().attempts.is_empty()
        || record.setup().is_ok_and(|setup| setup.options.several_attempts().is_some());
    if refuses_a_guess && named.run == "last" && is_attempt {
        ensure!(
            record.state() == RunState::Ended(StopReason::Completed),
            "run {run} is the latest, but it is an attempt that did not complete; give a number \
             from `subagent list`"
        );
    }
    if record.summary().edits.is_none() {
        bail!("run {run} did not work in a copy, so it has no saved edits");
    }
    Ok((record.collect_edits().await?, run.to_string()))
}

/// Prints all that `run` would have, and gives its exit code.
pub(crate) async fn wait(args: WaitArgs) -> anyhow::Result<Exit> {
    let job = args.run.job_in(&args.run.host()?)?;
    let end = job.ending().await?;
    for warning in job.warnings() {
        tell(warning);
    }
    if end.result.text().contains("[masked]") {
        tell("values that were passed to the agent are masked in a recorded answer");
    }
    let format = if args.json { Format::Json } else { Format::Answer };
    let mut output = Output::new(format, CancellationToken::new());
    output.fail_on = job.setup()?.fail_on;
    output.is_for_a_copy = end.edits.is_some();
    Ok(ending::result(&end, &mut output).await.or(ending::aftermath(&end)))
}

pub(crate) async fn stop(args: RunRef) -> anyhow::Result<Exit> {
    let job = args.job()?;
    Ok(match job.stop().await {
        Ok(()) => {
            tell(format_args!("run {} is over: {}", job.summary().run, job.state()));
            Exit::Completed
        }
        Err(error) => Exit::after_telling(error),
    })
}

pub(crate) async fn diff(args: RunRef) -> anyhow::Result<Exit> {
    let (changes, _) = edits(&args, false).await?;
    let Some(patch) = changes.as_ref().and_then(Changes::own_patch) else {
        tell("no file changed");
        return Ok(Exit::Completed);
    };
    let patch =
        std::fs::read(&patch).with_context(|| format!("cannot read {}", patch.display()))?;
    if std::io::stdout().is_terminal() {
        return Ok(describe::print(plain(&String::from_utf8_lossy(&patch)).as_bytes()));
    }
    Ok(describe::print(&patch))
}

#[derive(Clone, Copy)]
pub(crate) enum Direction {
    Apply,
    Undo,
}

pub(crate) async fn apply_or_undo(args: RunRef, direction: Direction) -> anyhow::Result<Exit> {
    let (changes, name) = edits(&args, true).await?;
    let Some(changes) = changes.filter(|changes| !changes.is_empty()) else {
        tell("no file changed");
        return Ok(Exit::Completed);
    };
    let cancel = Signals::listen()?.first;
    // An apply would end one that was cut short by itself, but would not say so.
    recovery::finish_applies(&Workspace::open(changes.checkout())?, &cancel).await;
    let was_applied = changes.is_applied();
    let standing = match (direction, args.job()) {
        (Direction::Undo, _) => None,
        (_, Ok(job)) => job.standing().await.ok(),
        (_, Err(_)) => changes.standing().await.ok(),
    };
    let outcome = match direction {
        Direction::Apply => changes.apply_unless(&cancel).await,
        Direction::Undo => changes.undo(&cancel).await,
    };
    let checkout = changes.checkout().display();
    Ok(match outcome {
        // No count: the apply of a reply may have touched other files than its edits list.
        Ok(()) if matches!(direction, Direction::Undo) => {
            tell(format_args!("undid the latest apply of run {name} in {checkout}"));
            Exit::Completed
        }
        Ok(()) if was_applied => {
            tell(format_args!(
                "the checkout has the edits of run {name}, which were applied before"
            ));
            Exit::Completed
        }
        Ok(()) if changes.files().is_empty() => {
            tell(format_args!("run {name} has taken back the earlier runs' edits in {checkout}"));
            Exit::Completed
        }
        Ok(()) => {
            let count = changes.files().len();
            let files = if count == 1 { "file" } else { "files" };
            tell(format_args!("applied the edits of run {name} to {count} {files} in {checkout}"));
            match standing {
                Some(Standing::Failed) => tell(format_args!(
                    "warning: these edits did not pass their check; `subagent undo {name}` takes them back"
                )),
                Some(Standing::Outdated) => tell(format_args!(
                    "warning: the check has not run on this result; `subagent check {name}` runs it"
                )),
                _ => {}
            }
            if changes.has_stash() {
                tell("the agent left a stash or a branch; if work of yours is missing, undo this");
            }
            Exit::Completed
        }
        Err(error) if error.kind() == ErrorKind::Cancelled => Exit::Cancelled,
        Err(error) => Exit::after_telling(error),
    })
}

pub(crate) async fn remove(args: RunRef) -> anyhow::Result<Exit> {
    let (records, number) = (lookup::records()?, args.number()?);
    let name = number.map_or_else(|| args.run.clone(), |run| run.to_string());
    let removed = match number {
        Some(number) => records.remove(number).await,
        None => records.store().open(&args.run)?.discard().map_err(Into::into),
    };
    match removed {
        Ok(()) => {
            tell(format_args!("removed run {name}, with any edits and the means to undo them"));
            Ok(Exit::Completed)
        }
        Err(error @ (RecordError::Io { .. } | RecordError::Edits(_))) => {
            Ok(Exit::after_telling(error))
        }
        Err(error) => Err(error.into()),
    }
}
