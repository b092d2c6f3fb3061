//! The official SDKs, at the pinned version, and our own clients, each in a host that is already running.

use std::fs;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fixture_responses::ClaudeHome;
use subagent_codex::Runtime;
use subagent_tests::clients::{Language, Script};
use subagent_tests::real::Rig;
use subagent_tests::{cache_dir, npm};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::sync::Mutex;

use crate::{ANSWER, TASK};

pub(crate) struct Sdk {
    pipes: Mutex<(ChildStdin, Lines<BufReader<ChildStdout>>)>,
    host: Child,
    _script: Option<Script>,
}

impl Sdk {
    pub(crate) async fn typescript(rig: &Rig) -> Result<Self> {
        let prefix = cache_dir().join(format!("npm-codex-sdk-{}", Runtime::VERSION));
        let package = format!("@openai/codex-sdk@{}", Runtime::VERSION);
        npm::install(&prefix, &["install", &package], |_| {}).await;
        fs::write(prefix.join("host.mjs"), include_str!("sdk.mjs"))?;
        Self::start(Command::new("node").arg(prefix.join("host.mjs")).envs(rig.env()), rig)
    }

    /// Its version 0.3.N goes with Claude Code 2.1.N.
    pub(crate) async fn claude(rig: &Rig, home: &ClaudeHome) -> Result<Self> {
        let version = subagent_claude::Runtime::VERSION.replacen("2.1.", "0.3.", 1);
        let prefix = cache_dir().join(format!("npm-claude-sdk-{version}"));
        let package = format!("@anthropic-ai/claude-agent-sdk@{version}");
        npm::install(&prefix, &["install", &package], |_| {}).await;
        fs::write(prefix.join("host.mjs"), include_str!("claude-sdk.mjs"))?;
        let mut node = Command::new("node");
        // What our agent inherits. Certificates that are named there take time to load.
        let inherited = std::env::vars_os().filter(|(name, _)| !proc_tree::is_credential(name));
        node.env_clear().envs(inherited);
        Self::start(node.arg(prefix.join("host.mjs")).envs(home.env()), rig)
    }

    pub(crate) async fn python(rig: &Rig) -> Result<Self> {
        let venv = cache_dir().join(format!("venv-codex-{}", Runtime::VERSION));
        let python = venv.join("bin/python");
        let made = Command::new("python3").args(["-m", "venv"]).arg(&venv).status().await?;
        let mut pip = Command::new(&python);
        pip.args(["-m", "pip", "install", "--quiet", "--disable-pip-version-check"]);
        let installed = pip.arg(format!("openai-codex=={}", Runtime::VERSION)).status().await?;
        ensure!(made.success() && installed.success(), "cannot install the Python SDK");
        Self::start(Command::new(python).args(["-c", include_str!("sdk.py")]).envs(rig.env()), rig)
    }

    /// Our client, whose server has the rig's profile.
    pub(crate) async fn ours(rig: &Rig, language: Language) -> Result<Self> {
        let source = match language {
            Language::Python => include_str!("client.py"),
            Language::TypeScript => include_str!("client.mts"),
        };
        language.install().await;
        let script = language.script(source).await;
        let host = Self::start(script.command(rig.home()).envs(rig.env()), rig)?;
        Ok(Self { _script: Some(script), ..host })
    }

    fn start(command: &mut Command, rig: &Rig) -> Result<Self> {
        command.current_dir(rig.workspace());
        let mut host = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (input, output) = host.stdin.take().zip(host.stdout.take()).context("no pipes")?;
        Ok(Self { pipes: Mutex::new((input, BufReader::new(output).lines())), host, _script: None })
    }

    /// The time as the host itself took it.
    pub(crate) async fn delegate(&self) -> Result<Duration> {
        let (input, output) = &mut *self.pipes.lock().await;
        input.write_all(format!("{TASK}\n").as_bytes()).await?;
        let line = output.next_line().await?.context("the SDK's host left")?;
        let ms: f64 = line.strip_suffix(ANSWER).context("a wrong answer")?.trim().parse()?;
        Ok(Duration::from_secs_f64(ms / 1000.0))
    }

    pub(crate) async fn stop(mut self) -> Result<()> {
        drop(self.pipes);
        Ok(self.host.wait().await.map(drop)?)
    }
}
