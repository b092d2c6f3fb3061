//! A check in a view: the checkout at its own path, under an overlay that holds the edits and takes
//! all writes. So what is installed and built there works with no knowledge of any language.

mod filter;

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use subagent_core::StartError;
use subagent_core::child::Command;
use subagent_worktree::stage::{Scene, Stage, Surface, whiteout};

use super::sandbox::{find_what_is_installed, use_cache};
use super::shell::{self, Finished, Shell};
use super::{SET_UP, no_sandbox};

/// The stage's place for what a round writes over the checkout.
const ROUND: &str = "round";
const FILTER: &str = "filter";
/// The most folders of a home that get an overlay each.
const MAX_HOME_FOLDERS: usize = 64;
/// Passes if an overlay hides what its upper layer has removed.
const TRIAL: &str = "test ! -e \"$SUBAGENT_HIDDEN\"";

pub(super) struct View {
    bubblewrap: PathBuf,
    /// The home, or those of its folders that can have an overlay. The rest of it is read-only.
    homes: Vec<PathBuf>,
    is_set_up: bool,
}

impl View {
    /// A view that works here, or why there is none.
    pub(super) async fn find(stage: &Stage, shell: &Shell) -> Result<Self, StartError> {
        let fail = |error: &dyn std::fmt::Display| no_sandbox(&error.to_string());
        // A namespace knows one user and one group, and an overlay cannot copy what another has.
        let owner = |path: &Path| path.metadata().ok().map(|found| (found.uid(), found.gid()));
        if owner(stage.checkout()) != owner(Path::new("/proc/self")) {
            return Err(fail(&"the checkout belongs to another user or group").into());
        }
        let filter = filter::without_unix_sockets().map_err(|error| fail(&error))?;
        fs::write(stage.path(FILTER), filter).map_err(|error| fail(&error))?;

        // Where namespaces need a profile of AppArmor, only the system's own bubblewrap has one.
        let bundled =
            shell.codex.iter().map(|codex| codex.with_file_name("../codex-resources/bwrap"));
        let programs: Vec<_> = on_the_path(stage.checkout()).into_iter().chain(bundled).collect();
        let mut failure = no_sandbox("there is no bubblewrap").into();
        for homes in [home_folders(stage.checkout()), Vec::new()] {
            for bubblewrap in programs.clone() {
                let view = Self { bubblewrap, homes: homes.clone(), is_set_up: false };
                let round = stage.renew(ROUND, None).await?;
                whiteout(&round.join(".git")).map_err(|error| fail(&error))?;
                let mut trial = view.command(stage, TRIAL, ROUND, false).await?;
                trial.env("SUBAGENT_HIDDEN", stage.checkout().join(".git"));
                match shell.try_sandbox(trial).await {
                    Ok(()) => return Ok(view),
                    Err(why) => failure = why,
                }
            }
        }
        Err(failure)
    }

    /// Runs the set-up `line` on the checkout without edits, with its output in the place [`SET_UP`].
    pub(super) async fn set_up(
        &mut self,
        stage: &Stage,
        shell: &Shell,
        line: &str,
    ) -> Result<(), StartError> {
        self.is_set_up = false;
        stage.renew(SET_UP, None).await?;
        shell.set_up(self.command(stage, line, SET_UP, true).await?).await?;
        self.is_set_up = true;
        Ok(())
    }

    /// Runs `line` on `scene`, whose edits get times that are `ahead` of now.
    pub(super) async fn run(
        &self,
        stage: &Stage,
        shell: &Shell,
        line: &str,
        scene: &Scene,
        ahead: Duration,
    ) -> Result<Finished, StartError> {
        let layer = stage.renew(ROUND, None).await?;
        stage.write(scene, Surface::Overlay(&layer), ahead).await?;
        let command = self.command(stage, line, ROUND, shell.checks.network).await?;
        let finished = shell.run(command).await;
        Ok(Finished { unread: stage.unread(scene, Surface::Overlay(&layer)).await?, ..finished })
    }

