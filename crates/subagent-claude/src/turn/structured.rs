//! A structured answer with the integers that the model wrote.
//!
//! Claude Code parses the answer in JavaScript, which rounds an integer past 2^53. The stream that
//! it passes on still has every digit.

use serde_json::Value;

use super::answer::MAX_BYTES;

/// The input of the model's calls, as it was streamed.
#[derive(Default)]
pub(super) struct Streamed {
    /// That of the call which is being written.
    current: String,
    /// That of the latest call which gave an answer.
    answer: Value,
}

impl Streamed {
    pub(super) fn add(&mut self, piece: &str) {
        if self.current.len() + piece.len() <= MAX_BYTES {
            self.current += piece;
        }
    }

    /// A message begins, so what a broken stream has left of a call is void.
    pub(super) fn begin(&mut self) {
        self.current.clear();
    }

    /// The call is complete.
    pub(super) fn end(&mut self, is_answer: bool) {
        let input = std::mem::take(&mut self.current);
        if is_answer {
            self.answer = serde_json::from_str(&input).unwrap_or_default();
        }
    }

    /// The text of the `rounded` answer that Claude Code has accepted.
    pub(super) fn exact(&self, mut rounded: Value) -> String {
        restore(&mut rounded, &self.answer);
        rounded.to_string()
    }
}

fn restore(rounded: &mut Value, written: &Value) {
    match rounded {
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                restore(item, &written[index]);
            }
        }
        Value::Object(members) => {
            for (name, member) in members {
                restore(member, &written[name]);
            }
        }
        Value::Number(number) if !written.is_f64() && number.as_f64() == written.as_f64() => {
            rounded.clone_from(written);
        }
        _ => {}
    }
}
