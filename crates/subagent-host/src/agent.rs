//! One provider of a profile, before it is built.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, OnceLock};

use subagent_core::{Capabilities, Provider, Workspace};

use crate::kinds::given::Given;
use crate::kinds::{Kind, Launch};
use crate::rights::{Rights, Writing};
use crate::secrets::Secrets;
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
    /// What its provider can do, so that a plan can be made without building one.
    pub(crate) capabilities: Capabilities,
    pub(crate) task_limit: usize,
    /// The provider that it shares with its clones, and with it the spares.
    pub(crate) built: Arc<OnceLock<Arc<dyn Provider>>>,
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
        self.refuse_foreign_keys(&overrides)?;
        let agent = self.with(overrides);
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

    /// The agent of a provider that no profile describes.
    pub(crate) fn given(provider: Arc<dyn Provider>) -> Self {
        Self {
            name: provider.name().to_owned(),
            kind_name: "custom",
            env: BTreeMap::new(),
            pass_env: Vec::new(),
            dispose_grace: None,
            options: Options::default(),
            overrides: Overrides::default(),
            fallback: None,
            capabilities: provider.capabilities(),
            task_limit: provider.task_limit(),
            built: Arc::default(),
            kind: Arc::new(Given(provider)),
        }
    }

    /// The same agent with `overrides` laid over its own. Unless that changes it, both share their
    /// provider. This builds nothing.
    pub(crate) fn under(&self, overrides: &Overrides) -> Result<Self, AgentError> {
        let overrides = overrides.clone().over(&self.overrides);
        if overrides.is_like(&self.overrides) && overrides.single_run == self.overrides.single_run {
            return Ok(self.clone());
        }
        self.refuse_foreign_keys(&overrides)?;
        Ok(self.with(overrides))
    }

    /// The same agent with a provider of its own, under `overrides` alone.
    pub(crate) fn with(&self, overrides: Overrides) -> Self {
        let fallback =
            self.fallback.as_ref().map(|second| second.with(overrides.for_another()).into());
        Self { overrides, fallback, built: Arc::default(), ..self.clone() }
    }

    /// What it may do.
    pub(crate) fn rights(&self) -> Result<Rights, AgentError> {
        self.kind.rights(&self.overrides, &self.env)
    }

    /// The same agent without the folders and the network that `ceiling` lacks, whether its row or
    /// its own settings would add them. This builds nothing.
    pub(crate) fn limited_to(&self, ceiling: &Rights) -> Result<Self, AgentError> {
        let mut limited = self.clone();
        if ceiling.writing == Writing::Anywhere {
            return Ok(limited);
        }
        if let Some(kind) = self.kind.limited_to(ceiling) {
            limited = Self { kind, built: Arc::default(), ..limited };
        }
        let rights = limited.rights()?;
        match self.kind.without_own_additions() {
            Some(overrides)
                if rights.writing == Writing::Workspace && rights.unread != ceiling.unread =>
            {
                limited.under(&overrides)
            }
            _ => Ok(limited),
        }
    }

    /// The provider that it and its clones share. It is built when it is first needed.
    pub(crate) fn shared_provider(&self) -> Result<Arc<dyn Provider>, AgentError> {
        if let Some(provider) = self.built.get() {
            return Ok(Arc::clone(provider));
        }
        let provider = self.provider()?;
        Ok(Arc::clone(self.built.get_or_init(|| provider)))
    }

    /// What it and its fallback are given that may be secret.
    pub(crate) fn secrets(&self) -> Secrets {
        let mut secrets = self.fallback.as_deref().map(Self::secrets).unwrap_or_default();
        let launch = self.launch();
        for (name, value) in &launch.env {
            secrets.add_variable(name, value);
        }
        secrets.add_arguments(&self.kind.arguments(&launch));
        secrets
    }

    fn refuse_foreign_keys(&self, overrides: &Overrides) -> Result<(), AgentError> {
        match overrides.foreign_key(self.kind_name) {
            Some((key, owner)) => {
                Err(AgentError::ForeignKey { key: key.to_owned(), owner, kind: self.kind_name })
            }
            None => Ok(()),
        }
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
