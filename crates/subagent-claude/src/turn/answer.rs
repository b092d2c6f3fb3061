//! Which text is the answer.

use super::Action;

pub(super) const MAX_BYTES: usize = 64 << 20;

/// The text of the latest message, after that of any messages which it continues.
///
/// Where a limit or a dropped stream has cut a message, Claude Code has the model go on, and its result
/// has only the last piece.
#[derive(Default)]
pub(super) struct Answer {
    text: String,
    message: String,
    is_cut: bool,
    /// Whether the latest message has text, and has not said why it ended.
    is_open: bool,
}

impl Answer {
    /// Takes a text block of the message `id`. It gives `None` if the answer is then too long.
    pub(super) fn add(&mut self, id: &str, text: String) -> Option<Action> {
        let goes_on = std::mem::take(&mut self.is_cut) || self.message == id;
        id.clone_into(&mut self.message);
        self.is_open = true;
        if !goes_on || self.text.is_empty() {
            self.text.clone_from(&text);
            return Some(Action::Answer(text));
        }
        if self.text.len() + text.len() > MAX_BYTES {
            return None;
        }
        self.text += &text;
        Some(Action::ExtendAnswer(text))
    }

    /// Notes why the latest message ended.
    pub(super) fn stopped(&mut self, reason: Option<&str>) {
        self.is_cut = matches!(reason, Some("max_tokens" | "model_context_window_exceeded"));
        self.is_open = reason.is_none();
    }

    /// Claude Code has told the model to go on. A plain retry, which begins anew, tells it nothing.
    pub(super) fn prompted(&mut self) {
        self.is_cut |= self.is_open;
    }

    /// A tool is called, so the text before was commentary.
    pub(super) fn discard(&mut self) -> Action {
        *self = Self::default();
        Action::Answer(String::new())
    }

    /// The whole answer of which `last_piece` is the end.
    pub(super) fn whole(&mut self, last_piece: String) -> String {
        let piece = last_piece.trim();
        if !piece.is_empty() && self.text.trim_end().ends_with(piece) {
            std::mem::take(&mut self.text)
        } else {
            last_piece
        }
    }
}