    /// The command for `line`, whose writes to the checkout go to the stage's place `upper`.
    async fn command(
        &self,
        stage: &Stage,
        line: &str,
        upper: &str,
        network: bool,
    ) -> Result<Command, StartError> {
        // bubblewrap reads its filter from a descriptor, which this shell opens.
        let mut command = Command::new("/bin/sh");
        command.args(["-c", "exec \"$@\" 9<\"$0\""]).arg(stage.path(FILTER)).arg(&self.bubblewrap);
        command.args(["--unshare-user", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL"]);
        command.args(["--die-with-parent", "--new-session"]);
        if !network {
            command.args(["--unshare-net", "--seccomp", "9"]);
        }
        command.args(["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]);
        let mut mounts = self.mounts(stage, upper).await?;
        // A later mount lies over an earlier one, so the deepest come last.
        mounts.sort_by_key(|(place, _)| place.components().count());
        for (place, how) in mounts {
            command.args(how).arg(place);
        }
        let directory: PathBuf = stage.checkout().iter().chain(stage.prefix()).collect();
        command.arg("--chdir").arg(&directory).arg("--").args(shell::words(line));

        shell::prepare(&mut command, stage.checkout());
        command.env("PWD", directory);
        if self.homes.is_empty() {
            // This folder is in the empty one that hides the store, and so goes with the command.
            use_cache(&mut command, &stage.store().join("cache"));
            find_what_is_installed(&mut command);
        }
        Ok(command)
    }

    /// Each place that is more than read-only, with the arguments that come before it.
    async fn mounts(&self, stage: &Stage, upper: &str) -> Result<Vec<Mount>, StartError> {
        let checkout = stage.checkout();
        let bind = |how: &str, place: PathBuf| (place.clone(), vec![how.into(), place.into()]);
        let is_beside = |place: &PathBuf| !place.starts_with(checkout);
        let temporary = ["/tmp".into(), std::env::temp_dir()].map(|it| it.canonicalize().ok());
        let temporary: Vec<_> = temporary.into_iter().flatten().filter(is_beside).collect();
        let mut mounts: Vec<_> = temporary.iter().map(|it| bind("--bind", it.clone())).collect();
        // A home in the temporary directory is the user's all the same.
        let is_in_temporary =
            |home: &PathBuf| temporary.iter().any(|it| home.starts_with(it) && home != it);
        mounts.extend(
            home().filter(is_beside).filter(is_in_temporary).map(|it| bind("--ro-bind", it)),
        );

        for (index, home) in self.homes.iter().enumerate() {
            // The store may be in the home, and one lower layer cannot lie within another. So what
            // the set-up wrote there, such as a download, is copied for each round.
            let from = self.is_set_up.then(|| format!("{SET_UP}-home-{index}"));
            let upper = format!("{upper}-home-{index}");
            stage.renew(&upper, from.as_deref()).await?;
            mounts.push(overlay(stage, home, None, &upper).await?);
        }
        if let Some(repository) = stage.repository_elsewhere() {
            let upper = format!("{upper}-repository");
            stage.renew(&upper, None).await?;
            mounts.push(overlay(stage, repository, None, &upper).await?);
        }
        let set_up = self.is_set_up.then(|| stage.path(SET_UP));
        mounts.push(overlay(stage, checkout, set_up, upper).await?);
        mounts.push((stage.store().to_owned(), vec!["--tmpfs".into()]));
        Ok(mounts)
    }
}

type Mount = (PathBuf, Vec<OsString>);

/// An overlay on `place`, with `between` over it, whose writes go to the stage's place `upper`.
async fn overlay(
    stage: &Stage,
    place: &Path,
    between: Option<PathBuf>,
    upper: &str,
) -> Result<Mount, StartError> {
    let work = stage.renew(&format!("{upper}-work"), None).await?;
    let mut how = Vec::new();
    for lower in std::iter::once(place.to_owned()).chain(between) {
        how.extend(["--overlay-src".into(), lower.into()]);
    }
    how.extend(["--overlay".into(), stage.path(upper).into(), work.into()]);
    Ok((place.to_owned(), how))
}

/// The system's bubblewrap. One that the checkout brings along is not to be trusted.
fn on_the_path(checkout: &Path) -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    let folders = std::env::split_paths(&path).filter(|folder| folder.is_absolute());
    let mut programs = folders.filter_map(|folder| folder.join("bwrap").canonicalize().ok());
    programs.find(|program| !program.starts_with(checkout))
}

fn home() -> Option<PathBuf> {
    std::env::home_dir()?.canonicalize().ok()
}

/// The home or, if something is mounted below that, those of its hidden folders that have nothing
/// mounted below them. An overlay cannot lie over a mount.
fn home_folders(checkout: &Path) -> Vec<PathBuf> {
    let Some(home) = home().filter(|home| !home.starts_with(checkout)) else { return Vec::new() };
    let table = fs::read_to_string("/proc/self/mountinfo").unwrap_or_default();
    let mounts = table.lines().filter_map(|line| line.split(' ').nth(4));
    let mounts: Vec<PathBuf> = mounts.map(|place| place.replace("\\040", " ").into()).collect();
    let is_plain = |folder: &Path| !mounts.iter().any(|it| it.starts_with(folder) && it != folder);
    if is_plain(&home) {
        return vec![home];
    }
    let entries = fs::read_dir(&home).into_iter().flatten().flatten();
    let hidden = entries.filter(|entry| {
        entry.file_name().as_encoded_bytes().starts_with(b".")
            && entry.file_type().is_ok_and(|kind| kind.is_dir())
    });
    let folders =
        hidden.map(|entry| entry.path()).filter(|it| is_plain(it) && !it.starts_with(checkout));
    folders.take(MAX_HOME_FOLDERS).collect()
}
