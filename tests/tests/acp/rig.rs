//! The pinned ACP agents, each with a scripted model.

use std::path::PathBuf;

use fixture_responses::Reply;
use serde_json::json;
use subagent_acp::{AcpProvider, Builder, StderrSink};
use subagent_tests::agents::{self, Program};
use subagent_tests::real::Rig;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Agent {
    Opencode,
    ZedCodex,
    CodexAcp,
    Gemini,
}

/// Runs `test` where all agents are installed and can reach only loopback.
pub async fn offline(test: impl Future<Output = ()>) {
    agents::offline(&[Program::Opencode], test).await;
}

impl Agent {
    pub fn command(self) -> (PathBuf, &'static [&'static str]) {
        match self {
            Self::Opencode => (Program::Opencode.path(), &["acp"]),
            Self::ZedCodex => (Program::ZedCodex.path(), &[]),
            Self::CodexAcp => (Program::CodexAcp.path(), &[]),
            Self::Gemini => (Program::Gemini.path(), &["--acp"]),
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
        let rig = rig.await.configure("approval_policy = 'on-request'");
        let gemini = json!({
            "security": {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": false}},
            "privacy": {"usageStatisticsEnabled": false},
            "model": {"name": "gemini-2.5-pro"},
        });
        std::fs::create_dir(rig.home().join(".gemini")).unwrap();
        std::fs::write(rig.home().join(".gemini/settings.json"), gemini.to_string()).unwrap();
        // Zed's adapter would put a warning about an unknown model into the answer.
        if self == Self::ZedCodex { rig.configure("model = 'gpt-5.4'") } else { rig }
    }

    pub fn variables(self, rig: &Rig) -> Vec<(String, String)> {
        let folders = ["CONFIG", "DATA", "CACHE", "STATE"]
            .map(|kind| (format!("XDG_{kind}_HOME"), rig.home().join(kind).display().to_string()));
        let others = [
            ("GEMINI_API_KEY", "dummy-key"),
            ("GOOGLE_GEMINI_BASE_URL", rig.model.origin()),
            ("GEMINI_CLI_NO_RELAUNCH", "true"),
            ("INITIAL_AGENT_MODE", "workspace-write"),
        ];
        let own = agents::opencode_variables(rig, &rig.model);
        own.into_iter()
            .chain(folders)
            .chain(others.map(|(name, value)| (name.into(), value.into())))
            .collect()
    }

    pub fn provider(self, rig: &Rig) -> Builder {
        let (command, args) = self.command();
        AcpProvider::builder(command)
            .args(args)
            .envs(self.variables(rig))
            .stderr(StderrSink::discard())
    }

    /// A profile with this agent, which answers its requests with `permission`.
    pub fn profile(self, rig: &Rig, permission: &str) -> String {
        let (command, args) = self.command();
        let env: std::collections::BTreeMap<_, _> = self.variables(rig).into_iter().collect();
        let row = json!({"kind": "acp", "command": command, "args": args, "env": env, "permission": permission});
        toml::to_string(&json!({"provider": [row]})).unwrap()
    }
}
