//! `subagent mcp`.

use anyhow::anyhow;
use subagent_core::Workspace;
use subagent_host::{Agent, Host, Order, Profile, ProfileError};
use subagent_mcp::Server;

use crate::args::McpArgs;
use crate::exit::Exit;
use crate::signals::Signals;
use crate::terminal::tell;
use crate::{owner, recovery, settings};

pub(crate) async fn serve(args: McpArgs) -> anyhow::Result<Exit> {
    let mut profile = Profile::load(args.place.config.as_deref())?;
    if args.starter && profile.path().is_none() {
        profile = Profile::starter()?;
    }
    let mut host = settings::host(profile, args.verbose);
    if args.no_record || !host.profile().records_runs() {
        host = host.without_records();
    }
    let workspace = args.place.workspace()?;
    let mut server = server(host.clone(), workspace.clone())?;
    let is_placed = args.place.names_a_workspace() || !is_no_project(&workspace);
    if !is_placed {
        server = server.in_hosts_root();
    }
    if !args.place.names_a_workspace() {
        server = server.following_worktrees();
    }
    let tools = host.profile().tools()?;
    let has_a_tool = |agent: &&Agent| tools.iter().any(|tool| tool.setup.provider == agent.name());
    let in_use: Vec<_> = host.profile().agents().iter().filter(has_a_tool).collect();
    for agent in &in_use {
        settings::tell_of_unset_variables(agent);
    }
    let signals = Signals::listen()?;
    recovery::finish_applies(&workspace, &signals.first).await;

    let prepares = server.may_delegate();
    let preparing = async {
        for agent in in_use.iter().filter(|_| prepares) {
            if let Err(error) = agent.install().await {
                tell(format_args!("error: {:#}", anyhow!(error)));
            }
            for tool in tools.iter().filter(|tool| is_placed && tool.setup.provider == agent.name())
            {
                let mut order = Order::new("", workspace.clone());
                order.tool = Some(tool.name.clone());
                host.warm(&order);
            }
        }
        // Dropping the runs kills what the first signal was waiting for.
        signals.second.cancelled().await;
    };
    let serving = server.serve(tokio::io::stdin(), tokio::io::stdout(), signals.first.clone());
    let outcome = tokio::select! {
        outcome = serving => outcome,
        () = preparing => Ok(()),
    };
    Ok(match outcome {
        Err(error) => Exit::after_telling(anyhow!(error)),
        Ok(()) if signals.first.is_cancelled() => Exit::Cancelled,
        Ok(()) => Exit::Completed,
    })
}

/// Whether `workspace` is `/` or the home directory, where some hosts start every server.
fn is_no_project(workspace: &Workspace) -> bool {
    let home = std::env::home_dir().and_then(|home| Workspace::open(home).ok());
    workspace.path().parent().is_none() || home.is_some_and(|home| home.path() == workspace.path())
}

/// The server with the tools of the host's profile.
pub(crate) fn server(host: Host, workspace: Workspace) -> Result<Server, ProfileError> {
    Server::of_host(host, workspace, owner::command)
}
