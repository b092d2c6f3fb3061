//! The flags as a host and its overrides, and a host's refusals in terms of flags.

use std::ffi::OsString;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use subagent_core::child::StderrSink;
use subagent_host::{Agent, Host, HostError, Overrides, Profile, ProfileErrorKind};

use crate::args::AgentArgs;
use crate::terminal::tell;

/// The provider that `--provider` or the profile picks.
pub(crate) fn pick_agent<'a>(
    profile: &'a Profile,
    name: Option<&str>,
) -> anyhow::Result<&'a Agent> {
    profile.agent(name).map_err(|error| in_terms_of_flags(error.into()))
}

/// A host's refusal, with the flag that helps.
pub(crate) fn in_terms_of_flags(error: HostError) -> anyhow::Error {
    match error {
        HostError::NeedsCopy(problem) => anyhow!("{problem}; see --worktree"),
        HostError::Profile(error) if error.kind() == ProfileErrorKind::NoDefaultProvider => {
            anyhow!("{error}; set that, or give --provider")
        }
        other => other.into(),
    }
}

/// The host of `profile`, which tells the user of a download, and perhaps shows the agents' stderr.
pub(crate) fn host(profile: Profile, verbose: bool) -> Host {
    let host = Host::new(profile).on_install(|line| tell(line));
    if verbose { host.with_stderr(StderrSink::host()) } else { host }
}

/// The same for a subcommand that uses an agent without a host.
pub(crate) fn terminal_overrides(verbose: bool) -> Overrides {
    let mut overrides = Overrides::default();
    overrides.on_install = Arc::new(|line| tell(line));
    if verbose {
        overrides.stderr = StderrSink::host();
    }
    overrides
}

pub(crate) fn overrides(args: &AgentArgs) -> anyhow::Result<Overrides> {
    let AgentArgs {
        provider: _,
        permission_mode,
        add_dir,
        network,
        codex_config,
        codex_profile,
        mcp_startup_timeout,
        env,
        codex_version,
        codex_path,
        dispose_grace_ms,
        verbose,
    } = args;
    let mut overrides = terminal_overrides(*verbose);
    overrides.env = variables(env)?;
    overrides.dispose_grace = *dispose_grace_ms;
    overrides.single_run = true;
    overrides.permission_mode = permission_mode.map(|mode| mode.as_str().to_owned());
    overrides.codex.codex_path = codex_path.as_ref().map(std::path::absolute).transpose()?;
    overrides.codex.codex_version = codex_version.clone();
    overrides.codex.add_dirs = add_dir.iter().map(std::path::absolute).collect::<Result<_, _>>()?;
    overrides.codex.network = *network;
    overrides.codex.codex_config = codex_config.clone();
    overrides.codex.codex_profile = codex_profile.clone();
    overrides.codex.mcp_startup_timeout = *mcp_startup_timeout;
    Ok(overrides)
}

pub(crate) fn tell_of_unset_variables(agent: &Agent) {
    for name in agent.unset_variables() {
        tell(format_args!("{name} is not set, so {} does not get it", agent.name()));
    }
}

/// The names and values that `--env` gives.
pub(crate) fn variables(flags: &[String]) -> anyhow::Result<Vec<(String, OsString)>> {
    flags.iter().map(|flag| variable(flag)).collect()
}

fn variable(flag: &str) -> anyhow::Result<(String, OsString)> {
    if let Some((name, value)) = flag.split_once('=') {
        return Ok((name.to_owned(), value.into()));
    }
    let value = std::env::var_os(flag).with_context(|| unset(flag))?;
    Ok((flag.to_owned(), value))
}

/// The error for an unset variable. `--env $KEY` is an easy slip, so what does not look like a
/// name is not repeated.
fn unset(name: &str) -> String {
    if name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_') {
        format!("--env {name}: it is not set")
    } else {
        "--env: there is no such variable; give its name, without a `$`".to_owned()
    }
}
