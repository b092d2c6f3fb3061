//! What a run's own check has said of its edits, and whether that still holds.

use serde::{Deserialize, Serialize};
use subagent_core::CancellationToken;

use crate::apply::{self, Direction, Merging};
use crate::error::Error;
use crate::stage::sources::Sources;
use crate::{Changes, files};

const VERDICT: &str = "verdict.json";

/// How the latest run of their own check bears on applying some edits now.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Standing {
    /// No verdict is stored with them.
    Unchecked,
    /// It passed on exactly the sources that an apply would give.
    Passed,
    /// It has not run on the sources that an apply would give.
    Outdated,
    /// It failed.
    Failed,
}

#[derive(Serialize, Deserialize)]
struct Verdict {
    passed: bool,
    /// Names the sources that were checked.
    seal: String,
}

impl Changes {
    /// What their own check says of applying them now.
    ///
    /// # Errors
    ///
    /// If the checkout cannot be read; of the kind [`Conflict`](crate::ErrorKind::Conflict) if edits
    /// that have passed no longer fit it.
    pub async fn standing(&self) -> Result<Standing, Error> {
        let (saved, path) = (self.saved(), self.saved().folder.join(VERDICT));
        if !path.exists() {
            return Ok(Standing::Unchecked);
        }
        let Verdict { passed, seal } = files::read_json(&path)?;
        if !passed {
            return Ok(Standing::Failed);
        }
        let writes = apply::preview(saved, Merging::ThreeWays).await?;
        let sources =
            Sources::read(self.checkout(), saved.manifest.hash, self.store().path()).await?;
        Ok(if sources.seal(&writes) == seal { Standing::Passed } else { Standing::Outdated })
    }

    /// Whether their own check passed when it was last run, if it ever was.
    #[doc(hidden)]
    pub fn latest_verdict(&self) -> Option<bool> {
        let verdict: Verdict = files::read_json(&self.saved().folder.join(VERDICT)).ok()?;
        Some(verdict.passed)
    }

    /// Stores the verdict of their own check on the sources of that seal.
    #[doc(hidden)]
    pub fn note_verdict(&self, passed: bool, seal: &str) -> Result<(), Error> {
        let folder = &self.saved().folder;
        if !folder.exists() {
            return Ok(());
        }
        files::write_json(&folder.join(VERDICT), &Verdict { passed, seal: seal.to_owned() })
    }

    /// Names the edits themselves, as a scene does.
    #[doc(hidden)]
    pub fn seal(&self) -> String {
        self.saved().seal()
    }

    /// Applies them only if that gives the sources of that seal, and says whether it did. Another
    /// apply cannot come between the look and the write.
    #[doc(hidden)]
    pub async fn apply_as_checked(
        &self,
        seal: &str,
        cancel: &CancellationToken,
    ) -> Result<bool, Error> {
        Ok(self.run(Direction::Apply, None, Some(seal.to_owned()), cancel).await?.is_some())
    }
}
