//! The kinds of provider. Each has one file here, and one line in [`KINDS`].

#[cfg(feature = "acp")]
mod acp;
#[cfg(feature = "claude")]
mod claude;
#[cfg(feature = "codex")]
pub(crate) mod codex;
pub(crate) mod given;
#[cfg(any(feature = "claude", feature = "codex"))]
mod install_first;

use std::error::Error;
use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use subagent_core::child::StderrSink;
use subagent_core::session::async_trait;
use subagent_core::{Provider, Request};
use toml::Spanned;
use toml::de::DeTable;

use crate::rights::Rights;
use crate::{Check, Grace};

/// Every kind that is compiled in. A profile without providers has one of the kind `codex`.
pub(crate) const KINDS: &[KindEntry] = &[
    #[cfg(feature = "codex")]
    KindEntry::of::<codex::CodexSettings>("codex"),
    #[cfg(feature = "claude")]
    KindEntry::of::<claude::ClaudeSettings>("claude"),
    #[cfg(feature = "acp")]
    KindEntry::of::<acp::AcpSettings>("acp"),
];

/// The keys that only one kind of provider has, and all that is done with them.
#[async_trait]
pub(crate) trait Kind: Send + Sync {
    /// Builds the provider, which starts nothing.
    fn build(&self, launch: &Launch<'_>) -> Result<Arc<dyn Provider>, AgentError>;

    /// Its keys, for another process to build the same provider from, if that can be done.
    fn keys(&self) -> Option<serde_json::Value>;

    /// What its agent may do under `overrides`, with the variables of its row.
    fn rights(&self, overrides: &Overrides, env: &RowEnv) -> Result<Rights, AgentError>;

    /// The name of its own permission mode, if the kind has modes.
    fn mode(&self) -> Option<&'static str> {
        None
    }

    /// Its keys without the folders and the network that `ceiling` lacks, if that changes them.
    fn limited_to(&self, ceiling: &Rights) -> Option<Arc<dyn Kind>> {
        _ = ceiling;
        None
    }

    /// The overrides under which the agent's own settings add no folder and no network, if there are any.
    fn without_own_additions(&self) -> Option<Overrides> {
        None
    }

    /// The settings, beside variables, that may be a name with a credential, such as `--token=…`.
    fn arguments(&self, launch: &Launch<'_>) -> Vec<String>;

    /// Whether it may become a tool although the user has listed none.
    fn is_offered_unasked(&self) -> bool {
        false
    }

    /// Fetches its pinned program, if it uses one, and gives the path.
    async fn install(&self, launch: &Launch<'_>) -> Result<Option<PathBuf>, AgentError> {
        _ = launch;
        Ok(None)
    }

    /// Examines the set-up without calling a model. `request` has the workspace and the limits.
    async fn check(&self, launch: &Launch<'_>, request: &Request)
    -> Result<Vec<Check>, AgentError>;

    /// The agent's own login, without the provider's variables.
    async fn login(&self, launch: &Launch<'_>) -> Result<Command, AgentError> {
        Err(AgentError::NoLogin(launch.name.to_owned()))
    }
}

/// How to read one kind's keys from a row of the profile.
pub(crate) struct KindEntry {
    pub(crate) name: &'static str,
    pub(crate) keys: fn(&mut SchemaGenerator) -> Schema,
    pub(crate) parse: Parse,
    /// Reads what [`Kind::keys`] gave.
    pub(crate) restore: fn(serde_json::Value) -> serde_json::Result<Arc<dyn Kind>>,
}

type Parse = fn(Spanned<DeTable<'_>>) -> Result<Arc<dyn Kind>, toml::de::Error>;

impl KindEntry {
    #[cfg_attr(not(any(feature = "acp", feature = "claude", feature = "codex")), expect(dead_code))]
    const fn of<K: Kind + DeserializeOwned + JsonSchema + 'static>(name: &'static str) -> Self {
        Self {
            name,
            keys: K::json_schema,
            parse: |keys| Ok(Arc::new(K::deserialize(toml::de::Deserializer::from(keys))?)),
            restore: |keys| Ok(Arc::new(K::deserialize(keys)?)),
        }
    }
}

/// Reads the path of an agent's program. A relative one would be looked for in the workspace.
#[cfg(any(feature = "claude", feature = "codex"))]
fn absolute_path<'de, D: serde::Deserializer<'de>>(path: D) -> Result<Option<PathBuf>, D::Error> {
    match PathBuf::deserialize(path)? {
        path if path.is_absolute() => Ok(Some(path)),
        _ => Err(serde::de::Error::custom("the path must be absolute")),
    }
}

/// What a provider of any kind is built from.
#[cfg_attr(not(any(feature = "acp", feature = "claude", feature = "codex")), expect(dead_code))]
pub(crate) struct Launch<'a> {
    pub(crate) name: &'a str,
    /// Laid over the host's environment. A later entry wins.
    pub(crate) env: Vec<(String, OsString)>,
    pub(crate) dispose_grace: Option<Grace>,
    pub(crate) overrides: &'a Overrides,
}

/// The `env` of a row of the profile.
pub(crate) type RowEnv = std::collections::BTreeMap<String, String>;

pub(crate) type Announce = dyn Fn(&str) + Send + Sync;

/// What a host lays over a provider's keys in the profile. `Debug` shows none of it, and only the
/// keys are serialized, not the variables.
#[derive(Clone, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Overrides {
    /// More variables for the agent.
    #[serde(skip)]
    pub env: Vec<(String, OsString)>,
    /// The wait between SIGTERM and SIGKILL.
    pub dispose_grace: Option<Grace>,
    /// The name of a permission mode, in place of any other. A kind without that mode refuses it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub permission_mode: Option<String>,
    /// Whether the provider is for one run only, and so keeps nothing warm.
    #[serde(skip)]
    pub single_run: bool,
    /// Where the agent's stderr goes. By default it is discarded.
    #[serde(skip)]
    pub stderr: StderrSink,
    /// Gets one line for the user before a runtime is downloaded. By default it is logged.
    #[serde(skip)]
    pub on_install: Arc<Announce>,
    /// Keys of the kind `codex`. Any other kind refuses them, but that `claude` takes the folders and
    /// the network.
    #[cfg(feature = "codex")]
    pub codex: codex::CodexSettings,
}

