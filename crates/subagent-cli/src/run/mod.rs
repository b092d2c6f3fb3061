//! `subagent run` and `subagent reply`.

mod attempts;
mod detach;
mod order;
mod output;
mod present;
mod prompt;
mod report;
mod review;
mod status;

use subagent_core::{Capability, Events, RunResult, StoredResult};
use subagent_host::{Delegation, Ending, Progress};
use tokio::sync::oneshot;

pub(crate) use self::detach::{own, owner};
use self::order::Order;
pub(crate) use self::output::Format;
use self::output::Output;
pub(crate) use self::present::{file_lines, present_recorded};
use self::prompt::Prompt;
pub(crate) use self::report::{Report, last_line};
pub(crate) use self::review::{for_terminal, review};
use self::status::StatusLine;
use crate::args::{OutputArgs, ReplyArgs, RunArgs};
use crate::exit::Exit;
use crate::signals::Signals;
use crate::terminal::tell;
use crate::{input, recovery};

/// How a delegation is shown.
#[derive(Default)]
pub(crate) struct Screen {
    format: Format,
    status: Option<StatusLine>,
    events: Option<Events>,
    /// The run's number, if it is recorded.
    run: Option<u64>,
    in_copy: bool,
    fail_on: Option<u8>,
}

pub(crate) async fn run(args: RunArgs) -> anyhow::Result<Exit> {
    carry_out(Order::of_run(&args)?, &args.output, args.agent.verbose).await
}

pub(crate) async fn reply(args: ReplyArgs) -> anyhow::Result<Exit> {
    carry_out(Order::of_reply(&args)?, &args.output, false).await
}

async fn carry_out(order: Order, args: &OutputArgs, verbose: bool) -> anyhow::Result<Exit> {
    let (provider, request) = (order.delegator.provider(), order.request()?);
    let format = Format::of(args);
    if args.detach {
        recovery::finish_applies(&order.workspace, &Default::default()).await;
        let exit = detach::detach(order, format).await?;
        input::warn_of_unread_stdin();
        return Ok(exit);
    }

    let (setup, signals) = (order.delegator.setup(), Signals::listen()?);
    recovery::finish_applies(&order.workspace, &signals.first).await;
    let mut request = request.with_cancel(signals.first.clone());
    let status = if args.events || verbose { None } else { StatusLine::on_terminal() };
    if provider.capabilities().contains(Capability::Approvals) {
        let prompt = Prompt::new(status.clone());
        request = request.with_approvals(move |approval| prompt.clone().ask(approval));
    }
    if let Some(count) = setup.options.several_attempts() {
        let exit =
            attempts::run_and_report(&order, request, count, (format, status), &signals).await;
        input::warn_of_unread_stdin();
        return exit;
    }
    let shows_activity = status.is_some() && provider.capabilities().contains(Capability::Events);
    let events = (args.events || shows_activity).then(|| request.subscribe());

    // A reply without its record would leave its copy to nobody.
    let recording = match setup.reply_to {
        Some(_) => Some(order.begin_record(&request)?),
        None => order.try_record(&request),
    };
    let run = recording.as_ref().map(|recording| recording.run());
    let delegation = order.delegator.delegation(request, recording);
    let (in_copy, fail_on) = (setup.worktree, setup.fail_on);
    let exit = run_and_report(
        delegation,
        Screen { format, status, events, run, in_copy, fail_on },
        &signals,
    )
    .await?;
    // Not before the run, when the writer may not have begun.
    input::warn_of_unread_stdin();
    Ok(exit)
}

/// Carries out one delegation, and shows its activity, its result and its edits.
pub(crate) async fn run_and_report(
    delegation: Delegation,
    screen: Screen,
    signals: &Signals,
) -> anyhow::Result<Exit> {
    let Screen { format, status, events, run, in_copy, fail_on } = screen;
    // A report in JSON holds the edits.
    let waits_for_edits = in_copy && format != Format::Answer;
    let (answer, answered) = oneshot::channel();
    let delegation = delegation
        .with_force_kill(signals.second.clone())
        .on_progress(observer(status.clone(), answer));

    let mut output = Output::new(format, signals.first.clone());
    (output.is_for_a_copy, output.fail_on) = (in_copy, fail_on);
    let showing = async {
        relay(events, status.as_ref(), &mut output).await;
        match answered.await {
            Ok(result) if !waits_for_edits => {
                present::result(&Ending::of(StoredResult::for_operator(&result)), run, &mut output)
                    .await
            }
            _ => Exit::Completed,
        }
    };
    let (outcome, mut exit) = tokio::join!(delegation.run(), showing);
    let ending = Ending::from(&outcome?);
    let afterwards = present::aftermath(&ending, run);
    if waits_for_edits {
        exit = present::result(&ending, run, &mut output).await;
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
