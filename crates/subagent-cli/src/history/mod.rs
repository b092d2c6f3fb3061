//! The commands that look back at recorded runs, and act on them.

mod list;
mod show;

use std::io::IsTerminal;

use anyhow::{Context, bail, ensure};
use subagent_core::{StopReason, Workspace};
use subagent_host::{Profile, Record, RecordError, Records, Retention, RunState};
use subagent_worktree::{Changes, ErrorKind, Store};

pub(crate) use self::list::{list, size_in_words};
pub(crate) use self::show::show;
use crate::args::{RunRef, WaitArgs};
use crate::exit::Exit;
use crate::run::{self, Format};
use crate::signals::Signals;
use crate::terminal::{plain, tell};
use crate::{describe, recovery};

/// The user's records, under the limits of `profile`.
pub(crate) fn records(profile: Option<&Profile>) -> anyhow::Result<Records> {
    let retention = profile.map_or_else(Retention::default, Profile::retention);
    Ok(Records::new(Store::in_user_state()?, retention))
}

impl RunRef {
    /// The number that was given as `7`, `job-7` or `last`.
    fn number(&self, records: &Records) -> anyhow::Result<Option<u64>> {
        if self.run != "last" {
            return Ok(self.run.trim_start_matches("job-").parse().ok());
        }
        let workspace = self.place.workspace()?;
        let latest = records.list(Some(&workspace)).next();
        Ok(Some(latest.context("this workspace has no recorded run")??.summary().run))
    }

    /// The run's number, or else the id that was given.
    fn name(&self) -> anyhow::Result<String> {
        Ok(self.number(&records(None)?)?.map_or_else(|| self.run.clone(), |run| run.to_string()))
    }

    pub(crate) fn open(&self) -> anyhow::Result<Record> {
        let records = records(None)?;
        let number = self.number(&records)?;
        Ok(records
            .open(number.with_context(|| {
                format!("{:?} is no run; give its number, or `last`", self.run)
            })?)?)
    }

    /// Refuses a `last` that is an attempt which did not complete: the user means the winner.
    fn refuse_a_losing_attempt(&self) -> anyhow::Result<()> {
        if self.run != "last" {
            return Ok(());
        }
        let record = self.open()?;
        let is_attempt =
            record.setup().is_ok_and(|setup| setup.options.several_attempts().is_some());
        ensure!(
            !is_attempt || record.state() == RunState::Ended(StopReason::Completed),
            "run {} is the latest, but it is an attempt that did not complete; give a number from \
             `subagent list`",
            record.summary().run
        );
        Ok(())
    }

    /// The run's edits. Those of a run without a record are named by their id.
    async fn edits(&self) -> anyhow::Result<Option<Changes>> {
        let records = records(None)?;
        let Some(number) = self.number(&records)? else {
            return Ok(Some(records.store().open(&self.run)?));
        };
        let record = records.open(number)?;
        if record.summary().edits.is_none() && record.state() != RunState::Running {
            bail!("run {number} did not work in a copy, so it has no saved edits");
        }
        Ok(record.collect_edits().await?)
    }
}

pub(crate) async fn wait(args: WaitArgs) -> anyhow::Result<Exit> {
    let record = args.run.open()?.wait().await?;
    for warning in &record.summary().warnings {
        tell(warning);
    }
    let format = if args.json { Format::Json } else { Format::Answer };
    let ending = record.ending().await?;
    if ending.result.text().contains("[masked]") {
        tell("values that were passed to the agent are masked in a recorded answer");
    }
    Ok(run::present_recorded(&ending, &record, format).await)
}

pub(crate) async fn stop(args: RunRef) -> anyhow::Result<Exit> {
    Ok(match args.open()?.stop().await {
        Ok(record) => {
            tell(format_args!("run {} is over: {}", record.summary().run, record.state()));
            Exit::Completed
        }
        Err(error) => Exit::after_telling(error),
    })
}

pub(crate) async fn diff(args: RunRef) -> anyhow::Result<Exit> {
    let changes = args.edits().await?;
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
    args.refuse_a_losing_attempt()?;
    let Some(changes) = args.edits().await?.filter(|changes| !changes.is_empty()) else {
        tell("no file changed");
        return Ok(Exit::Completed);
    };
    let name = args.name()?;
    let cancel = Signals::listen()?.first;
    // An apply would end one that was cut short by itself, but would not say so.
    recovery::finish_applies(&Workspace::open(changes.checkout())?, &cancel).await;
    let was_applied = changes.is_applied();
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
    let records = records(None)?;
    let name = args.name()?;
    let removed = match args.number(&records)? {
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
