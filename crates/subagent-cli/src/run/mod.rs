//! `subagent run`.

mod output;
mod prompt;
mod request;
mod status;
mod worktree;

use subagent_core::{
    Capability, Diagnostic, Events, Provider, Request, Run, RunResult, StartError,
};

pub(crate) use self::output::Format;
use self::output::Output;
use self::prompt::Prompt;
use self::status::StatusLine;
use crate::args::RunArgs;
use crate::exit::Exit;
use crate::profile::Profile;
use crate::signals::Signals;
use crate::terminal::{explain, tell};

/// One delegation and how to show it.
pub(crate) struct Job<'a> {
    pub(crate) provider: &'a dyn Provider,
    pub(crate) request: Request,
    pub(crate) format: Format,
}

pub(crate) struct Ended {
    pub(crate) exit: Exit,
    completed: bool,
    read_only: bool,
}

pub(crate) async fn run(args: RunArgs) -> anyhow::Result<Exit> {
    let profile = Profile::load(args.place.config.as_deref())?;
    let row = args.agent.applied_to(profile.provider(args.agent.provider.as_deref())?)?;
    let provider = row.provider(&args.agent.overrides()?)?;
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
    let job = Job { provider: &*provider, request, format };
    let signals = Signals::listen()?;
    if args.edits.worktree {
        return worktree::delegate_in_copy(job, status, &signals, &args.edits).await;
    }
    Ok(delegate(job, status, &signals).await?.exit)
}

pub(crate) async fn delegate(
    job: Job<'_>,
    status: Option<StatusLine>,
    signals: &Signals,
) -> anyhow::Result<Ended> {
    let Job { provider, request, format } = job;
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

    let read_only = run.as_ref().is_some_and(|run| run.ready().read_only);
    let (printed, teardown) = tokio::join!(output.finish(&result), dispose(run, signals));
    let mut exit = Exit::of(&result);
    if let Err(error) = printed {
        tell(format_args!("error: cannot write to stdout: {error}"));
        exit.spoil();
    }
    summarise(&result, format);
    if let Err(diagnostic) = teardown {
        tell(explain(&diagnostic));
        exit.spoil();
    }
    Ok(Ended { exit, completed: result.is_completed(), read_only })
}

/// Shows events until the turn is over.
async fn relay(events: Option<Events>, status: Option<&StatusLine>, output: &mut Output) {
    let Some(mut events) = events else { return };
    while let Some(event) = events.next().await {
        status.inspect(|status| status.update(&event));
        output.event(&event).await;
    }
}

async fn dispose(run: Option<Run>, signals: &Signals) -> Result<(), Diagnostic> {
    let Some(run) = run else { return Ok(()) };
    match signals.second.run_until_cancelled(run.dispose()).await {
        Some(outcome) => outcome,
        None => run.kill().await,
    }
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
