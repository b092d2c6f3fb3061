//! Fresh trees: copies of the checkout in the temporary directory, for a check that has no view.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use subagent_core::Origin;

use super::{Scene, Stage};
use crate::copy::{self, python, transfer};
use crate::error::{At, Error};
use crate::files::{self, blocking};
use crate::folder::Folder;

/// The name of a tree's folder in the temporary directory begins with this.
const TREE_PREFIX: &str = "subagent-check-";
/// The most entries beside the checkout that are linked beside a tree.
const MAX_SIBLINGS: usize = 1000;

impl Stage {
    /// Copies the checkout anew, always to the same path. The ignored files are those of the place
    /// `over`, if one is named, so that what a set-up has removed stays away.
    ///
    /// # Errors
    ///
    /// If the checkout cannot be copied.
    pub async fn fresh_tree(&mut self, over: Option<&str>) -> Result<Origin, Error> {
        let trees = match &self.trees {
            Some(trees) => trees.path().to_owned(),
            None => self.make_place_for_trees()?,
        };
        let folder = dunce::canonicalize(&trees).at(&trees)?.join("tree");
        let emptied = folder.clone();
        blocking(move || files::remove(&emptied)).await?;
        let made = copy::make(&self.checkout, &folder, &[], &self.cancel).await?;

        let (root, checkout) = (made.snapshot.root.to_path_buf(), self.checkout().to_owned());
        let origin = made.snapshot.origin(&folder);
        let (over, included) = (over.map(|name| self.path(name)), made.snapshot.included);
        blocking(move || {
            link_siblings(&checkout, &root);
            let Some(over) = over else { return Ok(()) };
            for path in &included {
                files::remove(&root.join(path))?;
                // Only what is empty now is removed.
                files::folders_above(path).for_each(|above| _ = fs::remove_dir(root.join(above)));
            }
            transfer::tree(&over, &root).at(&root)
        })
        .await?;
        Ok(origin)
    }

    fn make_place_for_trees(&mut self) -> Result<PathBuf, Error> {
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let trees = builder.prefix(TREE_PREFIX).tempdir().at(&std::env::temp_dir())?;
        // So that it is found if this host is killed.
        _ = files::make_symlink(trees.path(), &self.path("trees"));
        Ok(self.trees.insert(trees).path().to_owned())
    }

    /// Saves `tree` as the place `name`.
    ///
    /// # Errors
    ///
    /// If the store cannot be written.
    pub async fn save_tree(&self, tree: &Origin, name: &str) -> Result<(), Error> {
        let (tree, place) = (tree.copy.clone(), self.path(name));
        blocking(move || {
            fs::rename(&tree, &place).or_else(|_| transfer::tree(&tree, &place)).at(&place)
        })
        .await
    }

    /// Those of the sources of `scene` that `tree` holds.
    ///
    /// # Errors
    ///
    /// If the search is cut short.
    pub async fn sources_in(
        &self,
        tree: &Origin,
        scene: &Scene,
    ) -> Result<BTreeSet<PathBuf>, Error> {
        let (root, mut paths) = (tree.copy.clone(), BTreeSet::from_iter(scene.sources.paths()));
        blocking(move || {
            paths.retain(|path| root.join(path).symlink_metadata().is_ok());
            Ok(paths)
        })
        .await
    }

    /// The folders at the top of the checkout that hold sources.
    pub fn source_folders(&self, scene: &Scene) -> Vec<PathBuf> {
        let nested = scene.sources.paths().filter(|path| path.iter().count() > 1);
        let tops: BTreeSet<PathBuf> = nested.map(|path| path.iter().take(1).collect()).collect();
        tops.into_iter().map(|top| self.checkout().join(top)).filter(|it| it.is_dir()).collect()
    }

    /// A file by which a Python that the user is likely to run imports the checkout's code.
    pub fn editable_install(&self) -> Option<PathBuf> {
        python::editable_install(&self.checkout)
    }
}

/// Removes the trees of a stage that a killed host has left.
pub(super) async fn remove_those_of(abandoned: &Folder) {
    let trees = fs::read_link(abandoned.path.join("trees")).unwrap_or_default();
    if trees.file_name().is_some_and(|it| it.to_string_lossy().starts_with(TREE_PREFIX)) {
        _ = blocking(move || files::remove(&trees)).await;
    }
}

/// Links what is beside the checkout beside `tree` too, so that a path like `../shared` holds.
fn link_siblings(checkout: &Path, tree: &Path) {
    for name in files::names(&checkout.with_file_name("")).take(MAX_SIBLINGS) {
        // The tree itself stands under the checkout's name, so that name is not linked.
        _ = files::make_symlink(&checkout.with_file_name(&name), &tree.with_file_name(&name));
    }
}
