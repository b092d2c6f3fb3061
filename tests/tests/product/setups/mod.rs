//! Codex under the settings that users really have: it does what was asked, or somebody is told.

mod modes;
mod notices;
mod options;
mod settings;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use fixture_responses::Reply;
use serde_json::Value;
use subagent_tests::real::{Outcome, Rig};
use tempfile::TempDir;

/// A model that runs its task as a command, and answers with what that printed.
async fn shell_model() -> Rig {
    Rig::respond(|request| match request.tool_outputs().pop() {
        None => Reply::shell_call(*request.user_texts().last().unwrap()),
        Some(output) => Reply::answer(output),
    })
    .await
}

/// `subagent run --json`.
async fn run(rig: &Rig, args: &[&str]) -> Outcome {
    Outcome::of(rig.command().arg("--json").args(args)).await
}

/// The notices of a run that must have completed.
#[track_caller]
fn notices(outcome: &Outcome) -> Vec<String> {
    outcome.success();
    let labels = outcome.json()["notices"].as_array().cloned().unwrap_or_default();
    labels.iter().filter_map(Value::as_str).map(str::to_owned).collect()
}

/// A folder that no sandbox makes writable by itself, as it does `/tmp`.
fn outside() -> TempDir {
    TempDir::new_in("/var/tmp").unwrap()
}

fn trusted(rig: Rig) -> Rig {
    let entry = format!("[projects.{:?}]\ntrust_level = 'trusted'", rig.workspace());
    rig.configure(entry)
}

fn save(path: PathBuf, text: &str) -> PathBuf {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, text).unwrap();
    path
}

pub fn save_script(path: PathBuf, script: &str) -> PathBuf {
    let path = save(path, &format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    path
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}
