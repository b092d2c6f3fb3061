//! Lines of bytes, each within a limit.

use std::fmt;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

use super::Broken;

pub(super) const MAX_LINE_BYTES: usize = 64 << 20;
const READ_BYTES: usize = 32 << 10;

pub(super) struct Lines<R> {
    reader: BufReader<R>,
    line: Vec<u8>,
    /// Whether `line` is whole, as against left by a cancelled read.
    whole: bool,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub(super) fn new(reader: R) -> Self {
        Self {
            reader: BufReader::with_capacity(READ_BYTES, reader),
            line: Vec::new(),
            whole: false,
        }
    }

    pub(super) fn has_buffered_line(&self) -> bool {
        self.reader.buffer().contains(&b'\n')
    }

    /// Goes from a whole line to the next, if all of that has been read already.
    pub(super) fn advance_in_buffer(&mut self) -> bool {
        let buffer = self.reader.buffer();
        let Some(end) = memchr::memchr(b'\n', buffer).filter(|_| self.whole) else { return false };
        self.line.clear();
        self.line.extend(&buffer[..=end]);
        self.reader.consume(end + 1);
        true
    }

    /// Reads the next line, and says whether there was one. Cancel-safe.
    pub(super) async fn advance(&mut self) -> Result<bool, Broken> {
        if std::mem::take(&mut self.whole) {
            self.line.clear();
            self.line.shrink_to(READ_BYTES);
        }
        let room = MAX_LINE_BYTES + 1 - self.line.len();
        let mut limited = (&mut self.reader).take(room as u64);
        limited.read_until(b'\n', &mut self.line).await.map_err(|_| Broken::Closed)?;
        if self.current().len() > MAX_LINE_BYTES {
            return Err(Broken::LineTooLong);
        }
        self.whole = true;
        Ok(!self.line.is_empty())
    }

    pub(super) fn current(&self) -> &[u8] {
        self.line.strip_suffix(b"\n").unwrap_or(&self.line)
    }
}

impl<R> fmt::Debug for Lines<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lines").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::prelude::*;
    use tokio::io::AsyncWriteExt;

    use super::*;

    proptest! {
        #![proptest_config(crate::tests::seeded())]

        #[test]
        fn chunk_borders_and_cancelled_reads_change_nothing(
            sent in prop::collection::vec("[^\n]{0,12}", 0..6),
            chunk in 1..9_usize,
        ) {
            let bytes: String = sent.iter().map(|line| format!("{line}\n")).collect();
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            let received = runtime.enable_time().start_paused(true).build()?.block_on(async {
                let (mut writer, reader) = tokio::io::duplex(chunk);
                let mut lines = Lines::new(reader);
                let mut received = Vec::new();
                for piece in bytes.as_bytes().chunks(chunk) {
                    writer.write_all(piece).await.unwrap();
                    while tokio::time::timeout(Duration::from_secs(1), lines.advance()).await.is_ok() {
                        received.push(String::from_utf8(lines.current().to_vec()).unwrap());
                        if lines.advance_in_buffer() {
                            received.push(String::from_utf8(lines.current().to_vec()).unwrap());
                        }
                    }
                }
                received
            });
            prop_assert_eq!(received, sent);
        }
    }
}
