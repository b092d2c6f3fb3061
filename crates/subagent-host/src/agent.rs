//! One provider of a profile, before it is built.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use subagent_core::child::{Settings, is_credential};
use subagent_core::{Provider, Workspace};

use crate::kinds::{Kind, Launch};
use crate::{AgentError, Check, Grace, Options, Overrides, Setup};

/// The checked settings of one `[[provider]]`. `Debug` shows only its name and kind.
#[derive(Clone)]
pub struct Agent {
    pub(crate) name: String,
    pub(crate) kind_name: &'static str,
    pub(crate) kind: Arc<dyn Kind>,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) pass_env: Vec<String>,
    pub(crate) dispose_grace: Option<Grace>,
    pub(crate) options: Options,
    pub(crate) overrides: Overrides,
    /// The agent that takes over when this one is out of reach. Its own fallback is not followed.
    pub(crate) fallback: Option<Box<Agent>>,
}

impl Agent {
    /// Its unique name in the profile.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The options of its runs.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// The set-up of a plain run, as a provider of the profile in that file.
    pub fn setup(&self, profile: Option<&Path>) -> Setup {
        Setup {
            profile: profile
                .map(|path| std::path::absolute(path).unwrap_or_else(|_| path.to_owned())),
            provider: self.name.clone(),
            options: self.options.clone(),
            ..Setup::default()
        }
    }

    /// The same agent under `overrides`, in place of any earlier ones.
    ///
    /// # Errors
    ///
    /// If they are not acceptable, or are for another kind of provider.
    pub fn with_overrides(&self, overrides: Overrides) -> Result<Self, AgentError> {
        if let Some((key, owner)) = overrides.foreign_key(self.kind_name) {
            return Err(AgentError::ForeignKey {
                key: key.to_owned(),
                owner,
                kind: self.kind_name,
            });
        }
        let agent = Self { overrides, ..self.clone() };
        agent.provider()?;
        Ok(agent)
    }

    /// Builds a provider. Build one and share it, since each has its own spares.
    ///
    /// # Errors
    ///
    /// If a setting is not acceptable.
    pub fn provider(&self) -> Result<Arc<dyn Provider>, AgentError> {
        self.kind.build(&self.launch())
    }

    /// The names in `passEnv` that this process has no value for.
    pub fn unset_variables(&self) -> impl Iterator<Item = &str> {
        self.pass_env.iter().map(String::as_str).filter(|name| std::env::var_os(name).is_none())
    }

    /// Fetches its pinned program now, not at the first run, and gives the path. An agent with a
    /// program of the user's own gives `None`.
    ///
    /// # Errors
    ///
    /// If the download fails.
    pub async fn install(&self) -> Result<Option<PathBuf>, AgentError> {
        self.kind.install(&self.launch()).await
    }

    /// Examines all that a run in `workspace` needs, without calling a model.
    ///
    /// # Errors
    ///
    /// If a setting is not acceptable. Whatever else is wrong is a [`Check`].
    pub async fn checkup(&self, workspace: &Workspace) -> Result<Vec<Check>, AgentError> {
        let unset = |name| {
            let found = format_args!("{name} is not set");
            Check::warning("passEnv", found, "set it where subagent runs")
        };
        let mut checks: Vec<_> = self.unset_variables().map(unset).collect();
        let request = self.options.request("Unsent.", workspace.clone());
        checks.extend(self.kind.check(&self.launch(), &request).await?);
        Ok(checks)
    }

    /// The agent's own login, in the environment that its runs will have, ready to be started.
    ///
    /// # Errors
    ///
    /// If this kind has none, or its program cannot be installed.
    pub async fn login(&self) -> Result<Command, AgentError> {
        let launch = self.launch();
        let mut command = self.kind.login(&launch).await?;
        command.envs(launch.env);
        Ok(command)
    }

    /// Settings that hold nothing but its credentials, to mask them.
    pub(crate) fn secrets(&self) -> Settings {
        let mut secrets = Settings::default();
        for (name, value) in self.launch().env {
            secrets.set_env(name, value);
        }
        for secret in self.secret_arguments() {
            secrets.add_secret(secret);
        }
        // Under other names, so that they do not replace this agent's own.
        if let Some(fallback) = &self.fallback {
            for (name, value) in fallback.launch().env {
                secrets.set_env(format!("FALLBACK_{name}"), value);
            }
            for secret in fallback.secret_arguments() {
                secrets.add_secret(secret);
            }
        }
        secrets
    }

    /// The values of its arguments that are named like credentials. A variable's name is none.
    fn secret_arguments(&self) -> Vec<String> {
        let arguments = self.kind.arguments(&self.launch());
        let joined = arguments.iter().filter_map(|argument| argument.split_once('='));
        let apart = arguments.array_windows().map(|[flag, value]| (flag.as_str(), value.as_str()));
        let apart = apart.filter(|(flag, _)| flag.starts_with('-') && !flag.contains('='));
        let is_secret = |name: &str, value: &str| {
            is_credential(name.as_ref()) && !name.contains("env_") && value.parse::<u32>().is_err()
        };
        let named = joined.chain(apart).filter(|(name, value)| is_secret(name, value));
        named.map(|(_, value)| value.trim_matches(['"', '\'']).to_owned()).collect()
    }

    fn launch(&self) -> Launch<'_> {
        let mut env: Vec<(String, OsString)> = Vec::new();
        for name in &self.pass_env {
            if let Some(value) = std::env::var_os(name) {
                env.push((name.clone(), value));
            }
        }
        env.extend(self.env.iter().map(|(name, value)| (name.clone(), value.into())));
        env.extend(self.overrides.env.iter().cloned());
        let dispose_grace = self.overrides.dispose_grace.or(self.dispose_grace);
        Launch { name: &self.name, env, dispose_grace, overrides: &self.overrides }
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Agent")
            .field("name", &self.name)
            .field("kind", &self.kind_name)
            .finish_non_exhaustive()
    }
}
