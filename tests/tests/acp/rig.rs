//! The pinned agents, and a network in which they can reach only the fixture.

use std::fs;
use std::path::PathBuf;

use fixture_responses::{CodexHome, Reply};
use serde_json::json;
use subagent_acp::{AcpProvider, Builder, StderrSink};
use subagent_tests::real::{Codex, Rig};
use subagent_tests::{cache_dir, npm};
use tokio::process::Command;
use tokio::sync::OnceCell;

const INSIDE: &str = "SUBAGENT_TEST_AGENTS";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Agent {
    Opencode,
    ZedCodex,
}

/// Runs the calling test again in a network namespace with only loopback, and `test` there.
pub async fn offline(test: impl Future<Output = ()>) {
    if std::env::var_os(INSIDE).is_some() {
        return test.await;
    }
    static AGENTS: OnceCell<PathBuf> = OnceCell::const_new();
    let agents = AGENTS.get_or_init(install).await;
    // Codex's own bubblewrap brings loopback up, and needs no root.
    let bubblewrap = Codex::under_test().await.native().with_file_name("../codex-resources/bwrap");
    let mut inner = Command::new(bubblewrap);
    inner.args(["--unshare-net", "--die-with-parent", "--dev-bind", "/", "/"]);
    inner.arg(std::env::current_exe().unwrap()).env(INSIDE, agents).kill_on_drop(true);
    let output = inner.args(["--exact", std::thread::current().name().unwrap()]).output().await;
    let output = output.unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && text.contains(" 1 passed"), "{text}");
}

async fn install() -> PathBuf {
    let manifest = include_str!("agents/package.json");
    let pins = manifest.chars().filter(|c| c.is_ascii_digit() || *c == '.').collect::<String>();
    let prefix = cache_dir().join(format!("npm-acp-{pins}"));
    npm::install(&prefix, &["ci"], |staged| {
        fs::write(staged.join("package.json"), manifest).unwrap();
        fs::write(staged.join("package-lock.json"), include_str!("agents/package-lock.json"))
            .unwrap();
    })
    .await;
    prefix.join("node_modules")
}

impl Agent {
    pub fn command(self) -> (PathBuf, &'static [&'static str]) {
        let agents = PathBuf::from(std::env::var_os(INSIDE).unwrap());
        match self {
            Self::Opencode => (agents.join("opencode-linux-x64/bin/opencode"), &["acp"]),
            Self::ZedCodex => {
                (agents.join("@zed-industries/codex-acp-linux-x64/bin/codex-acp"), &[])
            }
        }
    }

    /// A model that answers with `reply`, but for opencode's request for a title.
    pub async fn rig(
        self,
        reply: impl Fn(&fixture_responses::Request) -> Reply + Send + Sync + 'static,
    ) -> Rig {
        let rig = Rig::unaudited(
            fixture_responses::Fixture::respond(move |request| match request.tool_names().len() {
                0 => Reply::answer("A title"),
                _ => reply(request),
            })
            .await
            .unwrap(),
        );
        // Zed's adapter would put a warning about an unknown model into the answer.
        rig.await.configure("model = 'gpt-5.4'\napproval_policy = 'on-request'")
    }

    pub fn variables(self, rig: &Rig) -> Vec<(String, String)> {
        let options = json!({"baseURL": rig.model.base_url(), "apiKey": CodexHome::KEY});
        let provider = json!({"npm": "@ai-sdk/openai", "options": options, "models": {"m": {}}});
        let config = json!({"provider": {"fixture": provider}, "model": "fixture/m", "permission": {"bash": "ask"}});
        let home = rig.env().into_iter().map(|(name, value)| (name, value.into_string().unwrap()));
        let folders = ["CONFIG", "DATA", "CACHE", "STATE"]
            .map(|kind| (format!("XDG_{kind}_HOME"), rig.home().join(kind).display().to_string()));
        let switches = ["OPENCODE_DISABLE_MODELS_FETCH", "OPENCODE_DISABLE_AUTOUPDATE"];
        home.chain(folders)
            .chain(switches.map(|name| (name.to_owned(), "1".to_owned())))
            .chain([("OPENCODE_CONFIG_CONTENT".to_owned(), config.to_string())])
            .collect()
    }

    pub fn provider(self, rig: &Rig) -> Builder {
        let (command, args) = self.command();
        AcpProvider::builder(command)
            .args(args)
            .envs(self.variables(rig))
            .stderr(StderrSink::discard())
    }

    /// A call that makes the agent ask before it runs `command`.
    pub fn asking_to_run(self, command: &str) -> Reply {
        match self {
            Self::Opencode => {
                Reply::tool_call("bash", json!({"command": command, "description": "Run"}))
            }
            Self::ZedCodex => Reply::escalated_shell_call(command),
        }
    }
}
