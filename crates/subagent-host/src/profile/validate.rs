//! From the rows as they are written to agents and tools that are known to work.

use schemars::JsonSchema;

use super::error::{Problem, ProfileError};
use super::rows::{Isolation, ProviderRow, ToolRow};
use super::source::{Source, Table, key_names};
use super::tool::ToolSettings;
use crate::kinds::{KINDS, KindEntry};
use crate::{Agent, AgentError, Options, Overrides};

pub(super) fn agent(source: &Source<'_>, table: &Table<'_>) -> Result<Agent, ProfileError> {
    let here = |problem| source.error(table.span(), problem);
    let mut groups = vec![ProviderRow::json_schema, Options::json_schema];
    groups.extend(KINDS.iter().map(|kind| kind.keys));
    source.deny_unknown_keys(table, &groups)?;

    let ProviderRow { kind, provider_name, env, pass_env, dispose_grace_ms } =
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
    let agent = Agent {
        name: provider_name.unwrap_or_else(|| entry.name.to_owned()),
        kind_name: entry.name,
        kind: (entry.parse)(table.clone()).map_err(|e| source.toml_error(&e, table.span()))?,
        env,
        pass_env,
        dispose_grace: dispose_grace_ms,
        options: source.read(table)?,
        overrides: Overrides::default(),
    };
    check_options(&agent.options, &agent).map_err(here)?;
    Ok(agent)
}

fn deny_keys_of_other_kinds(
    source: &Source<'_>,
    table: &Table<'_>,
    kind: &KindEntry,
) -> Result<(), ProfileError> {
    let own = key_names(kind.keys);
    for other in KINDS {
        for key in key_names(other.keys) {
            if table.get_ref().contains_key(key.as_str()) && !own.contains(&key) {
                // A value that is wrong as well has the more exact line.
                if let Err(error) = (other.parse)(table.clone())
                    && error.span().is_some_and(|span| span != table.span())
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

/// Builds the provider, and checks that it can take `options`.
fn check_options(options: &Options, agent: &Agent) -> Result<(), Problem> {
    let offered = agent.provider().map_err(Problem::Agent)?.capabilities();
    if let Some(key) = options.blank_key() {
        return Err(Problem::Invalid(format!("{key} must not be empty; leave it out")));
    }
    match options.needs().into_iter().find(|&(_, needs)| !offered.contains(needs)) {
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
    let ToolRow { provider, tool_name, description, isolation, disabled } = source.read(table)?;
    let agent = find(agents, provider.get_ref()).map_err(|e| source.error(provider.span(), e))?;
    let options: Options = source.read(table)?;
    check_options(&options, agent).map_err(|problem| source.error(table.span(), problem))?;
    let options = options.over(&agent.options);
    if let Some(problem) = options.problem(isolation == Some(Isolation::Worktree)) {
        return Err(
            source.error(table.span(), Problem::Invalid(format!("{problem}; see `isolation`")))
        );
    }
    Ok(ToolSettings {
        place: source.place(tool_name.span()),
        name: tool_name.into_inner(),
        provider: provider.into_inner(),
        description,
        in_copy: isolation == Some(Isolation::Worktree),
        options,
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
