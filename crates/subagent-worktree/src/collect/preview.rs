//! The edits in a copy whose agent is still at work.
//!
//! A collection moves and removes files, and writes the copy's own index. This only reads both, and
//! has a repository of its own for all that git writes.

use std::fs;

use tempfile::TempDir;

use super::{edits_in_index, scan, write_out};
use crate::copy::{Snapshot, transfer};
use crate::error::{At, Error};
use crate::folder::{self, Folder};
use crate::saved::Saved;
use crate::{Changes, Store, files, git};

/// The edits of a live run at one moment, from [`Store::preview`]. Dropping it deletes them.
#[derive(Debug)]
pub struct Preview {
    changes: Changes,
    _folder: TempDir,
}

impl Preview {
    /// The edits, to be read. They are in no store, so an apply of them could never be undone.
    pub fn changes(&self) -> &Changes {
        &self.changes
    }
}

impl Store {
    /// The edits so far of the run with that [id](crate::Worktree::id), which is not disturbed. It is
    /// `None` while its copy is being made, and once its edits are saved. Ignored files and repositories
    /// that the agent has made are left out.
    ///
    /// # Errors
    ///
    /// If the copy cannot be read.
    pub async fn preview(&self, id: &str) -> Result<Option<Preview>, Error> {
        let copy = id.get(..folder::ID_LENGTH).unwrap_or(id);
        let Some(path) = Folder::path_of(&self.copies(), copy) else { return Ok(None) };
        let snapshot = files::read_json::<Snapshot>(&path.join(folder::DESCRIPTION)).ok();
        let Some(theirs) =
            snapshot.filter(|it| it.edits_id(copy) == id && !Folder::is_at_rest(&path))
        else {
            return Ok(None);
        };
        let folder = tempfile::tempdir().at(&std::env::temp_dir())?;
        let ours = with_its_own_repository(&theirs, &folder).await?;
        scan::record_untouched(&ours, &theirs.description()).await?;
        let place = folder.path().join("edits");
        write_out(&ours, edits_in_index(&ours, &[], &place, place.clone()).await?).await?;
        let changes = Changes::reopened(self.clone(), id.to_owned(), Saved::open(place)?);
        Ok(Some(Preview { changes, _folder: folder }))
    }
}

async fn with_its_own_repository(snapshot: &Snapshot, folder: &TempDir) -> Result<Snapshot, Error> {
    let (theirs, ours) = (&snapshot.git_dir, folder.path().join("git"));
    let format = snapshot.git("rev-parse").args(["--show-object-format"]).line().await?;
    git::init_own(&ours, &format).await?;
    let alternates = ours.join("objects/info/alternates");
    fs::write(&alternates, theirs.join("objects").as_os_str().as_encoded_bytes())
        .at(&alternates)?;
    for name in ["index", "info/exclude"] {
        match transfer::tree(&theirs.join(name), &ours.join(name)) {
            Err(error) if !files::is_absence(&error) => return Err(error).at(theirs),
            _ => {}
        }
    }
    Ok(Snapshot { git_dir: ours.into(), ..snapshot.clone() })
}
