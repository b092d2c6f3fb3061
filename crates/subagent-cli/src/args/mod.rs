//! The command line.

mod history;
mod options;
mod review;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum, ValueHint};
use subagent_codex::PermissionMode;
use subagent_core::Workspace;
use subagent_host::{Grace, Limit};

pub(crate) use self::history::{
    ApplyArgs, DecideArgs, DiffArgs, ListArgs, RecheckArgs, ReplyArgs, RunRef, ShowArgs, SteerArgs,
    UsageArgs, WaitArgs,
};
pub(crate) use self::options::{CheckArgs, LimitArgs, ShapeArgs, options};
pub(crate) use self::review::{FixArgs, ReviewArgs};

const EXIT_CODES: &str = "Exit codes: 0 completed, 1 the run failed, 2 bad usage, configuration or \
                          task, 3 a review has findings, 124 timed out, 130 cancelled by a signal.";

/// Hand a task to Codex, Claude Code or any ACP agent, with copies, checks, reviews and records
#[derive(Debug, Parser)]
#[command(name = "subagent", version, after_help = EXIT_CODES)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Run one delegation and print its answer
    #[command(after_help = EXIT_CODES)]
    Run(Box<RunArgs>),
    /// Review a change, read-only, and print the findings
    #[command(after_help = EXIT_CODES)]
    Review(Box<ReviewArgs>),
    /// Have a review's findings fixed, in a copy and in the mode workspace-write
    #[command(after_help = EXIT_CODES)]
    Fix(Box<FixArgs>),
    /// Continue a run that was kept, with its options, as a new run
    #[command(after_help = EXIT_CODES)]
    Reply(Box<ReplyArgs>),
    /// List this workspace's runs, newest first
    List(ListArgs),
    /// Show a run's task, what the agent did, and how it ended
    Show(ShowArgs),
    /// Wait for a run, print its result, and exit as `run` would have
    #[command(after_help = EXIT_CODES)]
    Wait(WaitArgs),
    /// Add to the running turn of a run of any process
    Steer(SteerArgs),
    /// Allow the request that a run is waiting with
    Approve(DecideArgs),
    /// Deny the request that a run is waiting with
    Deny(DecideArgs),
    /// Sum this workspace's runs and tokens by provider and model
    Usage(UsageArgs),
    /// End a run of any process, and return once its agent is gone
    Stop(RunRef),
    /// Print a run's edits as a patch, also while it works
    Diff(DiffArgs),
    /// Check a run's edits again on today's checkout; no model is called
    #[command(after_help = "Exit codes: 0 passed, 1 failed or in conflict, 2 bad usage.")]
    Check(RecheckArgs),
    /// Merge a run's edits into its checkout, all or nothing, or commit them on a new branch
    Apply(ApplyArgs),
    /// Take back a run's edits, and keep what you changed since
    Undo(RunRef),
    /// Delete a run's record and its edits
    Remove(RunRef),
    /// Own a detached run
    #[command(hide = true)]
    Own {
        /// This is the second start, whose parent exits
        #[arg(long, hide = true)]
        orphaned: bool,
    },
    /// Serve the profile's tools over MCP, on stdin and stdout
    Mcp(McpArgs),
    /// Serve as an agent of the Agent Client Protocol, on stdin and stdout, for editors and the clients
    Acp(AcpArgs),
    /// Write a starter profile if there is none, and print how to set up MCP hosts
    Init,
    /// Run real Codex and its real sandbox against a scripted local model; no key needed
    Demo {
        /// Show an edit that fails a check, is repaired, and is applied
        #[arg(long)]
        check: bool,

        /// With --check: work in this new folder, and leave the edit there for you to apply
        #[arg(long, value_name = "DIR", requires = "check")]
        keep_in: Option<PathBuf>,
    },
    /// Fetch the pinned Codex (about 300 MB) with npm, or another provider's agent, and print its path
    Install(InstallArgs),
    /// Check the set-up without calling a model
    Doctor(DoctorArgs),
    /// Run the provider's own login
    Login(LoginArgs),
    /// Print the JSON Schemas of the profile, the result, an event and our additions to ACP, or one of them
    Schema { subject: Option<Subject> },
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Debug, Clone, Copy, ValueEnum)]
pub(crate) enum Subject {
    Profile,
    Result,
    Event,
    Acp,
}

