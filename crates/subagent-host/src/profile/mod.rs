//! The user's providers and tools. A workspace may be untrusted, so none is ever read from there.

mod error;
mod rows;
mod source;
#[cfg(all(test, feature = "acp", feature = "codex"))]
mod tests;
mod tool;
mod validate;

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use subagent_core::jobs::JobLimits;

use self::error::Problem;
pub use self::error::{ProfileError, ProfileErrorKind};
use self::rows::Document;
use self::source::Source;
pub use self::tool::{ServerSettings, ToolSettings};
use crate::secrets::Secrets;
use crate::{Agent, Options, Overrides, Retention, text};

/// The provider of a profile that lists none.
const DEFAULT_PROVIDER_ROW: &str = "kind = 'codex'";
/// The providers that any profile has, unless it uses their names.
const BUILT_IN_ROWS: &[&str] = &[
    #[cfg(feature = "codex")]
    DEFAULT_PROVIDER_ROW,
    #[cfg(feature = "claude")]
    "kind = 'claude'",
];
const STARTER: &str = include_str!("starter.toml");

/// A checked profile: every provider can be built, and takes the options that it is given.
#[derive(Debug, Clone)]
pub struct Profile {
    path: Option<PathBuf>,
    agents: Vec<Agent>,
    /// The providers that can be named although no row describes them.
    built_in: Vec<Agent>,
    default_agent: Option<String>,
    tools: Vec<ToolSettings>,
    server: ServerSettings,
    pub(crate) records_runs: bool,
    retention: Retention,
}

impl Profile {
    /// The profile in `path`, else `subagent/config.toml` in the user's config directory, else the
    /// defaults.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, or has a mistake.
    pub fn load(path: Option<&Path>) -> Result<Self, ProfileError> {
        let Some(path) = path.map(Path::to_owned).or_else(users_file) else {
            return Self::parse("", None);
        };
        Self::parse(&text::read_file(&path).map_err(Problem::Unreadable)?, Some(&path))
    }

    /// The profile that `text` describes. Errors name `path`, and relative paths start beside it.
    ///
    /// # Errors
    ///
    /// If it has a mistake.
    pub fn parse(text: &str, path: Option<&Path>) -> Result<Self, ProfileError> {
        // The parser would keep a CR in a string of several lines.
        let text = text.replace("\r\n", "\n");
        let source = Source { path, text: &text };
        let root = source.root()?;
        let document: Document = source.read(&root)?;

        let mut agents: Vec<Agent> = Vec::new();
        let rows: Vec<_> = source.rows(&root, "provider").into_iter().collect();
        for table in &rows {
            let agent = validate::agent(&source, table)?;
            if agents.iter().any(|earlier| earlier.name == agent.name) {
                return Err(source.error(table.span(), Problem::DuplicateProvider(agent.name)));
            }
            agents.push(agent);
        }
        validate::link_fallbacks(&source, &rows, &mut agents)?;
        if agents.is_empty() {
            agents.push(agent_of(DEFAULT_PROVIDER_ROW)?);
        }

        let mut tools: Vec<ToolSettings> = Vec::new();
        for table in source.rows(&root, "tool") {
            let tool = validate::tool(&source, &table, &agents)?;
            if tools.iter().any(|earlier| earlier.name == tool.name) {
                let problem = Problem::DuplicateTool(tool.name);
                return Err(ProfileError { place: tool.place, problem });
            }
            tools.push(tool);
        }

        if let Some(name) = &document.default_provider {
            validate::find(&agents, name.get_ref()).map_err(|e| source.error(name.span(), e))?;
        }
        Ok(Self {
            path: path.map(Path::to_owned),
            agents,
            built_in: BUILT_IN_ROWS.iter().map(|row| agent_of(row)).collect::<Result<_, _>>()?,
            tools,
            server: server_settings(&document),
            records_runs: document.record.unwrap_or(true),
            retention: retention(&document),
            default_agent: document.default_provider.map(toml::Spanned::into_inner),
        })
    }

    /// The profile with the tools `ask`, `review` and `edit`.
    ///
    /// # Errors
    ///
    /// If this host was built without Codex.
    pub fn starter() -> Result<Self, ProfileError> {
        Self::parse(STARTER, None)
    }

