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
}

/// Runs `test` where both agents are installed and can reach only loopback.
pub async fn offline(test: impl Future<Output = ()>) {
    agents::offline(&[Program::Opencode, Program::ZedCodex], test).await;
}

impl Agent {
    pub fn command(self) -> (PathBuf, &'static [&'static str]) {
        match self {
            Self::Opencode => (Program::Opencode.path(), &["acp"]),
            Self::ZedCodex => (Program::ZedCodex.path(), &[]),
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
        let folders = ["CONFIG", "DATA", "CACHE", "STATE"]
            .map(|kind| (format!("XDG_{kind}_HOME"), rig.home().join(kind).display().to_string()));
        // Of several opencodes that make a new home's database at once, all but one can fail.
        let database = ("OPENCODE_DB".to_owned(), ":memory:".to_owned());
        let own = agents::opencode_variables(rig, &rig.model);
        own.into_iter().chain(folders).chain([database]).collect()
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
