//! The client's bytes, split into frames that wait to be handled.

use std::collections::VecDeque;

use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};

use crate::outline::Outline;

/// The longest message, without its newline.
pub(crate) const MAX_FRAME_BYTES: usize = 16 << 20;
/// Once the waiting frames hold this much, no more is read.
const MAX_WAITING_BYTES: usize = 16 << 20;
const READ_BYTES: usize = 64 << 10;

/// One line from the client.
pub(crate) enum Frame {
    Whole(Vec<u8>),
    /// Only what a refusal needs is kept.
    TooLong(Box<Outline>),
}

impl Frame {
    fn extend(&mut self, bytes: &[u8]) {
        match self {
            Self::Whole(line) if line.len() + bytes.len() <= MAX_FRAME_BYTES => line.extend(bytes),
            Self::Whole(line) => {
                let mut outline = Outline::of(line);
                outline.extend(bytes);
                *self = Self::TooLong(outline.into());
            }
            Self::TooLong(outline) => outline.extend(bytes),
        }
    }

    /// The memory that it holds. An empty line counts too, so that a flood of them has a bound.
    fn bytes(&self) -> usize {
        match self {
            Self::Whole(line) => size_of::<Self>() + line.capacity(),
            Self::TooLong(_) => READ_BYTES,
        }
    }
}

pub(crate) struct Input<R> {
    reader: BufReader<R>,
    /// The frame whose newline has not come yet.
    partial: Frame,
    waiting: VecDeque<Frame>,
    waiting_bytes: usize,
    has_ended: bool,
}

impl<R: AsyncRead + Unpin> Input<R> {
    pub(crate) fn new(reader: R) -> Self {
        Self {
            reader: BufReader::with_capacity(READ_BYTES, reader),
            partial: Frame::Whole(Vec::new()),
            waiting: VecDeque::new(),
            waiting_bytes: 0,
            has_ended: false,
        }
    }

    pub(crate) fn can_read(&self) -> bool {
        !self.has_ended && self.waiting_bytes < MAX_WAITING_BYTES
    }

    /// Whether the input has ended, and its last frame has been taken.
    pub(crate) fn is_exhausted(&self) -> bool {
        self.has_ended && self.waiting.is_empty()
    }

    pub(crate) fn pop(&mut self) -> Option<Frame> {
        let frame = self.waiting.pop_front()?;
        self.waiting_bytes -= frame.bytes();
        Some(frame)
    }

    /// Reads once. A failure counts as the end, and the last line needs no newline. Cancel-safe.
    pub(crate) async fn read(&mut self) {
        let bytes = self.reader.fill_buf().await.unwrap_or_else(|error| {
            tracing::error!(%error, "the client's input could not be read");
            &[]
        });
        let length = bytes.len();
        self.has_ended = length == 0;
        let bytes = if self.has_ended { b"\n" } else { bytes };
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let ending = piece.strip_suffix(b"\n");
            self.partial.extend(ending.unwrap_or(piece));
            if ending.is_some() {
                let frame = std::mem::replace(&mut self.partial, Frame::Whole(Vec::new()));
                self.waiting_bytes += frame.bytes();
                self.waiting.push_back(frame);
            }
        }
        self.reader.consume(length);
    }
}
