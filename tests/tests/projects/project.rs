//! A user's checkout, and real Codex to edit it.

use std::ffi::OsString;
use std::path::PathBuf;

use fixture_responses::Reply;
use subagent_tests::real::{Outcome, Rig};
use subagent_tests::repo::sh;
use subagent_tests::{checks, isolated};
use tokio::process::Command;

use crate::tools;

/// Where a check runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Way {
    View,
    Tree,
}

pub const WAYS: [Way; 2] = [Way::View, Way::Tree];

pub struct Project {
    pub rig: Rig,
    variables: Vec<(&'static str, OsString)>,
}

impl Project {
    /// A checkout with one commit of all that `script` makes and git does not ignore.
    pub async fn new(script: &str) -> Self {
        let rig = Rig::respond(checks::model(|command| Reply::shell_call(command))).await;
        // The user's own settings allow everything, which must not reach a check.
        let rig = rig.configure("sandbox_mode = 'danger-full-access'");
        rig.save_profile(rig.provider_row() + "permissionMode = 'workspace-write'");
        let project = Self { rig, variables: tools::variables().await };
        project
            .sh("git config --global user.name T; git config --global user.email t@example.com")
            .await;
        project.sh(&format!("git init -q\n{script}\ngit add -A; git commit -qm first")).await;
        project
    }

    pub fn checkout(&self) -> PathBuf {
        self.rig.workspace()
    }

    /// Runs `line` as the user does in the checkout.
    pub async fn try_sh(&self, line: &str) -> Outcome {
        let mut shell = isolated("sh", self.rig.home());
        shell.envs(self.variables.clone()).current_dir(self.checkout());
        Outcome::of(shell.args(["-ec", line])).await
    }

    pub async fn sh(&self, line: &str) -> String {
        self.try_sh(line).await.success().to_owned()
    }

    pub fn subagent(&self, way: Way) -> Command {
        let mut command = self.rig.subagent();
        command.envs(self.variables.clone());
        if way == Way::Tree {
            command.env("SUBAGENT_CHECK", "tree");
        }
        command
    }

    pub async fn command(&self, way: Way, arguments: &[&str]) -> Outcome {
        Outcome::of(self.subagent(way).args(arguments)).await
    }

    /// A run in which the agent runs `edit`, and cannot repair.
    pub fn editing(&self, way: Way, flags: &[&str], edit: &str) -> Command {
        let mut command = self.subagent(way);
        command.args(["run", "--worktree", "--json"]).args(flags).arg(format!("{edit} THEN true"));
        if flags.iter().any(|flag| flag.starts_with("--check") || flag.starts_with("--protect")) {
            command.arg("--repairs=0");
        }
        command
    }

    pub async fn run(&self, way: Way, flags: &[&str], edit: &str) -> Outcome {
        Outcome::of(&mut self.editing(way, flags, edit)).await
    }

    pub fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.checkout().join(file)).unwrap()
    }

    /// Also makes sure that nothing of any check is left.
    pub async fn finish(self) {
        let left = "find .local/state/subagent/checks -mindepth 1 -type d 2>/dev/null || true";
        assert_eq!(sh(self.rig.home(), left), "");
        self.rig.finish().await;
    }
}
