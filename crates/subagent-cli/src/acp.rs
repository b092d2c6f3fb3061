//! `subagent acp`.

use subagent_acp_server::Server;
use subagent_host::Profile;

use crate::args::AcpArgs;
use crate::exit::Exit;
use crate::signals::Signals;
use crate::{owner, settings};

pub(crate) async fn serve(
    AcpArgs { config, provider, tool, verbose }: AcpArgs,
) -> anyhow::Result<Exit> {
    let profile = Profile::load(config.as_deref())?;
    let mut server =
        Server::new(settings::host(profile.clone(), verbose)).with_owner(owner::command);
    if let Some(name) = provider {
        profile.agent(Some(&name))?;
        server = server.with_provider(name);
    }
    if let Some(name) = tool {
        let is_known = profile.tools()?.iter().any(|tool| tool.name == name);
        anyhow::ensure!(is_known, "the profile has no tool {name:?}");
        server = server.with_tool(name);
    }
    let signals = Signals::listen()?;
    let serving = server.serve(tokio::io::stdin(), tokio::io::stdout(), signals.first.clone());
    // Dropping the runs kills what the first signal was waiting for.
    signals.second.run_until_cancelled(serving).await;
    Ok(if signals.first.is_cancelled() { Exit::Cancelled } else { Exit::Completed })
}