#[derive(Debug, Clone, Args)]
pub(crate) struct WorkspaceArgs {
    /// The workspace [default: .]
    #[arg(short = 'C', long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    cwd: Option<PathBuf>,
}

impl WorkspaceArgs {
    pub(crate) fn is_named(&self) -> bool {
        self.cwd.is_some()
    }

    pub(crate) fn workspace(&self) -> anyhow::Result<Workspace> {
        Ok(Workspace::open(std::path::absolute(self.cwd.as_deref().unwrap_or(".".as_ref()))?)?)
    }
}

#[derive(Debug, Args)]
pub(crate) struct PlaceArgs {
    #[command(flatten)]
    pub(crate) folder: WorkspaceArgs,

    /// The profile [default: subagent/config.toml in your config directory]
    #[arg(long, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,
}

impl PlaceArgs {
    pub(crate) fn workspace(&self) -> anyhow::Result<Workspace> {
        self.folder.workspace()
    }

    pub(crate) fn names_a_workspace(&self) -> bool {
        self.folder.is_named()
    }
}

#[derive(Debug, Args)]
pub(crate) struct OutputArgs {
    /// Print the result as one JSON object
    #[arg(long)]
    pub(crate) json: bool,

    /// Print events as JSON lines, the result last
    #[arg(long)]
    pub(crate) events: bool,

    /// Leave the run to a process of its own, and print its number. Its time limit is 1h by default
    #[arg(long, conflicts_with = "events")]
    pub(crate) detach: bool,
}

#[derive(Debug, Args)]
pub(crate) struct McpArgs {
    #[command(flatten)]
    pub(crate) place: PlaceArgs,

    /// If you have no profile, serve the tools that `subagent init` would write
    #[arg(long)]
    pub(crate) starter: bool,

    /// Keep no record of the calls. Their edits are kept all the same
    #[arg(long)]
    pub(crate) no_record: bool,

    /// Show the agents' stderr as it comes
    #[arg(short, long)]
    pub(crate) verbose: bool,
}

#[derive(Debug, Args)]
pub(crate) struct AcpArgs {
    /// The profile [default: subagent/config.toml in your config directory]
    #[arg(long, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,

    /// The provider of a session that chooses none
    #[arg(long, value_name = "NAME", conflicts_with = "tool")]
    pub(crate) provider: Option<String>,

    /// Make each session one of this tool of the profile, whose rights the client can only narrow
    #[arg(long, value_name = "NAME")]
    pub(crate) tool: Option<String>,

    /// Show the agents' stderr as it comes
    #[arg(short, long)]
    pub(crate) verbose: bool,
}

#[derive(Debug, Args)]
pub(crate) struct DoctorArgs {
    #[command(flatten)]
    pub(crate) place: PlaceArgs,

    #[command(flatten, next_help_heading = "Agent")]
    pub(crate) agent: AgentArgs,
}

#[derive(Debug, Args)]
pub(crate) struct InstallArgs {
    /// The profile. Without this and --provider, none is read
    #[arg(long, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,

    /// The provider whose pinned agent is meant
    #[arg(long, value_name = "NAME")]
    pub(crate) provider: Option<String>,

    /// Another pinned version of Codex
    #[arg(long, value_name = "VERSION")]
    pub(crate) codex_version: Option<String>,
}

#[derive(Debug, Args)]
pub(crate) struct LoginArgs {
    /// The profile [default: subagent/config.toml in your config directory]
    #[arg(long, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,

    /// The provider whose program and environment, such as CODEX_HOME, are meant
    #[arg(long, value_name = "NAME")]
    pub(crate) provider: Option<String>,

    /// For `codex login`, such as --device-auth or status, or for `claude auth login`
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    pub(crate) arguments: Vec<OsString>,
}

#[derive(Debug, Args)]
pub(crate) struct RunArgs {
    /// What to do, as one argument. Read from stdin only if absent or `-`
    pub(crate) task: Option<String>,

    #[command(flatten)]
    pub(crate) flags: RunFlags,
}

/// What `run` and `fix` share.
#[derive(Debug, Args)]
pub(crate) struct RunFlags {
    #[command(flatten)]
    pub(crate) place: PlaceArgs,

