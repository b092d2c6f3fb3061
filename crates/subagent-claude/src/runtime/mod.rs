//! The pinned Claude Code in a per-user cache.

mod error;

use std::path::{Path, PathBuf};

use subagent_core::npm::{self, CPU, OS, Pin};

pub use self::error::InstallError;

/// The place of the pinned Claude Code, whether or not it is installed yet.
///
/// It comes from the official npm package, checked against pinned integrity hashes, and takes about
/// 330 MB. Nothing is downloaded unless [`install`](Self::install) is called.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Runtime {
    directory: PathBuf,
}

impl Runtime {
    /// The pinned version of Claude Code.
    pub const VERSION: &str = "2.1.358";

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
        let name = format!("claude-{}-{}", Self::VERSION, platform());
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

/// The wrapper's command is a stub until its install script has run, so the native binary is used.
fn pin() -> Pin {
    let native_package = format!("node_modules/@anthropic-ai/claude-code-{}", platform());
    Pin {
        package: "@anthropic-ai/claude-code",
        version: Runtime::VERSION,
        lock_file: include_str!("../../runtime/package-lock.json"),
        payload: native_package.clone().into(),
        executable: format!("claude{}", std::env::consts::EXE_SUFFIX).into(),
        native_package,
    }
}

/// The end of the native package's name. The machine's C library decides, not ours: a static build
/// of the host runs on both kinds.
fn platform() -> String {
    let glibc = ["/lib64/ld-linux-x86-64.so.2", "/lib/ld-linux-aarch64.so.1"];
    let musl = format!("/lib/ld-musl-{}.so.1", std::env::consts::ARCH);
    let is_musl = Path::new(&musl).exists() && !glibc.iter().any(|path| Path::new(path).exists());
    format!("{OS}-{CPU}{}", if is_musl { "-musl" } else { "" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lock_file_pins_this_version_with_hashes_and_names_no_registry() {
        let pin = pin();
        let lock_file: serde_json::Value = pin.lock_file.parse().unwrap();
        let packages = lock_file["packages"].as_object().unwrap();
        assert!(packages.contains_key(&pin.native_package));
        for (name, package) in packages.iter().filter(|(name, _)| !name.is_empty()) {
            assert_eq!(package["version"], Runtime::VERSION, "{name}");
            assert!(package["integrity"].is_string() && package["resolved"].is_null(), "{name}");
        }
    }
}
