//! As much of a change as a reviewer can be given, and the names of the rest.

use std::path::Path;

use bstr::ByteSlice;
use subagent_core::{LeftOut, Omission};

use super::exempt::{self, Marks};
use super::listing::{Comparison, Entry};
use crate::error::Error;

/// The most bytes of a patch. Both agents take a task of 1 MiB, which has the instructions too.
const MAX_BYTES: usize = 900_000;
/// Lock files and generated files are shown only while the patch stays below this.
const MAX_BYTES_WITH_EXTRAS: usize = 256 << 10;
/// How many files go to one call of git, whose command line is limited.
const BATCH: usize = if cfg!(windows) { 100 } else { 1000 };
/// How many calls may give too much before all that remains is left out untried.
const MAX_OVERFLOWS: usize = 100;

/// A file to show, and the reason to give if it does not fit.
type Wanted<'a> = (&'a Entry, Omission);

#[derive(Default)]
pub(super) struct Patch {
    pub(super) text: String,
    pub(super) left_out: Vec<LeftOut>,
    heading: &'static str,
    overflows: usize,
}

impl Patch {
    /// Adds the sources of all `comparisons`, and then what else there is room for.
    pub(super) async fn fill(
        &mut self,
        comparisons: &[Comparison],
        marks: &Marks,
    ) -> Result<(), Error> {
        let mut later = Vec::new();
        for comparison in comparisons {
            let (mut sources, mut extras) = (Vec::new(), Vec::new());
            for entry in &comparison.entries {
                let obstacle = exempt::obstacle(&comparison.index, entry, marks).await?;
                match (obstacle, exempt::excuse(entry, marks)) {
                    (Some(Omission::TooLarge), Some(reason)) | (Some(reason), _) => {
                        self.leave_out(entry.path(), reason);
                    }
                    (None, Some(excuse)) => extras.push((entry, excuse)),
                    (None, None) => sources.push((entry, Omission::TooLarge)),
                }
            }
            self.add(comparison, &sources, MAX_BYTES).await?;
            later.push((comparison, extras));
        }
        for (comparison, extras) in later {
            self.add(comparison, &extras, MAX_BYTES_WITH_EXTRAS).await?;
        }
        Ok(())
    }

    /// Adds each of `files` whole or not at all. A batch that does not fit is tried in halves.
    async fn add(
        &mut self,
        comparison: &Comparison,
        files: &[Wanted<'_>],
        limit: usize,
    ) -> Result<(), Error> {
        let mut batches: Vec<_> = files.chunks(BATCH).rev().collect();
        while let Some(batch) = batches.pop() {
            let may_try = self.overflows < MAX_OVERFLOWS && self.text.len() < limit;
            if may_try && self.add_whole(comparison, batch, limit).await? {
                continue;
            }
            if may_try && batch.len() > 1 {
                let (first, second) = batch.split_at(batch.len() / 2);
                batches.extend([second, first]);
            } else {
                for (entry, reason) in batch {
                    self.leave_out(entry.path(), *reason);
                }
            }
        }
        Ok(())
    }

    /// Says whether all of `batch` is accounted for now. If not, nothing of it was added.
    async fn add_whole(
        &mut self,
        comparison: &Comparison,
        batch: &[Wanted<'_>],
        limit: usize,
    ) -> Result<bool, Error> {
        let flags = ["--text", "--find-renames", "--unified=3", "--submodule=short"];
        let diff = comparison.diff().args(flags).args(["--src-prefix=a/", "--dst-prefix=b/", "--"]);
        let diff = diff.env("GIT_LITERAL_PATHSPECS", "1");
        let diff = diff.args(batch.iter().flat_map(|(entry, _)| &entry.paths));
        let patch = diff.at_most(limit - self.text.len()).await?;
        let text = escaped(&patch.bytes);
        if patch.is_cut || self.text.len() + text.len() > limit {
            self.overflows += 1;
            return Ok(false);
        }
        // git can succeed, and print nothing for a file that it has listed.
        let names_a_path =
            |line: &&[u8]| line.starts_with(b"diff --git ") || line.starts_with(b"rename to ");
        let shown = patch.bytes.lines().filter(names_a_path).count();
        if shown < batch.iter().map(|(entry, _)| entry.paths.len()).sum() {
            let [(entry, _)] = batch else { return Ok(false) };
            self.leave_out(entry.path(), Omission::Unreadable);
            return Ok(true);
        }
        if std::mem::replace(&mut self.heading, comparison.heading) != comparison.heading {
            self.text += &format!("\n{}\n\n", comparison.heading);
        }
        self.text += &text;
        Ok(true)
    }

    pub(super) fn leave_out(&mut self, path: &Path, reason: Omission) {
        let path = path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
        self.left_out.push(LeftOut::new(path, reason));
    }
}

/// `bytes` with `\xNN` for each that is not UTF-8. One replacement character for all of them would
/// make different lines look the same.
fn escaped(bytes: &[u8]) -> String {
    let chunks = <[u8]>::utf8_chunks(bytes);
    chunks.map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}