    /// Writes the [starter](Self::starter), with its comments, as the user's own profile,
    /// unless they have one. It names the newest Codex. Gives its path, and whether it was written.
    ///
    /// # Errors
    ///
    /// If it cannot be written. No part of it is left then.
    pub fn save_starter() -> io::Result<(PathBuf, bool)> {
        if let Some(path) = users_file() {
            return Ok((path, false));
        }
        let path = users_path().ok_or_else(|| io::Error::other("there is no home directory"))?;
        let folder = path.with_file_name("");
        fs::create_dir_all(&folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(starter_on_the_newest_codex().as_bytes())?;
        file.persist_noclobber(&path)?;
        Ok((path, true))
    }

    /// The JSON Schema of a profile.
    pub fn json_schema() -> serde_json::Value {
        rows::schema()
    }

    /// Its file, unless it is the defaults.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// Its providers, in order. There is at least one.
    pub fn agents(&self) -> &[Agent] {
        &self.agents
    }

    /// The provider of that name, else the `defaultProvider`, else the only one. The names `codex` and
    /// `claude` need no row: without one, they mean that agent with its defaults.
    ///
    /// # Errors
    ///
    /// If there is none of that name, or several to choose from: none is picked by a guess.
    pub fn agent(&self, name: Option<&str>) -> Result<&Agent, ProfileError> {
        match (name.or(self.default_agent.as_deref()), &self.agents[..]) {
            (Some(name), agents) => {
                let all = || agents.iter().chain(&self.built_in);
                all().find(|agent| agent.name == name).ok_or_else(|| {
                    let known: BTreeSet<_> = all().map(|agent| agent.name.clone()).collect();
                    let known = known.into_iter().collect();
                    Problem::UnknownProvider { name: name.to_owned(), known }.into()
                })
            }
            (None, [only]) => Ok(only),
            (None, agents) => Err(Problem::NoDefaultProvider(validate::names(agents)).into()),
        }
    }

    /// The MCP tools that it offers. A provider that can do more than the mode `never` allows is
    /// offered only if the user lists it.
    ///
    /// # Errors
    ///
    /// If there is none.
    pub fn tools(&self) -> Result<Vec<ToolSettings>, ProfileError> {
        if let ([only], []) = (&self.agents[..], &self.tools[..])
            && only.kind.is_offered_unasked()
            && only.options.problem(false).is_none()
        {
            return Ok(vec![ToolSettings {
                name: format!("subagent_{}", only.name),
                description: None,
                setup: only.setup(self.path()),
                own_options: Options::default(),
                outlives_host: false,
                disabled: false,
                place: None,
            }]);
        }
        let enabled: Vec<_> = self.tools.iter().filter(|tool| !tool.disabled).cloned().collect();
        if enabled.is_empty() { Err(Problem::NoTool.into()) } else { Ok(enabled) }
    }

    /// The tool of that name.
    pub(crate) fn tool(&self, name: &str) -> Result<ToolSettings, ProfileError> {
        let tools = self.tools()?;
        let known = tools.iter().map(|tool| tool.name.clone()).collect();
        let found = tools.into_iter().find(|tool| tool.name == name);
        found.ok_or_else(|| Problem::UnknownTool { name: name.to_owned(), known }.into())
    }

    /// A profile without providers, for a host whose orders bring their own.
    pub(crate) fn empty() -> Self {
        Self {
            path: None,
            agents: Vec::new(),
            built_in: Vec::new(),
            default_agent: None,
            tools: Vec::new(),
            server: ServerSettings {
                max_depth: None,
                foreground_limit: None,
                job_limits: JobLimits::default(),
            },
            records_runs: false,
            retention: Retention::default(),
        }
    }

    /// Gives each agent a new provider, under its overrides as `change` leaves them. An agent that
    /// is another's fallback has the same provider in both roles.
    pub(crate) fn renew_agents(&mut self, change: impl Fn(&mut Overrides)) {
        for agent in self.agents.iter_mut().chain(&mut self.built_in) {
            let mut overrides = agent.overrides.clone();
            change(&mut overrides);
            *agent = agent.with(overrides);
        }
        let renewed = self.agents.clone();
        for fallback in self.agents.iter_mut().filter_map(|agent| agent.fallback.as_mut()) {
            if let Ok(same) = validate::find(&renewed, &fallback.name) {
                fallback.built = std::sync::Arc::clone(&same.built);
            }
        }
    }

    /// What any of its agents is given that may be secret.
    pub(crate) fn secrets(&self) -> Secrets {
        let mut secrets = Secrets::default();
        for agent in &self.agents {
            secrets.extend(agent.secrets());
        }
        secrets
    }

    /// Whether runs are to be recorded.
    pub fn records_runs(&self) -> bool {
        self.records_runs
    }

    /// How long records are kept.
    pub fn retention(&self) -> Retention {
        self.retention
    }

    /// The settings of its MCP server.
    pub fn server(&self) -> &ServerSettings {
        &self.server
    }
}

fn agent_of(row: &str) -> Result<Agent, ProfileError> {
    let source = Source { path: None, text: row };
    validate::agent(&source, &source.root()?)
}

fn starter_on_the_newest_codex() -> String {
    const KIND: &str = "kind = \"codex\"\n";
    let newest = cfg_select! {
        feature = "codex" => subagent_codex::Runtime::versions().next_back(),
        _ => None::<&str>,
    };
    let key = newest.map(|version| format!("codexVersion = \"{version}\"\n"));
    STARTER.replace(KIND, &[KIND, &key.unwrap_or_default()].concat())
}

/// The user's own profile, if anything is there. A file that cannot be read must not quietly
/// become the defaults.
fn users_file() -> Option<PathBuf> {
    users_path().filter(|path| path.symlink_metadata().is_ok())
}

fn users_path() -> Option<PathBuf> {
    Some(etcetera::choose_base_strategy().ok()?.config_dir().join("subagent/config.toml"))
}

fn retention(document: &Document) -> Retention {
    let default = Retention::default();
    Retention {
        max_age: document.max_record_age.map_or(default.max_age, |limit| limit.0),
        max_bytes: document
            .max_record_megabytes
            .map_or(default.max_bytes, |size| u64::from(size) * 1_000_000),
    }
}

fn server_settings(document: &Document) -> ServerSettings {
    let mut limits = JobLimits::default();
    limits.running = document.max_running_jobs.map_or(limits.running, Into::into);
    limits.queued = document.max_queued_jobs.unwrap_or(limits.queued);
    limits.finished = document.max_finished_jobs.map_or(limits.finished, Into::into);
    ServerSettings {
        max_depth: document.max_depth,
        foreground_limit: document.foreground_limit.map(|limit| limit.0),
        job_limits: limits,
    }
}
