//! The record of an apply, written before the checkout is touched.
//!
//! Its phase is the extension of its file, so that moving on is one rename and needs no room.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::disk::Nodes;
use crate::error::Error;
use crate::files;
use crate::saved::{BLOBS, Blobs, HashKind, Name, Paths};

/// All that one apply or undo takes out of a checkout and puts into it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Plan {
    pub(super) old: Nodes,
    pub(super) new: Nodes,
    /// The old path of each renamed file, by its new one.
    pub(super) renames: BTreeMap<Name, Name>,
}

impl Plan {
    pub(super) fn touches(&self, path: &Path) -> bool {
        self.old.contains_key(path) || self.new.contains_key(path)
    }

    /// The files and symlinks that it writes or removes.
    pub(super) fn files(&self) -> Paths {
        let nodes = self.old.iter().chain(&self.new).filter(|(_, node)| node.blob().is_some());
        nodes.map(|(path, _)| path.clone()).collect()
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Journal {
    pub(super) checkout: Name,
    /// The folder of the saved edits.
    pub(super) edits: Name,
    pub(super) hash: HashKind,
    pub(super) purpose: Purpose,
    /// Makes the names of this apply's temporary files its own.
    pub(super) nonce: u32,
    pub(super) plan: Plan,
    /// The paths whose edits it takes, unless those are all.
    #[serde(default)]
    pub(super) paths: Option<Paths>,
    /// See [`Saved::place`](crate::saved::Saved::place).
    #[serde(default)]
    pub(super) place: String,
    /// The new files that a sparse checkout had left out.
    #[serde(default)]
    pub(super) sparse: Vec<Name>,
}

/// What a journal is for, with the number of the apply among those of its edits.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Purpose {
    Apply(usize),
    Undo(usize),
}

impl Journal {
    pub(super) fn blobs(&self) -> Blobs {
        Blobs { folder: self.edits.join(BLOBS), hash: self.hash }
    }
}

/// How far an apply is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    /// New files are being written beside their places. The user's are as they were.
    Staging,
    /// Old files are being moved aside, and new ones into their places.
    Swapping,
    /// Every new file was seen in its place. Only the old ones are still to be removed.
    Committed,
}

/// The place for the journal of one checkout. Only the holder of that checkout's lock writes there.
#[derive(Debug, Clone)]
pub(crate) struct Slot(pub(crate) PathBuf);

impl Slot {
    pub(super) fn path(&self, phase: Phase) -> PathBuf {
        self.0.with_extension(match phase {
            Phase::Staging => "staging",
            Phase::Swapping => "swapping",
            Phase::Committed => "committed",
        })
    }

    /// The phase of the apply that is not over, if there is one.
    pub(super) fn phase(&self) -> Option<Phase> {
        let phases = [Phase::Staging, Phase::Swapping, Phase::Committed];
        phases.into_iter().find(|&phase| self.path(phase).exists())
    }

    pub(crate) fn is_in_use(&self) -> bool {
        self.phase().is_some()
    }

    /// Whether the apply that is not over is one of the edits in `folder`.
    pub(crate) fn is_for(&self, folder: &Path) -> bool {
        let journal = self.phase().map(|phase| files::read_json::<Journal>(&self.path(phase)));
        journal.is_some_and(|journal| journal.is_ok_and(|journal| *journal.edits == *folder))
    }

    pub(super) fn begin(&self, journal: &Journal) -> Result<(), Error> {
        files::make_private_folder(self.0.parent().unwrap_or(&self.0))?;
        files::write_json(&self.path(Phase::Staging), journal)
    }

    pub(super) fn advance(&self, from: Phase, to: Phase) -> Result<(), Error> {
        files::rename(&self.path(from), &self.path(to))
    }
}

/// The checkout that the journal in `file` is for.
pub(crate) fn checkout_of(file: &Path) -> Result<PathBuf, Error> {
    Ok(files::read_json::<Journal>(file)?.checkout.to_path_buf())
}
