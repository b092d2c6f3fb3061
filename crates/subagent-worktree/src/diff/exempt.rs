//! The files that a review may go without: binaries, lock files and generated files.
//!
//! A change must not be able to exempt itself. So attributes are those of its base, and a file counts
//! as binary by its contents on both sides.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use subagent_core::Omission;

use super::index::Index;
use super::listing::{Comparison, Content, Entry};
use crate::error::{At, Error};
use crate::git::{self, LARGE_FILE_BYTES};

const LOCK_FILE_ENDINGS: [&str; 8] = [
    ".lock",
    ".lockfile",
    ".lock.hcl",
    ".lock.json",
    "-lock.json",
    "-lock.yaml",
    "go.sum",
    "npm-shrinkwrap.json",
];
/// How much of a file is looked at to tell a binary, which is as much as git takes.
const SAMPLE_BYTES: usize = 8000;

/// What git's attributes say of a change's files.
#[derive(Default)]
pub(super) struct Marks {
    /// Marked in the base as generated, or as not to be compared.
    generated: BTreeSet<PathBuf>,
    /// Stored in another form than the disk has, such as a pointer or ciphertext. A diff shows only that.
    filtered: BTreeSet<PathBuf>,
}

impl Marks {
    pub(super) async fn read(base: &Index, comparisons: &[Comparison]) -> Result<Self, Error> {
        let entries = comparisons.iter().flat_map(|comparison| &comparison.entries);
        let paths: Vec<_> = entries.flat_map(|entry| entry.paths.clone()).collect();
        let mut marks = Self::default();
        for comparison in comparisons {
            marks.add(&comparison.index, &paths, &["filter"]).await?;
        }
        marks.add(base, &paths, &["linguist-generated", "diff", "filter"]).await?;
        Ok(marks)
    }

    /// Adds the `attributes` that `paths` have in `index`.
    async fn add(
        &mut self,
        index: &Index,
        paths: &[PathBuf],
        attributes: &[&str],
    ) -> Result<(), Error> {
        let asking = index.git("check-attr").args(["-z", "--cached", "--stdin"]).args(attributes);
        let answers = asking.input(git::terminated(paths)).run().await?;
        let fields: Vec<_> = answers.split(|&byte| byte == 0).collect();
        for answer in fields.chunks(3) {
            match answer {
                [path, b"linguist-generated", b"set" | b"true"] | [path, b"diff", b"unset"] => {
                    self.generated.insert(git::path(path));
                }
                [_, b"filter", b"unspecified" | b"unset"] => {}
                // One such as nbstripout only takes a part away, and the rest can be read.
                [_, b"filter", name] if name.contains_str("strip") => {}
                [path, b"filter", _] => _ = self.filtered.insert(git::path(path)),
                _ => {}
            }
        }
        Ok(())
    }
}

/// Why `entry` may be left out if it does not fit.
pub(super) fn excuse(entry: &Entry, marks: &Marks) -> Option<Omission> {
    if entry.paths.iter().all(|path| is_lock_file(path)) {
        Some(Omission::LockFile)
    } else {
        entry.paths.iter().all(|path| marks.generated.contains(path)).then_some(Omission::Generated)
    }
}

fn is_lock_file(path: &Path) -> bool {
    LOCK_FILE_ENDINGS.iter().any(|ending| path.to_string_lossy().ends_with(ending))
}

/// Why there can be no patch of `entry`, if that is so.
pub(super) async fn obstacle(
    index: &Index,
    entry: &Entry,
    marks: &Marks,
) -> Result<Option<Omission>, Error> {
    if entry.is_unmerged {
        return Ok(Some(Omission::Unmerged));
    }
    if entry.has_new_content && marks.filtered.contains(entry.path()) {
        return Ok(Some(behind_a_filter(index, entry.path()).await));
    }
    if !entry.is_opaque {
        return Ok(None);
    }
    let (mut is_binary, mut is_large, mut is_utf16) = (true, false, false);
    for side in &entry.sides {
        let (start, size) = sample(index, entry.path(), side).await?;
        is_utf16 = looks_like_utf16(&start);
        is_binary &= start.is_empty() || looks_binary(&start);
        is_large |= size > LARGE_FILE_BYTES;
    }
    if is_utf16 && entry.has_new_content {
        // git gives no patch of such a text that can be read, and it may be a source.
        return Ok(Some(Omission::Unreadable));
    }
    Ok(if is_binary { Some(Omission::Binary) } else { is_large.then_some(Omission::TooLarge) })
}

/// Why a file whose stored form hides it is left out. Only the disk can show that it is no text, which
/// a pointer that LFS has not fetched does not.
async fn behind_a_filter(index: &Index, path: &Path) -> Omission {
    match sample(index, path, &Content::OnDisk).await {
        Ok((start, _)) if looks_binary(&start) && !looks_like_utf16(&start) => Omission::Binary,
        _ => Omission::Unreadable,
    }
}

/// The start of a file, and its size.
async fn sample(index: &Index, path: &Path, content: &Content) -> Result<(Vec<u8>, u64), Error> {
    match content {
        Content::Object(id) => {
            let size = index.git("cat-file").args(["-s", id]).line().await?;
            let start = index.git("cat-file").args(["blob", id]).at_most(SAMPLE_BYTES).await?;
            Ok((start.bytes, size.parse().unwrap_or(u64::MAX)))
        }
        Content::OnDisk => {
            let (path, mut start) = (index.root.join(path), Vec::new());
            let file = File::open(&path).at(&path)?;
            let size = file.metadata().at(&path)?.len();
            file.take(SAMPLE_BYTES as u64).read_to_end(&mut start).at(&path)?;
            Ok((start, size))
        }
    }
}

/// One NUL is enough for git, and would hide any source. Here a tenth must be no text.
fn looks_binary(start: &[u8]) -> bool {
    let is_odd =
        |c: &char| *c == char::REPLACEMENT_CHARACTER || (c.is_control() && !c.is_whitespace());
    let odd = String::from_utf8_lossy(start).chars().filter(is_odd).count();
    start.contains(&0) && odd * 10 >= start.len()
}

/// Whether it has a byte-order mark, or else is mostly ASCII text with a NUL beside each letter.
fn looks_like_utf16(start: &[u8]) -> bool {
    let (units, _) = start.as_chunks();
    let is_letter = |byte: u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    let letters = units.iter().filter(|unit| matches!(**unit, [0, it] | [it, 0] if is_letter(it)));
    matches!(start, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) || letters.count() * 4 > units.len() * 3
}
