//! A small MCP host, written apart from the library that the server uses.

use std::collections::HashMap;
use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use crate::promptly;
use crate::real::Outcome;

#[derive(Debug)]
pub struct Host {
    pub server: Child,
    /// The params of every progress notification so far.
    pub progress: Vec<Value>,
    /// The server's reply to the handshake.
    pub hello: Value,
    /// The URI that it gives when it is asked for its roots.
    pub root: Option<String>,
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
    replies: HashMap<u64, Value>,
    last_id: u64,
}

/// The result of a tool.
#[derive(Debug, PartialEq)]
pub struct Reply {
    pub is_error: bool,
    pub texts: Vec<String>,
}

impl Reply {
    /// The one text of a call that must have succeeded.
    #[track_caller]
    pub fn success(&self) -> &str {
        assert!(!self.is_error && self.texts.len() == 1, "{self:?}");
        &self.texts[0]
    }

    #[track_caller]
    pub fn assert_error(&self, words: &str) {
        assert!(self.is_error && self.texts[0].contains(words), "{self:?}");
    }
}

impl Host {
    /// Starts `command` and shakes hands.
    pub async fn connect(command: &mut Command) -> Self {
        Self::offering(None, command).await
    }

    /// The same as a host that has this URI as its root.
    pub async fn offering(root: Option<String>, command: &mut Command) -> Self {
        let capabilities = if root.is_some() { json!({"roots": {}}) } else { json!({}) };
        let mut host = Self { root, ..Self::unintroduced(command) };
        let client = json!({"name": "tests", "version": "0"});
        let hello = json!({"protocolVersion": "2025-11-25", "capabilities": capabilities, "clientInfo": client});
        host.hello = host.request("initialize", hello).await["result"].take();
        host.notify("notifications/initialized", json!({})).await;
        host
    }

    /// Starts `command` with no handshake, as a host of the revision 2026-07-28 does.
    pub fn unintroduced(command: &mut Command) -> Self {
        let mut server = command.stdin(Stdio::piped()).spawn().unwrap();
        Self {
            input: server.stdin.take().unwrap(),
            output: BufReader::new(server.stdout.take().unwrap()).lines(),
            server,
            progress: vec![],
            hello: Value::Null,
            root: None,
            replies: HashMap::new(),
            last_id: 0,
        }
    }

    pub async fn tool_names(&mut self) -> Vec<String> {
        let reply = self.request("tools/list", json!({})).await;
        let tools = reply["result"]["tools"].as_array().unwrap();
        tools.iter().map(|tool| tool["name"].as_str().unwrap().to_owned()).collect()
    }

    pub async fn call(&mut self, tool: &str, arguments: Value) -> Reply {
        let id = self.begin(tool, arguments).await;
        self.finish(id).await
    }

    /// Calls a tool without waiting for it, and asks for progress.
    pub async fn begin(&mut self, tool: &str, arguments: Value) -> u64 {
        let meta = json!({"progressToken": self.last_id + 1});
        self.send("tools/call", json!({"name": tool, "arguments": arguments, "_meta": meta})).await
    }

    pub async fn finish(&mut self, id: u64) -> Reply {
        let reply = self.reply(id).await;
        assert_eq!(reply["result"].get("structuredContent"), None, "hosts would show it instead");
        let content = reply["result"]["content"].as_array().unwrap_or_else(|| panic!("{reply}"));
        let texts = content.iter().map(|block| block["text"].as_str().unwrap().to_owned());
        Reply { is_error: reply["result"]["isError"] == true, texts: texts.collect() }
    }

    pub async fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params).await;
        self.reply(id).await
    }

    pub async fn notify(&mut self, method: &str, params: Value) {
        self.write(json!({"jsonrpc": "2.0", "method": method, "params": params})).await;
    }

    /// Waits for one more progress notification.
    pub async fn next_progress(&mut self) -> &Value {
        let count = self.progress.len();
        while self.progress.len() == count {
            self.read().await;
        }
        &self.progress[count]
    }

    /// Closes the connection, and waits for the server to exit.
    pub async fn disconnect(self) -> Outcome {
        drop(self.input);
        let output = promptly(self.server.wait_with_output()).await.unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        Outcome { code: output.status.code(), stdout: String::new(), stderr }
    }

    async fn send(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        let id = self.last_id;
        self.write(json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})).await;
        id
    }

    async fn write(&mut self, message: Value) {
        self.input.write_all(format!("{message}\n").as_bytes()).await.unwrap();
    }

    async fn reply(&mut self, id: u64) -> Value {
        loop {
            if let Some(reply) = self.replies.remove(&id) {
                return reply;
            }
            self.read().await;
        }
    }

    async fn read(&mut self) {
        let line = promptly(self.output.next_line()).await.unwrap().expect("the server left");
        let mut message: Value = line.parse().unwrap();
        match message["id"].as_u64() {
            _ if message["method"] == "roots/list" => {
                let roots = json!({"roots": [{"uri": self.root}]});
                self.write(json!({"jsonrpc": "2.0", "id": message["id"], "result": roots})).await;
            }
            Some(id) => _ = self.replies.insert(id, message),
            None => self.progress.push(message["params"].take()),
        }
    }
}
