//! Choosing where a check runs: in a view if one works here, and else in a fresh tree.

use std::path::PathBuf;
use std::time::Duration;

use subagent_core::{CancellationToken, StartError, Workspace};
use subagent_worktree::Store;
use subagent_worktree::stage::{Scene, Stage};

use super::shell::{Finished, Shell};
use super::tree::Tree;
#[cfg(target_os = "linux")]
use super::view::View;
use super::{Checks, SET_UP};
use crate::checkup::Check;
use crate::options::Options;

/// With the value `tree`, no view is tried.
const VARIABLE: &str = "SUBAGENT_CHECK";

pub(super) enum Place {
    #[cfg(target_os = "linux")]
    View(View),
    Tree(Tree),
}

impl Place {
    /// Finds a place whose sandbox starts.
    pub(super) async fn prepare(stage: &mut Stage, shell: &Shell) -> Result<Self, StartError> {
        match Self::view(stage, shell).await {
            Ok(view) => return Ok(view),
            Err(reason) => tracing::debug!(reason, "the check gets a fresh tree"),
        }
        Ok(Self::Tree(Tree::prepare(stage, shell).await?))
    }

    /// Runs the set-up `line`, whose ignored output takes the place of any earlier run's. Gives the
    /// other files that it wrote or deleted. No check sees those changes.
    pub(super) async fn set_up(
        &mut self,
        stage: &mut Stage,
        shell: &Shell,
        line: &str,
        scene: &Scene,
    ) -> Result<Vec<PathBuf>, StartError> {
        let mut dropped = Vec::new();
        match self {
            #[cfg(target_os = "linux")]
            Self::View(view) => view.set_up(stage, shell, line).await?,
            Self::Tree(tree) => dropped.extend(tree.set_up(stage, shell, line, scene).await?),
        }
        dropped.extend(stage.keep_only_ignored(SET_UP).await?);
        dropped.sort();
        Ok(dropped)
    }

    /// A view, or the reason that there is none.
    async fn view(_stage: &Stage, shell: &Shell) -> Result<Self, String> {
        if !shell.checks.sandboxed {
            return Err("it has no sandbox".to_owned());
        }
        if std::env::var_os(VARIABLE).is_some_and(|way| way == "tree") {
            return Err(format!("{VARIABLE} asks for that"));
        }
        cfg_select! {
            target_os = "linux" => View::find(_stage, shell).await.map(Self::View).map_err(|error| cause_of(&error)),
            _ => Err("a view needs Linux".to_owned()),
        }
    }

    /// Whether the checkout's ignored files show through while a check runs.
    pub(super) fn is_live(&self) -> bool {
        !matches!(self, Self::Tree(_))
    }

    /// Runs `line` on `scene`. Where that [is live](Self::is_live), its edits are `ahead` of now.
    pub(super) async fn run(
        &self,
        stage: &mut Stage,
        shell: &Shell,
        line: &str,
        scene: &Scene,
        _ahead: Duration,
    ) -> Result<Finished, StartError> {
        match self {
            #[cfg(target_os = "linux")]
            Self::View(view) => view.run(stage, shell, line, scene, _ahead).await,
            Self::Tree(tree) => tree.run(stage, shell, line, scene).await,
        }
    }
}

fn cause_of(error: &StartError) -> String {
    match error {
        StartError::Failed(failure) => failure.operator_cause().unwrap_or_default().to_owned(),
        other => other.to_string(),
    }
}

/// Where a check in `workspace` would run, for the operator. This downloads nothing.
pub(crate) async fn describe_place(store: &Store, workspace: &Workspace) -> Check {
    const SUBJECT: &str = "checks";
    let is_installed = cfg_select! {
        feature = "codex" => subagent_codex::Runtime::in_user_cache().is_ok_and(|codex| codex.is_installed()),
        _ => false,
    };
    let options = Options { check: Some("exit 0".to_owned()), ..Options::default() };
    let Some(checks) = Checks::of(&options, None).filter(|_| is_installed) else {
        return Check::ok(SUBJECT, "not tried, since the pinned Codex is not installed");
    };
    let never = CancellationToken::new();
    let mut stage = match Stage::new(store, workspace, &never).await {
        Ok(stage) => stage,
        Err(error) => return Check::ok(SUBJECT, format_args!("not tried: {error}")),
    };
    let trying = async {
        let shell = Shell::new(&checks, &never, None).await?;
        let Err(reason) = Place::view(&stage, &shell).await else { return Ok(None) };
        Tree::prepare(&mut stage, &shell).await?;
        Ok::<_, StartError>(Some(reason))
    };
    match trying.await {
        Ok(None) => Check::ok(SUBJECT, "in a view of the checkout, with its ignored files"),
        Ok(Some(reason)) => Check::warning(
            SUBJECT,
            format_args!("in a fresh tree, since {}", reason.trim()),
            "that has only the ignored files of .worktreeinclude and of --setup",
        ),
        Err(error) => Check::warning(SUBJECT, cause_of(&error), "this matters only to --check"),
    }
}
