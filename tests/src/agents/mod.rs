//! Real agents other than Codex, pinned by npm lock files, and a network in which they can reach
//! only the fixture.

use std::fs;
use std::path::PathBuf;

use fixture_responses::{CodexHome, Fixture};
use serde_json::json;
use tokio::process::Command;
use tokio::sync::Mutex;

use crate::real::{Codex, Rig};
use crate::{cache_dir, npm};

/// Set for a test that already runs in its network namespace.
const INSIDE: &str = "SUBAGENT_TEST_OFFLINE";

/// A pinned agent's program.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Program {
    /// Claude Code.
    ClaudeCode,
    /// opencode.
    Opencode,
    /// Zed's ACP adapter for Codex.
    ZedCodex,
    /// The ACP project's adapter for Codex.
    CodexAcp,
    /// Gemini CLI.
    Gemini,
}

/// An npm project that installs one or more programs.
struct Project {
    name: &'static str,
    manifest: &'static str,
    lock: &'static str,
}

const ACP: Project = Project {
    name: "acp",
    manifest: include_str!("acp/package.json"),
    lock: include_str!("acp/package-lock.json"),
};

impl Program {
    /// Where [`install`](Self::install) puts it.
    pub fn path(self) -> PathBuf {
        let module = |path| ACP.prefix().join("node_modules").join(path);
        match self {
            Self::ClaudeCode => claude_runtime().executable(),
            Self::Opencode => module("opencode-linux-x64/bin/opencode"),
            Self::CodexAcp => module(".bin/codex-acp"),
            Self::Gemini => module(".bin/gemini"),
            Self::ZedCodex => module("@zed-industries/codex-acp-linux-x64/bin/codex-acp"),
        }
    }

    /// Downloads it, unless it is in the cache. No install script runs.
    pub async fn install(self) {
        if self == Self::ClaudeCode {
            return claude_runtime().install().await.expect("Claude Code cannot be installed");
        }
        // Tests that start together would each download it.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());
        let _turn = ONE_AT_A_TIME.lock().await;
        npm::install(&ACP.prefix(), &["ci"], |staged| {
            fs::write(staged.join("package.json"), ACP.manifest).unwrap();
            fs::write(staged.join("package-lock.json"), ACP.lock).unwrap();
        })
        .await;
    }
}

/// The pinned Claude Code in the tests' cache.
pub fn claude_runtime() -> subagent_claude::Runtime {
    subagent_claude::Runtime::in_cache(cache_dir()).unwrap()
}

impl Project {
    /// Named after the pinned versions, so that a new pin is installed afresh.
    fn prefix(&self) -> PathBuf {
        let pins = self.manifest.chars().filter(|c| c.is_ascii_digit() || *c == '.');
        cache_dir().join(format!("npm-{}-{}", self.name, pins.collect::<String>()))
    }
}

/// Installs `programs` and Codex. Then runs the calling test again in a network namespace with only
/// loopback, and `test` there.
pub async fn offline(programs: &[Program], test: impl Future<Output = ()>) {
    if std::env::var_os(INSIDE).is_some() {
        return test.await;
    }
    for program in programs {
        program.install().await;
    }
    // Codex's own bubblewrap brings loopback up, and needs no root.
    let bubblewrap = Codex::under_test().await.native().with_file_name("../codex-resources/bwrap");
    let mut inner = Command::new(bubblewrap);
    inner.args(["--unshare-net", "--die-with-parent", "--dev-bind", "/", "/"]);
    inner.arg(std::env::current_exe().unwrap()).env(INSIDE, "1").kill_on_drop(true);
    inner.args(["--include-ignored", "--exact", std::thread::current().name().unwrap()]);
    let output = inner.output().await.unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    // Indented, its summary is not counted as one of the tier's.
    let passed = output.status.success() && text.contains(" 1 passed");
    assert!(passed, "{}", text.replace('\n', "\n    "));
}

/// The variables that keep opencode in the home of `rig` and point it at `model`.
pub fn opencode_variables(rig: &Rig, model: &Fixture) -> Vec<(String, String)> {
    let options = json!({"baseURL": model.base_url(), "apiKey": CodexHome::KEY});
    let seeing = json!({"modalities": {"input": ["text", "image"], "output": ["text"]}});
    let provider = json!({"npm": "@ai-sdk/openai", "options": options, "models": {"m": seeing, "other-model": seeing}});
    let config = json!({"provider": {"fixture": provider}, "enabled_providers": ["fixture"], "model": "fixture/m", "permission": {"bash": "ask"}});
    let home = rig.env().into_iter().map(|(name, value)| (name, value.into_string().unwrap()));
    let switches = ["OPENCODE_DISABLE_MODELS_FETCH", "OPENCODE_DISABLE_AUTOUPDATE"];
    home.chain(switches.map(|name| (name.to_owned(), "1".to_owned())))
        .chain([("OPENCODE_CONFIG_CONTENT".to_owned(), config.to_string())])
        .collect()
}
