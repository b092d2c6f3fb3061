//! What `run` and `reply` were asked to do.

use std::path::Path;
use std::sync::Arc;

use anyhow::{bail, ensure};
use subagent_core::{ConversationId, Provider, Request, Workspace};
use subagent_host::{Agent, Change, Delegation, Isolation, Profile, Recorder, Recording, Setup};
use subagent_worktree::Store;

use crate::args::{AgentArgs, OutputArgs, PlaceArgs, ReplyArgs, ReviewArgs, RunArgs, ShapeArgs};
use crate::signals::Signals;
use crate::terminal::tell;
use crate::{history, input, settings};

pub(super) struct Order {
    pub(super) profile: Profile,
    pub(super) setup: Setup,
    pub(super) task: String,
    pub(super) workspace: Workspace,
    pub(super) record: bool,
    /// What is reviewed.
    pub(super) change: Option<Change>,
}

impl Order {
    /// What `run` and `review` share, without a task or options.
    fn begin(
        place: &PlaceArgs,
        args: &AgentArgs,
        output: &OutputArgs,
        no_record: bool,
    ) -> anyhow::Result<Self> {
        let profile = Profile::load(place.config.as_deref())?;
        let agent = settings::pick_agent(&profile, args.provider.as_deref())?;
        let record = profile.records_runs() && !no_record;
        ensure!(
            record || !output.detach,
            "--detach needs a record, which is all that is left of the run"
        );
        let mut setup = Setup::default();
        setup.profile = place.config.as_ref().map(std::path::absolute).transpose()?;
        setup.provider = agent.name().to_owned();
        setup.overrides = settings::overrides(args)?;
        setup.options = agent.options().clone();
        let workspace = place.workspace()?;
        Ok(Self { profile, setup, task: String::new(), workspace, record, change: None })
    }

    /// Mistakes in the flags are reported before stdin is used up.
    pub(super) fn of_run(args: &RunArgs) -> anyhow::Result<Self> {
        let mut order = Self::begin(&args.place, &args.agent, &args.output, args.no_record)?;
        let task_limit = order.agent()?.provider()?.task_limit();
        let (setup, record) = (&mut order.setup, order.record);
        ensure!(
            record || !(args.conversation.keep && args.edits.worktree),
            "--keep with --worktree needs a record, since only `subagent reply` can go on in the copy"
        );
        (setup.worktree, setup.apply, setup.keep) =
            (args.edits.worktree, args.edits.apply, args.conversation.keep);
        setup.patch = args.edits.patch.as_deref().map(destination).transpose()?;
        setup.resume = args.conversation.resume.clone().map(ConversationId::new);
        check_stdin(args.task.as_deref(), &args.shape)?;
        let checks = settings::check_options(&args.checks).over(&setup.options);
        if let Some(problem) = checks.problem(setup.worktree) {
            bail!("{problem}; see --worktree");
        }
        ensure!(
            setup.patch.is_none() || checks.several_attempts().is_none(),
            "--patch cannot hold several attempts; use `subagent diff`"
        );
        setup.options = settings::options(&args.limits, &args.shape)?.over(&checks);
        order.task = task(args.task.as_deref(), task_limit)?;
        Ok(order)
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
        let mut order = Self::begin(&args.place, &args.agent, &args.output, args.no_record)?;
        let setup = &mut order.setup;
        setup.options = settings::options(&args.limits, &args.shape)?.over(&setup.options);
        (setup.keep, setup.fail_on) = (args.keep, args.fail_on);
        setup.make_review(args.target());
        order.task = args.focus.clone().unwrap_or_default();
        Ok(order)
    }

    /// Looks up what is to be reviewed, if it is a review.
    pub(super) async fn find_change(&mut self) -> anyhow::Result<()> {
        if let Some(target) = self.setup.review.clone() {
            self.change = Change::find(&self.workspace, target).await?;
        }
        Ok(())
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
        let task_limit = profile.agent(Some(&setup.provider))?.provider()?.task_limit();
        let workspace = Workspace::open(&record.summary().workspace)?;
        check_stdin(args.task.as_deref(), &args.shape)?;
        setup.options = settings::options(&args.limits, &args.shape)?.over(&setup.options);
        let task = task(args.task.as_deref(), task_limit)?;
        Ok(Self { profile, setup, task, workspace, record: true, change: None })
    }

    pub(super) fn agent(&self) -> anyhow::Result<Agent> {
        Ok(self
            .profile
            .agent(Some(&self.setup.provider))?
            .with_overrides(self.setup.overrides.clone())?)
    }

    /// The provider, and a request that it takes.
    pub(super) fn request(&self) -> anyhow::Result<(Arc<dyn Provider>, Request)> {
        let provider = self.agent()?.provider()?;
        let request = self.setup.request(&self.task, self.workspace.clone());
        provider.check(&request)?;
        Ok((provider, request))
    }

    pub(super) fn begin_record(&self, request: &Request) -> anyhow::Result<Recording> {
        let records = history::records(Some(&self.profile))?;
        Ok(Recorder::new(records, self.setup.clone(), Some(&self.agent()?)).begin(request)?)
    }

    /// The record, if one is wanted. One that cannot be made costs the run only a warning.
    pub(super) fn try_record(&self, request: &Request) -> Option<Recording> {
        let recording = self.record.then(|| self.begin_record(request))?;
        recording
            .inspect_err(|error| tell(format_args!("warning: this run is not recorded: {error:#}")))
            .ok()
    }

    pub(super) fn isolation(&self) -> anyhow::Result<Option<Isolation>> {
        if !self.setup.worktree {
            return Ok(None);
        }
        Ok(Some(self.setup.isolation(Store::in_user_state()?, Some(&self.agent()?))))
    }

    pub(super) fn delegation(
        &self,
        provider: Arc<dyn Provider>,
        request: Request,
        isolation: Option<Isolation>,
        recording: Option<Recording>,
        signals: &Signals,
    ) -> Delegation {
        let mut delegation =
            Delegation::new(provider, request).with_force_kill(signals.second.clone());
        if let Some(isolation) = isolation {
            delegation = delegation.in_copy(isolation);
        }
        if let Some(recording) = recording {
            delegation = delegation.recorded(recording);
        }
        if let Some(change) = &self.change {
            delegation = delegation.reviewing(change.clone());
        }
        delegation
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

fn task(argument: Option<&str>, limit: usize) -> anyhow::Result<String> {
    match argument {
        None | Some("-") => input::task_from_stdin(limit),
        Some(task) => Ok(task.to_owned()),
    }
}

/// Checks `--patch` before the run, which a mistyped path should not cost.
fn destination(patch: &Path) -> anyhow::Result<std::path::PathBuf> {
    let absolute = std::path::absolute(patch)?;
    let folder = absolute.with_file_name("");
    ensure!(folder.is_dir(), "--patch: there is no directory {}", folder.display());
    ensure!(!patch.is_dir(), "--patch: {} is a directory", patch.display());
    Ok(absolute)
}
