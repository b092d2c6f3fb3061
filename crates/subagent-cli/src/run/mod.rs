//! `subagent run`.

mod edits;
mod output;
mod prompt;
mod report;
mod status;

use std::sync::Arc;

use subagent_core::{Capability, ConversationId, Events, Provider, Request, RunResult};
use subagent_host::{Agent, Delegation, Isolation, Outcome, Profile, Progress};
use tokio::sync::oneshot;

pub(crate) use self::output::Format;
use self::output::Output;
use self::prompt::Prompt;
use self::report::ChangesReport;
pub(crate) use self::report::Report;
use self::status::StatusLine;
use crate::args::RunArgs;
use crate::exit::Exit;
use crate::signals::Signals;
use crate::terminal::{explain, explain_notice, tell};
use crate::{input, recovery, settings};

/// How a delegation is shown.
pub(crate) struct Screen {
    pub(crate) format: Format,
    pub(crate) status: Option<StatusLine>,
}

pub(crate) async fn run(args: RunArgs) -> anyhow::Result<Exit> {
    let profile = Profile::load(args.place.config.as_deref())?;
    let agent = settings::pick_agent(&profile, args.agent.provider.as_deref())?;
    let agent = agent.with_overrides(settings::overrides(&args.agent)?)?;
    let provider = agent.provider()?;
    settings::tell_of_unset_variables(&agent);
    let isolation = edits::isolation(&args.edits)?;
    let mut request = request(&args, &agent, provider.task_limit())?;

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
    let signals = Signals::listen()?;
    recovery::finish_applies(request.workspace(), &signals.first).await;
    let screen = Screen { format, status };
    let exit = run_and_report(provider, request, isolation, screen, &signals).await?;
    // Not before the run, when the writer may not have begun.
    input::warn_of_unread_stdin();
    Ok(exit)
}

/// The request that the flags describe, over the provider's options.
fn request(args: &RunArgs, agent: &Agent, task_limit: usize) -> anyhow::Result<Request> {
    // Mistakes in the flags are reported before stdin is used up.
    let workspace = args.place.workspace()?;
    let stdin_uses = args.shape.attach.iter().filter(|path| *path == "-").count()
        + usize::from(matches!(args.task.as_deref(), None | Some("-")));
    anyhow::ensure!(
        stdin_uses <= 1,
        "stdin can be read only once; with `--attach -`, give the TASK as an argument"
    );
    let options = settings::options(&args.limits, &args.shape)?.over(agent.options());
    let task = match args.task.as_deref() {
        None | Some("-") => input::task_from_stdin(task_limit)?,
        Some(task) => task.to_owned(),
    };
    let mut request = options.request(task, workspace);
    if args.shape.keep {
        request = request.keep();
    }
    if let Some(id) = &args.shape.resume {
        request = request.resume(ConversationId::new(id));
    }
    Ok(request)
}

/// Carries out one delegation, and shows its activity, its result and its edits.
pub(crate) async fn run_and_report(
    provider: Arc<dyn Provider>,
    request: Request,
    isolation: Option<Isolation>,
    Screen { format, status }: Screen,
    signals: &Signals,
) -> anyhow::Result<Exit> {
    let mut request = request.with_cancel(signals.first.clone());
    let shows_activity = status.is_some() && provider.capabilities().contains(Capability::Events);
    let events = (format == Format::Events || shows_activity).then(|| request.subscribe());
    // Only a report that holds the changes has to wait for them.
    let answers_early = isolation.is_none() || format == Format::Answer;

    let (answer, answered) = oneshot::channel();
    let mut delegation = Delegation::new(provider, request)
        .with_force_kill(signals.second.clone())
        .on_progress(observer(status.clone(), answer));
    if let Some(isolation) = isolation {
        delegation = delegation.in_copy(isolation);
    }

    let mut output = Output::new(format, signals.first.clone());
    let showing = async {
        relay(events, status.as_ref(), &mut output).await;
        match answered.await {
            Ok(result) if answers_early => present(&result, None, &mut output).await,
            _ => Exit::Completed,
        }
    };
    let (outcome, mut exit) = tokio::join!(delegation.run(), showing);
    let Outcome { result, teardown, read_only, edits, .. } = outcome?;

    let mut afterwards = Exit::Completed;
    if let Err(diagnostic) = teardown {
        tell(explain(&diagnostic));
        afterwards.mark_failed();
    }
    if let Some(edits) = &edits {
        afterwards = afterwards.or(edits::tell_of(edits, read_only));
    }
    if !answers_early {
        let changes = edits.and_then(Result::ok).as_ref().map(ChangesReport::new);
        exit = present(&result, changes, &mut output).await;
    }
    Ok(exit.or(afterwards))
}

/// Shows the status line while the agent works, and passes on the result as soon as there is one.
fn observer(
    status: Option<StatusLine>,
    answer: oneshot::Sender<RunResult>,
) -> impl FnMut(Progress<'_>) + Send {
    let mut answer = Some(answer);
    move |progress| match progress {
        Progress::Warning(warning) => tell(warning),
        Progress::Ready(_) => {
            if let Some(status) = &status {
                status.show();
            }
        }
        Progress::Answered(result) => {
            if let Some(status) = &status {
                status.finish();
            }
            if let Some(answer) = answer.take() {
                _ = answer.send(result.clone());
            }
        }
        _ => {}
    }
}

async fn present(result: &RunResult, changes: Option<ChangesReport>, output: &mut Output) -> Exit {
    let mut exit = Exit::of(result);
    if let Err(error) = output.finish(&Report { result, changes }).await {
        tell(format_args!("error: cannot write to stdout: {error}"));
        exit.mark_failed();
    }
    summarise(result, output.format);
    exit
}

/// Shows events until the turn is over.
async fn relay(events: Option<Events>, status: Option<&StatusLine>, output: &mut Output) {
    let Some(mut events) = events else { return };
    while let Some(event) = events.next().await {
        if let Some(status) = status {
            status.update(&event);
        }
        output.event(&event).await;
    }
}

/// Tells the operator what they should know beside the answer.
fn summarise(result: &RunResult, format: Format) {
    match result.diagnostic() {
        Some(diagnostic) => tell(explain(diagnostic)),
        None if !result.is_completed() => tell("cancelled"),
        None => {}
    }
    for notice in result.notices() {
        tell(explain_notice(notice));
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
