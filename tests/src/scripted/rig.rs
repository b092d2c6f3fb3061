//! One script with a workspace of its own, and the ways to run it.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;
use subagent_codex::{Builder, CodexProvider, StderrSink};
use subagent_core::{Provider, Request, Run, RunResult, Workspace};
use tempfile::TempDir;
use tokio::process::Command;

use super::{FOLDER_VARIABLE, RECEIVED_FILE, SCRIPT_FILE, Script};
use crate::{binary, processes, promptly, subagent};

/// The task of [`Rig::request`].
pub const TASK: &str = "Do the scripted task";
const SERVER: &str = "scripted-app-server";

#[derive(Debug)]
pub struct Rig {
    folder: TempDir,
    workspace: TempDir,
    builder: Builder,
}

/// Setting up.
impl Rig {
    pub fn new(script: Script) -> Self {
        let (folder, workspace) = (TempDir::new().unwrap(), TempDir::new().unwrap());
        fs::write(folder.path().join(SCRIPT_FILE), serde_json::to_vec(&script).unwrap()).unwrap();
        fs::write(folder.path().join(RECEIVED_FILE), "").unwrap();
        let builder = CodexProvider::builder()
            .codex_path(binary(SERVER))
            .env(FOLDER_VARIABLE, folder.path())
            .env("CODEX_HOME", folder.path().join(".codex"))
            .stderr(StderrSink::discard());
        Self { folder, workspace, builder }
    }

    /// Changes the provider's settings.
    #[must_use]
    pub fn with(self, change: impl FnOnce(Builder) -> Builder) -> Self {
        Self { builder: change(self.builder), ..self }
    }

    #[must_use]
    pub fn with_grace(self, grace: Duration) -> Self {
        self.with(|builder| builder.dispose_grace(grace))
    }

    pub fn provider(&self) -> CodexProvider {
        self.builder.clone().build().unwrap()
    }

    pub fn workspace(&self) -> &Path {
        self.workspace.path()
    }

    /// A file in the folder that is shared with the server.
    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn request(&self) -> Request {
        self.request_for([TASK])
    }

    pub fn request_for(&self, blocks: impl IntoIterator<Item = impl Into<String>>) -> Request {
        Request::from_blocks(blocks, Workspace::open(self.workspace()).unwrap())
    }

    /// `subagent run` in the workspace, still without a task.
    pub fn command(&self) -> Command {
        let mut command = subagent(self.folder.path());
        command.env(FOLDER_VARIABLE, self.folder.path()).current_dir(self.workspace());
        command.args(["run", "--codex-path"]).arg(binary(SERVER));
        command
    }
}

/// Running. Whatever gives a result also checks that no process is left.
impl Rig {
    pub async fn run(&self) -> RunResult {
        self.run_request(self.request()).await
    }

    pub async fn run_request(&self, request: Request) -> RunResult {
        match promptly(self.provider().start(request)).await {
            Ok(run) => self.finish(&run).await,
            Err(error) => {
                self.assert_no_process();
                error.try_into().unwrap()
            }
        }
    }

    pub async fn start(&self, request: Request) -> Run {
        promptly(self.provider().start(request)).await.unwrap()
    }

    /// Waits for the result, and disposes of the run.
    pub async fn finish(&self, run: &Run) -> RunResult {
        let result = promptly(run.result()).await;
        promptly(run.dispose()).await.unwrap();
        self.assert_no_process();
        result
    }

    #[track_caller]
    pub fn assert_no_process(&self) {
        processes::assert_none_in(self.workspace());
    }

    /// Waits until the script has set `mark`, and gives the id of the process that did.
    pub async fn reached(&self, mark: &str) -> u32 {
        promptly(async {
            loop {
                match fs::read_link(self.file(mark)) {
                    Ok(pid) => return pid.to_str().unwrap().parse().unwrap(),
                    Err(_) => tokio::time::sleep(Duration::from_millis(2)).await,
                }
            }
        })
        .await
    }

    /// Sets a mark that the script waits for.
    pub fn mark(&self, mark: &str) {
        symlink(std::process::id().to_string(), self.file(mark)).unwrap();
    }
}

/// What the server has read. It reads to the end only if it ignores SIGTERM.
impl Rig {
    pub fn received(&self) -> Vec<Value> {
        let lines = fs::read_to_string(self.file(RECEIVED_FILE)).unwrap();
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn methods(&self) -> Vec<String> {
        self.received().iter().filter_map(|frame| Some(frame["method"].as_str()?.into())).collect()
    }

    /// The params of the one request for `method`.
    #[track_caller]
    pub fn params(&self, method: &str) -> Value {
        let mut frames = self.received();
        frames.retain(|frame| frame["method"] == method);
        assert_eq!(frames.len(), 1, "requests for {method}");
        frames[0]["params"].take()
    }

    /// The replies to the server's own requests.
    pub fn replies(&self) -> Vec<Value> {
        self.received().into_iter().filter(|frame| frame.get("method").is_none()).collect()
    }
}
