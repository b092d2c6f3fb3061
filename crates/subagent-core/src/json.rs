//! Work on the bytes of a JSON message before it is parsed. Shared by this workspace's crates, and
//! no part of the API.
//!
//! A parsed value takes up to a hundred times the bytes of its text, so a limit on the length of a
//! message does not limit memory. The number of values does.

use std::borrow::Cow;

/// The most values that a message is parsed with. Keys count too.
pub const MAX_VALUES: usize = 100_000;

/// The most values that [`shortened`] leaves in a list or an object, by its depth. The last holds
/// for all that are deeper. They fall, so that a large payload leaves room for the fields around it.
const VALUES_BY_DEPTH: [usize; 5] = [MAX_VALUES, 50_000, 25_000, 6_000, 1_500];
/// The nesting at which `serde_json` gives up.
const MAX_DEPTH: usize = 128;

/// Tells the bytes of strings from the rest, in a text that may come in pieces or be malformed.
#[derive(Debug, Clone, Copy, Default)]
pub enum Lexer {
    /// Between strings.
    #[default]
    Outside,
    /// In a string.
    InString,
    /// In a string, after a backslash.
    InEscape,
}

impl Lexer {
    /// Takes the next byte, and says whether it is outside of all strings.
    pub fn is_outside(&mut self, byte: u8) -> bool {
        *self = match (*self, byte) {
            (Self::Outside, b'"') => Self::InString,
            (Self::Outside, _) => return true,
            (Self::InString, b'"') => Self::Outside,
            (Self::InString, b'\\') => Self::InEscape,
            (Self::InString | Self::InEscape, _) => Self::InString,
        };
        false
    }
}

/// Whether a key or a value can follow this byte.
fn begins_value(byte: u8) -> bool {
    matches!(byte, b'[' | b'{' | b',' | b':')
}

/// How many keys and values are inside `json`. An empty list or object counts twice.
pub fn count_values(json: &[u8]) -> usize {
    let mut lexer = Lexer::default();
    json.iter().filter(|&&byte| lexer.is_outside(byte) && begins_value(byte)).count()
}

/// `json`, or if it has more than [`MAX_VALUES`], a copy whose long lists and objects have lost
/// their last entries. Strings stay whole.
///
/// Such a message carries a tool's input or output, which is no reason to fail a run.
pub fn shortened(json: &[u8]) -> Cow<'_, [u8]> {
    if json.len() <= MAX_VALUES || count_values(json) <= MAX_VALUES {
        return Cow::Borrowed(json);
    }
    tracing::warn!(bytes = json.len(), "cut the lists of a message with too many values");
    let (mut lexer, mut copy, mut values) = (Lexer::default(), Vec::new(), 0);
    let (mut open, mut depth) = (Vec::<Container>::new(), 0_usize);
    for &byte in json {
        if lexer.is_outside(byte) {
            // What lies below `MAX_DEPTH` is not tracked, and is kept or cut as a whole.
            let is_tracked = depth == open.len();
            if matches!(byte, b',' | b']' | b'}')
                && is_tracked
                && let Some(container) = open.last_mut()
            {
                container.end_entry(&mut copy, &mut values);
            }
            values += usize::from(begins_value(byte));
            match byte {
                b'[' | b'{' => {
                    if depth < MAX_DEPTH {
                        open.push(Container::new(depth, copy.len() + 1, values));
                    }
                    depth += 1;
                }
                b']' | b'}' => {
                    depth = depth.saturating_sub(1);
                    open.truncate(depth);
                }
                _ => {}
            }
        }
        copy.push(byte);
    }
    Cow::Owned(copy)
}

/// A list or an object that [`shortened`] is copying.
struct Container {
    /// The count of values in the copy that it may not go past.
    limit: usize,
    /// The length of the copy after the last entry that fitted.
    kept_bytes: usize,
    /// The count of values at that point.
    kept_values: usize,
    is_full: bool,
}

impl Container {
    fn new(depth: usize, bytes: usize, values: usize) -> Self {
        let limit = values + VALUES_BY_DEPTH[depth.min(VALUES_BY_DEPTH.len() - 1)];
        Self { limit, kept_bytes: bytes, kept_values: values, is_full: false }
    }

    /// Keeps the entry that was just copied, or takes it back.
    fn end_entry(&mut self, copy: &mut Vec<u8>, values: &mut usize) {
        self.is_full |= *values > self.limit;
        if self.is_full {
            copy.truncate(self.kept_bytes);
            *values = self.kept_values;
        } else {
            (self.kept_bytes, self.kept_values) = (copy.len(), *values);
        }
    }
}

/// Replaces each escaped half of a surrogate pair that lacks its other half with U+FFFD.
/// JavaScript writes one where it cuts a text within an emoji.
pub fn replace_lone_surrogates(json: &mut [u8]) {
    let unit_at = |json: &[u8], at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix(br"\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut at = 0;
    while let Some(&byte) = json.get(at) {
        if byte != b'\\' {
            at += 1;
            continue;
        }
        match (unit_at(json, at), unit_at(json, at + 6)) {
            (Some(0xD800..0xDC00), Some(0xDC00..0xE000)) => at += 12,
            (Some(0xD800..0xE000), _) => json[at..at + 6].copy_from_slice(br"\ufffd"),
            _ => at += 2,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn only_lone_surrogates_are_replaced() {
        let mut json = Vec::from(r"\ud83d \ud83d\ude00 \\ud83d \ude00\u00e9 \é \");
        replace_lone_surrogates(&mut json);
        assert_eq!(json, r"\ufffd \ud83d\ude00 \\ud83d \ufffd\u00e9 \é \".as_bytes());
    }

    #[test]
    fn punctuation_in_strings_is_not_counted() {
        assert_eq!(count_values(br#"{"a,\"[":["\\",0]}"#), 4);
    }

    #[test]
    fn long_lists_and_objects_are_cut_and_the_fields_around_them_stay() {
        let list = json!(vec![0; MAX_VALUES]);
        let object = Value::from_iter((0..MAX_VALUES).map(|key| (key.to_string(), "],")));
        for payload in [list, object, json!(vec![vec![vec![0; 50]; 50]; 50])] {
            let item = json!({"a": payload, "b": payload, "c": payload, "z": 1});
            let message = json!({"params": {"item": item, "z": 2}, "z": 3}).to_string();
            let short = shortened(message.as_bytes());
            assert!(count_values(&short) <= MAX_VALUES);
            let short: Value = serde_json::from_slice(&short).expect("it is still JSON");
            let last = [&short["params"]["item"]["z"], &short["params"]["z"], &short["z"]];
            assert_eq!(last, [1, 2, 3]);
        }
    }

    #[test]
    fn deep_and_unbalanced_nesting_is_survived() {
        let (open, close) = ("[".repeat(2 * MAX_VALUES), "]".repeat(2 * MAX_VALUES));
        assert!(count_values(&shortened(format!("{open}{close}").as_bytes())) <= MAX_DEPTH);
        shortened(format!("{close},{open},}}").as_bytes());
    }
}
