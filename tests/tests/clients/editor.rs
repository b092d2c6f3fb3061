//! A small ACP client, written apart from the library that the server uses.

use std::process::Stdio;

use serde_json::{Value, json};
use subagent_tests::promptly;
use subagent_tests::real::Rig;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout};

pub struct Editor {
    /// The `update` of each `session/update` so far.
    pub updates: Vec<Value>,
    server: Child,
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
    cwd: Value,
    last_id: u64,
}

impl Editor {
    /// Starts `subagent acp` with `flags`, in another folder than the workspace.
    pub async fn open(rig: &Rig, flags: &[&str]) -> Self {
        let mut command = rig.subagent();
        command.arg("acp").args(flags).current_dir(rig.folder()).stderr(Stdio::null());
        let mut server = command.stdin(Stdio::piped()).spawn().unwrap();
        let mut editor = Self {
            updates: Vec::new(),
            input: server.stdin.take().unwrap(),
            output: BufReader::new(server.stdout.take().unwrap()).lines(),
            server,
            cwd: json!(rig.workspace()),
            last_id: 0,
        };
        editor.result("initialize", json!({"protocolVersion": 1})).await;
        editor
    }

    /// Opens a session with these options of ours, and gives its id.
    pub async fn session(&mut self, options: Value) -> Value {
        let params = json!({"cwd": self.cwd, "mcpServers": [], "_meta": {"subagent": options}});
        self.result("session/new", params).await["sessionId"].take()
    }

    /// The whole response to a prompt.
    pub async fn prompt(&mut self, session: &Value, text: &str) -> Value {
        let id = self.begin(session, text).await;
        self.until(|message| message["id"] == id && message["method"].is_null()).await
    }

    pub async fn begin(&mut self, session: &Value, text: &str) -> u64 {
        self.updates.clear();
        let prompt = json!([{"type": "text", "text": text}]);
        self.send("session/prompt", json!({"sessionId": session, "prompt": prompt})).await
    }

    pub async fn cancel(&mut self, session: &Value) {
        let cancel =
            json!({"jsonrpc": "2.0", "method": "session/cancel", "params": {"sessionId": session}});
        self.input.write_all(format!("{cancel}\n").as_bytes()).await.unwrap();
    }

    /// The text of the updates of one kind.
    pub fn text(&self, kind: &str) -> String {
        let updates = self.updates.iter().filter(|update| update["sessionUpdate"] == kind);
        updates.filter_map(|update| update["content"]["text"].as_str()).collect()
    }

    pub async fn result(&mut self, method: &str, params: Value) -> Value {
        let mut response = self.request(method, params).await;
        assert!(response["error"].is_null(), "{method}: {response}");
        response["result"].take()
    }

    pub async fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params).await;
        self.until(|message| message["id"] == id && message["method"].is_null()).await
    }

    pub async fn until(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            let line = promptly(self.output.next_line()).await.unwrap().expect("the server left");
            let message: Value = line.parse().unwrap();
            if message["method"] == "session/update" {
                self.updates.push(message["params"]["update"].clone());
            }
            if is_wanted(&message) {
                return message;
            }
        }
    }

    /// Closes the server's input, and waits for it to end well.
    pub async fn close(mut self) {
        drop(self.input);
        assert!(promptly(self.server.wait()).await.unwrap().success());
    }

    async fn send(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        let request =
            json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params});
        self.input.write_all(format!("{request}\n").as_bytes()).await.unwrap();
        self.last_id
    }
}

/// Checks that `response` is an error of this `kind` of ours, with `words`.
#[track_caller]
pub fn assert_error(response: &Value, kind: &str, words: &str) {
    let error = &response["error"];
    assert_eq!(error["data"]["subagent"]["kind"], kind, "{response}");
    assert!(error["message"].as_str().unwrap().contains(words), "{response}");
}
