//! The flags that are options of a run, and their translation.

use std::num::{NonZeroU8, NonZeroU64};
use std::path::{Path, PathBuf};

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use subagent_host::{Attachment, EveryOption, ImageFile, Limit, Options, Schema, ValueError};

#[derive(Debug, Args)]
pub(crate) struct LimitArgs {
    /// End the run after this long, such as 10m
    #[arg(long, value_name = "DURATION")]
    pub(crate) timeout: Option<Limit>,

    /// End the run after this long without progress, such as 90s
    #[arg(long, value_name = "DURATION")]
    pub(crate) idle_timeout: Option<Limit>,

    /// How long the agent may take to get ready [default: 60s]
    #[arg(long, value_name = "DURATION")]
    pub(crate) startup_timeout: Option<Limit>,

    /// How long a prompt of the mode `ask` waits before it denies [default: 5m]
    #[arg(long, value_name = "DURATION")]
    pub(crate) approval_timeout: Option<Limit>,

    /// Without a terminal, let a request of the mode `ask` wait for `subagent approve` or `deny`
    #[arg(long)]
    pub(crate) wait_for_approval: bool,

    /// End the run once input plus output tokens exceed N
    #[arg(long, value_name = "N")]
    pub(crate) token_budget: Option<NonZeroU64>,
}

#[derive(Debug, Args)]
pub(crate) struct ShapeArgs {
    /// An image to show with the task. Repeatable
    #[arg(long, value_name = "FILE")]
    pub(crate) image: Vec<PathBuf>,

    /// Text to add to the task; `-` is stdin. Repeatable
    #[arg(long, value_name = "FILE")]
    pub(crate) attach: Vec<PathBuf>,

    /// A JSON Schema that the answer must match
    #[arg(long, value_name = "FILE")]
    pub(crate) output_schema: Option<PathBuf>,

    /// Standing instructions beside the task
    #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    pub(crate) persona: Option<String>,

    /// The model, in place of the one in the agent's own settings
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub(crate) model: Option<String>,

    /// The reasoning effort, such as low, medium or high
    #[arg(long, value_name = "LEVEL", value_parser = NonEmptyStringValueParser::new())]
    pub(crate) effort: Option<String>,

    /// Switch off the agent's shell
    #[arg(long)]
    pub(crate) no_shell: bool,

    /// Switch off the agent's web search
    #[arg(long)]
    pub(crate) no_web_search: bool,

    /// Switch off the agent's own subagents
    #[arg(long)]
    pub(crate) no_subagents: bool,
}

#[derive(Debug, Default, Args)]
pub(crate) struct CheckArgs {
    #[command(flatten)]
    commands: CommandArgs,

    /// How often the agent may repair edits that fail the check [default: 2]
    #[arg(long, value_name = "N")]
    repairs: Option<u8>,

    /// Work in N copies at once; with a check, the first to pass wins
    #[arg(long, value_name = "N")]
    attempts: Option<NonZeroU8>,
}

/// What `run` and `check` share.
#[derive(Debug, Default, Args)]
pub(crate) struct CommandArgs {
    /// A shell command that the edits must pass; it runs in a sandbox, on your checkout with them merged in
    #[arg(long, value_name = "CMD")]
    check: Option<String>,

    /// Fail the check if the agent has changed a file that matches, as in .gitignore. Repeatable
    #[arg(long, value_name = "PATTERN")]
    protect: Vec<String>,

    /// The limit of each check, and of the set-up [default: 10m]
    #[arg(long, value_name = "DURATION")]
    check_timeout: Option<Limit>,

    /// Let the check use the network
    #[arg(long)]
    check_network: bool,

    /// Run the check and the set-up, and so code that the agent wrote, with all of your rights
    #[arg(long)]
    dangerously_check_without_sandbox: bool,

    /// A shell command that prepares a new copy, and the check; it has the same sandbox, but the network
    #[arg(long, value_name = "CMD")]
    setup: Option<String>,
}

impl CommandArgs {
    /// `options` with these flags.
    pub(crate) fn added_to(&self, mut options: Options) -> Options {
        let Self {
            check,
            protect,
            check_timeout,
            check_network,
            dangerously_check_without_sandbox: without_sandbox,
            setup,
        } = self;
        options.check = check.clone();
        options.protect = (!protect.is_empty()).then(|| protect.clone());
        options.check_timeout = *check_timeout;
        options.check_network = check_network.then_some(true);
        options.dangerously_check_without_sandbox = without_sandbox.then_some(true);
        options.setup = setup.clone();
        options
    }
}

/// The flags as options. This does not compile while a flag or an option is left out.
pub(crate) fn options(
    limits: &LimitArgs,
    shape: &ShapeArgs,
    checks: &CheckArgs,
) -> Result<Options, ValueError> {
    let &LimitArgs {
        timeout,
        idle_timeout,
        startup_timeout,
        approval_timeout,
        wait_for_approval,
        token_budget,
    } = limits;
    let ShapeArgs {
        image,
        attach,
        output_schema,
        persona,
        model,
        effort,
        no_shell,
        no_web_search,
        no_subagents,
    } = shape;
    let CheckArgs { commands, repairs, attempts } = checks;
    let images = image.iter().cloned().map(ImageFile::try_from).collect::<Result<Vec<_>, _>>()?;
    let attachments = attach.iter().map(|path| attachment(path)).collect::<Result<Vec<_>, _>>()?;
    Ok(commands.added_to(Options::from(EveryOption {
        timeout,
        idle_timeout,
        startup_timeout,
        approval_timeout,
        wait_for_approval: wait_for_approval.then_some(true),
        token_budget,
        output_schema: output_schema.as_deref().map(Schema::from_file).transpose()?,
        persona: persona.clone(),
        model: model.clone(),
        effort: effort.clone(),
        shell: no_shell.then_some(false),
        web_search: no_web_search.then_some(false),
        subagents: no_subagents.then_some(false),
        images: (!images.is_empty()).then_some(images),
        attachments: (!attachments.is_empty()).then_some(attachments),
        repairs: *repairs,
        attempts: *attempts,
        setup: None,
        check: None,
        protect: None,
        check_timeout: None,
        check_network: None,
        dangerously_check_without_sandbox: None,
    })))
}

fn attachment(path: &Path) -> Result<Attachment, ValueError> {
    if path == "-" {
        Attachment::read("stdin", std::io::stdin())
    } else {
        Attachment::from_file(path)
    }
}
