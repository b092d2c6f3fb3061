//! The arguments of `subagent review` and `subagent fix`.

use std::path::PathBuf;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use subagent_worktree::Target;

use super::{AgentArgs, LimitArgs, OutputArgs, PlaceArgs, RunFlags, ShapeArgs};

#[derive(Debug, Args)]
#[command(mut_args = hide_if_senseless)]
pub(crate) struct ReviewArgs {
    /// What to pay attention to
    pub(crate) focus: Option<String>,

    /// Review what has changed since HEAD parted from REF [default: the uncommitted changes]
    #[arg(long, value_name = "REF", conflicts_with = "commit")]
    base: Option<String>,

    /// Review one commit
    #[arg(long, value_name = "REV")]
    commit: Option<String>,

    /// Review only what is staged
    #[arg(long, conflicts_with_all = ["base", "commit"])]
    staged: bool,

    /// Review only this file or folder of the change. Repeatable
    #[arg(long, value_name = "PATH")]
    pub(crate) path: Vec<PathBuf>,

    /// Also write the findings as SARIF 2.1.0
    #[arg(long, value_name = "FILE", conflicts_with = "detach")]
    pub(crate) sarif: Option<PathBuf>,

    /// Exit with 3 if a finding is this bad or worse, and with 1 unless the whole change was judged
    #[arg(long, value_name = "PRIORITY", ignore_case = true, value_parser = priorities())]
    pub(crate) fail_on: Option<u8>,

    #[command(flatten)]
    pub(crate) place: PlaceArgs,

    #[command(flatten)]
    pub(crate) output: OutputArgs,

    /// Keep no record of the review
    #[arg(long)]
    pub(crate) no_record: bool,

    /// Store the conversation, for `subagent reply`
    #[arg(long)]
    pub(crate) keep: bool,

    #[command(flatten, next_help_heading = "Agent")]
    pub(crate) agent: AgentArgs,

    #[command(flatten, next_help_heading = "Limits")]
    pub(crate) limits: LimitArgs,

    #[command(flatten, next_help_heading = "Shaping the run")]
    pub(crate) shape: ShapeArgs,
}

#[derive(Debug, Args)]
pub(crate) struct FixArgs {
    /// The review's number, or `last` for this workspace's latest run
    pub(crate) run: String,

    /// The numbers of the findings [default: all]
    #[arg(value_name = "N")]
    pub(crate) findings: Vec<u32>,

    #[command(flatten)]
    pub(crate) flags: RunFlags,
}

impl ReviewArgs {
    pub(crate) fn target(&self) -> Target {
        match (self.base.clone(), self.commit.clone()) {
            (Some(base), _) => Target::Base(base),
            (_, Some(commit)) => Target::Commit(commit),
            _ if self.staged => Target::Staged,
            _ => Target::Uncommitted,
        }
    }
}

/// Leaves a flag of `run` that makes no sense for a review out of the help.
fn hide_if_senseless(flag: clap::Arg) -> clap::Arg {
    let senseless = ["image", "output_schema", "no_shell", "add_dir", "permission_mode"];
    let is_senseless = senseless.contains(&flag.get_id().as_str());
    flag.hide(is_senseless)
}

fn priorities() -> impl TypedValueParser<Value = u8> {
    PossibleValuesParser::new(["P0", "P1", "P2", "P3"]).try_map(|name| name[1..].parse::<u8>())
}
