//! The flags as the host's options and overrides.

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail};
use subagent_core::child::StderrSink;
use subagent_host::{
    Agent, Attachment, ImageFile, Options, Overrides, Profile, ProfileErrorKind, Schema, ValueError,
};

use crate::args::{AgentArgs, CheckArgs, LimitArgs, ShapeArgs};
use crate::terminal::tell;

/// The provider that `--provider` or the profile picks.
pub(crate) fn pick_agent<'a>(
    profile: &'a Profile,
    name: Option<&str>,
) -> anyhow::Result<&'a Agent> {
    match profile.agent(name) {
        Err(error) if error.kind() == ProfileErrorKind::NoDefaultProvider => {
            let names: Vec<_> = profile.agents().iter().map(Agent::name).collect();
            bail!(
                "the profile has several providers; set its defaultProvider, or give --provider: {}",
                names.join(", ")
            )
        }
        agent => Ok(agent?),
    }
}

/// What every subcommand overrides: the user hears of a download, and perhaps the agent's stderr.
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
        codex_path,
        dispose_grace_ms,
        verbose,
    } = args;
    let mut overrides = terminal_overrides(*verbose);
    overrides.env = env.iter().map(|flag| variable(flag)).collect::<Result<_, _>>()?;
    overrides.dispose_grace = *dispose_grace_ms;
    overrides.single_run = true;
    overrides.permission_mode = permission_mode.map(|mode| mode.as_str().to_owned());
    overrides.codex.codex_path = codex_path.as_ref().map(std::path::absolute).transpose()?;
    overrides.codex.add_dirs = add_dir.iter().map(std::path::absolute).collect::<Result<_, _>>()?;
    overrides.codex.network = *network;
    overrides.codex.codex_config = codex_config.clone();
    overrides.codex.codex_profile = codex_profile.clone();
    overrides.codex.mcp_startup_timeout = *mcp_startup_timeout;
    Ok(overrides)
}

pub(crate) fn options(limits: &LimitArgs, shape: &ShapeArgs) -> anyhow::Result<Options> {
    let &LimitArgs { timeout, idle_timeout, startup_timeout, approval_timeout, token_budget } =
        limits;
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
    let mut options = Options::default();
    options.timeout = timeout;
    options.idle_timeout = idle_timeout;
    options.startup_timeout = startup_timeout;
    options.approval_timeout = approval_timeout;
    options.token_budget = token_budget;
    options.output_schema = output_schema.as_deref().map(Schema::from_file).transpose()?;
    options.persona = persona.clone();
    options.model = model.clone();
    options.effort = effort.clone();
    options.shell = no_shell.then_some(false);
    options.web_search = no_web_search.then_some(false);
    options.subagents = no_subagents.then_some(false);
    if !image.is_empty() {
        options.images =
            Some(image.iter().cloned().map(ImageFile::try_from).collect::<Result<_, _>>()?);
    }
    if !attach.is_empty() {
        options.attachments =
            Some(attach.iter().map(|path| attachment(path)).collect::<Result<_, _>>()?);
    }
    Ok(options)
}

pub(crate) fn check_options(args: &CheckArgs) -> Options {
    let CheckArgs {
        check,
        repairs,
        check_timeout,
        check_network,
        dangerously_check_without_sandbox,
        setup,
        attempts,
    } = args;
    let mut options = Options::default();
    options.check = check.clone();
    options.repairs = *repairs;
    options.check_timeout = *check_timeout;
    options.check_network = check_network.then_some(true);
    options.dangerously_check_without_sandbox = dangerously_check_without_sandbox.then_some(true);
    options.setup = setup.clone();
    options.attempts = *attempts;
    options
}

fn attachment(path: &Path) -> Result<Attachment, ValueError> {
    if path == "-" {
        Attachment::read("stdin", std::io::stdin())
    } else {
        Attachment::from_file(path)
    }
}

pub(crate) fn tell_of_unset_variables(agent: &Agent) {
    for name in agent.unset_variables() {
        tell(format_args!("{name} is not set, so {} does not get it", agent.name()));
    }
}

/// The name and value that one `--env` gives.
pub(crate) fn variable(flag: &str) -> anyhow::Result<(String, OsString)> {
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
