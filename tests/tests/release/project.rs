//! One home and checkout for several commands, each with a scripted agent of its own.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use subagent_tests::real::Outcome;
use subagent_tests::repo::sh;
use subagent_tests::scripted::frames::{self, THREAD, With};
use subagent_tests::scripted::{FOLDER_VARIABLE, Rig, Script};
use subagent_tests::{binary, subagent};
use tempfile::TempDir;
use tokio::process::Command;

use crate::output::usage;

/// The sandbox of a check is the pinned Codex, which this tier does without.
pub const NO_SANDBOX: &str = "--dangerously-check-without-sandbox";

const CHECKOUT: &str = "
    git init -q -b main --template=
    for name in file first second; do echo old > $name; done
    git add .; git commit -qm first
";

/// The providers and tools of the starter profile, on the scripted app-server.
fn profile_text() -> String {
    let server = toml::Value::from(binary("scripted-app-server").to_str().unwrap());
    let profile = toml::toml! {
        defaultProvider = "reader"

        [[provider]]
        kind = "codex"
        providerName = "reader"
        permissionMode = "read-only"
        codexPath = (server.clone())

        [[provider]]
        kind = "codex"
        providerName = "writer"
        permissionMode = "workspace-write"
        codexPath = server

        [[tool]]
        toolName = "ask"
        provider = "reader"

        [[tool]]
        toolName = "review"
        provider = "reader"
        task = "review"

        [[tool]]
        toolName = "edit"
        provider = "writer"
        isolation = "worktree"
        apply = false
        keep = true
    };
    profile.to_string()
}

/// A home with a profile, and the checkout `project` in it.
pub struct Project(TempDir);

impl Project {
    pub fn new() -> Self {
        let project = Self::empty();
        fs::create_dir_all(project.profile().parent().unwrap()).unwrap();
        fs::write(project.profile(), profile_text()).unwrap();
        fs::create_dir(project.checkout()).unwrap();
        sh(&project.checkout(), CHECKOUT);
        project
    }

    /// A home that is still to be filled.
    pub fn empty() -> Self {
        Self(TempDir::new_in(std::env::temp_dir().canonicalize().unwrap()).unwrap())
    }

    pub fn home(&self) -> &Path {
        self.0.path()
    }

    pub fn profile(&self) -> PathBuf {
        self.home().join(".config/subagent/config.toml")
    }

    pub fn checkout(&self) -> PathBuf {
        self.home().join("project")
    }

    /// A file of the checkout.
    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.checkout().join(name)).unwrap()
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = subagent(self.home());
        command.current_dir(self.checkout()).args(args);
        command
    }

    /// A command whose agents play the script of `agent`.
    pub fn command_with(&self, agent: &Rig, args: &[&str]) -> Command {
        let mut command = self.command(args);
        command.env(FOLDER_VARIABLE, agent.file(""));
        command
    }

    /// Runs a command that starts no agent.
    pub async fn run(&self, args: &[&str]) -> Outcome {
        Outcome::of(&mut self.command(args)).await
    }

    /// Runs a command whose agents play `script`.
    pub async fn delegate(&self, script: Script, args: &[&str]) -> Outcome {
        Outcome::of(&mut self.command_with(&Rig::new(script), args)).await
    }
}

/// An agent that may write, runs the shell script `edits` in a new thread, and answers `done`.
pub fn editing(edits: &str) -> Script {
    editing_in(THREAD, "thread/start", edits)
}

/// The same in a thread that was kept.
pub fn resuming(edits: &str) -> Script {
    editing_in(THREAD, "thread/resume", edits)
}

/// The same for a run with a persona, which a resumed thread gets in a request of its own.
pub fn resuming_with_persona(edits: &str) -> Script {
    let opened = opening(THREAD, "thread/resume");
    opened.serve("thread/inject_items", json!({})).then(turn(THREAD, edits))
}

/// The same in `thread`, which `method` opens. Runs that are kept in one thread are one conversation.
pub fn editing_in(thread: &str, method: &str, edits: &str) -> Script {
    opening(thread, method).then(turn(thread, edits))
}

fn opening(thread: &str, method: &str) -> Script {
    let opened = frames::thread_result()
        .with("/thread/id", thread)
        .with("/thread/ephemeral", Value::Null)
        .with("/sandbox", json!({"type": "workspaceWrite"}));
    Script::initialized().serve(method, opened)
}

fn turn(thread: &str, edits: &str) -> Script {
    let edited = Script::new().serve("turn/start", frames::turn_result()).shell(edits);
    let frames = [
        frames::turn_started(),
        frames::file_change("completed"),
        usage(),
        frames::answer("done"),
        frames::turn_ended("completed"),
    ];
    frames
        .map(|frame| frame.with("/params/threadId", thread))
        .into_iter()
        .fold(edited, Script::send)
}
