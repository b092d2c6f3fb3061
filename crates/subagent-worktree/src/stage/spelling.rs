//! The paths by which a user can mean one file of a checkout.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::sources::Sources;
use crate::checkout::Checkout;

/// Spells a path from the root and from the workspace, by itself and through any symlink to it.
pub(super) struct Spelling<'a> {
    prefix: &'a Path,
    /// The symlinks among the sources, by the place in the checkout that they lead to.
    links: HashMap<PathBuf, Vec<PathBuf>>,
}

impl<'a> Spelling<'a> {
    pub(super) fn new(checkout: &'a Checkout, sources: &Sources) -> Self {
        let mut links: HashMap<_, Vec<_>> = HashMap::new();
        for link in sources.paths().filter(|path| checkout.root.join(path).is_symlink()) {
            if let Ok(target) = dunce::canonicalize(checkout.root.join(&link))
                && let Ok(target) = target.strip_prefix(&checkout.root)
            {
                links.entry(target.to_owned()).or_default().push(link);
            }
        }
        Self { prefix: &checkout.prefix, links }
    }

    /// Each spelling of `path`, which counts from the root.
    pub(super) fn of(&self, path: &Path) -> Vec<PathBuf> {
        let mut all = vec![path.to_owned()];
        for target in path.ancestors() {
            let below = || path.iter().skip(target.iter().count());
            for link in self.links.get(target).into_iter().flatten() {
                all.push(link.iter().chain(below()).collect());
            }
        }
        let from_workspace = all.iter().filter_map(|path| path.strip_prefix(self.prefix).ok());
        let from_workspace: Vec<_> = from_workspace.map(Path::to_owned).collect();
        all.extend(from_workspace);
        all.dedup();
        all
    }
}