impl Overrides {
    /// The permission mode that they name.
    pub(crate) fn named_mode(&self) -> Option<String> {
        #[cfg(feature = "codex")]
        if let (None, Some(mode)) = (&self.permission_mode, self.codex.permission_mode) {
            return Some(mode.as_str().to_owned());
        }
        self.permission_mode.clone()
    }

    /// These keys and variables over those of `lower`, whose ways of telling the user stay.
    pub(crate) fn over(self, lower: &Self) -> Self {
        // A mode can be named by either of two keys. The upper layer's mode wins, whichever key
        // each layer used.
        let permission_mode = match self.named_mode() {
            Some(_) => self.permission_mode,
            None => lower.permission_mode.clone(),
        };
        Self {
            env: joined(&lower.env, self.env),
            dispose_grace: self.dispose_grace.or(lower.dispose_grace),
            permission_mode,
            single_run: self.single_run || lower.single_run,
            stderr: lower.stderr.clone(),
            on_install: Arc::clone(&lower.on_install),
            #[cfg(feature = "codex")]
            codex: self.codex.over(&lower.codex),
        }
    }

    /// The part that holds for any provider. The variables and the keys are meant for one.
    pub(crate) fn for_another(&self) -> Self {
        let Self { dispose_grace, single_run, stderr, on_install, .. } = self.clone();
        Self { dispose_grace, single_run, stderr, on_install, ..Self::default() }
    }

    /// Whether both have the same keys and variables.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        self.env == other.env && serde_json::to_value(self).ok() == serde_json::to_value(other).ok()
    }

    /// Whether they have no key and no variable.
    pub(crate) fn is_empty(&self) -> bool {
        self.is_like(&Self::default())
    }

    /// The folders that they make writable, and whether they give the network.
    pub(crate) fn additions(&self) -> (Vec<PathBuf>, bool) {
        cfg_select! {
            feature = "codex" => (self.codex.add_dirs.clone(), self.codex.network),
            _ => (Vec::new(), false),
        }
    }

    /// The settings among them that may hold a credential.
    pub(crate) fn arguments(&self) -> &[String] {
        cfg_select! {
            feature = "codex" => &self.codex.codex_config,
            _ => &[],
        }
    }

    /// The mode that is named, as one of a kind's own.
    #[cfg(any(feature = "claude", feature = "codex"))]
    fn mode<M>(&self) -> Result<Option<M>, AgentError>
    where
        M: std::str::FromStr<Err: Error + Send + Sync + 'static>,
    {
        let mode = self.permission_mode.as_deref().map(M::from_str).transpose();
        mode.map_err(|error| AgentError::Settings(error.into()))
    }

    /// A key that is set here and belongs to another kind than `kind`, with its own kind.
    pub(crate) fn foreign_key(&self, kind: &str) -> Option<(&'static str, &'static str)> {
        let set_keys: &[(Option<&str>, &str)] = &[
            #[cfg(feature = "codex")]
            (self.codex.first_key_unknown_to(kind), "codex"),
        ];
        let mut foreign = set_keys.iter().filter(|(_, owner)| *owner != kind);
        foreign.find_map(|&(key, owner)| Some((key?, owner)))
    }
}

/// `lower` and then `upper`, so that a later entry wins, with no entry of `upper` twice.
fn joined<T: Clone + PartialEq>(lower: &[T], upper: Vec<T>) -> Vec<T> {
    let mut all: Vec<_> = lower.iter().filter(|entry| !upper.contains(entry)).cloned().collect();
    all.extend(upper);
    all
}

impl Default for Overrides {
    fn default() -> Self {
        Self {
            env: Vec::new(),
            dispose_grace: None,
            permission_mode: None,
            single_run: false,
            stderr: StderrSink::discard(),
            on_install: Arc::new(|line| tracing::info!("{line}")),
            #[cfg(feature = "codex")]
            codex: codex::CodexSettings::default(),
        }
    }
}

impl fmt::Debug for Overrides {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Overrides").finish_non_exhaustive()
    }
}

/// Why a provider cannot be built, installed or logged in.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum AgentError {
    /// One of its settings is not acceptable.
    #[error(transparent)]
    Settings(Box<dyn Error + Send + Sync>),
    /// It was given a key of another kind of provider.
    #[error("{key} is for a provider of the kind {owner}, not {kind}")]
    ForeignKey {
        /// The key.
        key: String,
        /// The kind that has it.
        owner: &'static str,
        /// This provider's kind.
        kind: &'static str,
    },
    /// Its runtime could not be installed.
    #[error(transparent)]
    Install(Box<dyn Error + Send + Sync>),
    /// The provider of this name has no login that could be started for it.
    #[error("there is no login to start for the provider {0:?}; use that agent's own command")]
    NoLogin(String),
}
