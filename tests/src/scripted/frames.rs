//! What Codex sends. These are JSON, not generated types, so that they can be malformed on purpose
//! and can hold the fields that later versions require.

use serde_json::{Value, json};
use subagent_codex::Runtime;

pub const THREAD: &str = "scripted-thread";
pub const TURN: &str = "scripted-turn";

pub const COMMAND_APPROVAL: &str = "item/commandExecution/requestApproval";
pub const FILE_APPROVAL: &str = "item/fileChange/requestApproval";
pub const PERMISSIONS: &str = "item/permissions/requestApproval";
pub const USER_INPUT: &str = "item/tool/requestUserInput";
pub const ELICITATION: &str = "mcpServer/elicitation/request";
/// The requests that have an answer when nobody can be asked.
pub const ANSWERABLE: [&str; 5] =
    [COMMAND_APPROVAL, FILE_APPROVAL, PERMISSIONS, USER_INPUT, ELICITATION];

/// Changing one member of a frame.
pub trait With {
    /// Sets the member at a JSON pointer, whose parent must exist.
    #[must_use]
    fn with(self, pointer: &str, value: impl Into<Value>) -> Self;
}

impl With for Value {
    fn with(mut self, pointer: &str, value: impl Into<Value>) -> Self {
        let (parent, name) = pointer.rsplit_once('/').unwrap();
        self.pointer_mut(parent).unwrap()[name] = value.into();
        self
    }
}

pub fn initialize_result() -> Value {
    json!({
        "codexHome": "/scripted",
        "platformFamily": "unix",
        "platformOs": "linux",
        "userAgent": format!("scripted/{}", Runtime::VERSION),
    })
}

/// The result of `thread/start` or `thread/resume`. The server fills in `cwd`.
pub fn thread_result() -> Value {
    json!({
        "approvalPolicy": "never",
        "approvalsReviewer": "user",
        "cwd": null,
        "model": "scripted",
        "modelProvider": "scripted",
        "sandbox": { "type": "readOnly" },
        "thread": {
            "cliVersion": Runtime::VERSION,
            "createdAt": 0,
            "cwd": "/scripted",
            "ephemeral": true,
            "id": THREAD,
            "modelProvider": "scripted",
            "preview": "",
            "projectId": null,
            "sessionId": THREAD,
            "source": "appServer",
            "status": { "type": "idle" },
            "turns": [],
            "updatedAt": 0,
        },
    })
}

pub fn turn_result() -> Value {
    json!({ "turn": turn("inProgress") })
}

fn turn(status: &str) -> Value {
    json!({ "id": TURN, "items": [], "status": status })
}

/// A notification about our turn.
pub fn notification(method: &str, params: Value) -> Value {
    json!({ "method": method, "params": params.with("/threadId", THREAD).with("/turnId", TURN) })
}

pub fn turn_started() -> Value {
    turn_notification("turn/started", "inProgress")
}

pub fn turn_ended(status: &str) -> Value {
    turn_notification("turn/completed", status)
}

fn turn_notification(method: &str, status: &str) -> Value {
    json!({ "method": method, "params": { "threadId": THREAD, "turn": turn(status) } })
}

pub fn turn_failed(info: impl Into<Value>, message: &str) -> Value {
    turn_ended("failed").with("/params/turn/error", turn_error(info.into(), message))
}

pub fn error(info: impl Into<Value>, will_retry: bool) -> Value {
    let error = turn_error(info.into(), "upstream wording");
    notification("error", json!({ "error": error, "willRetry": will_retry }))
}

fn turn_error(info: Value, message: &str) -> Value {
    json!({ "codexErrorInfo": info, "message": message })
}

pub fn item(item: Value) -> Value {
    notification("item/completed", json!({ "completedAtMs": 0, "item": item }))
}

pub fn message(phase: Option<&str>, text: &str) -> Value {
    item(json!({ "type": "agentMessage", "id": "message", "phase": phase, "text": text }))
}

pub fn answer(text: &str) -> Value {
    message(Some("final_answer"), text)
}

pub fn delta(text: &str) -> Value {
    notification("item/agentMessage/delta", json!({ "delta": text, "itemId": "message" }))
}

pub fn command(status: &str) -> Value {
    item(json!({
        "type": "commandExecution",
        "id": "item",
        "command": "scripted-command",
        "commandActions": [],
        "cwd": "/scripted",
        "status": status,
    }))
}

pub fn file_change(status: &str) -> Value {
    let change = json!({ "path": "/scripted/file", "kind": { "type": "add" }, "diff": "" });
    item(json!({ "type": "fileChange", "id": "item", "changes": [change], "status": status }))
}

/// A request from the server. Those that are [`ANSWERABLE`] are well-formed.
pub fn request(id: impl Into<Value>, method: &str) -> Value {
    let params = match method {
        COMMAND_APPROVAL => json!({ "command": "scripted-command" }),
        PERMISSIONS => {
            json!({ "cwd": "/scripted", "permissions": { "network": { "enabled": true } } })
        }
        USER_INPUT => json!({ "isBlocking": true, "questions": [] }),
        ELICITATION => json!({
            "message": "Who are you?",
            "mode": "form",
            "requestedSchema": { "type": "object", "properties": {} },
            "serverName": "scripted",
        }),
        _ => json!({}),
    };
    notification(method, params.with("/itemId", "item").with("/startedAtMs", 0)).with("/id", id)
}
