//! The pinned Codex in a per-user cache.

mod install;
mod inventory;

use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;

pub use self::install::InstallError;

/// The npm package and the Rust target of the native binary. Codex ships six; on any other
/// platform these name a package that does not exist, which installing reports.
const PLATFORM: (&str, &str) = cfg_select! {
    target_os = "macos" => ("darwin", "apple-darwin"),
    target_os = "windows" => ("win32", "pc-windows-msvc"),
    target_os = "linux" => ("linux", "unknown-linux-musl"),
    _ => (std::env::consts::OS, "unknown"),
};
const NPM_CPU: &str = cfg_select! {
    target_arch = "x86_64" => "x64",
    target_arch = "aarch64" => "arm64",
    _ => std::env::consts::ARCH,
};

/// The place of the pinned Codex, whether or not it is installed yet.
///
/// It comes from the official npm package, checked against pinned integrity hashes, and takes about
/// 300 MB. Nothing is downloaded unless [`install`](Self::install) is called.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Runtime {
    directory: PathBuf,
}

impl Runtime {
    /// The pinned version of Codex.
    pub const VERSION: &str = codex_appserver_proto::CODEX_VERSION;

    /// The runtime in `SUBAGENT_CACHE_DIR` or, without that, in the user's cache directory.
    ///
    /// # Errors
    ///
    /// If there is neither that variable nor a home directory.
    pub fn in_user_cache() -> Result<Self, InstallError> {
        match std::env::var_os("SUBAGENT_CACHE_DIR").filter(|cache| !cache.is_empty()) {
            Some(cache) => Self::in_cache(cache),
            None => {
                let user = etcetera::choose_base_strategy().map_err(|_| InstallError::NoCache)?;
                Self::in_cache(user.cache_dir().join("subagent"))
            }
        }
    }

    /// The runtime in a cache directory of the caller's choice.
    ///
    /// # Errors
    ///
    /// If `cache` is empty, or relative to a current directory that is gone.
    pub fn in_cache(cache: impl AsRef<Path>) -> Result<Self, InstallError> {
        let cache = cache.as_ref();
        let cache = std::path::absolute(cache).map_err(InstallError::at(cache))?;
        let name = format!("codex-{}-{}-{NPM_CPU}", Self::VERSION, PLATFORM.0);
        Ok(Self { directory: cache.join(name) })
    }

    /// The native binary, which needs no Node.
    pub fn executable(&self) -> PathBuf {
        self.payload().join("bin").join(format!("codex{}", std::env::consts::EXE_SUFFIX))
    }

    /// Whether every file of the native package is there, at the size it was installed with, and the
    /// binary is still executable.
    pub fn is_installed(&self) -> bool {
        #[cfg(unix)]
        if let Ok(binary) = self.executable().metadata()
            && std::os::unix::fs::MetadataExt::mode(&binary) & 0o111 == 0
        {
            return false;
        }
        inventory::matches(&self.payload())
    }

    fn payload(&self) -> PathBuf {
        let vendor = format!("vendor/{}-{}", std::env::consts::ARCH, PLATFORM.1);
        self.directory.join(native_package()).join(vendor)
    }
}

/// The path of our platform's package in the npm project, which is also its key in the lock file.
fn native_package() -> String {
    format!("node_modules/@openai/codex-{}-{NPM_CPU}", PLATFORM.0)
}
