//! A message that cannot be read, and a request that the peer refused.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Why a message could not be decoded.
///
/// `Display` never quotes the message. `Debug` and [`source`](std::error::Error::source) may.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeError {
    /// The line is not a JSON object, or a member of the envelope has the wrong type.
    #[error("the line is not a JSON-RPC message")]
    Envelope(#[source] serde_json::Error),
    /// The params of a known method do not match its schema.
    #[error("the params of `{method}` are malformed")]
    #[non_exhaustive]
    Params {
        /// The method that the params belong to.
        method: &'static str,
        /// What is wrong with them.
        source: serde_json::Error,
    },
    /// The result of a known method does not match its schema.
    #[error("the response to `{method}` is malformed")]
    #[non_exhaustive]
    Response {
        /// The method that was answered.
        method: &'static str,
        /// What is wrong with the result.
        source: serde_json::Error,
    },
    /// A response was to be checked against a method that the schema does not have.
    #[error("the method is not in the schema")]
    UnknownMethod,
}

/// The peer's refusal of a request. `Display` shows only the code.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("JSON-RPC error {code}")]
pub struct RpcError {
    /// The kind of error, such as -32601 for an unknown method.
    pub code: i64,
    /// The peer's own words, which can hold paths and secrets.
    pub message: String,
    /// Further detail, in a form that the peer chooses.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<Value>,
}

impl RpcError {
    /// A refusal without further detail.
    pub fn new(code: i64, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None }
    }
}
