//! What a run's own check has said of its edits, and whether that still holds.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use subagent_core::CancellationToken;

use crate::apply::{self, Direction, Merging, Preview};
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
    /// It has not run on the sources that an apply would give, or the edits no longer fit.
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
    /// If the checkout cannot be read.
    pub async fn standing(&self) -> Result<Standing, Error> {
        let seal = match self.seal_of_a_pass() {
            Ok(seal) => seal,
            Err(standing) => return Ok(standing),
        };
        let saved = self.saved();
        let Preview::Fits(writes) = apply::preview_some(saved, None, Merging::ThreeWays).await?
        else {
            return Ok(Standing::Outdated);
        };
        let sources =
            Sources::read(self.checkout(), saved.manifest.hash, self.store().path()).await?;
        Ok(if sources.seal(&writes) == seal { Standing::Passed } else { Standing::Outdated })
    }

    /// Like [`apply_some`](Self::apply_some), and also gives what their own check says of the result.
    /// Asking for the [`standing`](Self::standing) first would miss an apply that comes in between.
    ///
    /// # Errors
    ///
    /// Those of `apply_some`.
    pub async fn apply_with_standing(
        &self,
        paths: &[PathBuf],
        directory: &Path,
        cancel: &CancellationToken,
    ) -> Result<(Vec<PathBuf>, Standing), Error> {
        let (pass, only) = (self.seal_of_a_pass(), self.only(paths, directory)?);
        if let Ok(seal) = &pass
            && !self.is_empty()
            && let Some(written) =
                self.run(Direction::Apply, only, Some(seal.clone()), cancel).await?
        {
            // No check sees the ignored files that the agent wrote, and no seal has them.
            let applied = self.written();
            let has_ignored = self.ignored().any(|(path, _)| applied.iter().any(|it| it == path));
            return Ok((written, if has_ignored { Standing::Outdated } else { Standing::Passed }));
        }
        let written = self.apply_some(paths, directory, cancel).await?;
        Ok((written, pass.err().unwrap_or(Standing::Outdated)))
    }

    /// Names the sources on which their own check has passed. Otherwise it gives their standing, which
    /// then does not depend on the checkout.
    fn seal_of_a_pass(&self) -> Result<String, Standing> {
        let path = self.saved().folder.join(VERDICT);
        match files::read_json(&path) {
            Ok(Verdict { passed: true, seal }) if self.saved().place.is_empty() => Ok(seal),
            // Another worktree has other ignored files, such as what is installed.
            Ok(Verdict { passed: true, .. }) => Err(Standing::Outdated),
            Ok(Verdict { passed: false, .. }) => Err(Standing::Failed),
            Err(_) if path.exists() => Err(Standing::Outdated),
            Err(_) => Err(Standing::Unchecked),
        }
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
