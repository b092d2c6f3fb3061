//! `subagent install`, and installing on first use.

use subagent_codex::{InstallError, Runtime};

use crate::exit::Exit;
use crate::terminal::tell;

pub(crate) async fn install() -> Exit {
    match ensure_installed().await {
        Ok(runtime) => {
            let path = runtime.executable();
            tell(format_args!("Codex {} is at {}", Runtime::VERSION, path.display()));
            Exit::Completed
        }
        Err(error) => {
            tell(format_args!("error: {:#}", anyhow::Error::new(error)));
            Exit::Failed
        }
    }
}

pub(crate) async fn ensure_installed() -> Result<Runtime, InstallError> {
    let runtime = Runtime::in_user_cache()?;
    if !runtime.is_installed() {
        tell(format_args!("installing Codex {} with npm (once; about 300 MB)", Runtime::VERSION));
        runtime.install().await?;
    }
    Ok(runtime)
}
