//! A user's machine: a checkout, Codex, the starter profile, and one host that is set up.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use fixture_responses::{ClaudeHome, Fixture};
use subagent_codex::Runtime;
use subagent_tests::agents::{Program, opencode_variables};
use subagent_tests::cache_dir;
use subagent_tests::processes::wait_for_none_in;
use subagent_tests::real::{Outcome, Rig};
use subagent_tests::repo::{DIRTY, sh};
use subagent_tests::{binary, isolated};
use tokio::process::Command;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::parent::Turn;
use crate::{child, parent};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Host {
    ClaudeCode,
    Codex,
    Opencode,
}

pub struct Project {
    pub host: Host,
    /// The checkout, the home, and the child's model.
    pub rig: Rig,
    /// The requests to the parent's model.
    pub turns: UnboundedReceiver<Turn>,
    /// The name under which the host knows the server.
    pub server: &'static str,
    parent: Fixture,
    claude_home: ClaudeHome,
}

/// Runs `test` where `host` is installed and can reach only loopback.
pub async fn offline(host: Host, test: impl Future<Output = ()>) {
    // The profile that `init` writes names the newest Codex.
    let (default, newest) =
        (Runtime::in_cache(cache_dir()).unwrap(), Runtime::versions().next_back());
    default.with_version(newest.unwrap()).unwrap().install().await.unwrap();
    let programs: &[Program] = match host {
        Host::ClaudeCode => &[Program::ClaudeCode],
        Host::Codex => &[],
        Host::Opencode => &[Program::Opencode],
    };
    subagent_tests::agents::offline(programs, test).await;
}

impl Project {
    pub async fn new(host: Host) -> Self {
        Self::with_meeting(host, 1).await
    }

    /// The child's model answers no `Meet` task until `meeting` of them have arrived.
    pub async fn with_meeting(host: Host, meeting: usize) -> Self {
        let rig = Rig::unaudited(Fixture::respond(child::model(meeting)).await.unwrap()).await;
        // The starter profile passes no key on, as a Codex that is logged in needs none.
        let base_url = rig.model.base_url().to_owned();
        let rig = rig.configure(toml::toml! {
            model_provider = "keyless"
            [model_providers.keyless]
            name = "Keyless"
            base_url = base_url
            wire_api = "responses"
        });
        sh(&rig.workspace(), DIRTY);
        let (parent, turns) = parent::model().await;
        let claude_home = parent.claude_home().unwrap();
        let project = Self { host, rig, turns, server: "subagent", parent, claude_home };
        fs::create_dir(project.bin()).unwrap();
        symlink(binary("subagent-under-test"), project.bin().join("subagent")).unwrap();
        symlink(Program::ClaudeCode.path(), project.bin().join("claude")).unwrap();
        project.set_up().await
    }

    /// Runs `subagent init`, and does what it prints for the host.
    async fn set_up(mut self) -> Self {
        let init = Outcome::of(self.rig.subagent().arg("init")).await;
        let printed = init.success();
        match self.host {
            Host::ClaudeCode => {
                let line = block_under(printed, "Claude Code:");
                Outcome::of(self.command("sh").args(["-c", &line])).await.success();
            }
            Host::Codex => {
                let config = block_under(printed, "Codex, in ~/.codex/config.toml:");
                self.rig = self.rig.configure(config);
            }
            Host::Opencode => {
                let path = ".config/opencode/opencode.json";
                let config = block_under(printed, &format!("opencode, in ~/{path}:"));
                let path = self.rig.home().join(path);
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(path, config).unwrap();
            }
        }
        self
    }

    /// The host, about to work on one task with the parent's model.
    pub fn host_command(&self) -> Command {
        let mut command;
        match self.host {
            Host::ClaudeCode => {
                command = self.command(Program::ClaudeCode.path());
                // The flags stand for a user who has allowed the server's tools when asked.
                command.args(["-p", "Work.", "--permission-mode=default"]);
                command.arg(format!("--allowedTools=Skill,mcp__{}", self.server));
            }
            Host::Codex => {
                command = self.command(self.rig.codex.native());
                let model = format!("model_providers.keyless.base_url={}", self.parent.base_url());
                // A model that calls tools directly, so that the test sees what it is offered.
                command.args(["exec", "-c", &model, "--model=fixture-model", "Work."]);
            }
            Host::Opencode => {
                command = self.command(Program::Opencode.path());
                command.args(["run", "Work."]).envs(opencode_variables(&self.rig, &self.parent));
            }
        }
        command
    }

    /// Copies all that hosts send to the server from now on into the file that is returned.
    pub fn tap_server(&self) -> PathBuf {
        let (command, log) = (self.bin().join("subagent"), self.rig.folder().join("sent.jsonl"));
        let server = binary("subagent-under-test");
        fs::remove_file(&command).unwrap();
        fs::write(&command, format!("#!/bin/sh\ntee -a {log:?} | {server:?} \"$@\"\n")).unwrap();
        fs::set_permissions(&command, fs::Permissions::from_mode(0o755)).unwrap();
        log
    }

    /// Waits until no process is left in the checkout or in a copy of it.
    pub async fn wait_until_idle(&self) {
        wait_for_none_in(&self.rig.folder()).await;
        wait_for_none_in(self.rig.home()).await;
    }

    /// Checks that no process is left and that both models' scripts were followed.
    pub async fn finish(self) {
        self.wait_until_idle().await;
        self.parent.finish().await.unwrap_or_else(|error| panic!("{error}"));
        self.rig.finish().await;
    }

    /// A folder on the `PATH`, with `subagent` and `claude`.
    fn bin(&self) -> PathBuf {
        self.rig.folder().join("bin")
    }

    /// `program` as this user would run it in the checkout.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut path = OsString::from(self.bin());
        path.push(":");
        path.push(std::env::var_os("PATH").unwrap());
        let mut command = isolated(program.as_ref(), self.rig.home());
        // Of the two homes, the later counts.
        command.envs(self.claude_home.env()).envs(self.rig.env());
        command.env("PATH", path).current_dir(self.rig.workspace());
        command
    }
}

/// The indented lines that follow `heading`.
fn block_under(text: &str, heading: &str) -> String {
    let (_, rest) = text.split_once(&format!("{heading}\n\n")).expect(heading);
    let lines = rest.lines().map_while(|line| line.strip_prefix("    "));
    lines.collect::<Vec<_>>().join("\n")
}
