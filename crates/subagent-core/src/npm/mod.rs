//! An agent's native binary, pinned by an npm lock file and kept in a per-user cache. Shared by this
//! workspace's providers, and no part of the API.

mod install;
mod inventory;

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use etcetera::BaseStrategy;

/// The longest that an install may take, with any wait for another one.
pub const INSTALL_LIMIT: Duration = Duration::from_secs(20 * 60);

/// npm's name for our operating system.
pub const OS: &str = cfg_select! {
    target_os = "macos" => "darwin",
    target_os = "windows" => "win32",
    _ => std::env::consts::OS,
};
/// npm's name for our processor.
pub const CPU: &str = cfg_select! {
    target_arch = "x86_64" => "x64",
    target_arch = "aarch64" => "arm64",
    _ => std::env::consts::ARCH,
};

/// A package that has an optional native package for each platform.
#[derive(Debug)]
pub struct Pin {
    /// The name of the wrapping package.
    pub package: &'static str,
    /// Its version.
    pub version: &'static str,
    /// The lock file, with the integrity hashes of the wrapper and of every platform.
    pub lock_file: &'static str,
    /// The key of our platform's package in the lock file.
    pub native_package: String,
    /// The folder whose files are needed to run, from the root of the npm project.
    pub payload: PathBuf,
    /// The binary, from `payload`.
    pub executable: PathBuf,
}

/// Why a pin cannot be installed. Each provider words these for its own agent.
#[derive(Debug)]
pub enum Error {
    /// There is no place for the cache.
    NoCache,
    /// `npm` is not on `PATH`.
    NoNpm,
    /// `npm` failed, with these last words.
    Npm(String),
    /// `npm` succeeded without the native package, which it treats as optional.
    NoPayload,
    /// It took longer than [`INSTALL_LIMIT`].
    TimedOut,
    /// This path cannot be written.
    Io(PathBuf, io::Error),
}

impl Error {
    fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        |source| Self::Io(path.to_owned(), source)
    }
}

/// `SUBAGENT_CACHE_DIR` or, without that, our folder in the user's cache directory.
pub fn user_cache() -> Result<PathBuf, Error> {
    match std::env::var_os("SUBAGENT_CACHE_DIR").filter(|cache| !cache.is_empty()) {
        Some(cache) => Ok(cache.into()),
        None => {
            let user = etcetera::choose_base_strategy().map_err(|_| Error::NoCache)?;
            Ok(user.cache_dir().join("subagent"))
        }
    }
}

/// The absolute path of the folder `name` in `cache`.
pub fn directory(cache: &Path, name: &str) -> Result<PathBuf, Error> {
    Ok(std::path::absolute(cache).map_err(Error::at(cache))?.join(name))
}

impl Pin {
    /// The binary of an install in `directory`.
    pub fn executable_in(&self, directory: &Path) -> PathBuf {
        directory.join(&self.payload).join(&self.executable)
    }

    /// Whether every file of the payload is there, at the size it was installed with, and the
    /// binary is still executable.
    pub fn is_installed(&self, directory: &Path) -> bool {
        #[cfg(unix)]
        if let Ok(binary) = self.executable_in(directory).metadata()
            && std::os::unix::fs::MetadataExt::mode(&binary) & 0o111 == 0
        {
            return false;
        }
        inventory::matches(&directory.join(&self.payload))
    }
}
