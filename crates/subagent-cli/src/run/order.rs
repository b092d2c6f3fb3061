//! What `run` and `reply` were asked to do.

use std::path::Path;

use anyhow::{bail, ensure};
use subagent_core::{ConversationId, Request, Workspace};
use subagent_host::{Delegator, Profile, Recording, Setup};

use crate::args::{AgentArgs, OutputArgs, PlaceArgs, ReplyArgs, ReviewArgs, RunArgs, ShapeArgs};
use crate::terminal::tell;
use crate::{history, input, settings};

pub(super) struct Order {
    profile: Profile,
    pub(super) delegator: Delegator,
    pub(super) task: String,
    pub(super) workspace: Workspace,
    record: bool,
}

impl Order {
    /// An order without a task.
    fn new(
        profile: Profile,
        setup: Setup,
        workspace: Workspace,
        record: bool,
    ) -> anyhow::Result<Self> {
        let agent =
            profile.agent(Some(&setup.provider))?.with_overrides(setup.overrides.clone())?;
        settings::tell_of_unset_variables(&agent);
        let delegator = Delegator::of(agent)?.with_setup(setup)?;
        Ok(Self { profile, delegator, task: String::new(), workspace, record })
    }

    /// What `run` and `review` share.
    fn begin(
        place: &PlaceArgs,
        args: &AgentArgs,
        output: &OutputArgs,
        no_record: bool,
    ) -> anyhow::Result<Self> {
        let profile = Profile::load(place.config.as_deref())?;
        let mut setup = settings::pick_agent(&profile, args.provider.as_deref())?
            .setup(place.config.as_deref());
        let record = profile.records_runs() && !no_record;
        ensure!(
            record || !output.detach,
            "--detach needs a record, which is all that is left of the run"
        );
        setup.overrides = settings::overrides(args)?;
        Self::new(profile, setup, place.workspace()?, record)
    }

    /// Mistakes in the flags are reported before stdin is used up.
    pub(super) fn of_run(args: &RunArgs) -> anyhow::Result<Self> {
        let order = Self::begin(&args.place, &args.agent, &args.output, args.no_record)?;
        ensure!(
            order.record || !(args.conversation.keep && args.edits.worktree),
            "--keep with --worktree needs a record, since only `subagent reply` can go on in the copy"
        );
        let mut setup = order.delegator.setup().clone();
        (setup.worktree, setup.apply, setup.keep) =
            (args.edits.worktree, args.edits.apply, args.conversation.keep);
        setup.patch = args.edits.patch.as_deref().map(destination).transpose()?;
        setup.resume = args.conversation.resume.clone().map(ConversationId::new);
        check_stdin(args.task.as_deref(), &args.shape)?;
        let checks = settings::check_options(&args.checks).over(&setup.options);
        if let Some(problem) = checks.problem(true) {
            bail!(problem);
        }
        if let Some(problem) = checks.problem(setup.worktree) {
            bail!("{problem}; see --worktree");
        }
        ensure!(
            setup.patch.is_none() || checks.several_attempts().is_none(),
            "--patch cannot hold several attempts; use `subagent diff`"
        );
        setup.options = settings::options(&args.limits, &args.shape)?.over(&checks);
        order.finish(setup, args.task.as_deref())
    }

    /// Its task is only the focus, until the change is found.
    pub(super) fn of_review(args: &ReviewArgs) -> anyhow::Result<Self> {
        let ShapeArgs { image, output_schema, no_shell, .. } = &args.shape;
        ensure!(
            image.is_empty()
                && output_schema.is_none()
                && !no_shell
                && args.agent.add_dir.is_empty(),
            "a review takes none of --image, --output-schema, --no-shell and --add-dir"
        );
        let order = Self::begin(&args.place, &args.agent, &args.output, args.no_record)?;
        let (mut setup, focus) =
            (order.delegator.setup().clone(), args.focus.as_deref().unwrap_or_default());
        check_stdin(Some(focus), &args.shape)?;
        setup.options = settings::options(&args.limits, &args.shape)?.over(&setup.options);
        (setup.keep, setup.fail_on) = (args.keep, args.fail_on);
        setup.make_review(args.target());
        order.finish(setup, Some(focus))
    }

    pub(super) fn of_reply(args: &ReplyArgs) -> anyhow::Result<Self> {
        let record = args.run.open()?;
        let env = args.env.iter().map(|flag| settings::variable(flag)).collect::<Result<_, _>>()?;
        let mut setup = record.reply(env)?;
        setup.overrides.on_install = settings::terminal_overrides(false).on_install;
        setup.overrides.single_run = true;
        setup.apply |= args.apply;
        ensure!(setup.worktree || !setup.apply, "--apply: that run did not work in a copy");
        let profile = Profile::load(setup.profile.as_deref())?;
        let own = profile.agent(Some(&setup.provider))?.options().clone();
        (setup.options.model, setup.options.effort) =
            (setup.options.model.or(own.model), setup.options.effort.or(own.effort));
        let order =
            Self::new(profile, setup.clone(), Workspace::open(&record.summary().workspace)?, true)?;
        check_stdin(args.task.as_deref(), &args.shape)?;
        setup.options = settings::options(&args.limits, &args.shape)?.over(&setup.options);
        order.finish(setup, args.task.as_deref())
    }

    /// The order with its whole set-up, and with its task from `argument` or from stdin.
    fn finish(self, setup: Setup, argument: Option<&str>) -> anyhow::Result<Self> {
        let delegator = self.delegator.with_setup(setup)?;
        let task = match argument {
            None | Some("-") => input::task_from_stdin(delegator.provider().task_limit())?,
            Some(task) => task.to_owned(),
        };
        Ok(Self { delegator, task, ..self })
    }

    /// A request that the provider takes.
    pub(super) fn request(&self) -> anyhow::Result<Request> {
        let request = self.delegator.setup().request(&self.task, self.workspace.clone());
        self.delegator.provider().check(&request)?;
        Ok(request)
    }

    pub(super) fn begin_record(&self, request: &Request) -> anyhow::Result<Recording> {
        Ok(self.delegator.record(&history::records(Some(&self.profile))?, request)?)
    }

    /// The record, if one is wanted. One that cannot be made costs the run only a warning.
    pub(super) fn try_record(&self, request: &Request) -> Option<Recording> {
        let recording = self.record.then(|| self.begin_record(request))?;
        recording
            .inspect_err(|error| tell(format_args!("warning: this run is not recorded: {error:#}")))
            .ok()
    }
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
fn destination(patch: &Path) -> anyhow::Result<std::path::PathBuf> {
    let absolute = std::path::absolute(patch)?;
    let folder = absolute.with_file_name("");
    ensure!(folder.is_dir(), "--patch: there is no directory {}", folder.display());
    ensure!(!patch.is_dir(), "--patch: {} is a directory", patch.display());
    Ok(absolute)
}
