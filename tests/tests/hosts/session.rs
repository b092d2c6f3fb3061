//! One run of a host, in which the test plays the parent model.

use std::fs::{self, File};
use std::path::PathBuf;
use std::time::Duration;

use fixture_responses::{Reply, Request};
use rustix::process::Signal;
use serde_json::{Value, json};
use subagent_tests::{PATIENCE, processes, promptly};
use tokio::process::{Child, Command};

use crate::parent::Turn;
use crate::project::{Host, Project};

/// What the server offers with the starter profile.
pub const TOOLS: [&str; 8] =
    ["ask", "review", "edit", "job_output", "job_kill", "job_list", "job_diff", "job_apply"];

pub struct Session<'a> {
    pub project: &'a mut Project,
    /// How long the host may take to come back to its model.
    pub patience: Duration,
    host: Child,
    /// What the host prints.
    log: PathBuf,
    /// The request that the host waits on, unless it is at work.
    turn: Option<Turn>,
}

/// The arguments of a tool that delegates.
pub fn prompt(task: impl Into<String>) -> Value {
    json!({"prompt": task.into()})
}

/// The first job that `text` names.
#[track_caller]
pub fn job_in(text: &str) -> String {
    let Some((_, rest)) = text.split_once("job-") else { panic!("no job in: {text}") };
    format!("job-{}", String::from_iter(rest.chars().take_while(char::is_ascii_digit)))
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in: {text}");
}

impl<'a> Session<'a> {
    pub async fn start(project: &'a mut Project) -> Self {
        let command = project.host_command();
        Self::start_with(project, command).await
    }

    /// Starts the host, and waits for its first request.
    pub async fn start_with(project: &'a mut Project, mut command: Command) -> Self {
        let log = project.rig.folder().join("host.log");
        let file = File::create(&log).unwrap();
        let host = command.stdout(file.try_clone().unwrap()).stderr(file).spawn().unwrap();
        let mut session = Self { project, patience: PATIENCE, host, log, turn: None };
        session.next_request().await;
        if session.project.host == Host::ClaudeCode {
            session.load_tools().await;
        }
        session
    }

    /// Claude Code shows the model only the tools' names until it asks for more.
    async fn load_tools(&mut self) {
        let names = TOOLS.map(|tool| format!("mcp__{}__{tool}", self.project.server)).join(",");
        let query = json!({"query": format!("select:{names}"), "max_results": TOOLS.len()});
        self.reply(Reply::tool_call("ToolSearch", query));
        self.next_request().await;
    }

    /// What the model has just been sent.
    pub fn request(&self) -> &Request {
        &self.turn.as_ref().expect("the host is at work").request
    }

    /// Calls one of the server's tools, and gives what the host shows the model.
    pub async fn call(&mut self, tool: &str, arguments: Value) -> String {
        let [output] = self.call_all(tool, [arguments]).await;
        output
    }

    /// Makes several calls in one reply.
    pub async fn call_all<const N: usize>(&mut self, tool: &str, calls: [Value; N]) -> [String; N] {
        let earlier = self.request().tool_outputs().len();
        let calls = calls.into_iter().map(|arguments| self.tool_call(tool, arguments));
        self.reply(calls.reduce(Reply::and).unwrap());
        self.next_request().await.tool_outputs().split_off(earlier).try_into().unwrap()
    }

    /// A call of one of the server's tools, under the name that this host gives it.
    pub fn tool_call(&self, tool: &str, arguments: Value) -> Reply {
        match self.project.host {
            Host::Opencode => Reply::tool_call(format!("subagent_{tool}"), arguments),
            _ => Reply::namespaced_tool_call(
                format!("mcp__{}", self.project.server),
                tool,
                arguments,
            ),
        }
    }

    /// Answers the host's request, without waiting for the next.
    pub fn reply(&mut self, reply: Reply) {
        self.turn.take().expect("the host is at work").reply(reply);
    }

    /// Waits until the host turns to its model.
    pub async fn next_request(&mut self) -> &Request {
        self.turn = tokio::select! {
            turn = self.project.turns.recv() => turn,
            status = self.host.wait() => panic!("the host ended, {status:?}:\n{}", self.printed()),
            () = tokio::time::sleep(self.patience) => panic!("the host hung:\n{}", self.printed()),
        };
        self.request()
    }

    /// Ends the task, upon which the host quits, and waits until all that it started has gone.
    pub async fn finish(mut self) {
        self.reply(Reply::answer("All done."));
        let status = promptly(self.host.wait()).await.unwrap();
        assert!(status.success(), "{}", self.printed());
        self.project.wait_until_idle().await;
    }

    /// Sends the host `signal`, and waits until it has gone with all that it started.
    pub async fn quit(mut self, signal: Signal) {
        processes::signal(self.host.id().unwrap(), signal);
        promptly(self.host.wait()).await.unwrap();
        self.project.wait_until_idle().await;
    }

    fn printed(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }
}
