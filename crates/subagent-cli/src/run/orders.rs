//! The flags of `run`, `review`, `fix` and `reply` as an order, and the host to give it to.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use subagent_core::{ConversationId, Workspace};
use subagent_host::{Host, Order, Profile, Summary};

use crate::args::{
    AgentArgs, CheckArgs, ConversationArgs, EditArgs, FixArgs, PlaceArgs, ReplyArgs, ReviewArgs,
    RunArgs, RunFlags, RunRef, ShapeArgs, options,
};
use crate::terminal::tell;
use crate::{history, input, settings};

pub(super) fn of_run(RunArgs { task, flags }: &RunArgs) -> anyhow::Result<(Host, Order)> {
    check_stdin(task.as_deref(), &flags.shape)?;
    let (host, mut order) = begin(&flags.place, &flags.agent)?;
    add_flags(&host, &mut order, flags)?;
    with_task(host, order, task.as_deref())
}

pub(super) async fn of_fix(
    FixArgs { run, findings, flags }: &FixArgs,
) -> anyhow::Result<(Host, Order)> {
    let RunFlags { place, agent, tool, shape, .. } = flags;
    check_stdin(Some(""), shape)?;
    let review = RunRef { run: run.clone(), place: place.folder.clone() };
    let profile = match &place.config {
        Some(file) => Profile::load(Some(file))?,
        None => review.profile()?,
    };
    let host = settings::host(profile, agent.verbose);
    let (job, here) = (review.job_in(&host)?, place.workspace()?);
    let reviewed = &job.summary().workspace;
    let is_same_checkout =
        Workspace::open(reviewed).is_ok_and(|reviewed| reviewed.checkout() == here.checkout());
    ensure!(
        is_same_checkout || place.names_a_workspace(),
        "that run was in {reviewed}; name the folder to fix with -C"
    );
    let mut order = job.fix(findings, Some(here)).await?;
    if tool.is_some() || !agent.provider.is_empty() {
        order.providers = agent.provider.clone();
    }
    let mode = order.overrides.permission_mode.take();
    order.overrides = settings::overrides(agent)?;
    if agent.permission_mode.is_none() {
        order.overrides.permission_mode = mode;
    }
    add_flags(&host, &mut order, flags)?;
    // `last` can be an old review, if a later one has left no record.
    let Summary { run, started_at, .. } = job.summary();
    tell(format_args!("fixing what run {run} found, {} ago", history::age(*started_at)));
    Ok((host, order))
}

/// Gives `order` the flags that are about neither its place nor its agent.
fn add_flags(host: &Host, order: &mut Order, flags: &RunFlags) -> anyhow::Result<()> {
    let RunFlags { tool, no_record, limits, shape, checks, .. } = flags;
    let EditArgs { worktree, patch, apply } = &flags.edits;
    let ConversationArgs { keep, resume } = &flags.conversation;
    order.tool = tool.clone();
    order.record = !no_record;
    order.worktree |= worktree;
    order.patch = patch.as_deref().map(|file| destination("--patch", file)).transpose()?;
    order.apply = *apply;
    order.keep = *keep;
    order.resume = resume.clone().map(ConversationId::new);
    order.options = options(limits, shape, checks)?;

    let plan = host.plan(order).map_err(settings::in_terms_of_flags)?;
    let is_recorded = order.record && host.profile().records_runs();
    ensure!(
        is_recorded || !(plan.setup().keep && plan.setup().worktree),
        "--keep with --worktree needs a record, since only `subagent reply` can go on in the copy"
    );
    Ok(())
}

pub(super) fn of_review(args: &ReviewArgs) -> anyhow::Result<(Host, Order)> {
    let ReviewArgs { focus, fail_on, place, no_record, keep, agent, limits, shape, .. } = args;
    let focus = focus.as_deref().unwrap_or_default();
    check_stdin(Some(focus), shape)?;

    let (host, mut order) = begin(place, agent)?;
    order.review = Some(args.target());
    order.review_paths = args.path.clone();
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
    let here = run.place.workspace()?;
    if let Some(own) = order.workspace.checkout().filter(|own| here.checkout() != Some(own)) {
        let own = own.display();
        ensure!(!run.place.is_named(), "a reply goes on in the checkout of its run, {own}");
        tell(format_args!("warning: this reply reads and changes {own}, which is not here"));
    }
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

/// Checks the file that `flag` names before the run, which a mistyped path should not cost.
pub(super) fn destination(flag: &str, file: &Path) -> anyhow::Result<PathBuf> {
    let absolute = std::path::absolute(file)?;
    let folder = absolute.with_file_name("");
    ensure!(folder.is_dir(), "{flag}: there is no directory {}", folder.display());
    ensure!(!file.is_dir(), "{flag}: {} is a directory", file.display());
    Ok(absolute)
}
