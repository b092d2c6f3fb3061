//! The pinned Codex in a per-user cache.

mod error;
mod offered;

use std::path::{Path, PathBuf};

use subagent_core::npm::{self, CPU, OS, Pin};

pub use self::error::InstallError;
pub(crate) use self::offered::Offer;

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
#[derive(Clone, PartialEq, Eq)]
pub struct Runtime {
    directory: PathBuf,
    version: &'static str,
    lock_file: &'static str,
}

impl Runtime {
    /// The default version of Codex, from which the protocol's types were generated.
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
        let directory = npm::directory(cache.as_ref(), &folder_name(Self::VERSION));
        Ok(Self {
            directory: directory.map_err(InstallError::new)?,
            version: Self::VERSION,
            lock_file: include_str!("../../runtime/package-lock.json"),
        })
    }

    /// The versions that are pinned by their hashes, oldest first. The default is among them.
    pub fn versions() -> impl DoubleEndedIterator<Item = &'static str> {
        Offer::all().iter().map(|offer| offer.version)
    }

    /// Another of the [`versions`](Self::versions) in the same cache, or `None` if it is not among them.
    pub fn with_version(&self, version: &str) -> Option<Self> {
        let offer = Offer::all().iter().find(|offer| offer.version == version)?;
        let directory = self.directory.with_file_name(folder_name(version));
        Some(Self { directory, version: offer.version, lock_file: offer.lock.get() })
    }

    /// Its version.
    pub fn version(&self) -> &'static str {
        self.version
    }

    /// The native binary, which needs no Node.
    pub fn executable(&self) -> PathBuf {
        self.pin().executable_in(&self.directory)
    }

    /// Whether every file of the native package is there, at the size it was installed with, and the
    /// binary is still executable.
    pub fn is_installed(&self) -> bool {
        self.pin().is_installed(&self.directory)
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
        self.pin().install(&self.directory).await.map_err(InstallError::new)
    }

    fn pin(&self) -> Pin {
        let native_package = format!("node_modules/@openai/codex-{OS}-{CPU}");
        Pin {
            package: "@openai/codex",
            version: self.version,
            lock_file: self.lock_file,
            payload: format!("{native_package}/vendor/{}-{TARGET}", std::env::consts::ARCH).into(),
            executable: Path::new("bin").join(format!("codex{}", std::env::consts::EXE_SUFFIX)),
            native_package,
        }
    }
}

impl std::fmt::Debug for Runtime {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Runtime").field("directory", &self.directory).finish_non_exhaustive()
    }
}

fn folder_name(version: &str) -> String {
    format!("codex-{version}-{OS}-{CPU}")
}
