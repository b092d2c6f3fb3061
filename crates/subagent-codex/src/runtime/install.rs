//! Installing the runtime with the user's own `npm`.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use proc_tree::{Command, StderrSink};
use serde_json::{Value, json};
use subagent_core::child::error_chain;
use subagent_core::{Diagnostic, FailureClass, Remedy};

use super::{Runtime, inventory, native_package};
use crate::failure::Stage;

/// The pin: the version, and the integrity hashes of the wrapper and all six platforms.
const LOCK_FILE: &str = include_str!("../../runtime/package-lock.json");
const INSTALL_LIMIT: Duration = Duration::from_secs(20 * 60);
/// A file lock cannot be awaited, and a thread that blocks on one could not be cancelled.
const LOCK_RETRY: Duration = Duration::from_millis(100);
const NPM: &str = if cfg!(windows) { "npm.cmd" } else { "npm" };

/// Why the runtime cannot be found or installed. It names paths, so it is for the operator.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum InstallError {
    /// There is no place for the cache.
    #[error("there is no home directory to keep Codex in; set SUBAGENT_CACHE_DIR")]
    NoCache,
    /// `npm` is not on `PATH`.
    #[error("npm is needed once, to download Codex, and is not on PATH; install Node.js")]
    NoNpm,
    /// `npm` failed, with these last words.
    #[error("npm could not install Codex: {0}")]
    Npm(String),
    /// `npm` succeeded without the native package, which it treats as optional.
    #[error(
        "npm installed no Codex binary for this platform: there is none, or its download failed \
         or did not match the pinned hash"
    )]
    NoPayload,
    /// The install, with any wait for another one, took over 20 minutes.
    #[error("installing Codex took longer than the limit of {INSTALL_LIMIT:?}")]
    TimedOut,
    /// The cache cannot be written.
    #[error("cannot install Codex at {}", path.display())]
    #[non_exhaustive]
    Io {
        /// The file or directory.
        path: PathBuf,
        /// The cause.
        source: io::Error,
    },
}

impl InstallError {
    pub(super) fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        |source| Self::Io { path: path.to_owned(), source }
    }
}

/// A failed install, in the form that is safe to show to a parent model.
impl From<InstallError> for Diagnostic {
    fn from(error: InstallError) -> Self {
        let needs_more = matches!(error, InstallError::NoCache | InstallError::NoNpm);
        let remedy = (!needs_more).then_some(Remedy::Install);
        Stage::Initialize
            .unknown(error_chain(&error))
            .with_class(FailureClass::Config)
            .with_remedy(remedy)
    }
}

impl Runtime {
    /// Downloads the runtime unless it is installed and whole.
    ///
    /// It appears in one step, so a failure, a crash or dropping this future never leaves half an
    /// install. Calls from any number of processes take turns, and only the first downloads.
    ///
    /// # Errors
    ///
    /// If `npm` is missing or fails, or the cache cannot be written.
    pub async fn install(&self) -> Result<(), InstallError> {
        if self.is_installed() {
            return Ok(());
        }
        let installing = tokio::time::timeout(INSTALL_LIMIT, self.install_in_turn());
        installing.await.unwrap_or(Err(InstallError::TimedOut))
    }

    async fn install_in_turn(&self) -> Result<(), InstallError> {
        let lock_path = self.directory.with_added_extension("lock");
        let _lock = lock(&lock_path).await.map_err(InstallError::at(&lock_path))?;
        if self.is_installed() {
            return Ok(());
        }
        let staged = Self { directory: self.directory.with_added_extension("partial") };
        stage(&staged.directory).map_err(InstallError::at(&staged.directory))?;
        let installed = npm_ci(&staged.directory).await.and_then(|()| self.adopt(&staged));
        if installed.is_err() {
            _ = remove(&staged.directory);
        }
        installed
    }

    fn adopt(&self, staged: &Self) -> Result<(), InstallError> {
        if !staged.executable().is_file() {
            return Err(InstallError::NoPayload);
        }
        inventory::record(&staged.payload())
            .and_then(|()| remove(&self.directory))
            .and_then(|()| fs::rename(&staged.directory, &self.directory))
            .map_err(InstallError::at(&self.directory))
    }
}

async fn lock(path: &Path) -> io::Result<File> {
    path.parent().map(fs::create_dir_all).transpose()?;
    let file = File::create(path)?;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_RETRY).await,
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
}

/// Makes an npm project of the pin, in place of what an interrupted install left.
fn stage(directory: &Path) -> io::Result<()> {
    remove(directory)?;
    fs::create_dir(directory)?;
    let manifest = json!({"private": true, "dependencies": {"@openai/codex": Runtime::VERSION}});
    fs::write(directory.join("package.json"), manifest.to_string())?;
    fs::write(directory.join("package-lock.json"), lock_file_for_our_platform()?.to_string())
}

/// The pin, with our native package marked as fit for any platform and the others for none.
///
/// npm would choose by Node's platform, which differs from ours where one of the two is emulated.
/// Older versions of npm ignore `--os` and `--cpu`.
fn lock_file_for_our_platform() -> serde_json::Result<Value> {
    let mut lock_file: Value = serde_json::from_str(LOCK_FILE)?;
    let ours = native_package();
    for (path, package) in lock_file["packages"].as_object_mut().into_iter().flatten() {
        if package.get("cpu").is_some() {
            let platforms = json!([if *path == ours { "any" } else { "none" }]);
            package["os"] = platforms.clone();
            package["cpu"] = platforms;
        }
    }
    Ok(lock_file)
}

fn remove(directory: &Path) -> io::Result<()> {
    match fs::remove_dir_all(directory) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}

/// npm keeps the host's whole environment, since a private registry may need a token from it.
///
/// `--prefix` would move npm's global config, and hide a mirror, proxy or CA that is set there. So
/// the project is the current directory, and the flags rule out a global or an enclosing one.
async fn npm_ci(directory: &Path) -> Result<(), InstallError> {
    let mut npm = Command::new(NPM);
    npm.args(["ci", "--global=false", "--location=project", "--workspaces=false"])
        .args(["--include=optional", "--ignore-scripts"])
        .args(["--no-audit", "--no-fund", "--no-color", "--no-update-notifier"])
        .current_dir(directory)
        .stderr(StderrSink::discard());
    let (mut tree, mut pipes) = npm.spawn().await.map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => InstallError::NoNpm,
        _ => InstallError::Npm(error_chain(&error)),
    })?;
    drop(pipes.stdin);
    let mut unread = tokio::io::sink();
    tokio::select! {
        _ = tree.wait_leader() => {}
        Err(error) = tokio::io::copy(&mut pipes.stdout, &mut unread) => {
            return Err(InstallError::Npm(error_chain(&error)));
        }
    }
    let exit =
        tree.stop(Duration::ZERO).await.map_err(|error| InstallError::Npm(error_chain(&error)))?;
    if exit.status().success() {
        return Ok(());
    }
    let stderr = tree.stderr_tail();
    Err(InstallError::Npm(format!(
        "{}\n{}",
        exit.status(),
        String::from_utf8_lossy(&stderr).trim()
    )))
}
