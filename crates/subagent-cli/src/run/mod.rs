//! `subagent run`.

mod output;
mod prompt;
mod request;
mod status;

use std::time::Duration;

use anyhow::Context;
use subagent_codex::{CodexProvider, PermissionMode, StderrSink};
use subagent_core::{
    Capability, Diagnostic, Events, Provider, Request, Run, RunResult, StartError,
};

pub(crate) use self::output::Format;
use self::output::Output;
use self::prompt::Prompt;
use self::status::StatusLine;
use crate::args::{AgentArgs, RunArgs};
use crate::exit::Exit;
use crate::install::ensure_installed;
use crate::signals::Signals;
use crate::terminal::{explain, tell};

/// One delegation and how to show it.
pub(crate) struct Job<'a> {
    pub(crate) provider: &'a dyn Provider,
    pub(crate) request: Request,
    /// Whether the provider runs on the pinned Codex, which is installed on first use.
    pub(crate) needs_runtime: bool,
    pub(crate) format: Format,
}

pub(crate) async fn run(args: RunArgs) -> anyhow::Result<Exit> {
    let provider = provider(&args.agent)?;
    let mut request = request::from_args(&args, provider.task_limit())?;
    let status = if args.events || args.agent.verbose { None } else { StatusLine::on_terminal() };
    if args.agent.permission_mode == Some(PermissionMode::Ask) {
        let prompt = Prompt::new(status.clone());
        request = request.with_approvals(move |approval| prompt.clone().ask(approval));
    }
    let format = match (args.events, args.json) {
        (true, _) => Format::Events,
        (_, true) => Format::Json,
        _ => Format::Answer,
    };
    let needs_runtime = args.agent.codex_path.is_none();
    let job = Job { provider: &provider, request, needs_runtime, format };
    delegate(job, status, &Signals::listen()?).await
}

fn provider(args: &AgentArgs) -> anyhow::Result<CodexProvider> {
    let mut builder = CodexProvider::builder()
        .permission_mode(args.permission_mode.unwrap_or_default())
        .stderr(if args.verbose { StderrSink::host() } else { StderrSink::discard() });
    for variable in &args.env {
        builder = match variable.split_once('=') {
            Some((name, value)) => builder.env(name, value),
            None => {
                let value = std::env::var_os(variable);
                builder.env(
                    variable,
                    value.with_context(|| format!("--env {variable}: it is not set"))?,
                )
            }
        };
    }
    if let Some(path) = &args.codex_path {
        builder = builder.codex_path(std::path::absolute(path)?);
    }
    if let Some(grace) = args.dispose_grace_ms {
        builder = builder.dispose_grace(Duration::from_millis(grace));
    }
    Ok(builder.build()?)
}

pub(crate) async fn delegate(
    job: Job<'_>,
    status: Option<StatusLine>,
    signals: &Signals,
) -> anyhow::Result<Exit> {
    let Job { provider, request, needs_runtime, format } = job;
    let mut request = request.with_cancel(signals.first.clone());
    let shows_activity = status.is_some() && provider.capabilities().contains(Capability::Events);
    let events = (format == Format::Events || shows_activity).then(|| request.subscribe());
    provider.check(&request)?;

    let mut output = Output::new(format, signals.first.clone());
    let starting = async {
        if needs_runtime {
            let installed = signals.first.run_until_cancelled(ensure_installed()).await;
            installed.ok_or(StartError::Cancelled)?.map_err(Diagnostic::from)?;
        }
        status.iter().for_each(StatusLine::show);
        provider.start(request).await
    };
    // Dropping the start kills what its rollback would have waited for.
    let started = signals.second.run_until_cancelled(starting).await;
    let (result, run) = match started.unwrap_or(Err(StartError::Cancelled)) {
        Ok(run) => {
            relay(events, status.as_ref(), &mut output).await;
            (run.result().await, Some(run))
        }
        Err(error) => (RunResult::try_from(error)?, None),
    };
    status.iter().for_each(StatusLine::finish);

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
    Ok(exit)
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
