use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use toml::{Table, Value};

use crate::Error;

/// A throwaway `HOME` and `CODEX_HOME` that point Codex at a fixture.
///
/// The model is `fixture-model` and its provider `fixture`. Retries are off, and so is whatever
/// would make Codex contact another host. Dropping it deletes both directories.
#[derive(Debug)]
pub struct CodexHome {
    home: TempDir,
    path: PathBuf,
}

impl CodexHome {
    /// The environment variable from which Codex reads the key.
    pub const KEY_NAME: &str = "FIXTURE_API_KEY";
    /// The dummy key that [`env`](Self::env) sets.
    pub const KEY: &str = "fixture-dummy-key-5f1c9a";

    pub(crate) fn new(base_url: &str) -> Result<Self, Error> {
        let home = TempDir::with_prefix("fixture-home-").map_err(Error::Home)?;
        let path = home.path().join(".codex");
        fs::create_dir(&path).map_err(Error::Home)?;
        fs::create_dir(home.path().join("tmp")).map_err(Error::Home)?;
        let key_name = Self::KEY_NAME;
        let this = Self { home, path };
        this.write(&toml::toml! {
            model = "fixture-model"
            model_provider = "fixture"
            check_for_update_on_startup = false

            [analytics]
            enabled = false

            [features]
            apps = false
            plugins = false

            [model_providers.fixture]
            name = "Fixture"
            base_url = base_url
            env_key = key_name
            wire_api = "responses"
            request_max_retries = 0
            stream_max_retries = 0
        })?;
        Ok(this)
    }

    /// The `CODEX_HOME` directory.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its `config.toml`.
    pub fn config_path(&self) -> PathBuf {
        self.path.join("config.toml")
    }

    /// The variables to give Codex: `HOME`, `CODEX_HOME` and the dummy key.
    pub fn env(&self) -> Vec<(String, OsString)> {
        vec![
            ("HOME".into(), self.home.path().into()),
            // Codex makes no helper programs in a home that is within the temporary directory, and
            // without them its sandbox fails on a system with bubblewrap 0.8.
            ("TMPDIR".into(), self.home.path().join("tmp").into()),
            ("CODEX_HOME".into(), self.path().into()),
            (Self::KEY_NAME.into(), Self::KEY.into()),
        ]
    }

    /// Merges a TOML document into `config.toml`. Tables merge at every depth; any other value,
    /// arrays included, replaces the old one. Call it while no Codex is reading the file.
    pub fn configure(&self, toml: &str) -> Result<(), Error> {
        let mut config = parse(&fs::read_to_string(self.config_path()).map_err(Error::Home)?)?;
        merge(&mut config, parse(toml)?);
        self.write(&config)
    }

    /// Names no model, so that Codex takes its own default, as it does for most users. That one works
    /// in [code mode](crate::Request::is_in_code_mode); `fixture-model` calls tools directly.
    pub fn use_default_model(&self) -> Result<(), Error> {
        let mut config = parse(&fs::read_to_string(self.config_path()).map_err(Error::Home)?)?;
        config.remove("model");
        self.write(&config)
    }

    fn write(&self, config: &Table) -> Result<(), Error> {
        fs::write(self.config_path(), config.to_string()).map_err(Error::Home)
    }
}

fn parse(toml: &str) -> Result<Table, Error> {
    toml.parse::<Table>().map_err(|error| Error::Config(error.to_string()))
}

fn merge(base: &mut Table, overlay: Table) {
    for (key, value) in overlay {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(old)), Value::Table(new)) => merge(old, new),
            (_, value) => {
                base.insert(key, value);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const URL: &str = "http://127.0.0.1:1/v1";

    fn config(home: &CodexHome) -> Table {
        parse(&fs::read_to_string(home.config_path()).unwrap()).unwrap()
    }

    #[test]
    fn configure_replaces_values_and_keeps_their_siblings() {
        let home = CodexHome::new(URL).unwrap();
        home.configure("model = 'other'\n[model_providers.fixture]\nstream_max_retries = 2")
            .unwrap();
        home.configure("\u{feff}approval_policy = 'never'\r\n\r\n").unwrap();

        let config = config(&home);
        assert_eq!(config["model"].as_str(), Some("other"));
        assert_eq!(config["approval_policy"].as_str(), Some("never"));
        let provider = &config["model_providers"]["fixture"];
        assert_eq!(provider["stream_max_retries"].as_integer(), Some(2));
        assert_eq!(provider["base_url"].as_str(), Some(URL));
    }

    #[test]
    fn invalid_toml_is_refused_with_its_line_and_changes_nothing() {
        let home = CodexHome::new(URL).unwrap();
        let before = config(&home);
        let error = home.configure("model = 'other'\nbroken").unwrap_err();
        assert!(error.to_string().contains("line 2"), "{error}");
        assert_eq!(config(&home), before);
    }

    #[test]
    fn dropping_deletes_the_directories_that_env_names() {
        let home = CodexHome::new(URL).unwrap();
        let env = std::collections::HashMap::<_, _>::from_iter(home.env());
        assert_eq!(env[CodexHome::KEY_NAME], CodexHome::KEY);
        let exist = || ["HOME", "CODEX_HOME"].map(|name| Path::new(&env[name]).is_dir());
        assert_eq!(exist(), [true, true]);
        drop(home);
        assert_eq!(exist(), [false, false]);
    }
}
