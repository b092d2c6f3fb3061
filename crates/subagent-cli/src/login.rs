//! `subagent login`: the agent's own, in the home that the provider's runs will use.

use anyhow::anyhow;
use subagent_host::{AgentError, Profile};

use crate::args::LoginArgs;
use crate::exit::Exit;
use crate::settings;

pub(crate) async fn login(args: LoginArgs) -> anyhow::Result<Exit> {
    let profile = Profile::load(args.config.as_deref())?;
    let agent = settings::pick_agent(&profile, args.provider.as_deref())?;
    let mut login = match agent.with_overrides(settings::terminal_overrides(false))?.login().await {
        Ok(login) => login,
        Err(error @ AgentError::Install(_)) => return Ok(Exit::after_telling(anyhow!(error))),
        Err(error) => return Err(error.into()),
    };
    // It stays in our process group and on our terminal, so that Ctrl-C reaches it.
    Ok(match login.args(args.arguments).status() {
        Ok(status) if status.success() => Exit::Completed,
        Ok(_) => Exit::Failed,
        Err(error) => {
            let program = login.get_program().display();
            Exit::after_telling(format_args!("cannot start {program}: {error}"))
        }
    })
}
