//! From a line to a message.

use agent_client_protocol::RawJsonRpcMessage;
use serde_json::Value;
use subagent_core::json::{replace_lone_surrogates, shortened};

pub(crate) enum Line {
    Message(RawJsonRpcMessage),
    /// It is meant as a message, so passing over it could lose a reply or a piece of the answer.
    Malformed(String),
    Noise,
}

pub(crate) fn decode(line: &[u8]) -> Line {
    let line = shortened(line);
    if let Ok(message) = serde_json::from_slice(&line) {
        return Line::Message(message);
    }
    let mut mended = String::from_utf8_lossy(&line).into_owned().into_bytes();
    replace_lone_surrogates(&mut mended);
    let is_meant = |json: Value| {
        let has = |member| json.get(member).is_some();
        has("jsonrpc") || json["id"].is_i64() && (has("result") || has("error"))
    };
    match serde_json::from_slice(&mended) {
        Ok(message) => Line::Message(message),
        Err(error) if serde_json::from_slice(&mended).is_ok_and(is_meant) => {
            Line::Malformed(error.to_string())
        }
        Err(_) => Line::Noise,
    }
}