    #[command(flatten)]
    pub(crate) output: OutputArgs,

    /// Take a tool of the profile as a preset; flags beat it, and only --apply applies its edits
    #[arg(long, value_name = "NAME")]
    pub(crate) tool: Option<String>,

    /// Keep no record of the run. Its edits are kept all the same
    #[arg(long)]
    pub(crate) no_record: bool,

    #[command(flatten, next_help_heading = "Agent")]
    pub(crate) agent: AgentArgs,

    #[command(flatten, next_help_heading = "Limits")]
    pub(crate) limits: LimitArgs,

    #[command(flatten, next_help_heading = "Shaping the run")]
    pub(crate) shape: ShapeArgs,

    #[command(flatten)]
    pub(crate) conversation: ConversationArgs,

    #[command(flatten, next_help_heading = "Transactional edits")]
    pub(crate) edits: EditArgs,

    #[command(flatten, next_help_heading = "Checked edits, with --worktree")]
    pub(crate) checks: CheckArgs,
}

#[derive(Debug, Args)]
pub(crate) struct EditArgs {
    /// Work in a disposable copy of the git checkout, and save the edits as a patch
    #[arg(long, conflicts_with = "resume")]
    pub(crate) worktree: bool,

    /// Where to save the patch [default: in your state directory]
    #[arg(long, value_name = "FILE")]
    pub(crate) patch: Option<PathBuf>,

    /// Apply the patch, all or nothing, if the run completes
    #[arg(long)]
    pub(crate) apply: bool,
}

#[derive(Debug, Args)]
pub(crate) struct AgentArgs {
    /// A provider of the profile, or codex or claude [default: its defaultProvider, or the only one]. Flags override its keys. In a run, several are attempts
    #[arg(long, value_name = "NAME")]
    pub(crate) provider: Vec<String>,

    /// What the agent may do; `never` follows your Codex settings, which may let it write [default: never; for Claude Code, read-only]
    #[arg(long, value_name = "MODE", value_parser = permission_modes())]
    pub(crate) permission_mode: Option<PermissionMode>,

    /// One more folder that the agent may write in. Repeatable
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub(crate) add_dir: Vec<PathBuf>,

    /// Let the agent's commands use the network
    #[arg(long)]
    pub(crate) network: bool,

    /// Override one of Codex's own settings; the mode has the last word. Repeatable
    #[arg(long, value_name = "KEY=VALUE")]
    pub(crate) codex_config: Vec<String>,

    /// A profile of Codex's own: NAME.config.toml in its home
    #[arg(long, value_name = "NAME")]
    pub(crate) codex_profile: Option<String>,

    /// How long to wait for Codex's MCP servers [default: 10s]
    #[arg(long, value_name = "DURATION")]
    pub(crate) mcp_startup_timeout: Option<Limit>,

    /// Give the agent a variable; a bare name passes this shell's value. Repeatable
    #[arg(long, value_name = "NAME[=VALUE]")]
    pub(crate) env: Vec<String>,

    /// Another pinned version of Codex, installed beside the default
    #[arg(long, value_name = "VERSION", conflicts_with = "codex_path")]
    pub(crate) codex_version: Option<String>,

    /// A native codex, or the official codex.js, in place of the pinned one
    #[arg(long, value_name = "FILE")]
    pub(crate) codex_path: Option<PathBuf>,

    /// The wait between SIGTERM and SIGKILL [default: 3000]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i64).try_map(Grace::try_from))]
    pub(crate) dispose_grace_ms: Option<Grace>,

    /// Show the agent's stderr as it comes
    #[arg(short, long)]
    pub(crate) verbose: bool,
}

#[derive(Debug, Args)]
pub(crate) struct ConversationArgs {
    /// Store the conversation, and any copy, for `subagent reply`
    #[arg(long)]
    pub(crate) keep: bool,

    /// Continue a kept conversation, in the workspace that it had
    #[arg(long, value_name = "ID")]
    pub(crate) resume: Option<String>,
}

fn permission_modes() -> impl TypedValueParser<Value = PermissionMode> {
    PossibleValuesParser::new(PermissionMode::ALL.iter().map(|mode| mode.as_str()))
        .try_map(|name| name.parse::<PermissionMode>())
}
