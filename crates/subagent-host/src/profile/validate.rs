//! From the rows as they are written to agents and tools that are known to work.

use std::sync::Arc;

use schemars::JsonSchema;
use subagent_core::{Capabilities, Capability};
use subagent_worktree::Target;

use super::error::{Problem, ProfileError};
use super::rows::{Isolation, ProviderRow, Task, ToolRow};
use super::source::{Source, Table, key_names};
use super::tool::ToolSettings;
use crate::kinds::{KINDS, KindEntry};
use crate::{Agent, AgentError, Options, Overrides};

pub(super) fn agent(source: &Source<'_>, table: &Table<'_>) -> Result<Agent, ProfileError> {
    let here = |problem| source.error(table.span(), problem);
    let mut groups = vec![ProviderRow::json_schema, Options::json_schema];
    groups.extend(KINDS.iter().map(|kind| kind.keys));
    source.deny_unknown_keys(table, &groups)?;

    let ProviderRow { kind, provider_name, fallback: _, env, pass_env, dispose_grace_ms } =
        source.read(table)?;
    let Some(entry) = KINDS.iter().find(|entry| entry.name == kind.get_ref()) else {
        let known: Vec<_> = KINDS.iter().map(|entry| entry.name).collect();
        let problem =
            format!("unknown kind {:?}, expected `{}`", kind.get_ref(), known.join("` or `"));
        return Err(source.error(kind.span(), Problem::Invalid(problem)));
    };
    deny_keys_of_other_kinds(source, table, entry)?;
    if pass_env.iter().any(|name| name.is_empty() || name.contains(['=', '\0'])) {
        let problem = "passEnv takes names alone; give a value under env";
        return Err(here(Problem::Invalid(problem.to_owned())));
    }
    let mut agent = Agent {
        name: provider_name.unwrap_or_else(|| entry.name.to_owned()),
        kind_name: entry.name,
        kind: (entry.parse)(table.clone()).map_err(|e| source.toml_error(&e, table.span()))?,
        env,
        pass_env,
        dispose_grace: dispose_grace_ms,
        options: source.read(table)?,
        overrides: Overrides::default(),
        fallback: None,
        capabilities: Capabilities::default(),
        task_limit: 0,
        built: Arc::default(),
    };
    let provider = agent.provider().map_err(|error| here(Problem::Agent(error)))?;
    agent.capabilities = provider.capabilities();
    agent.task_limit = provider.task_limit();
    check_options(&agent.options, &agent).map_err(here)?;
    Ok(agent)
}

