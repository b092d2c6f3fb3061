//! The lines that we write. One that is not JSON would end Claude Code.

use std::fs::File;
use std::io::{self, Read};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Serialize;
use subagent_core::Image;

use crate::plan::MAX_IMAGE_BYTES;

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Outgoing<'a> {
    User { uuid: &'a str, client_composed: bool, message: UserMessage },
    ControlRequest { request_id: &'a str, request: &'a Call },
    ControlResponse { response: Response<'a> },
}

#[derive(Serialize)]
struct UserMessage {
    role: &'static str,
    content: Vec<Part>,
}

/// A block of a task.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Part {
    Text { text: String },
    Image { source: ImageSource },
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "base64")]
pub(crate) struct ImageSource {
    media_type: &'static str,
    data: String,
}

/// A control request of ours.
#[derive(Serialize)]
#[serde(tag = "subtype", rename_all = "snake_case")]
pub(crate) enum Call {
    Initialize {
        #[serde(rename = "appendSystemPrompt", skip_serializing_if = "Option::is_none")]
        append_system_prompt: Option<String>,
        #[serde(rename = "jsonSchema", skip_serializing_if = "Option::is_none")]
        json_schema: Option<serde_json::Value>,
    },
    ListPermissionRules,
    /// Unlike `--mcp-config`, this keeps their variables off the command line.
    McpSetServers {
        servers: serde_json::Value,
    },
    Interrupt {
        cancel_queued: bool,
    },
}

#[derive(Serialize)]
#[serde(tag = "subtype", rename_all = "snake_case")]
enum Response<'a> {
    Success { request_id: &'a str, response: Answer },
    Error { request_id: &'a str, error: &'static str },
}

/// What we say to a question of Claude Code's.
#[derive(Serialize)]
#[serde(untagged)]
enum Answer {
    Permission {
        behavior: &'static str,
        #[serde(skip_serializing_if = "Option::is_none")]
        message: Option<&'static str>,
    },
    Elicitation {
        action: &'static str,
    },
}

impl Part {
    pub(crate) fn image(image: &Image) -> io::Result<Self> {
        let mut bytes = Vec::new();
        File::open(image.path())?.take(MAX_IMAGE_BYTES + 1).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > MAX_IMAGE_BYTES {
            return Err(io::Error::other("it has grown past the limit of 8 MiB"));
        }
        let data = STANDARD.encode(bytes);
        Ok(Self::Image { source: ImageSource { media_type: image.media_type(), data } })
    }
}

/// A task or a steering message. Without `client_composed`, `/clear` would be run as a command, and
/// `@path` would send that file to the model.
pub(crate) fn user(uuid: &str, content: Vec<Part>) -> Vec<u8> {
    let message = UserMessage { role: "user", content };
    line(&Outgoing::User { uuid, client_composed: true, message })
}

pub(crate) fn call(request_id: &str, request: &Call) -> Vec<u8> {
    line(&Outgoing::ControlRequest { request_id, request })
}

/// Stops the turn, and the steering messages that would each begin another.
pub(crate) fn interrupt() -> Vec<u8> {
    call(&crate::id::uuid(), &Call::Interrupt { cancel_queued: true })
}

pub(crate) fn allow(request_id: &str) -> Vec<u8> {
    answer(request_id, Answer::Permission { behavior: "allow", message: None })
}

/// The model is told `reason`.
pub(crate) fn deny(request_id: &str, reason: &'static str) -> Vec<u8> {
    answer(request_id, Answer::Permission { behavior: "deny", message: Some(reason) })
}

pub(crate) fn decline_elicitation(request_id: &str) -> Vec<u8> {
    answer(request_id, Answer::Elicitation { action: "decline" })
}

pub(crate) fn unsupported(request_id: &str) -> Vec<u8> {
    let response = Response::Error { request_id, error: "the host does not support this request" };
    line(&Outgoing::ControlResponse { response })
}

fn answer(request_id: &str, response: Answer) -> Vec<u8> {
    line(&Outgoing::ControlResponse { response: Response::Success { request_id, response } })
}

fn line(message: &Outgoing<'_>) -> Vec<u8> {
    serde_json::to_vec(message).expect("our messages hold only text and booleans")
}
