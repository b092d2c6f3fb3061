//! Files that a sparse checkout leaves out. git drops that mark once it finds such a file, so an undo
//! has to put it back.

use std::path::Path;

use super::journal::Plan;
use crate::git::{self, Git};
use crate::saved::Name;

/// The files that `plan` adds and that git has marked as left out.
pub(super) async fn among_the_new(checkout: &Path, plan: &Plan) -> Vec<Name> {
    let is_new = |path: &Name| plan.new.contains_key(path) && !plan.old.contains_key(path);
    let setting = Git::in_checkout(checkout, "config").args(["--bool", "core.sparseCheckout"]);
    if !plan.new.keys().any(is_new) || !setting.line().await.is_ok_and(|value| value == "true") {
        return Vec::new();
    }
    let listing = Git::in_checkout(checkout, "ls-files").args(["-z", "-t"]).run().await;
    let listing = listing.unwrap_or_default();
    let left_out = git::fields(&listing).filter_map(|entry| entry.strip_prefix(b"S "));
    left_out.map(|path| git::path(path).into()).filter(is_new).collect()
}

/// Marks those of `paths` as left out that are gone again.
pub(super) async fn leave_out(checkout: &Path, paths: &[Name]) {
    let gone = paths.iter().filter(|path| checkout.join(path).symlink_metadata().is_err());
    let gone: Vec<_> = gone.map(|path| path.to_path_buf()).collect();
    let marking =
        Git::in_checkout(checkout, "update-index").args(["--skip-worktree", "-z", "--stdin"]);
    if !gone.is_empty()
        && let Err(error) = marking.input(git::terminated(&gone)).run().await
    {
        tracing::warn!(%error, "git shows files outside the sparse checkout as deleted");
    }
}
