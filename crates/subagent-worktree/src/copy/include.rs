//! The ignored files that come along: those that `.worktreeinclude` lists, and the agent's own.

use std::fs;
use std::path::{Path, PathBuf};

use subagent_core::CancellationToken;

use super::transfer;
use crate::checkout::Checkout;
use crate::error::{At, Cause, Error};
use crate::files::{self, is_behind_symlink, make_symlink};
use crate::git;
use crate::saved::Name;

const LIST: &str = ".worktreeinclude";

/// What [`copy`] did.
#[derive(Default)]
pub(super) struct Included {
    pub(super) paths: Vec<Name>,
    pub(super) warnings: Vec<String>,
}

/// The untracked files that match the checkout's list, which git reads like a `.gitignore`.
pub(super) async fn listed(checkout: &Checkout) -> Result<Vec<PathBuf>, Error> {
    if !checkout.root.join(LIST).is_file() {
        return Ok(Vec::new());
    }
    let listing =
        checkout.git("ls-files").args(["-z", "--others", "--ignored", "--exclude-from", LIST]);
    Ok(git::paths(&listing.run().await?).collect())
}

/// The files or folders of these names from the root down to the workspace, where agents look.
pub(super) fn of_the_agent(checkout: &Checkout, names: &[&str]) -> Vec<PathBuf> {
    let in_folder = |folder: &Path| names.iter().map(|name| folder.join(name)).collect::<Vec<_>>();
    checkout.prefix.ancestors().flat_map(in_folder).collect()
}

/// Copies what is at or under `paths` and is not in the copy yet.
pub(super) fn copy(
    from: &Path,
    to: &Path,
    mut paths: Vec<PathBuf>,
    cancel: &CancellationToken,
) -> Result<Included, Error> {
    let mut included = Included::default();
    while let Some(path) = paths.pop() {
        if cancel.is_cancelled() {
            return Err(Cause::Cancelled.into());
        }
        let (source, target) = (from.join(&path), to.join(&path));
        let Ok(found) = source.symlink_metadata() else { continue };
        if is_behind_symlink(to, &path) {
            continue;
        }
        if found.is_dir() {
            // A nested repository comes as plain files.
            let names = files::names(&source).filter(|name| name != ".git");
            paths.extend(names.map(|name| path.join(name)));
        } else if target.symlink_metadata().is_err() {
            if !transfer::paths(from, to, vec![path.clone()])?.unreadable.is_empty() {
                included.warnings.push(super::lacks(&path));
                continue;
            }
            if found.is_symlink() {
                point_into_the_copy(from, to, &target).at(&target)?;
            }
            included.paths.push(path.into());
        }
    }
    Ok(included)
}

/// Moves a symlink that names a place in the checkout to that place in the copy. Package managers
/// make such links, and through them the copy would test the checkout's code.
fn point_into_the_copy(checkout: &Path, copy: &Path, link: &Path) -> std::io::Result<()> {
    if let Ok(place) =
        fs::read_link(link).unwrap_or_default().strip_prefix(checkout).map(|p| copy.join(p))
    {
        fs::remove_file(link)?;
        make_symlink(&place, link)?;
    }
    Ok(())
}
