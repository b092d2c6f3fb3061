//! `subagent run`, `review`, `fix` and `reply`: flags become an order, and its job is shown.

mod follow;
mod orders;
mod prompt;
mod status;

use std::path::PathBuf;

use serde_json::json;
use subagent_core::{RunResult, StoredResult};
use subagent_host::{DetachError, Ending, Host, HostError, Order};

use self::follow::follow;
use self::prompt::Prompt;
use self::status::StatusLine;
use crate::args::{FixArgs, OutputArgs, ReplyArgs, ReviewArgs, RunArgs};
use crate::exit::Exit;
use crate::present::ending;
use crate::present::output::{Format, Output};
use crate::signals::Signals;
use crate::terminal::tell;
use crate::{describe, input, owner, settings};

pub(crate) async fn run(args: RunArgs) -> anyhow::Result<Exit> {
    let (host, order) = orders::of_run(&args)?;
    carry_out(host, order, &args.flags.output, args.flags.agent.verbose, None).await
}

pub(crate) async fn fix(args: FixArgs) -> anyhow::Result<Exit> {
    let (host, order) = orders::of_fix(&args).await?;
    carry_out(host, order, &args.flags.output, args.flags.agent.verbose, None).await
}

pub(crate) async fn review(args: ReviewArgs) -> anyhow::Result<Exit> {
    let sarif =
        args.sarif.as_deref().map(|file| orders::destination("--sarif", file)).transpose()?;
    // After a refusal, an earlier report would be taken for this review's.
    if let Some(file) = sarif.as_ref().filter(|file| file.is_file() && !file.is_symlink()) {
        std::fs::remove_file(file)?;
    }
    let (host, order) = orders::of_review(&args)?;
    carry_out(host, order, &args.output, args.agent.verbose, sarif).await
}

pub(crate) async fn reply(args: ReplyArgs) -> anyhow::Result<Exit> {
    let (host, order) = orders::of_reply(&args).await?;
    carry_out(host, order, &args.output, false, None).await
}

async fn carry_out(
    host: Host,
    order: Order,
    args: &OutputArgs,
    verbose: bool,
    sarif: Option<PathBuf>,
) -> anyhow::Result<Exit> {
    let format = Format::of(args);
    let exit = if args.detach {
        detach(&host, order, format).await?
    } else {
        let status = if args.events || verbose { None } else { StatusLine::on_terminal() };
        in_foreground(host, order, format, status, sarif).await?
    };
    // Looked at after the run, since before it the process that writes to stdin may not have begun.
    input::warn_of_unread_stdin();
    Ok(exit)
}

/// Starts `order`, and shows its activity, its result and its edits.
pub(crate) async fn in_foreground(
    host: Host,
    order: Order,
    format: Format,
    status: Option<StatusLine>,
    sarif: Option<PathBuf>,
) -> anyhow::Result<Exit> {
    let (signals, prompt) = (Signals::listen()?, Prompt::new(status.clone()));
    let waits =
        host.plan(&order).is_ok_and(|plan| plan.setup().options.wait_for_approval == Some(true));
    let host = if waits && !Prompt::has_a_terminal() {
        host
    } else {
        host.with_approvals(move |approval| prompt.clone().ask(approval))
    };
    let mut output = Output::new(format, signals.first.clone());
    output.sarif = sarif;
    let Some(job) = signals.first.run_until_cancelled(host.start(order)).await else {
        let aborted = Ending::of(StoredResult::from(&RunResult::aborted()));
        return Ok(ending::result(&aborted, &mut output).await);
    };
    let job = job.map_err(settings::in_terms_of_flags)?;

    let (signalled, Signals { first, second }) = (job.clone(), signals.clone());
    tokio::spawn(async move {
        first.cancelled().await;
        _ = signalled.cancel();
        second.cancelled().await;
        _ = signalled.kill();
    });
    let exit = follow(&job, &mut output, status.as_ref()).await?;
    signals.first.run_until_cancelled(host.idle()).await;
    Ok(exit)
}

/// Starts the owner, and prints the number of the run, or of each attempt, once any copy is made.
async fn detach(host: &Host, order: Order, format: Format) -> anyhow::Result<Exit> {
    let job = match host.detach(order, owner::command()).await {
        Ok(job) => job,
        Err(HostError::Detach(error @ DetachError::Io(_))) => {
            return Ok(Exit::after_telling(error));
        }
        Err(refusal) => return Err(settings::in_terms_of_flags(refusal)),
    };
    let Some(number) = job.number() else {
        // There was nothing to review, so there is the result already.
        return follow(&job, &mut Output::new(format, Default::default()), None).await;
    };
    for warning in job.warnings() {
        tell(warning);
    }
    let mut runs = job.summary().attempts.clone();
    if runs.is_empty() {
        runs.push(number);
    } else {
        tell(format_args!(
            "the first number stands for all attempts: `subagent wait {number}` gives the winner"
        ));
    }
    let line = |run| match format {
        Format::Answer => format!("{run}\n"),
        _ => format!("{}\n", json!({"run": run})),
    };
    Ok(describe::print(runs.into_iter().map(line).collect::<String>().as_bytes()))
}
