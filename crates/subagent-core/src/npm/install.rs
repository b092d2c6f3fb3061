//! Installing a pin with the user's own `npm`.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::Path;
use std::time::Duration;

use proc_tree::{Command, StderrSink};
use serde_json::{Value, json};

use super::{Error, INSTALL_LIMIT, Pin, inventory};
use crate::child::error_chain;

/// A file lock cannot be awaited, and a thread that blocks on one could not be cancelled.
const LOCK_RETRY: Duration = Duration::from_millis(100);
const NPM: &str = if cfg!(windows) { "npm.cmd" } else { "npm" };

impl Pin {
    /// Downloads it into `directory`, unless it is there and whole.
    ///
    /// It appears in one step, so a failure, a crash or dropping this future never leaves half an
    /// install. Calls from any number of processes take turns, and only the first downloads.
    pub async fn install(&self, directory: &Path) -> Result<(), Error> {
        if self.is_installed(directory) {
            return Ok(());
        }
        let installing = tokio::time::timeout(INSTALL_LIMIT, self.install_in_turn(directory));
        installing.await.unwrap_or(Err(Error::TimedOut))
    }

    async fn install_in_turn(&self, directory: &Path) -> Result<(), Error> {
        let lock_path = directory.with_added_extension("lock");
        let _lock = lock(&lock_path).await.map_err(Error::at(&lock_path))?;
        if self.is_installed(directory) {
            return Ok(());
        }
        let staged = directory.with_added_extension("partial");
        stage(self, &staged).map_err(Error::at(&staged))?;
        let installed = npm_ci(&staged).await.and_then(|()| self.adopt(&staged, directory));
        if installed.is_err() {
            _ = remove(&staged);
        }
        installed
    }

    fn adopt(&self, staged: &Path, directory: &Path) -> Result<(), Error> {
        if !self.executable_in(staged).is_file() {
            return Err(Error::NoPayload);
        }
        inventory::record(&staged.join(&self.payload))
            .and_then(|()| remove(directory))
            .and_then(|()| fs::rename(staged, directory))
            .map_err(Error::at(directory))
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
fn stage(pin: &Pin, directory: &Path) -> io::Result<()> {
    remove(directory)?;
    fs::create_dir(directory)?;
    let manifest = json!({"private": true, "dependencies": {pin.package: pin.version}});
    fs::write(directory.join("package.json"), manifest.to_string())?;
    fs::write(directory.join("package-lock.json"), lock_file_for_our_platform(pin)?.to_string())
}

/// The pin, with our native package marked as fit for any platform and the others for none.
///
/// npm would choose by Node's platform, which differs from ours where one of the two is emulated.
/// Older versions of npm ignore `--os` and `--cpu`.
fn lock_file_for_our_platform(pin: &Pin) -> serde_json::Result<Value> {
    let mut lock_file: Value = serde_json::from_str(pin.lock_file)?;
    for (path, package) in lock_file["packages"].as_object_mut().into_iter().flatten() {
        if package.get("cpu").is_some() {
            let platforms = json!([if *path == pin.native_package { "any" } else { "none" }]);
            package["os"] = platforms.clone();
            package["cpu"] = platforms;
            if let Some(fields) = package.as_object_mut() {
                fields.remove("libc");
            }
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
async fn npm_ci(directory: &Path) -> Result<(), Error> {
    let mut npm = Command::new(NPM);
    npm.args(["ci", "--global=false", "--location=project", "--workspaces=false"])
        .args(["--include=optional", "--ignore-scripts"])
        .args(["--no-audit", "--no-fund", "--no-color", "--no-update-notifier"])
        .current_dir(directory)
        .stderr(StderrSink::discard());
    let (mut tree, mut pipes) = npm.spawn().await.map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => Error::NoNpm,
        _ => Error::Npm(error_chain(&error)),
    })?;
    drop(pipes.stdin);
    let mut unread = tokio::io::sink();
    tokio::select! {
        _ = tree.wait_leader() => {}
        Err(error) = tokio::io::copy(&mut pipes.stdout, &mut unread) => {
            return Err(Error::Npm(error_chain(&error)));
        }
    }
    let exit = tree.stop(Duration::ZERO).await.map_err(|error| Error::Npm(error_chain(&error)))?;
    if exit.status().success() {
        return Ok(());
    }
    let stderr = tree.stderr_tail();
    Err(Error::Npm(format!("{}\n{}", exit.status(), String::from_utf8_lossy(&stderr).trim())))
}
