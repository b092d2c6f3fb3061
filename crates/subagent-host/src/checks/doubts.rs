//! What the caller should know of a pass: the ways in which it may not hold for the edits.

use std::path::PathBuf;

use subagent_core::{Notice, NoticeKind};
use subagent_worktree::Error;
use subagent_worktree::stage::{Scene, Stage};

use super::{Checks, SET_UP, list};

/// The files that pin what a set-up installs, as the lines of a `.gitignore`.
const LOCK_FILES: [&str; 3] = ["*.lock", "*-lock.json", "*-lock.yaml"];
/// Those that tell it what to install.
const MANIFESTS: [&str; 14] = [
    "package.json",
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "*requirements*.txt",
    "requirements/",
    "Pipfile",
    "environment.yml",
    "Cargo.toml",
    "go.mod",
    "Gemfile",
    "composer.json",
    "pom.xml",
    "build.gradle*",
];

/// The notices for a pass on `scene`. `start` is the checkout before the agent began.
pub(super) async fn of_a_pass(
    stage: &Stage,
    checks: &Checks,
    start: Option<&Scene>,
    scene: &Scene,
) -> Result<Vec<Notice>, Error> {
    let mut doubts = Vec::new();
    if checks.setup.is_some() && checks.check.is_some() {
        let patterns: Vec<_> = MANIFESTS.into_iter().chain(LOCK_FILES).map(String::from).collect();
        let mut outdated = stage.named_among(scene, &scene.edited, &patterns).await?;
        outdated.extend(scene.removed());
        outdated.extend(stage.copied_into(SET_UP, scene.merged_in()).await?);
        outdated.sort();
        outdated.dedup();
        let reason = "the set-up ran without the edits, so the check had what it installs or \
                      builds from the old versions of these";
        doubts.extend(doubt(reason, &outdated));
    }
    if let Some(start) = start {
        // An agent can write a checkout that is in a temporary or an added folder. So can the user.
        let changed =
            stage.named_among(scene, &scene.changed_since(start), &checks.protect).await?;
        let reason = "these protected files changed in your checkout during the run; unless you \
                      did that, the agent has written there";
        doubts.extend(doubt(reason, &changed));
    }
    let applied = stage.named_among(scene, &scene.edited_earlier, &checks.protect).await?;
    let reason = "an earlier run changed these protected files, and your checkout has that change";
    doubts.extend(doubt(reason, &applied));
    Ok(doubts)
}

/// The notice for a set-up whose `dropped` files no check sees. A new lock file is passed over: a project
/// that commits none gets one from every install.
pub(super) async fn of_a_set_up(
    stage: &Stage,
    scene: &Scene,
    mut dropped: Vec<PathBuf>,
) -> Result<Option<Notice>, Error> {
    let lock_files = stage.named_among(scene, &dropped, &LOCK_FILES.map(String::from)).await?;
    dropped.retain(|path| !lock_files.contains(path) || stage.checkout().join(path).exists());
    let reason = "the set-up changes these sources, but the check has them as your checkout does; \
                  run the set-up there first";
    Ok(doubt(reason, &dropped))
}

fn doubt(reason: &str, paths: &[PathBuf]) -> Option<Notice> {
    let detail = format!("{reason}:{}", list(paths));
    (!paths.is_empty()).then(|| Notice::new(NoticeKind::PassInDoubt, detail))
}
