//! `subagent install`.

use anyhow::anyhow;
use subagent_codex::Runtime;
use subagent_host::Profile;

use crate::args::InstallArgs;
use crate::exit::Exit;
use crate::terminal::tell;
use crate::{describe, settings};

/// Installs a provider's pinned agent. Without flags that is Codex, whatever the user's profile says.
pub(crate) async fn install(args: InstallArgs) -> anyhow::Result<Exit> {
    let InstallArgs { config, provider, codex_version } = args;
    let is_codex = config.is_none() && provider.is_none();
    let profile =
        if is_codex { Profile::parse("", None)? } else { Profile::load(config.as_deref())? };
    let agent = settings::pick_agent(&profile, provider.as_deref())?;
    let mut overrides = settings::terminal_overrides(false);
    overrides.codex.codex_version = codex_version.clone();
    let agent = agent.with_overrides(overrides)?;
    Ok(match agent.install().await {
        Ok(Some(path)) => {
            if is_codex {
                tell(format_args!(
                    "Codex {} is installed",
                    codex_version.as_deref().unwrap_or(Runtime::VERSION)
                ));
            } else {
                tell(format_args!("the pinned agent of {} is installed", agent.name()));
            }
            describe::print(&[path.as_os_str().as_encoded_bytes(), b"\n"].concat())
        }
        Ok(None) => {
            tell(format_args!(
                "{} has a program of your own, so nothing is installed",
                agent.name()
            ));
            Exit::Completed
        }
        Err(error) => Exit::after_telling(anyhow!(error)),
    })
}
