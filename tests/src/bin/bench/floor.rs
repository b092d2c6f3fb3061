//! A bare client that sends our frames, and checks and contains nothing.

use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use serde_json::Value;
use subagent_tests::processes::signal;
use subagent_tests::real::Rig;
use subagent_tests::scripted::{self, Script};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;

use crate::{ANSWER, TASK};

pub(crate) struct Floor(Vec<Value>);

impl Floor {
    /// Records the frames from a run of ours, so that they cannot differ.
    pub(crate) async fn new() -> Self {
        let rig = scripted::Rig::new(Script::answering(ANSWER));
        rig.run_request(rig.request_for([TASK])).await;
        Self(rig.received())
    }

    pub(crate) async fn delegate(&self, rig: &Rig) -> Result<()> {
        let mut codex = Command::new(rig.codex.native());
        codex.args(["app-server", "--stdio"]).envs(rig.env()).current_dir(rig.workspace());
        let mut codex =
            codex.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let mut input = codex.stdin.take().context("no stdin")?;
        let mut output = BufReader::new(codex.stdout.take().context("no stdout")?).lines();
        let mut next =
            async || anyhow::Ok(output.next_line().await?.context("Codex left")?.parse::<Value>()?);

        let mut thread = Value::Null;
        for mut frame in self.0.clone() {
            if let Some(id) = frame.pointer_mut("/params/threadId") {
                *id = thread.take();
            }
            input.write_all(format!("{frame}\n").as_bytes()).await?;
            while frame.get("id").is_some() {
                let mut reply = next().await?;
                if reply["id"] == frame["id"] {
                    thread = reply["result"]["thread"]["id"].take();
                    break;
                }
            }
        }
        let end = loop {
            match next().await? {
                frame if frame["method"] == "turn/completed" => break frame,
                _ => {}
            }
        };
        ensure!(end["params"]["turn"]["status"] == "completed", "{end}");
        drop(input);
        signal(codex.id().context("Codex left")?, Signal::TERM);
        Ok(codex.wait().await.map(drop)?)
    }
}
