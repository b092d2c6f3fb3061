//! Finds the id of a message that cannot be parsed.
//!
//! The TypeScript SDK writes the id after the params, so the whole line has to be followed.

use serde_json::Value;
use subagent_core::json::Lexer;

/// The most that is kept of one member of the message. A longer id is not found.
const MAX_MEMBER_BYTES: usize = 1024;

/// What the top level of a message shows, however long or malformed the rest is.
#[derive(Default)]
pub(crate) struct Outline {
    lexer: Lexer,
    depth: usize,
    /// The start of the top-level member that is being read.
    member: Vec<u8>,
    id: Option<Value>,
    has_id: bool,
    has_method: bool,
    has_outcome: bool,
}

impl Outline {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        let mut outline = Self::default();
        outline.extend(bytes);
        outline
    }

    pub(crate) fn extend(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            let depth_before = self.depth;
            let is_outside = self.lexer.is_outside(byte);
            match byte {
                b'{' | b'[' if is_outside => self.depth = self.depth.saturating_add(1),
                b'}' | b']' if is_outside => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
            let ends_member = depth_before == 1 && is_outside && (byte == b',' || self.depth == 0);
            let is_padding = is_outside && byte.is_ascii_whitespace();
            if ends_member {
                self.end_member();
            } else if depth_before > 0 && !is_padding && self.member.len() < MAX_MEMBER_BYTES {
                self.member.push(byte);
            }
        }
    }

    fn end_member(&mut self) {
        if let Some(id) = self.member.strip_prefix(br#""id":"#) {
            self.has_id = true;
            self.id = serde_json::from_slice(id).ok().filter(is_id);
        }
        let is = |key: &[u8]| self.member.starts_with(key);
        self.has_method |= is(br#""method":""#);
        self.has_outcome |= is(br#""result":"#) || is(br#""error":"#);
        self.member.clear();
    }

    /// The id, if it is one that a reply can carry.
    pub(crate) fn into_id(self) -> Option<Value> {
        self.id
    }

    pub(crate) fn is_notification(&self) -> bool {
        self.has_method && !self.has_id
    }

    pub(crate) fn is_reply(&self) -> bool {
        self.has_outcome && !self.has_method
    }
}

fn is_id(id: &Value) -> bool {
    id.is_string() || id.is_number()
}
