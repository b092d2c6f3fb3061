//! The arguments of the commands for recorded runs.

use std::path::PathBuf;

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use subagent_host::Limit;

use super::options::CommandArgs;
use super::{LimitArgs, OutputArgs, ShapeArgs, WorkspaceArgs};

#[derive(Debug, Args)]
pub(crate) struct RunRef {
    /// The run's number, or `last` for this workspace's latest
    pub(crate) run: String,

    #[command(flatten)]
    pub(crate) place: WorkspaceArgs,
}

#[derive(Debug, Args)]
pub(crate) struct ListArgs {
    #[command(flatten)]
    pub(crate) place: WorkspaceArgs,

    /// List the runs of every workspace
    #[arg(long)]
    pub(crate) all: bool,

    /// The most runs to list [default: 50, or with --all no limit]
    #[arg(long, value_name = "N")]
    pub(crate) limit: Option<usize>,

    /// Print one JSON array
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Debug, Args)]
pub(crate) struct UsageArgs {
    #[command(flatten)]
    pub(crate) place: WorkspaceArgs,

    /// Only the runs that began within this time, such as 7d
    #[arg(long, value_name = "DURATION")]
    pub(crate) since: Option<Limit>,

    /// Count the runs of every workspace
    #[arg(long)]
    pub(crate) all: bool,

    /// Print one JSON array
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Debug, Args)]
pub(crate) struct SteerArgs {
    #[command(flatten)]
    pub(crate) run: RunRef,

    /// What to add to its running turn, as one argument
    pub(crate) text: String,
}

#[derive(Debug, Args)]
pub(crate) struct DecideArgs {
    #[command(flatten)]
    pub(crate) run: RunRef,

    /// The request's number, which only a run's first may go without
    #[arg(value_name = "N")]
    pub(crate) request: Option<u32>,
}

#[derive(Debug, Args)]
pub(crate) struct ShowArgs {
    #[command(flatten)]
    pub(crate) run: RunRef,

    /// Print one JSON object
    #[arg(long)]
    pub(crate) json: bool,

    /// Print the events as JSON lines, the result last
    #[arg(long)]
    pub(crate) events: bool,

    /// Go on until the run is over
    #[arg(short, long)]
    pub(crate) follow: bool,
}

#[derive(Debug, Args)]
pub(crate) struct WaitArgs {
    #[command(flatten)]
    pub(crate) run: RunRef,

    /// Print the result as one JSON object
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Debug, Args)]
pub(crate) struct DiffArgs {
    #[command(flatten)]
    pub(crate) run: RunRef,

    /// Only the edits to these files or folders
    #[arg(value_name = "PATH")]
    pub(crate) paths: Vec<PathBuf>,

    /// Count the lines of each file, in place of the patch
    #[arg(long)]
    pub(crate) stat: bool,
}

#[derive(Debug, Args)]
pub(crate) struct ApplyArgs {
    #[command(flatten)]
    pub(crate) run: RunRef,

    /// Only the edits to these files or folders; an ignored file is applied only if it is named
    #[arg(value_name = "PATH")]
    pub(crate) paths: Vec<PathBuf>,

    /// Commit the edits on a new branch, and leave the checkout and its index alone
    #[arg(long, value_name = "NAME", conflicts_with = "paths")]
    pub(crate) branch: Option<String>,

    /// The message of that commit [default: from the task]
    #[arg(short, long, value_name = "TEXT", requires = "branch", value_parser = NonEmptyStringValueParser::new())]
    pub(crate) message: Option<String>,
}

#[derive(Debug, Args)]
pub(crate) struct RecheckArgs {
    #[command(flatten)]
    pub(crate) run: RunRef,

    /// Print the verdict as one JSON object
    #[arg(long)]
    pub(crate) json: bool,

    #[command(flatten, next_help_heading = "In place of the run's own")]
    pub(crate) commands: CommandArgs,
}

#[derive(Debug, Args)]
pub(crate) struct ReplyArgs {
    #[command(flatten)]
    pub(crate) run: RunRef,

    /// What to do next, as one argument. Read from stdin only if absent or `-`
    pub(crate) task: Option<String>,

    #[command(flatten)]
    pub(crate) output: OutputArgs,

    /// Give the agent a variable again; a record keeps only the names. Repeatable
    #[arg(long, value_name = "NAME[=VALUE]")]
    pub(crate) env: Vec<String>,

    /// Give a setting of Codex's again that held a credential, which a record does not keep
    #[arg(long, value_name = "KEY=VALUE")]
    pub(crate) codex_config: Vec<String>,

    /// Go on with another pinned version of Codex
    #[arg(long, value_name = "VERSION")]
    pub(crate) codex_version: Option<String>,

    /// Apply the edits, the earlier ones included, if the run completes
    #[arg(long)]
    pub(crate) apply: bool,

    #[command(flatten, next_help_heading = "Limits")]
    pub(crate) limits: LimitArgs,

    #[command(flatten, next_help_heading = "Shaping the run")]
    pub(crate) shape: ShapeArgs,
}
