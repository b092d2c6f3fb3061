//! Real Codex against a scripted model on loopback.
//!
//! The pinned Codex is installed on first use. `SUBAGENT_TEST_CODEX=VERSION` picks another.

mod codex;
pub mod frames;
mod outcome;
mod unprivileged;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use fixture_responses::{CodexHome, Fixture, Reply};
use subagent_codex::{Builder, CodexProvider, PermissionMode, StderrSink};
use subagent_core::{Provider, Request, Run, RunResult, Workspace};
use tempfile::TempDir;
use tokio::process::Command;

pub use self::codex::Codex;
pub use self::outcome::Outcome;
pub use self::unprivileged::rerun_unprivileged;
use crate::mcp::Host;
use crate::{processes, promptly};

/// The mode without a sandbox.
pub const BYPASS: PermissionMode = PermissionMode::DangerouslyBypassApprovalsAndSandbox;

/// A scripted model, a throwaway home that points Codex at it, and an empty workspace.
#[derive(Debug)]
pub struct Rig {
    pub codex: &'static Codex,
    pub model: Fixture,
    home: CodexHome,
    config: String,
    folder: TempDir,
    audited: bool,
}

impl Rig {
    /// A model that gives `replies` in order.
    pub async fn start(replies: impl IntoIterator<Item = Reply>) -> Self {
        Self::unaudited(Fixture::start(replies).await.unwrap()).await.audit()
    }

    /// A model that answers any number of requests.
    pub async fn respond(
        reply: impl Fn(&fixture_responses::Request) -> Reply + Send + Sync + 'static,
    ) -> Self {
        Self::unaudited(Fixture::respond(reply).await.unwrap()).await.audit()
    }

    /// Leaves out the [`frames`] audit, which costs time and is the process's `tracing` subscriber.
    pub async fn unaudited(model: Fixture) -> Self {
        let codex = Codex::under_test().await;
        let home = model.codex_home().unwrap();
        home.use_default_model().unwrap();
        let config = fs::read_to_string(home.config_path()).unwrap();
        let folder = TempDir::with_prefix("rig-").unwrap();
        fs::create_dir(folder.path().join("workspace")).unwrap();
        Self { codex, model, home, config, folder, audited: false }
    }

    fn audit(self) -> Self {
        frames::listen();
        Self { audited: true, ..self }
    }

    /// Merges `toml` into the user's `config.toml`.
    pub fn configure(mut self, toml: impl ToString) -> Self {
        self.home.configure(&toml.to_string()).unwrap();
        self.config = fs::read_to_string(self.home.config_path()).unwrap();
        self
    }

    /// Names a model that calls tools directly, in place of Codex's default, which works in code mode.
    pub fn with_direct_calls(self) -> Self {
        self.configure("model = 'fixture-model'")
    }

    /// The test's own folder. It holds the workspace, and must be free of processes in the end.
    pub fn folder(&self) -> PathBuf {
        self.folder.path().canonicalize().unwrap()
    }

    pub fn workspace(&self) -> PathBuf {
        self.folder().join("workspace")
    }

    /// `HOME`. `CODEX_HOME` is its `.codex`.
    pub fn home(&self) -> &Path {
        self.home.path().parent().unwrap()
    }

    /// `HOME`, `CODEX_HOME` and the dummy key.
    pub fn env(&self) -> BTreeMap<String, OsString> {
        self.home.env().into_iter().collect()
    }

    /// A provider of the Codex under test in the throwaway home.
    pub fn provider(&self) -> Builder {
        let builder = self.pinned_provider();
        self.codex.path().into_iter().fold(builder, Builder::codex_path)
    }

    /// The same on the pinned runtime, whichever Codex is under test.
    pub fn pinned_provider(&self) -> Builder {
        CodexProvider::builder()
            .runtime(self.codex.pinned.clone())
            .envs(self.env())
            .stderr(StderrSink::discard())
            .dispose_grace(Duration::from_secs(1))
    }

    pub fn request(&self, task: impl Into<String>) -> Request {
        Request::new(task, Workspace::open(self.workspace()).unwrap())
    }

    /// Starts a run whose task does not matter.
    pub async fn launch(&self, provider: Builder) -> Run {
        promptly(provider.build().unwrap().start(self.request("Go."))).await.unwrap()
    }

    /// One whole delegation whose task does not matter.
    pub async fn run(&self, provider: Builder) -> RunResult {
        delegate(provider, self.request("Go.")).await
    }

    /// The `subagent` command in the workspace, with the key in its own environment only.
    pub fn subagent(&self) -> Command {
        let mut command = crate::subagent(self.home());
        command.envs(self.env()).current_dir(self.workspace());
        command
    }

    /// `subagent run` on the Codex under test, without the key or a task.
    pub fn keyless_command(&self) -> Command {
        let mut command = self.subagent();
        command.arg("run");
        if let Some(path) = self.codex.path() {
            command.arg("--codex-path").arg(path);
        }
        command
    }

    /// `subagent run` on the Codex under test, without a task.
    pub fn command(&self) -> Command {
        let mut command = self.keyless_command();
        command.args(["--env", CodexHome::KEY_NAME]);
        command
    }

    /// A profile's `[[provider]]` for the Codex under test. More keys can follow it.
    pub fn provider_row(&self) -> String {
        let path = self.codex.path().map(|path| toml::Value::from(path.to_str().unwrap()));
        let path = path.map(|path| format!("codexPath = {path}\n")).unwrap_or_default();
        format!("[[provider]]\nkind = 'codex'\npassEnv = ['{}']\n{path}", CodexHome::KEY_NAME)
    }

    /// Saves the user's profile.
    pub fn save_profile(&self, profile: impl AsRef<[u8]>) {
        let folder = self.home().join(".config/subagent");
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("config.toml"), profile).unwrap();
    }

    /// `subagent mcp` with `profile`, connected.
    pub async fn serve(&self, profile: &str) -> Host {
        self.save_profile(profile);
        Host::connect(self.subagent().arg("mcp")).await
    }

    /// Checks what must hold after any run, and returns what the model was sent.
    pub async fn finish(self) -> Vec<fixture_responses::Request> {
        processes::assert_none_in(self.folder.path());
        let config = fs::read_to_string(self.home.config_path()).unwrap();
        assert_eq!(config, self.config, "the user's config.toml changed");
        let requests = self.model.finish().await.unwrap_or_else(|error| panic!("{error}"));
        if self.audited {
            frames::assert_all_decoded(self.codex);
        }
        requests
    }
}

/// Starts a run, takes its result and disposes it. A failed start is a result too.
pub async fn delegate(provider: Builder, request: Request) -> RunResult {
    match promptly(provider.build().unwrap().start(request)).await {
        Ok(run) => conclude(run).await,
        Err(error) => error.try_into().unwrap(),
    }
}

/// Takes a run's result and disposes it.
pub async fn conclude(run: Run) -> RunResult {
    let result = promptly(run.result()).await;
    promptly(run.dispose()).await.unwrap();
    result
}

/// The answer of a run that must have completed.
#[track_caller]
pub fn answer(result: &RunResult) -> String {
    let cause = result.diagnostic().and_then(|diagnostic| diagnostic.operator_cause());
    assert!(result.is_completed(), "{result}\ncause: {cause:?}");
    result.text().into_owned()
}

/// Waits for something that has no event, such as a file or a process.
pub async fn until(condition: impl Fn() -> bool) {
    promptly(async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    })
    .await;
}
