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
mod earlier;
mod name;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub(crate) use self::blobs::{Blob, BlobKind, Blobs, HashKind};
pub(crate) use self::earlier::{Applied, applied_edits};
pub(crate) use self::name::Name;
use crate::error::Error;
use crate::files;

pub(crate) const MANIFEST: &str = "edits.json";
pub(crate) const BLOBS: &str = "blobs";
pub(crate) const PATCH: &str = "patch";
pub(crate) const LEFTOVERS: &str = "leftovers";

/// The edits of one run.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Manifest {
    /// The root of the user's checkout, and the way from there to the workspace.
    pub(crate) checkout: Name,
    pub(crate) prefix: Name,
    pub(crate) hash: HashKind,
    pub(crate) edits: BTreeMap<Name, Edit>,
    /// The old path of each renamed file, by its new one. Both are among the edits.
    pub(crate) renames: BTreeMap<Name, Name>,
    /// The permissions that the new files and their folders had in the copy.
    pub(crate) modes: BTreeMap<Name, u32>,
    /// What the agent wrote that is no edit.
    pub(crate) skipped: Vec<Name>,
    /// Whether the agent left a stash.
    pub(crate) stash: bool,
    /// The ids of the edits of earlier runs in the same copy, which these include.
    pub(crate) earlier: Vec<String>,
    /// The paths whose edit takes back an applied one of those. Only these do not start from the
    /// files as they were copied.
    #[serde(default)]
    pub(crate) reverts: Vec<Name>,
}

/// What is to become of one path. `None` is no file.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Edit {
    pub(crate) before: Option<Blob>,
    pub(crate) after: Option<Blob>,
}

/// A [`Manifest`] with its folder, which exists unless there was nothing to keep.
#[derive(Debug, Clone)]
pub(crate) struct Saved {
    pub(crate) folder: PathBuf,
    /// Where the edits are, or will be, among those of earlier runs. A draft's `folder` is elsewhere.
    pub(crate) home: PathBuf,
    pub(crate) manifest: Manifest,
}

impl Saved {
    pub(crate) fn open(folder: PathBuf) -> Result<Self, Error> {
        Ok(Self {
            manifest: files::read_json(&folder.join(MANIFEST))?,
            home: folder.clone(),
            folder,
        })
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
        (1..).take_while(|&number| applied_journal(&self.folder, number).exists()).count()
    }
}

/// Where the journal of the apply of that number is kept, from 1.
pub(crate) fn applied_journal(folder: &Path, number: usize) -> PathBuf {
    folder.join(format!("applied-{number}.json"))
}
