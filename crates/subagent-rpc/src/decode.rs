//! From a frame to a message, or to the error that answers it.

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use subagent_core::json::{MAX_VALUES, count_values, replace_lone_surrogates};

use crate::input::{Frame, MAX_FRAME_BYTES};
use crate::outline::Outline;

const PARSE_ERROR: i32 = -32700;
pub(crate) const INVALID_REQUEST: i32 = -32600;
pub(crate) const INTERNAL_ERROR: i32 = -32603;

/// An estimate of the memory that one parsed value takes, apart from its text.
const VALUE_BYTES: usize = 256;
/// The most requests of a batch that are each refused by their id.
const MAX_BATCH_ERRORS: usize = 1024;

pub(crate) enum Decoded<M> {
    Message {
        message: M,
        /// About how much memory it holds.
        bytes: usize,
    },
    /// The reply to a frame that is no message.
    Refused(Value),
    /// A blank line, or a faulty notification or reply. JSON-RPC has no answer to those.
    Ignored,
}

pub(crate) fn decode<M: DeserializeOwned>(frame: Frame) -> Decoded<M> {
    let mut line = match frame {
        Frame::Whole(line) => line,
        Frame::TooLong(outline) => {
            let why = format!("the message is over the limit of {} MiB", MAX_FRAME_BYTES >> 20);
            return refuse(*outline, INVALID_REQUEST, &why);
        }
    };
    replace_lone_surrogates(&mut line);
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
    if line.is_empty() {
        return Decoded::Ignored;
    }
    let values = count_values(line);
    if values > MAX_VALUES {
        let why = format!("the message is over the limit of {MAX_VALUES} JSON values");
        return refuse(Outline::of(line), INVALID_REQUEST, &why);
    }
    if line.starts_with(b"[")
        && let Ok(batch) = serde_json::from_slice(line)
    {
        return refuse_batch(batch);
    }
    match serde_json::from_slice(line) {
        Ok(message) => Decoded::Message { message, bytes: line.len() + values * VALUE_BYTES },
        Err(error) if error.is_data() => {
            let outline = Outline::of(line);
            if outline.is_notification() {
                return Decoded::Ignored;
            }
            let why = "expected `jsonrpc` \"2.0\", a string or integer `id`, a string `method`, \
                       and an object as `params`";
            refuse(outline, INVALID_REQUEST, why)
        }
        Err(error) => {
            let why = format!("the message is not JSON in UTF-8: {error}");
            refuse(Outline::of(line), PARSE_ERROR, &why)
        }
    }
}

fn refuse<M>(outline: Outline, code: i32, why: &str) -> Decoded<M> {
    // The id of a reply is not the client's, and answering errors could go back and forth for ever.
    if outline.is_reply() {
        return Decoded::Ignored;
    }
    Decoded::Refused(error_reply(outline.into_id(), code, why))
}

/// Neither protocol has batches. Each request gets its own error, since its sender waits for that id.
fn refuse_batch<M>(batch: Vec<&RawValue>) -> Decoded<M> {
    let reply = |id| error_reply(id, INVALID_REQUEST, "batches are not supported");
    let outlines = batch.iter().map(|message| Outline::of(message.get().as_bytes()));
    let ids = outlines.filter(|outline| !outline.is_reply()).filter_map(Outline::into_id);
    let replies: Vec<_> = ids.take(MAX_BATCH_ERRORS).map(|id| reply(Some(id))).collect();
    Decoded::Refused(if replies.is_empty() { reply(None) } else { replies.into() })
}

/// MCP leaves out an id that is not known, where plain JSON-RPC has `null`.
pub(crate) fn error_reply(id: Option<Value>, code: i32, why: &str) -> Value {
    let error = json!({"code": code, "message": why});
    match id {
        Some(id) => json!({"jsonrpc": "2.0", "id": id, "error": error}),
        None => json!({"jsonrpc": "2.0", "error": error}),
    }
}
