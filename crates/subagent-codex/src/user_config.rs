//! The user's own Codex settings, as far as a run depends on them.
//!
//! Asking Codex costs a round trip, so that is done only if one of its files has a telling word.

use std::fs;
use std::path::{Path, PathBuf};

use codex_appserver_proto::types::ConfigReadParams;
use memchr::memmem;
use serde_json::{Map, Value};
use subagent_core::child::is_credential;
use subagent_core::{Diagnostic, Workspace};

use crate::config::Config;
use crate::connection::Connection;
use crate::failure::Stage;
use crate::home;

const SYSTEM_FILES: [&str; 2] = ["/etc/codex/config.toml", "/etc/codex/managed_config.toml"];

/// The text of the settings, to search for words.
pub(crate) struct Mentions {
    /// Those of the user and the system, with the provider's overrides and profile.
    own: Vec<u8>,
    /// Those of the project, which count only if it is trusted.
    project: Vec<u8>,
}

impl Mentions {
    pub(crate) fn read(config: &Config, workspace: &Workspace) -> Self {
        let users = home::codex_home(&config.child).map(|home| home.join("config.toml"));
        let mut own = text_of(SYSTEM_FILES.map(PathBuf::from).into_iter().chain(users.clone()));
        own.extend(format!("\n{}\n", config.overrides.0.join("\n")).bytes());
        own.extend(Value::from(config.profile.0.clone()).to_string().bytes());
        let folders = workspace.path().ancestors();
        let files = folders.map(|folder| folder.join(".codex/config.toml"));
        Self { own, project: text_of(files.filter(|file| Some(file) != users.as_ref())) }
    }

    pub(crate) fn into_text(self) -> String {
        String::from_utf8_lossy(&[self.own, self.project].join(&b'\n')).into_owned()
    }

    pub(crate) fn own(&self, word: &str) -> bool {
        memmem::find(&self.own, word.as_bytes()).is_some()
    }

    pub(crate) fn project(&self, word: &str) -> bool {
        memmem::find(&self.project, word.as_bytes()).is_some()
    }
}

fn text_of(files: impl Iterator<Item = PathBuf>) -> Vec<u8> {
    const MAX_FILE_BYTES: u64 = 16 << 20;
    let is_plain = |file: &PathBuf| {
        file.metadata().is_ok_and(|found| found.is_file() && found.len() <= MAX_FILE_BYTES)
    };
    files.filter(is_plain).filter_map(|file| fs::read(file).ok()).flatten().collect()
}

/// The settings as Codex has them without a project's own, under the provider's profile.
#[derive(Default)]
pub(crate) struct UserConfig(Value);

impl UserConfig {
    pub(crate) async fn read(
        codex: &mut Connection,
        config: &Config,
        stage: Stage,
    ) -> Result<Self, Diagnostic> {
        let reply = codex.call(stage, &ConfigReadParams::default()).await?;
        let mut settings = serde_json::to_value(reply.config).unwrap_or_default();
        lay_over(&mut settings, config.profile.0.clone().into());
        Ok(Self(settings))
    }

    /// The value at a path of keys, or null.
    pub(crate) fn get(&self, keys: &[&str]) -> &Value {
        keys.iter().fold(&self.0, |value, key| &value[key])
    }

    /// The entries of the table at a path of keys.
    pub(crate) fn entries(
        &self,
        keys: &[&str],
    ) -> impl Iterator<Item = (&String, &Value)> + use<'_> {
        self.get(keys).as_object().into_iter().flatten()
    }

    /// The MCP servers that are not switched off.
    pub(crate) fn mcp_servers(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.entries(&["mcp_servers"]).filter(|(_, server)| server["enabled"] != false)
    }

    /// The settings of the model provider that is in use, unless that is a built-in one.
    pub(crate) fn model_provider(&self) -> &Value {
        self.get(&["model_providers", self.get(&["model_provider"]).as_str().unwrap_or_default()])
    }

    /// The `withheld` variables that the model provider or an MCP server would read.
    pub(crate) fn needed_among(&self, withheld: Vec<String>) -> Vec<String> {
        let mut named: Vec<&Value> = Vec::new();
        for user in self.mcp_servers().map(|(_, server)| server).chain([self.model_provider()]) {
            named.extend([&user["env_key"], &user["bearer_token_env_var"]]);
            named.extend(user["env_http_headers"].as_object().into_iter().flat_map(Map::values));
            for variable in user["env_vars"].as_array().into_iter().flatten() {
                named.extend([variable, &variable["name"]]);
            }
        }
        withheld.into_iter().filter(|name| named.iter().any(|&value| value == name)).collect()
    }
}

/// Merges tables at every depth, as Codex does with its layers.
fn lay_over(base: &mut Value, upper: Value) {
    match (base, upper) {
        (Value::Object(base), Value::Object(upper)) => {
            for (key, value) in upper {
                lay_over(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, upper) => *base = upper,
    }
}

/// The host's variables that the scrub keeps from Codex, and that its own `.env` does not set.
pub(crate) fn withheld_variables(config: &Config) -> Vec<String> {
    let names = std::env::vars_os().map(|(name, _)| name).filter(|name| is_credential(name));
    let names = names.filter(|name| config.child.var(name).is_none());
    let mut names: Vec<_> = names.filter_map(|name| name.into_string().ok()).collect();
    names.retain(|name| !is_in_dotenv(config, name));
    names.sort();
    names
}

pub(crate) fn is_in_dotenv(config: &Config, name: &str) -> bool {
    let read = |home: &Path| fs::read_to_string(home.join(".env")).ok();
    let file = home::codex_home(&config.child).as_deref().and_then(read).unwrap_or_default();
    let mut keys = file.lines().filter_map(|line| Some(line.split_once('=')?.0));
    keys.any(|key| key.split_whitespace().filter(|&word| word != "export").eq([name]))
}
