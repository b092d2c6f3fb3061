//! `subagent run`.

mod output;
mod prompt;
mod report;
mod request;
mod status;
mod worktree;

use subagent_core::{Capability, Events, Provider, Request, Run, RunResult, StartError};

pub(crate) use self::output::Format;
use self::output::Output;
use self::prompt::Prompt;
use self::report::ChangesReport;
pub(crate) use self::report::Report;
use self::status::StatusLine;
use crate::args::RunArgs;
use crate::exit::Exit;
use crate::input;
use crate::profile::Profile;
use crate::signals::Signals;
use crate::terminal::{explain, tell};

/// One delegation and how to show it.
pub(crate) struct Delegation<'a> {
    pub(crate) provider: &'a dyn Provider,
    pub(crate) request: Request,
    pub(crate) format: Format,
    pub(crate) status: Option<StatusLine>,
}

/// A delegation that has its result. Its agent may not be gone yet.
struct Ended {
    result: RunResult,
    run: Option<Run>,
    output: Output,
}

pub(crate) async fn run(args: RunArgs) -> anyhow::Result<Exit> {
    let profile = Profile::load(args.place.config.as_deref())?;
    let row = args.agent.applied_to(profile.provider(args.agent.provider.as_deref())?)?;
    let provider = row.provider(&args.agent.overrides()?)?;
    row.tell_of_unset_variables();
    let mut request = request::from_args(&args, &row, provider.task_limit())?;
    let status = if args.events || args.agent.verbose { None } else { StatusLine::on_terminal() };
    if provider.capabilities().contains(Capability::Approvals) {
        let prompt = Prompt::new(status.clone());
        request = request.with_approvals(move |approval| prompt.clone().ask(approval));
    }
    let format = match (args.events, args.json) {
        (true, _) => Format::Events,
        (_, true) => Format::Json,
        _ => Format::Answer,
    };
    let delegation = Delegation { provider: &*provider, request, format, status };
    let signals = Signals::listen()?;
    let exit = if args.edits.worktree {
        worktree::delegate_in_copy(delegation, &signals, &args.edits).await?
    } else {
        delegate(delegation, &signals).await?
    };
    // Not before the run, when the writer may not have begun.
    input::warn_of_unread_stdin();
    Ok(exit)
}

pub(crate) async fn delegate(
    delegation: Delegation<'_>,
    signals: &Signals,
) -> anyhow::Result<Exit> {
    let Ended { result, run, output } = attend(delegation, signals).await?;
    let (mut exit, gone) = tokio::join!(present(&result, None, output), dispose(run, signals));
    exit.spoil_unless(gone);
    Ok(exit)
}

/// Starts the run, and shows its activity until it has a result.
async fn attend(delegation: Delegation<'_>, signals: &Signals) -> anyhow::Result<Ended> {
    let Delegation { provider, request, format, status } = delegation;
    let mut request = request.with_cancel(signals.first.clone());
    let shows_activity = status.is_some() && provider.capabilities().contains(Capability::Events);
    let events = (format == Format::Events || shows_activity).then(|| request.subscribe());

    let mut output = Output::new(format, signals.first.clone());
    // Dropping the start kills what its rollback would have waited for.
    let started = signals.second.run_until_cancelled(provider.start(request)).await;
    let (result, run) = match started.unwrap_or(Err(StartError::Cancelled)) {
        Ok(run) => {
            status.iter().for_each(StatusLine::show);
            relay(events, status.as_ref(), &mut output).await;
            (run.result().await, Some(run))
        }
        Err(error) => (RunResult::try_from(error)?, None),
    };
    status.iter().for_each(StatusLine::finish);
    Ok(Ended { result, run, output })
}

async fn present(result: &RunResult, changes: Option<ChangesReport>, output: Output) -> Exit {
    let (mut exit, format) = (Exit::of(result), output.format);
    if let Err(error) = output.finish(&Report { result, changes }).await {
        tell(format_args!("error: cannot write to stdout: {error}"));
        exit.spoil();
    }
    summarise(result, format);
    exit
}

/// Shows events until the turn is over.
async fn relay(events: Option<Events>, status: Option<&StatusLine>, output: &mut Output) {
    let Some(mut events) = events else { return };
    while let Some(event) = events.next().await {
        status.inspect(|status| status.update(&event));
        output.event(&event).await;
    }
}

/// Says whether the agent is known to be gone.
async fn dispose(run: Option<Run>, signals: &Signals) -> bool {
    let Some(run) = run else { return true };
    let teardown = match signals.second.run_until_cancelled(run.dispose()).await {
        Some(teardown) => teardown,
        None => run.kill().await,
    };
    teardown.inspect_err(|diagnostic| tell(explain(diagnostic))).is_ok()
}

/// What the operator should know beside the answer.
fn summarise(result: &RunResult, format: Format) {
    match result.diagnostic() {
        Some(diagnostic) => tell(explain(diagnostic)),
        None if !result.is_completed() => tell("cancelled"),
        None => {}
    }
    if format == Format::Answer {
        if !result.is_completed() && !result.output().is_empty() {
            tell("the run did not complete, so the answer on stdout may be partial");
        }
        if let Some(conversation) = result.conversation() {
            tell(format_args!("continue with --resume {}", conversation.as_str()));
        }
    }
}
