//! The commands that look back at recorded runs, and act on them.

mod apply;
mod check;
mod diff;
mod list;
mod show;
mod talk;
mod usage;

use subagent_core::CancellationToken;
use subagent_host::RecordError;

pub(crate) use self::apply::{apply, undo};
pub(crate) use self::check::check;
pub(crate) use self::diff::diff;
pub(crate) use self::list::{age, list, size_in_words};
pub(crate) use self::show::show;
pub(crate) use self::talk::{decide, steer};
pub(crate) use self::usage::usage;
use crate::args::{RunRef, WaitArgs};
use crate::exit::Exit;
use crate::lookup;
use crate::present::ending;
use crate::present::output::{Format, Output};
use crate::terminal::tell;

/// Prints all that `run` would have, and gives its exit code.
pub(crate) async fn wait(args: WaitArgs) -> anyhow::Result<Exit> {
    let job = args.run.job_in(&args.run.host()?)?;
    let end = job.ending().await?;
    for warning in job.warnings() {
        tell(warning);
    }
    if end.result.text().contains("[masked]") {
        tell(
            "values that were passed to the agent are masked in a recorded answer; set the same \
             variables here to get back those that are no credentials",
        );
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
