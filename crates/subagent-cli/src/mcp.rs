//! `subagent mcp`.

use std::sync::Arc;

use anyhow::anyhow;
use subagent_core::{Provider, Workspace};
use subagent_host::{Agent, Checks, Profile, Recorder, Setup};
use subagent_mcp::{Server, Tool};
use subagent_worktree::Store;

use crate::args::McpArgs;
use crate::exit::Exit;
use crate::signals::Signals;
use crate::terminal::tell;
use crate::{history, recovery, settings};

pub(crate) async fn serve(args: McpArgs) -> anyhow::Result<Exit> {
    let profile = Profile::load(args.place.config.as_deref())?;
    let workspace = args.place.workspace()?;
    let (server, in_use) = server(&profile, workspace.clone(), args.verbose, !args.no_record)?;
    for (agent, _) in &in_use {
        settings::tell_of_unset_variables(agent);
    }
    let signals = Signals::listen()?;
    recovery::finish_applies(&workspace, &signals.first).await;

    let prepares = server.may_delegate();
    let preparing = async {
        if prepares {
            for (agent, provider) in &in_use {
                if let Err(error) = agent.install().await {
                    tell(format_args!("error: {:#}", anyhow!(error)));
                }
                provider.warm(&workspace);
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
    for (_, provider) in &in_use {
        signals.second.run_until_cancelled(provider.shutdown()).await;
    }
    Ok(match outcome {
        Err(error) => Exit::after_telling(anyhow!(error)),
        Ok(()) if signals.first.is_cancelled() => Exit::Cancelled,
        Ok(()) => Exit::Completed,
    })
}

/// The providers that some tool delegates to. Tools share one, and so its spares.
type InUse = Vec<(Agent, Arc<dyn Provider>)>;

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
    let mut in_use = InUse::new();
    for row in profile.tools()? {
        let provider = match in_use.iter().find(|(agent, _)| agent.name() == row.provider) {
            Some((_, provider)) => Arc::clone(provider),
            None => {
                let agent = profile.agent(Some(&row.provider))?;
                let agent = agent.with_overrides(settings::terminal_overrides(verbose))?;
                let provider = agent.provider()?;
                in_use.push((agent, Arc::clone(&provider)));
                provider
            }
        };
        let options = row.options.clone();
        let mut tool =
            Tool::new(&row.name, provider).map_request(move |request| options.apply_to(request));
        if let Some(description) = &row.description {
            tool = tool.with_description(description);
        }
        if let Some(records) = &records {
            let mut setup = Setup::default();
            setup.profile = profile.path().map(std::path::absolute).transpose()?;
            (setup.provider, setup.tool) = (row.provider.clone(), Some(row.name.clone()));
            (setup.options, setup.worktree, setup.apply) =
                (row.options.clone(), row.in_copy, row.in_copy);
            tool = tool.recorded(Recorder::new(
                records.clone(),
                setup,
                Some(profile.agent(Some(&row.provider))?),
            ));
        }
        if row.in_copy {
            let checks = Checks::of(&row.options, Some(profile.agent(Some(&row.provider))?));
            tool = tool
                .in_worktree(Store::in_user_state()?)
                .with_checks(checks, row.options.several_attempts());
        }
        server.add(tool).map_err(|error| row.error(error))?;
    }
    Ok((server, in_use))
}
