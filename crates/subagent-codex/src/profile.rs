//! A named layer of Codex's settings, as `codex --profile NAME` loads it.
//!
//! The app-server has no such flag, so the file is read here and passed with each thread.

use std::io::{self, Read};
use std::path::Path;

use serde_json::{Map, Value};

use crate::config::Config;
use crate::{ConfigError, home};

const MAX_BYTES: u64 = 1 << 20;
/// The keys whose relative paths start at the file's folder. A thread would start at the workspace.
const PATH_KEYS: [&str; 3] =
    ["experimental_compact_prompt_file", "model_catalog_json", "model_instructions_file"];

/// The settings in `NAME.config.toml`, without those that the provider's overrides set again.
pub(crate) fn load(config: &Config, name: &str) -> Result<Map<String, Value>, ConfigError> {
    let home = home::codex_home(&config.child).unwrap_or_default();
    let path = home.join(format!("{name}.config.toml"));
    let failed = |problem: String| ConfigError::Profile { path: path.clone(), problem };
    if name.is_empty() || name.contains(['/', '\\']) {
        return Err(failed("give the profile's name, not a path".to_owned()));
    }
    let text = read(&path).map_err(|error| failed(error.to_string()))?;
    // Only the message: the library's own rendering quotes the line, which may hold a key.
    let mut settings: Map<String, Value> = toml::from_str(&text).map_err(|error| {
        let line = 1 + text
            .bytes()
            .take(error.span().unwrap_or_default().start)
            .filter(|&byte| byte == b'\n')
            .count();
        failed(format!("line {line}: {}", error.message()))
    })?;

    for key in PATH_KEYS {
        if let Some(Value::String(file)) =
            settings.get_mut(key).filter(|file| !file.as_str().is_some_and(|f| f.starts_with('~')))
        {
            *file = home.join(&*file).to_string_lossy().into_owned();
        }
    }
    for (key, _) in config.overrides.0.iter().filter_map(|pair| pair.split_once('=')) {
        remove(&mut settings, key.trim());
    }
    Ok(settings)
}

fn read(path: &Path) -> io::Result<String> {
    let text = io::read_to_string(std::fs::File::open(path)?.take(MAX_BYTES + 1))?;
    if text.len() as u64 > MAX_BYTES {
        return Err(io::Error::other("it is larger than the limit of 1 MiB"));
    }
    Ok(text)
}

fn remove(table: &mut Map<String, Value>, dotted_key: &str) {
    match dotted_key.split_once('.') {
        None => _ = table.remove(dotted_key),
        Some((first, rest)) => {
            if let Some(Value::Object(inner)) = table.get_mut(first) {
                remove(inner, rest);
            }
        }
    }
}
