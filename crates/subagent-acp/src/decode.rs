//! From a line to a message.

use agent_client_protocol::RawJsonRpcMessage;
use serde_json::Value;

pub(crate) enum Line {
    Message(RawJsonRpcMessage),
    /// It is meant as a message, so passing over it could lose a reply or a piece of the answer.
    Malformed(String),
    Noise,
}

pub(crate) fn decode(line: &[u8]) -> Line {
    if let Ok(message) = serde_json::from_slice(line) {
        return Line::Message(message);
    }
    let mended = without_lone_surrogates(&String::from_utf8_lossy(line));
    let is_meant = |json: Value| {
        let has = |member| json.get(member).is_some();
        has("jsonrpc") || json["id"].is_i64() && (has("result") || has("error"))
    };
    match serde_json::from_str(&mended) {
        Ok(message) => Line::Message(message),
        Err(error) if mended.parse().is_ok_and(is_meant) => Line::Malformed(error.to_string()),
        Err(_) => Line::Noise,
    }
}

/// JavaScript agents write half of a surrogate pair where they cut a text within an emoji.
fn without_lone_surrogates(json: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let (mut mended, mut rest) = (String::with_capacity(json.len()), json);
    while let Some(at) = rest.find('\\') {
        let (before, escape) = rest.split_at(at);
        let (length, replacement) = match (unit(escape), escape.get(6..).and_then(unit)) {
            (Some(0xD800..0xDC00), Some(0xDC00..0xE000)) => (12, None),
            (Some(0xD800..0xE000), _) => (6, Some("\u{fffd}")),
            _ => (escape.floor_char_boundary(2), None),
        };
        mended.extend([before, replacement.unwrap_or(&escape[..length])]);
        rest = &escape[length..];
    }
    mended + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lone_surrogates_are_replaced() {
        let mended = without_lone_surrogates(r"\ud83d \ud83d\ude00 \\ud83d \ude00\u00e9 \é \");
        assert_eq!(mended, r"� \ud83d\ude00 \\ud83d �\u00e9 \é \");
    }
}
