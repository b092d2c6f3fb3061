//! The pinned Codex in a per-user cache.

mod error;

use std::path::{Path, PathBuf};

use subagent_core::npm::{self, CPU, OS, Pin};

pub use self::error::InstallError;

/// The Rust target of the native binary, after its processor. Codex ships six; on any other
/// platform the pin names a package that does not exist, which installing reports.
const TARGET: &str = cfg_select! {
    target_os = "macos" => "apple-darwin",
    target_os = "windows" => "pc-windows-msvc",
    target_os = "linux" => "unknown-linux-musl",
    _ => "unknown",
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
        Self::in_cache(npm::user_cache().map_err(InstallError::new)?)
    }

    /// The runtime in a cache directory of the caller's choice.
    ///
    /// # Errors
    ///
    /// If `cache` is empty, or relative to a current directory that is gone.
    pub fn in_cache(cache: impl AsRef<Path>) -> Result<Self, InstallError> {
        let name = format!("codex-{}-{OS}-{CPU}", Self::VERSION);
        Ok(Self { directory: npm::directory(cache.as_ref(), &name).map_err(InstallError::new)? })
    }

    /// The native binary, which needs no Node.
    pub fn executable(&self) -> PathBuf {
        pin().executable_in(&self.directory)
    }

    /// Whether every file of the native package is there, at the size it was installed with, and the
    /// binary is still executable.
    pub fn is_installed(&self) -> bool {
        pin().is_installed(&self.directory)
    }

    /// Downloads the runtime unless it is installed and whole.
    ///
    /// It appears in one step, so a failure, a crash or dropping this future never leaves half an
    /// install. Calls from any number of processes take turns, and only the first downloads.
    ///
    /// # Errors
    ///
    /// If `npm` is missing or fails, or the cache cannot be written.
    pub async fn install(&self) -> Result<(), InstallError> {
        pin().install(&self.directory).await.map_err(InstallError::new)
    }
}

fn pin() -> Pin {
    let native_package = format!("node_modules/@openai/codex-{OS}-{CPU}");
    Pin {
        package: "@openai/codex",
        version: Runtime::VERSION,
        lock_file: include_str!("../../runtime/package-lock.json"),
        payload: format!("{native_package}/vendor/{}-{TARGET}", std::env::consts::ARCH).into(),
        executable: Path::new("bin").join(format!("codex{}", std::env::consts::EXE_SUFFIX)),
        native_package,
    }
}
