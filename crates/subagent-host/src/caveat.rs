//! The files that a caller should hear of beside a result. The command and the servers all show this
//! one list, so that none of them leaves a kind out.

use std::fmt;

use subagent_core::listing;

use crate::checks::CheckRound;
use crate::ending::{ChangesReport, Ending};

/// How many files one caveat names.
const LISTED_FILES: usize = 100;

/// Some files, and what is to be said of them. `Display` is for the operator.
#[derive(Debug, Clone, Copy)]
pub struct Caveat<'a> {
    to_operator: &'static str,
    to_parent: &'static str,
    paths: &'a [String],
}

impl Caveat<'_> {
    /// The same for a parent model: fixed words, and paths in the workspace.
    pub fn for_parent(&self) -> String {
        format!("{}:{}", self.to_parent, listing::quoted(self.paths, LISTED_FILES, "\n"))
    }
}

impl fmt::Display for Caveat<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.to_operator, listing::quoted(self.paths, LISTED_FILES, "\n  "))
    }
}

impl CheckRound {
    /// What its pass says nothing about.
    pub fn caveat(&self) -> Option<Caveat<'_>> {
        (!self.unread.is_empty()).then_some(Caveat {
            to_operator: "the check did not read these edited files, so their content is untested",
            to_parent: "The check did not read these edited files, so their content is untested",
            paths: &self.unread,
        })
    }
}

impl ChangesReport {
    /// The work that is missing once they are applied, and what keeps them from being applied.
    pub fn caveats(&self) -> impl Iterator<Item = Caveat<'_>> {
        let all = [
            Caveat {
                to_operator: "warning: these edits discard uncommitted work of yours, which only \
                              `subagent undo` brings back",
                to_parent: "These edits discard the user's uncommitted work, so tell the user",
                paths: &self.discards,
            },
            Caveat {
                to_operator: "warning: these replace tracked files that your checkout lacked, so \
                              the agent never saw their content",
                to_parent: "These replace tracked files whose content the agent never saw, so tell \
                            the user",
                paths: &self.unseen,
            },
            Caveat {
                to_operator: "warning: the checkout lacks an earlier run's edits, which only \
                              applying that run brings back",
                to_parent: "The project lacks an earlier job's edits to these, and this job does \
                            not bring them back",
                paths: &self.lost,
            },
            Caveat {
                to_operator: "warning: these still hold the markers of a conflict",
                to_parent: "These still hold the markers of a conflict, so the edits cannot be \
                            applied",
                paths: &self.unresolved,
            },
        ];
        all.into_iter().filter(|caveat| !caveat.paths.is_empty())
    }
}

impl Ending {
    /// Those of its last check, and those of its edits.
    pub fn caveats(&self) -> impl Iterator<Item = Caveat<'_>> {
        let of_edits = self.edits.iter().flat_map(|edits| edits.changes.caveats());
        self.checks.last().and_then(CheckRound::caveat).into_iter().chain(of_edits)
    }
}
