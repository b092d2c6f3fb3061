//! `subagent login`: Codex's own, in the home that the provider's runs will use.

use std::process::Command;

use crate::args::LoginArgs;
use crate::exit::Exit;
use crate::install::installed;
use crate::profile::{Overrides, Profile};
use crate::terminal::tell;

pub(crate) async fn login(args: LoginArgs) -> anyhow::Result<Exit> {
    let profile = Profile::load(args.config.as_deref())?;
    let variables = profile.provider(args.provider.as_deref())?.variables(&Overrides::default());
    let Some(runtime) = installed().await else { return Ok(Exit::Failed) };

    // It stays in our process group and on our terminal, so that Ctrl-C reaches it.
    let mut codex = Command::new(runtime.executable());
    Ok(match codex.arg("login").args(args.arguments).envs(variables).status() {
        Ok(status) if status.success() => Exit::Completed,
        Ok(_) => Exit::Failed,
        Err(error) => {
            tell(format_args!("error: cannot start Codex: {error}"));
            Exit::Failed
        }
    })
}
