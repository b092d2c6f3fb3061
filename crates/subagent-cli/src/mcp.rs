//! `subagent mcp`.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use anyhow::{anyhow, ensure};
use subagent_core::jobs::JobLimits;
use subagent_core::{Provider, Workspace};
use subagent_mcp::{Server, Tool};
use subagent_worktree::Store;

use crate::args::McpArgs;
use crate::exit::Exit;
use crate::install::installed;
use crate::maybe::Maybe;
use crate::profile::{Isolation, Overrides, Profile, ProviderRow, ToolRow};
use crate::signals::Signals;
use crate::terminal::tell;

pub(crate) async fn serve(args: McpArgs) -> anyhow::Result<Exit> {
    let profile = Profile::load(args.place.config.as_deref())?;
    let overrides = Overrides { verbose: args.verbose, ..Overrides::default() };
    let workspace = args.place.workspace()?;
    let (server, in_use) = server(&profile, workspace.clone(), &overrides)?;
    in_use.iter().for_each(|(row, _)| row.tell_of_unset_variables());
    let signals = Signals::listen()?;

    let prepares = server.may_delegate();
    let preparing = async {
        if prepares {
            if in_use.iter().any(|(row, _)| row.uses_pinned_runtime()) {
                installed().await;
            }
            in_use.iter().for_each(|(_, provider)| provider.warm(&workspace));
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
        Err(error) => {
            tell(format_args!("error: {:#}", anyhow!(error)));
            Exit::Failed
        }
        Ok(()) if signals.first.is_cancelled() => Exit::Cancelled,
        Ok(()) => Exit::Completed,
    })
}

/// The providers that some tool delegates to.
type InUse<'a> = Vec<(&'a ProviderRow, Arc<dyn Provider>)>;

pub(crate) fn server<'a>(
    profile: &'a Profile,
    workspace: Workspace,
    overrides: &Overrides,
) -> anyhow::Result<(Server, InUse<'a>)> {
    let document = &profile.document;
    let mut limits = JobLimits::default();
    limits.running = document.max_running_jobs.map_or(limits.running, Into::into);
    limits.queued = document.max_queued_jobs.unwrap_or(limits.queued);
    limits.finished = document.max_finished_jobs.map_or(limits.finished, Into::into);
    let mut server = Server::new(workspace)
        .with_job_limits(limits)
        .maybe(document.max_depth, Server::with_max_depth)
        .maybe(document.foreground_limit, |server, limit| server.with_foreground_limit(limit.0));

    let mut in_use = HashMap::new();
    for ToolRow { provider, tool_name, description, isolation, .. } in tools(profile)? {
        let row = profile.provider(Some(provider.get_ref()))?;
        let (_, provider) = match in_use.entry(row.name()) {
            Entry::Occupied(shared) => shared.into_mut(),
            Entry::Vacant(place) => place.insert((row, row.provider(overrides)?)),
        };
        let row = row.clone();
        let store =
            (isolation == Some(Isolation::Worktree)).then(Store::in_user_state).transpose()?;
        let tool = Tool::new(tool_name.get_ref(), Arc::clone(provider))
            .map_request(move |request| row.limit(request))
            .maybe(store, Tool::in_worktree)
            .maybe(description, Tool::with_description);
        server.add(tool).map_err(|error| profile.error(tool_name.span(), error))?;
    }
    Ok((server, in_use.into_values().collect()))
}

/// A provider that can do more than the mode `never` allows is offered only if the user lists it.
fn tools(profile: &Profile) -> anyhow::Result<Vec<ToolRow>> {
    let document = &profile.document;
    if let ([only], []) = (&document.provider[..], &document.tool[..])
        && only.get_ref().is_in_mode_never()
    {
        let name = only.get_ref().name();
        let here = |text| toml::Spanned::new(only.span(), text);
        let (provider, tool_name) = (here(name.to_owned()), here(format!("subagent_{name}")));
        return Ok(vec![ToolRow {
            provider,
            tool_name,
            description: None,
            isolation: None,
            disabled: false,
        }]);
    }
    let listed = document.tool.iter().map(|row| row.get_ref().clone());
    let enabled: Vec<_> = listed.filter(|row| !row.disabled).collect();
    ensure!(
        !enabled.is_empty(),
        "the profile offers no tool. Only a single provider in the mode `never` gets one unasked; \
         add a [[tool]] with `provider` and `toolName` that is not disabled"
    );
    Ok(enabled)
}
