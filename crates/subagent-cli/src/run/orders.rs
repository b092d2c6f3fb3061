//! The flags of `run`, `review` and `reply` as an order, and the host to give it to.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use subagent_core::{ConversationId, Workspace};
use subagent_host::{Host, Order, Profile};

use crate::args::{
    AgentArgs, CheckArgs, ConversationArgs, EditArgs, PlaceArgs, ReplyArgs, ReviewArgs, RunArgs,
    ShapeArgs, options,
};
use crate::{input, settings};

pub(super) fn of_run(args: &RunArgs) -> anyhow::Result<(Host, Order)> {
    let RunArgs { task, place, tool, no_record, agent, limits, shape, checks, .. } = args;
    let EditArgs { worktree, patch, apply } = &args.edits;
    let ConversationArgs { keep, resume } = &args.conversation;
    check_stdin(task.as_deref(), shape)?;

    let (host, mut order) = begin(place, agent)?;
    order.tool = tool.clone();
    order.record = !no_record;
    order.worktree = *worktree;
    order.patch = patch.as_deref().map(destination).transpose()?;
    order.apply = *apply;
    order.keep = *keep;
    order.resume = resume.clone().map(ConversationId::new);
    order.options = options(limits, shape, checks)?;

    let plan = host.plan(&order).map_err(settings::in_terms_of_flags)?;
    let is_recorded = order.record && host.profile().records_runs();
    ensure!(
        is_recorded || !(plan.setup().keep && plan.setup().worktree),
        "--keep with --worktree needs a record, since only `subagent reply` can go on in the copy"
    );
    with_task(host, order, task.as_deref())
}

pub(super) fn of_review(args: &ReviewArgs) -> anyhow::Result<(Host, Order)> {
    let ReviewArgs { focus, fail_on, place, no_record, keep, agent, limits, shape, .. } = args;
    let focus = focus.as_deref().unwrap_or_default();
    check_stdin(Some(focus), shape)?;

    let (host, mut order) = begin(place, agent)?;
    order.review = Some(args.target());
    order.fail_on = *fail_on;
    order.record = !no_record;
    order.keep = *keep;
    order.options = options(limits, shape, &CheckArgs::default())?;
    with_task(host, order, Some(focus))
}

pub(super) async fn of_reply(args: &ReplyArgs) -> anyhow::Result<(Host, Order)> {
    let ReplyArgs { run, task, env, codex_config, codex_version, apply, limits, shape, output: _ } =
        args;
    check_stdin(task.as_deref(), shape)?;

    let host = settings::host(run.profile()?, false);
    let job = run.job_in(&host)?;
    let mut order = Order::new("", Workspace::open(&job.summary().workspace)?);
    order.overrides.env = settings::variables(env)?;
    order.overrides.codex.codex_config = codex_config.clone();
    order.overrides.codex.codex_version = codex_version.clone();
    order.overrides.single_run = true;
    order.apply = *apply;
    order.options = options(limits, shape, &CheckArgs::default())?;
    ensure!(!apply || job.setup()?.worktree, "--apply: that run did not work in a copy");
    let order = job.continued_by(order).await?;
    with_task(host, order, task.as_deref())
}

/// What `run` and `review` share. The order has no task yet.
fn begin(place: &PlaceArgs, agent: &AgentArgs) -> anyhow::Result<(Host, Order)> {
    let host = settings::host(Profile::load(place.config.as_deref())?, agent.verbose);
    let mut order = Order::new("", place.workspace()?);
    order.providers = agent.provider.clone();
    order.overrides = settings::overrides(agent)?;
    Ok((host, order))
}

/// Gives `order` its task from `argument` or from stdin. Mistakes in the flags are reported before
/// stdin is used up.
fn with_task(
    host: Host,
    mut order: Order,
    argument: Option<&str>,
) -> anyhow::Result<(Host, Order)> {
    order.task = match argument {
        None | Some("-") => {
            let plan = host.plan(&order).map_err(settings::in_terms_of_flags)?;
            input::task_from_stdin(plan.task_limit())?
        }
        Some(task) => task.to_owned(),
    };
    Ok((host, order))
}

fn check_stdin(task: Option<&str>, shape: &ShapeArgs) -> anyhow::Result<()> {
    let attached = shape.attach.iter().filter(|path| *path == "-").count();
    let uses = attached + usize::from(matches!(task, None | Some("-")));
    ensure!(
        uses <= 1,
        "stdin can be read only once; with `--attach -`, give the TASK as an argument"
    );
    Ok(())
}

/// Checks `--patch` before the run, which a mistyped path should not cost.
fn destination(patch: &Path) -> anyhow::Result<PathBuf> {
    let absolute = std::path::absolute(patch)?;
    let folder = absolute.with_file_name("");
    ensure!(folder.is_dir(), "--patch: there is no directory {}", folder.display());
    ensure!(!patch.is_dir(), "--patch: {} is a directory", patch.display());
    Ok(absolute)
}