/// Gives each of `agents` the fallback that its row names.
pub(super) fn link_fallbacks(
    source: &Source<'_>,
    rows: &[Table<'_>],
    agents: &mut [Agent],
) -> Result<(), ProfileError> {
    let unlinked = agents.to_vec();
    for (table, index) in rows.iter().zip(0..) {
        let Some(name) = source.read::<ProviderRow>(table)?.fallback else { continue };
        let fallback = find(&unlinked, name.get_ref()).map_err(|e| source.error(name.span(), e))?;
        agents[index].fallback = Some(Box::new(fallback.clone()));

        // No circle was there before, so a new one leads back to this agent.
        let next = |agent: &&Agent| find(agents, &agent.fallback.as_ref()?.name).ok();
        let mut chain = std::iter::successors(Some(&agents[index]), next).skip(1);
        if chain.any(|agent| agent.name == agents[index].name) {
            let problem =
                Problem::Invalid("these providers fall back on each other in a circle".to_owned());
            return Err(source.error(name.span(), problem));
        }
    }
    Ok(())
}

fn deny_keys_of_other_kinds(
    source: &Source<'_>,
    table: &Table<'_>,
    kind: &KindEntry,
) -> Result<(), ProfileError> {
    let own = key_names(kind.keys);
    for other in KINDS {
        for key in key_names(other.keys) {
            if let Some(value) = table.get_ref().get(key.as_str())
                && !own.contains(&key)
            {
                // If the value is wrong too, that error is reported, since it names a more exact
                // line.
                if let Err(error) = (other.parse)(table.clone())
                    && error.span().is_some_and(|span| value.span().contains(&span.start))
                {
                    return Err(source.toml_error(&error, table.span()));
                }
                let foreign = AgentError::ForeignKey { key, owner: other.name, kind: kind.name };
                return Err(source.error(table.span(), Problem::Agent(foreign)));
            }
        }
    }
    Ok(())
}

/// Checks that the provider can take `options`.
fn check_options(options: &Options, agent: &Agent) -> Result<(), Problem> {
    if let Some(key) = options.blank_key() {
        return Err(Problem::Invalid(format!("{key} must not be empty; leave it out")));
    }
    check_capabilities(options.needs(), agent)
}

fn check_capabilities(
    keys: impl IntoIterator<Item = (&'static str, Capability)>,
    agent: &Agent,
) -> Result<(), Problem> {
    match keys.into_iter().find(|&(_, needs)| !agent.capabilities.contains(needs)) {
        Some((key, needs)) => {
            Err(Problem::Unsupported { key, provider: agent.name.clone(), needs })
        }
        None => Ok(()),
    }
}

pub(super) fn tool(
    source: &Source<'_>,
    table: &Table<'_>,
    agents: &[Agent],
) -> Result<ToolSettings, ProfileError> {
    source.deny_unknown_keys(table, &[ToolRow::json_schema, Options::json_schema])?;
    let ToolRow {
        provider,
        tool_name,
        description,
        isolation,
        apply,
        keep,
        outlive_host,
        task,
        disabled,
    } = source.read(table)?;
    let agent = find(agents, provider.get_ref()).map_err(|e| source.error(provider.span(), e))?;
    let here = |problem| source.error(table.span(), problem);
    let own: Options = source.read(table)?;
    check_options(&own, agent).map_err(here)?;

    let mut setup = agent.setup(source.path);
    setup.options = own.clone().over(&agent.options);
    setup.worktree = isolation == Some(Isolation::Worktree);
    setup.keep = keep;
    setup.apply = setup.worktree && apply != Some(false);
    let is_review = task == Some(Task::Review);
    let problem = if is_review
        && (setup.worktree
            || own.output_schema.is_some()
            || own.images.is_some()
            || own.problem(false).is_some())
    {
        Some(
            "a review takes no isolation, check, setup, attempts, images or outputSchema"
                .to_owned(),
        )
    } else if apply.is_some() && !setup.worktree {
        Some("apply needs a copy; see `isolation`".to_owned())
    } else {
        if is_review {
            setup.make_review(Target::Uncommitted);
        }
        setup.options.problem(setup.worktree).map(|problem| format!("{problem}; see `isolation`"))
    };
    if let Some(problem) = problem {
        return Err(here(Problem::Invalid(problem)));
    }
    let needs = [(keep, "keep", Capability::Resume), (is_review, "task", Capability::ReadOnly)];
    let needs =
        needs.into_iter().filter(|(is_set, ..)| *is_set).map(|(_, key, needs)| (key, needs));
    check_capabilities(needs, agent).map_err(here)?;
    Ok(ToolSettings {
        place: source.place(tool_name.span()),
        name: tool_name.into_inner(),
        description,
        setup,
        own_options: own,
        outlives_host: outlive_host,
        disabled,
    })
}

pub(super) fn find<'a>(agents: &'a [Agent], name: &str) -> Result<&'a Agent, Problem> {
    let found = agents.iter().find(|agent| agent.name == name);
    found.ok_or_else(|| Problem::UnknownProvider { name: name.to_owned(), known: names(agents) })
}

pub(super) fn names(agents: &[Agent]) -> Vec<String> {
    agents.iter().map(|agent| agent.name.clone()).collect()
}
