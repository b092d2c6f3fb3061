//! What `edits.json` holds. Each key that a release lacked has a default.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Blob, HashKind, Name};

/// The edits of one run: from the files that the checkout had when it began, to those that it left.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Manifest {
    /// The root of the user's checkout, and the way from there to the workspace.
    pub(crate) checkout: Name,
    pub(crate) prefix: Name,
    pub(crate) hash: HashKind,
    pub(crate) edits: Edits,
    pub(crate) renames: Renames,
    /// The permissions that the new files and their folders had in the copy.
    pub(crate) modes: BTreeMap<Name, u32>,
    /// What the agent wrote that git cannot take.
    pub(crate) skipped: Vec<Name>,
    /// Whether the agent left a stash.
    pub(crate) stash: bool,
    /// The ids of earlier runs in the same copy, if these edits include all of theirs. Only an earlier
    /// version wrote any.
    pub(crate) earlier: Vec<String>,
    /// The ids of the earlier runs of the conversation, the first one first.
    #[serde(default)]
    pub(crate) follows: Vec<String>,
    /// The paths into which edits of those runs were merged before this one began.
    #[serde(default)]
    pub(crate) carried: BTreeMap<Name, Carried>,
    /// The edits of the whole conversation, if they are more than these. No apply reads them.
    #[serde(default)]
    pub(crate) span: Option<(Edits, Renames)>,
    /// The paths of that span in which the user's later changes cannot be told from the agent's.
    #[serde(default)]
    pub(crate) entangled: Paths,
    /// The kept copy, if it has work of the agent's that is no edit.
    #[serde(default)]
    pub(crate) work_in_copy: Option<Name>,
    /// What a set-up had made of the new files, before the agent changed them. If the user has such a
    /// file by the time of an apply, this is the base of the merge.
    #[serde(default)]
    pub(crate) prepared: BTreeMap<Name, Blob>,
    /// The edited files that still hold the markers of a conflict.
    #[serde(default)]
    pub(crate) unresolved: Vec<Name>,
    /// What the agent wrote that git ignores.
    #[serde(default)]
    pub(crate) ignored: BTreeMap<Name, Ignored>,
    /// Where the checkout stood when the run began.
    #[serde(default)]
    pub(crate) head: Option<Head>,
    /// The ids of the files that it began from and that commit does not have so. An entangled file
    /// that it began without has an empty one.
    #[serde(default)]
    pub(crate) uncommitted: BTreeMap<Name, String>,
    /// Those of these files that the edits delete, or make what that commit has.
    #[serde(default)]
    pub(crate) discards: Vec<Name>,
    /// The new files that this commit has too, although the copy lacked them.
    #[serde(default)]
    pub(crate) unseen: Vec<Name>,
}

pub(crate) type Edits = BTreeMap<Name, Edit>;
/// The old path of each renamed file, by its new one. Both are among the edits.
pub(crate) type Renames = BTreeMap<Name, Name>;
pub(crate) type Paths = BTreeSet<Name>;

/// What is to become of one path. `None` is no file.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Edit {
    pub(crate) before: Option<Blob>,
    pub(crate) after: Option<Blob>,
}

/// A path in which a reply took over edits that were not applied.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Carried {
    /// What the checkout had there.
    pub(crate) start: Option<Blob>,
    /// The ids of the runs that those edits are from, the first one first.
    pub(crate) runs: Vec<String>,
}

/// What became of an ignored file or folder that the agent wrote.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Ignored {
    /// It is small, and is applied if it is named.
    Saved(Edit),
    /// It is large, and is among the leftovers or in the kept copy.
    Large,
    /// It is a cache, and is not kept.
    Cache,
}

/// A checkout's `HEAD`. A new branch has no commit, and a detached `HEAD` no branch.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Head {
    pub(crate) commit: Option<String>,
    pub(crate) branch: Option<Name>,
}

impl Manifest {
    /// The ids of the earlier runs of its conversation, the first one first.
    pub(crate) fn predecessors(&self) -> &[String] {
        if self.follows.is_empty() { &self.earlier } else { &self.follows }
    }

    /// The edits as people are shown them.
    pub(crate) fn shown(&self) -> (&Edits, &Renames) {
        self.span.as_ref().map_or((&self.edits, &self.renames), |(edits, renames)| (edits, renames))
    }

    /// The paths that a whole apply looks at.
    pub(crate) fn paths(&self) -> Paths {
        self.edits.keys().chain(self.carried.keys()).cloned().collect()
    }

    /// Whether its agent was given the `earlier` run's edit to `path`, and has taken that back.
    pub(crate) fn takes_back(&self, earlier: &Self, path: &Name) -> bool {
        match (self.carried.get(path), earlier.edits.get(path)) {
            (Some(carried), Some(edit)) => {
                carried.start == edit.before && !self.edits.contains_key(path)
            }
            _ => false,
        }
    }

    /// `paths`, and the other end of each rename that has one among them.
    pub(crate) fn with_both_ends(&self, mut paths: Paths) -> Paths {
        for (to, from) in self.renames.iter().chain(self.shown().1) {
            if paths.contains(to) || paths.contains(from) {
                paths.extend([to.clone(), from.clone()]);
            }
        }
        paths
    }
}
