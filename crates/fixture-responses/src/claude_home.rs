use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::Error;

/// A throwaway `HOME` and `CLAUDE_CONFIG_DIR`, with the variables that point Claude Code at a
/// fixture.
///
/// Retries are off, and so is the traffic that Claude Code calls nonessential. Dropping it deletes
/// both directories.
#[derive(Debug)]
pub struct ClaudeHome {
    home: TempDir,
    path: PathBuf,
    origin: String,
}

impl ClaudeHome {
    /// The environment variable from which Claude Code reads the key.
    pub const KEY_NAME: &str = "ANTHROPIC_API_KEY";
    /// The dummy key that [`env`](Self::env) sets.
    pub const KEY: &str = "fixture-dummy-key-8b3e7d";

    pub(crate) fn new(origin: &str) -> Result<Self, Error> {
        let home = TempDir::with_prefix("fixture-home-").map_err(Error::Home)?;
        let path = home.path().join(".claude");
        fs::create_dir(&path).map_err(Error::Home)?;
        Ok(Self { home, path, origin: origin.to_owned() })
    }

    /// The `HOME` directory.
    pub fn home(&self) -> &Path {
        self.home.path()
    }

    /// The `CLAUDE_CONFIG_DIR` directory, in which the user's `settings.json` belongs.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The variables to give Claude Code: the two directories, `ANTHROPIC_BASE_URL`, the dummy key,
    /// and the switches for retries and nonessential traffic.
    pub fn env(&self) -> Vec<(String, OsString)> {
        vec![
            ("HOME".into(), self.home().into()),
            ("CLAUDE_CONFIG_DIR".into(), self.path().into()),
            ("ANTHROPIC_BASE_URL".into(), self.origin.as_str().into()),
            (Self::KEY_NAME.into(), Self::KEY.into()),
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC".into(), "1".into()),
            ("CLAUDE_CODE_MAX_RETRIES".into(), "0".into()),
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dropping_deletes_the_directories_that_env_names() {
        let home = ClaudeHome::new("http://127.0.0.1:1").unwrap();
        let env = std::collections::HashMap::<_, _>::from_iter(home.env());
        assert_eq!(env[ClaudeHome::KEY_NAME], ClaudeHome::KEY);
        assert_eq!(env["ANTHROPIC_BASE_URL"], "http://127.0.0.1:1");
        let exist = || ["HOME", "CLAUDE_CONFIG_DIR"].map(|name| Path::new(&env[name]).is_dir());
        assert_eq!(exist(), [true, true]);
        drop(home);
        assert_eq!(exist(), [false, false]);
    }
}
