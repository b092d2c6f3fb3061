//! A run's edits in the store: all that is needed to apply and undo them, with no help from the
//! user's repository.
//!
//! ```text
//! edits/ID/edits.json       each changed path, before and after
//!          blobs/           their contents, and whatever an apply has replaced
//!          patch            the same edits for people and for `git apply`
//!          applied-N.json   the journal of each apply that has not been undone
//!          verdict.json     what their own check said, and of which sources
//!          leftovers/       what the agent made that is no edit
//! ```

mod blobs;
mod edits;
mod name;

use std::path::{Path, PathBuf};

pub(crate) use self::blobs::{Blob, BlobKind, Blobs, HashKind};
pub(crate) use self::edits::{Carried, Edit, Edits, Head, Ignored, Manifest, Paths, Renames};
pub(crate) use self::name::Name;
use crate::error::Error;
use crate::{files, lock};

pub(crate) const MANIFEST: &str = "edits.json";
pub(crate) const BLOBS: &str = "blobs";
pub(crate) const PATCH: &str = "patch";
pub(crate) const LEFTOVERS: &str = "leftovers";

/// A [`Manifest`] with its folder, which exists unless there was nothing to keep.
#[derive(Debug, Clone)]
pub(crate) struct Saved {
    pub(crate) folder: PathBuf,
    /// Where the edits are, or will be, among those of other runs. A draft's `folder` is elsewhere.
    pub(crate) home: PathBuf,
    pub(crate) manifest: Manifest,
    /// Empty for the run's own checkout. For any other, this tells its journals apart.
    pub(crate) place: String,
}

impl Saved {
    pub(crate) fn new(folder: PathBuf, manifest: Manifest) -> Self {
        Self { home: folder.clone(), folder, manifest, place: String::new() }
    }

    pub(crate) fn open(folder: PathBuf) -> Result<Self, Error> {
        let mut manifest: Manifest = files::read_json(&folder.join(MANIFEST))?;
        // A reply of an earlier version began from the conversation's start, and so carried all.
        for id in manifest.earlier.iter().filter(|id| folder.with_file_name(id).exists()) {
            let earlier: Manifest = files::read_json(&folder.with_file_name(id).join(MANIFEST))?;
            for (path, edit) in earlier.edits {
                let start = manifest.edits.get(&path).unwrap_or(&edit).before.clone();
                let carried = Carried { start, runs: Vec::new() };
                manifest.carried.entry(path).or_insert(carried).runs.push(id.clone());
            }
        }
        Ok(Self::new(folder, manifest))
    }

    /// The same edits, for the files under `root`.
    pub(crate) fn for_files_in(&self, root: &Path) -> Self {
        let manifest = Manifest { checkout: root.into(), ..self.manifest.clone() };
        Self { manifest, place: format!("-{}", lock::name_of(root)), ..self.clone() }
    }

    pub(crate) fn id(&self) -> String {
        self.home.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// The edits of another run, unless they were removed.
    pub(crate) fn of_run(&self, id: &str) -> Result<Option<Self>, Error> {
        Some(self.home.with_file_name(id)).filter(|it| it.exists()).map(Self::open).transpose()
    }

    pub(crate) fn blobs(&self) -> Blobs {
        Blobs { folder: self.folder.join(BLOBS), hash: self.manifest.hash }
    }

    /// A name for the edits, which changes with any of them.
    pub(crate) fn seal(&self) -> String {
        let edits = serde_json::to_vec(&self.manifest.edits).unwrap_or_default();
        format!("{:032x}", u128::from(siphasher::sip128::SipHasher13::new().hash(&edits)))
    }

    /// How many applies have not been undone.
    pub(crate) fn applies(&self) -> usize {
        (1..).take_while(|&number| self.journal(number).exists()).count()
    }

    pub(crate) fn journal(&self, number: usize) -> PathBuf {
        applied_journal(&self.folder, &self.place, number)
    }
}

/// Where the journal of the apply of that number is kept, from 1.
pub(crate) fn applied_journal(folder: &Path, place: &str, number: usize) -> PathBuf {
    folder.join(format!("applied{place}-{number}.json"))
}
