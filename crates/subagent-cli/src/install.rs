//! `subagent install`.

use anyhow::anyhow;
use subagent_codex::Runtime;
use subagent_host::Profile;

use crate::exit::Exit;
use crate::terminal::tell;
use crate::{describe, settings};

/// Installs the pinned Codex, whatever the user's profile says.
pub(crate) async fn install() -> anyhow::Result<Exit> {
    let defaults = Profile::parse("", None)?;
    let codex = defaults.agent(None)?.with_overrides(settings::terminal_overrides(false))?;
    Ok(match codex.install().await {
        Ok(path) => {
            tell(format_args!("Codex {} is installed", Runtime::VERSION));
            let path = path.unwrap_or_default();
            describe::print(&[path.as_os_str().as_encoded_bytes(), b"\n"].concat())
        }
        Err(error) => Exit::after_telling(anyhow!(error)),
    })
}
