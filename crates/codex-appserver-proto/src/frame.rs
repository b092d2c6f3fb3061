//! The JSON-RPC envelope around one line of the wire.

use std::borrow::Cow;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use crate::{DecodeError, RpcError};

/// Pairs a response with its request. Each side numbers its own requests, so ids can coincide.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged, expecting = "a request id must be an integer or a string")]
pub enum RequestId {
    /// A numeric id.
    Integer(i64),
    /// A textual id, which never equals a numeric one.
    String(String),
}

impl From<i64> for RequestId {
    fn from(id: i64) -> Self {
        Self::Integer(id)
    }
}

impl From<String> for RequestId {
    fn from(id: String) -> Self {
        Self::String(id)
    }
}

/// One message, borrowed from its line. The payload is left undecoded, so skipping it is cheap.
#[derive(Debug, Clone)]
pub enum Frame<'a> {
    /// A call that must be answered.
    Request {
        /// The id to answer with.
        id: RequestId,
        /// The method's name on the wire.
        method: Cow<'a, str>,
        /// `None` if absent or null.
        params: Option<&'a RawValue>,
    },
    /// A call that takes no answer.
    Notification {
        /// The method's name on the wire.
        method: Cow<'a, str>,
        /// `None` if absent or null.
        params: Option<&'a RawValue>,
    },
    /// The answer to a request.
    Response {
        /// The id of the request.
        id: RequestId,
        /// The result, which can be `null`.
        result: &'a RawValue,
    },
    /// The refusal of a request.
    Error {
        /// The id of the request.
        id: RequestId,
        /// Why it was refused.
        error: RpcError,
    },
}

impl<'a> Frame<'a> {
    /// Reads one line, with or without its line ending or a byte-order mark.
    ///
    /// Other members of the envelope, such as `jsonrpc` and `emittedAtMs`, are ignored.
    pub fn parse(line: &'a [u8]) -> Result<Self, DecodeError> {
        let refuse = |why| DecodeError::Envelope(serde_json::Error::custom(why));
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii_start();
        // serde would also fill a struct from an array.
        if !line.starts_with(b"{") {
            return Err(refuse("expected a JSON object"));
        }
        let Envelope { id, method, params, result, error } =
            serde_json::from_slice(line).map_err(DecodeError::Envelope)?;
        match (id, method, result, error) {
            (Some(id), Some(Method(method)), ..) => Ok(Self::Request { id, method, params }),
            (None, Some(Method(method)), ..) => Ok(Self::Notification { method, params }),
            (Some(id), None, _, Some(error)) => Ok(Self::Error { id, error }),
            (Some(id), None, Some(result), None) => Ok(Self::Response { id, result }),
            _ => Err(refuse("expected a method, or an id with a result or an error")),
        }
    }
}

#[derive(Deserialize)]
struct Envelope<'a> {
    id: Option<RequestId>,
    #[serde(borrow)]
    method: Option<Method<'a>>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
    #[serde(borrow, default, deserialize_with = "even_if_null")]
    result: Option<&'a RawValue>,
    error: Option<RpcError>,
}

/// serde borrows a `Cow` only where it is the whole type of a field.
#[derive(Deserialize)]
struct Method<'a>(#[serde(borrow)] Cow<'a, str>);

fn even_if_null<'de, D: Deserializer<'de>>(input: D) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(input).map(Some)
}
