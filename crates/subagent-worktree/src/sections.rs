//! Reading a saved patch file by file.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;

use crate::{ChangeKind, Changes, FileChange};

/// How many lines a patch adds to one file, and how many it removes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LineCount {
    /// The new lines.
    pub added: u64,
    /// The old lines.
    pub removed: u64,
    /// Whether the file is binary or large, so that no line is counted.
    pub is_binary: bool,
}

impl Changes {
    /// Writes the part of the patch that is about `files` to `sink`, and counts the lines of each.
    ///
    /// # Errors
    ///
    /// If the patch cannot be read, or `sink` cannot be written.
    pub fn write_patch(
        &self,
        files: &[FileChange],
        sink: &mut dyn Write,
    ) -> io::Result<Vec<LineCount>> {
        let mut counts = vec![LineCount::default(); files.len()];
        let Some(patch) = self.own_patch() else { return Ok(counts) };
        let headings: HashMap<_, _> = files.iter().map(heading).zip(0..).collect();
        let (mut patch, mut line) = (BufReader::new(File::open(patch)?), Vec::new());
        let (mut current, mut is_in_a_hunk) = (None::<usize>, false);
        while patch.read_until(b'\n', &mut line)? > 0 {
            // No line of a hunk begins like this.
            if line.starts_with(b"diff --git ") {
                current = headings.get(&line).copied();
                is_in_a_hunk = false;
            }
            if let Some(count) = current.map(|index| &mut counts[index]) {
                match &line[..] {
                    [b'@', b'@', b' ', ..] => is_in_a_hunk = true,
                    [b'+', ..] if is_in_a_hunk => count.added += 1,
                    [b'-', ..] if is_in_a_hunk => count.removed += 1,
                    b"GIT binary patch\n" => count.is_binary = true,
                    _ => {}
                }
                sink.write_all(&line)?;
            }
            line.clear();
        }
        Ok(counts)
    }
}

/// The line with which git begins the patch of `file`.
fn heading(file: &FileChange) -> Vec<u8> {
    let from = match &file.kind {
        ChangeKind::Renamed { from } => from,
        _ => &file.path,
    };
    format!("diff --git {} {}\n", quoted("a/", from), quoted("b/", &file.path)).into()
}

/// A path as git writes it: in quotes and with C's escapes, unless it is all printable ASCII.
fn quoted(side: &str, path: &Path) -> String {
    let bytes = path.as_os_str().as_encoded_bytes();
    let spell = |&byte: &u8| match byte {
        7..=13 => format!("\\{}", char::from(b"abtnvfr"[usize::from(byte) - 7])),
        b'"' | b'\\' => format!("\\{}", char::from(byte)),
        b' '..=b'~' => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    let name: String = bytes.iter().map(spell).collect();
    if name.len() == bytes.len() { format!("{side}{name}") } else { format!("\"{side}{name}\"") }
}
