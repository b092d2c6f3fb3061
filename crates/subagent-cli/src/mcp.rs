//! `subagent mcp`.

use anyhow::anyhow;
use subagent_core::Workspace;
use subagent_host::{Agent, Delegator, Profile};
use subagent_mcp::{Server, Tool};

use crate::args::McpArgs;
use crate::exit::Exit;
use crate::signals::Signals;
use crate::terminal::tell;
use crate::{history, recovery, run, settings};

pub(crate) async fn serve(args: McpArgs) -> anyhow::Result<Exit> {
    let mut profile = Profile::load(args.place.config.as_deref())?;
    if args.starter && profile.path().is_none() {
        profile = Profile::starter()?;
    }
    let workspace = args.place.workspace()?;
    let (mut server, in_use) = server(&profile, workspace.clone(), args.verbose, !args.no_record)?;
    let is_placed = args.place.names_a_workspace() || !is_no_project(&workspace);
    if !is_placed {
        server = server.in_hosts_root();
    }
    for (agent, _) in &in_use {
        settings::tell_of_unset_variables(agent);
    }
    let signals = Signals::listen()?;
    recovery::finish_applies(&workspace, &signals.first).await;

    let prepares = server.may_delegate();
    let preparing = async {
        if prepares {
            for (agent, delegator) in &in_use {
                if let Err(error) = agent.install().await {
                    tell(format_args!("error: {:#}", anyhow!(error)));
                }
                // A copy is made only with its task, and a reviewer has a thread of its own.
                let tools = profile.tools().into_iter().flatten().map(|tool| tool.setup);
                for setup in tools.filter(|setup| {
                    is_placed
                        && setup.provider == agent.name()
                        && !setup.worktree
                        && setup.review.is_none()
                }) {
                    delegator.provider().warm_for(&setup.request("", workspace.clone()));
                }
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
    for (_, delegator) in &in_use {
        signals.second.run_until_cancelled(delegator.provider().shutdown()).await;
    }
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

/// The providers that some tool delegates to. Tools share one, and so its spares.
type InUse = Vec<(Agent, Delegator)>;

/// The server that `profile` describes.
pub(crate) fn server(
    profile: &Profile,
    workspace: Workspace,
    verbose: bool,
    record: bool,
) -> anyhow::Result<(Server, InUse)> {
    let mut server = Server::new(workspace).with_job_limits(profile.server().job_limits);
    if let Some(depth) = profile.server().max_depth {
        server = server.with_max_depth(depth);
    }
    if let Some(limit) = profile.server().foreground_limit {
        server = server.with_foreground_limit(limit);
    }
    let records = history::records(Some(profile)).ok().filter(|_| record && profile.records_runs());
    if let Some(records) = &records {
        server = server.with_records(records.clone());
    }

    let mut in_use = InUse::new();
    for row in profile.tools()? {
        if row.needs_records() && records.is_none() {
            return Err(row
                .error("keep, apply = false and outliveHost need records, which are off")
                .into());
        }
        let delegator = match in_use.iter().find(|(agent, _)| agent.name() == row.setup.provider) {
            Some((_, delegator)) => delegator.clone(),
            None => {
                let agent = profile.agent(Some(&row.setup.provider))?;
                let agent = agent.with_overrides(settings::terminal_overrides(verbose))?;
                let delegator = Delegator::of(agent.clone())?;
                in_use.push((agent, delegator.clone()));
                delegator
            }
        };
        let mut tool = Tool::of(&row.name, delegator.with_setup(row.setup.clone())?);
        if let Some(description) = &row.description {
            tool = tool.with_description(description);
        }
        if row.outlives_host {
            // Found now, since an upgrade may replace this program while it serves.
            let program = std::env::current_exe()?;
            tool = tool.outliving_host(move || run::owner(program.clone()));
        }
        server.add(tool).map_err(|error| row.error(error))?;
    }
    Ok((server, in_use))
}
