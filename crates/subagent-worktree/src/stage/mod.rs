//! The files for a check: the user's checkout as it is at one moment, with a run's edits merged in.
//!
//! This is for `subagent-host`, which has the sandboxes. It is no part of the API.

mod copied;
mod ignored;
pub(crate) mod layer;
pub(crate) mod sources;
mod spelling;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use subagent_core::{CancellationToken, Origin, Workspace};

pub use self::layer::{Surface, whiteout};
use self::sources::{Sources, has_changed_since, is_newer};
use self::spelling::Spelling;
use crate::apply::{self, Merging, Write, Writes};
use crate::checkout::Checkout;
use crate::copy::{self, python, transfer};
use crate::error::{At, Error, ErrorKind};
use crate::files::{self, blocking};
use crate::folder::Folder;
use crate::lock::Sharing;
use crate::saved::{Blobs, HashKind, Saved};
use crate::{Changes, Store, Worktree};

/// The name of a tree's folder in the temporary directory begins with this.
const TREE_PREFIX: &str = "subagent-check-";
/// The most entries beside the checkout that are linked beside a tree.
const MAX_SIBLINGS: usize = 1000;

/// A place for the checks of one run. Dropping it removes all that was made there.
#[derive(Debug)]
pub struct Stage {
    store: Store,
    checkout: Checkout,
    hash: HashKind,
    /// Holds the fresh trees. The store would not do: tools pass over files below a hidden folder.
    trees: Option<tempfile::TempDir>,
    folder: Folder,
    cancel: CancellationToken,
}

/// The checkout at one moment, and what an apply would write to it.
#[derive(Debug)]
pub struct Scene {
    began: SystemTime,
    sources: Sources,
    writes: Arc<Writes>,
    blobs: Blobs,
    /// The paths of the run's own edits.
    pub edited: Vec<PathBuf>,
    /// Those that only earlier runs of its conversation have edited, and that the checkout has from them.
    pub edited_earlier: Vec<PathBuf>,
    /// Names the resulting sources, for [`Changes::apply_as_checked`].
    pub seal: String,
    /// Names the run's own edits.
    pub edits_seal: String,
    /// The edited files that still hold the markers of a conflict.
    pub unresolved: Vec<PathBuf>,
    /// Whether the edits conflict with the checkout, so that this has the files that they began from.
    pub is_apart: bool,
}

/// What has changed in the checkout since a [`Scene`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Disturbance {
    /// Nothing.
    None,
    /// Only ignored files.
    Ignored,
    /// Sources that are as they were again, as after a stash and its pop.
    Passing,
    /// This source, and perhaps others.
    Source(PathBuf),
}

impl Stage {
    /// A stage in `store` for the checkout of `workspace`. It removes those that killed hosts have left.
    ///
    /// # Errors
    ///
    /// If there is no checkout, or the store cannot be written.
    pub async fn new(
        store: &Store,
        workspace: &Workspace,
        cancel: &CancellationToken,
    ) -> Result<Self, Error> {
        let checkout = Checkout::find(workspace.path()).await?;
        let stages = store.path().join("checks");
        files::make_private_folder(&stages)?;
        for abandoned in Folder::abandoned_in(&stages) {
            let trees = fs::read_link(abandoned.path.join("trees")).unwrap_or_default();
            if trees.file_name().is_some_and(|it| it.to_string_lossy().starts_with(TREE_PREFIX)) {
                _ = blocking(move || files::remove(&trees)).await;
            }
            abandoned.remove().await;
        }
        let folder = Folder::new_in(&stages, cancel).await?;
        Ok(Self {
            store: Store::at(dunce::canonicalize(store.path()).at(store.path())?)?,
            hash: HashKind::named(&checkout.object_format)?,
            checkout,
            trees: None,
            folder,
            cancel: cancel.clone(),
        })
    }

    /// The root of the checkout.
    pub fn checkout(&self) -> &Path {
        &self.checkout.root
    }

    /// From there to the workspace.
    pub fn prefix(&self) -> &Path {
        &self.checkout.prefix
    }

    /// The folder of the repository, if that is outside the checkout, as for a linked worktree.
    pub fn repository_elsewhere(&self) -> Option<&Path> {
        Some(&*self.checkout.common_dir).filter(|folder| !folder.starts_with(self.checkout()))
    }

    /// The store's folder, without symlinks.
    pub fn store(&self) -> &Path {
        self.store.path()
    }

    /// The place of that name among the stage's own.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path.join(name)
    }

    /// Makes that place a new folder: an empty one, or a copy of the place `from`.
    ///
    /// # Errors
    ///
    /// If the store cannot be written.
    pub async fn renew(&self, name: &str, from: Option<&str>) -> Result<PathBuf, Error> {
        let (place, from) = (self.path(name), from.map(|from| self.path(from)));
        blocking(move || {
            files::remove(&place)?;
            match from {
                Some(from) => transfer::tree(&from, &place).at(&place)?,
                None => files::make_private_folder(&place)?,
            }
            Ok(place)
        })
        .await
    }

    /// The scene for saved edits, or for none.
    ///
    /// # Errors
    ///
    /// Of the kind [`Conflict`](ErrorKind::Conflict) if they no longer fit.
    pub async fn scene(&self, changes: Option<&Changes>) -> Result<Scene, Error> {
        self.compose(changes.map(Changes::saved), Merging::ThreeWays).await
    }

    /// The scene for the edits that are in `worktree` now. If they conflict with the checkout, it has
    /// the files that they began from.
    ///
    /// # Errors
    ///
    /// If the copy or the checkout cannot be read.
    pub async fn scene_of_copy(&self, worktree: &Worktree) -> Result<Scene, Error> {
        let draft = Arc::new(worktree.draft(self.path("draft")).await?);
        let conflict = match self.compose(Some(&draft), Merging::ThreeWays).await {
            Err(error) if error.kind() == ErrorKind::Conflict => error,
            scene => return scene,
        };
        let in_copy = Sources::of_index(&worktree.staged_files().await?);
        let differing = in_copy.differing(&self.sources().await?).collect();
        let whole = Arc::new(worktree.draft_of_files(differing, self.path("draft")).await?);
        let scene = match self.compose(Some(&whole), Merging::Overwriting).await {
            // The first conflict is the one that an apply would meet.
            Err(error) if error.kind() == ErrorKind::Conflict => return Err(conflict),
            scene => scene?,
        };
        Ok(Scene {
            edited: edited(&draft),
            edited_earlier: edited_earlier(&draft),
            edits_seal: draft.seal(),
            unresolved: unresolved(&draft),
            is_apart: true,
            ..scene
        })
    }

    async fn compose(&self, saved: Option<&Arc<Saved>>, how: Merging) -> Result<Scene, Error> {
        let guard = self.store.guard(self.checkout());
        let _no_apply = guard.lock(Sharing::Shared, &self.cancel).await?;
        let (began, sources) = (SystemTime::now(), self.sources().await?);
        let writes = match saved {
            Some(saved) => apply::preview(saved, how).await?,
            None => Writes::new(),
        };
        Ok(Scene {
            began,
            seal: sources.seal(&writes),
            sources,
            writes: Arc::new(writes),
            blobs: saved.map_or(Blobs { folder: PathBuf::new(), hash: self.hash }, |it| it.blobs()),
            edited: saved.map(|saved| edited(saved)).unwrap_or_default(),
            edited_earlier: saved.map(|saved| edited_earlier(saved)).unwrap_or_default(),
            edits_seal: saved.map(|saved| saved.seal()).unwrap_or_default(),
            unresolved: saved.map(|saved| unresolved(saved)).unwrap_or_default(),
            is_apart: false,
        })
    }

    async fn sources(&self) -> Result<Sources, Error> {
        Sources::read(self.checkout(), self.hash, self.store()).await
    }

    /// Makes the writes of `scene` on `surface`, with times that are `ahead` of now.
    ///
    /// # Errors
    ///
    /// If that cannot be written.
    pub async fn write(
        &self,
        scene: &Scene,
        surface: Surface<'_>,
        ahead: Duration,
    ) -> Result<(), Error> {
        let (writes, blobs) = (Arc::clone(&scene.writes), scene.blobs.clone());
        let (checkout, is_tree) = (self.checkout().to_owned(), matches!(surface, Surface::Tree(_)));
        let (Surface::Overlay(root) | Surface::Tree(root)) = surface;
        let root = root.to_owned();
        blocking(move || {
            let surface = if is_tree { Surface::Tree(&root) } else { Surface::Overlay(&root) };
            layer::write(&writes, &blobs, &checkout, surface, ahead)
        })
        .await
    }

    /// What has changed in the checkout since `scene`.
    ///
    /// # Errors
    ///
    /// If the checkout cannot be read.
    pub async fn disturbance(&self, scene: &Scene) -> Result<Disturbance, Error> {
        let (root, store, began) =
            (self.checkout().to_owned(), self.store().to_owned(), scene.began);
        if !blocking(move || Ok(has_changed_since(&root, &store, began))).await? {
            return Ok(Disturbance::None);
        }
        if let Some(path) = scene.sources.differing(&self.sources().await?).min() {
            return Ok(Disturbance::Source(path));
        }
        let paths: Vec<_> = scene.sources.paths().map(|path| self.checkout().join(path)).collect();
        let was_written = move |path: &PathBuf| is_newer(path.symlink_metadata(), began);
        let were_any = blocking(move || Ok(paths.iter().any(was_written))).await?;
        Ok(if were_any { Disturbance::Passing } else { Disturbance::Ignored })
    }

    /// Those of `patterns` that name no source of `scene`, and so may be mistyped.
    ///
    /// # Errors
    ///
    /// If git cannot be run.
    pub async fn naming_nothing(
        &self,
        scene: &Scene,
        patterns: &[String],
    ) -> Result<Vec<String>, Error> {
        let paths: Vec<_> = scene.sources.paths().collect();
        let mut idle = Vec::new();
        for pattern in patterns.iter().filter(|pattern| !pattern.starts_with('!')) {
            if self.named_among(scene, &paths, std::slice::from_ref(pattern)).await?.is_empty() {
                idle.push(pattern.clone());
            }
        }
        Ok(idle)
    }

    /// Those of `paths` that `patterns` name by any spelling that they have in `scene`.
    ///
    /// # Errors
    ///
    /// If git cannot be run.
    pub async fn named_among(
        &self,
        scene: &Scene,
        paths: &[PathBuf],
        patterns: &[String],
    ) -> Result<Vec<PathBuf>, Error> {
        if patterns.is_empty() || paths.is_empty() {
            return Ok(Vec::new());
        }
        let spelling = Spelling::new(&self.checkout, &scene.sources);
        let spellings: Vec<_> = paths.iter().flat_map(|path| spelling.of(path)).collect();
        let patterns: Vec<_> =
            patterns.iter().map(|it| ignored::anchored(it, &self.checkout)).collect();
        let named = ignored::named_by(&patterns, &spellings, &self.path("patterns")).await?;
        let is_named = |path: &&PathBuf| spelling.of(path).iter().any(|it| named.contains(it));
        Ok(paths.iter().filter(is_named).cloned().collect())
    }

    /// Those of the checkout's files at `paths` of which the place `name` holds a copy.
    ///
    /// # Errors
    ///
    /// If the search is cut short.
    pub async fn copied_into(
        &self,
        name: &str,
        paths: Vec<PathBuf>,
    ) -> Result<Vec<PathBuf>, Error> {
        let (checkout, place, hash) = (self.checkout().to_owned(), self.path(name), self.hash);
        blocking(move || Ok(Vec::from_iter(copied::copied(&checkout, &paths, &place, hash)))).await
    }

    /// The edited files of `scene` that nothing has read since they were [written](Self::write) on
    /// `surface`.
    ///
    /// # Errors
    ///
    /// If the search is cut short.
    pub async fn unread(&self, scene: &Scene, surface: Surface<'_>) -> Result<Vec<PathBuf>, Error> {
        let (Surface::Overlay(root) | Surface::Tree(root)) = surface;
        let (root, is_overlay) = (root.to_owned(), matches!(surface, Surface::Overlay(_)));
        let (mut paths, hash) = (scene.merged_in(), self.hash);
        blocking(move || {
            paths.retain(|path| layer::is_unread(&root.join(path)));
            if is_overlay {
                // An overlay records no reading if the kernel copies a file, as it does for `cp`.
                let copied = copied::copied(&root, &paths, &root, hash);
                paths.retain(|path| !copied.contains(path));
            }
            Ok(paths)
        })
        .await
    }

    /// Removes all from the place `name` that the checkout would not ignore, and gives those of the
    /// files that the checkout does not have so.
    ///
    /// # Errors
    ///
    /// If the checkout or that place cannot be read.
    pub async fn keep_only_ignored(&self, name: &str) -> Result<Vec<PathBuf>, Error> {
        ignored::keep_only(&self.checkout, &self.sources().await?, &self.path(name), self.hash)
            .await
    }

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

    /// The folders at the top of the checkout that hold sources.
    pub fn source_folders(&self, scene: &Scene) -> Vec<PathBuf> {
        let nested = scene.sources.paths().filter(|path| path.iter().count() > 1);
        let tops: std::collections::BTreeSet<PathBuf> =
            nested.map(|path| path.iter().take(1).collect()).collect();
        tops.into_iter().map(|top| self.checkout().join(top)).filter(|it| it.is_dir()).collect()
    }

    /// A file by which a Python that the user is likely to run imports the checkout's code.
    pub fn editable_install(&self) -> Option<PathBuf> {
        python::editable_install(&self.checkout)
    }

    /// Removes it off the runtime's threads, since that can take seconds.
    pub async fn remove(self) {
        _ = tokio::task::spawn_blocking(|| drop(self)).await;
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        // A build can leave folders that have to be made writable first.
        if let Some(trees) = &self.trees {
            _ = files::remove(trees.path());
        }
    }
}

impl Scene {
    /// Whether `name`, at the top of the checkout, is a source or holds one.
    pub fn has_sources_under(&self, name: &str) -> bool {
        self.sources.paths().any(|path| path.starts_with(name))
    }

    /// Names the checkout's own sources, without the edits.
    pub fn checkout_seal(&self) -> String {
        self.sources.seal(&Writes::new())
    }

    /// The edited paths in which it differs from the checkout.
    pub fn merged_in(&self) -> Vec<PathBuf> {
        self.edited.iter().filter(|path| self.writes.contains_key(&***path)).cloned().collect()
    }

    /// The sources that the checkout has changed since `start`, in order.
    pub fn changed_since(&self, start: &Self) -> Vec<PathBuf> {
        let mut changed: Vec<_> = start.sources.differing(&self.sources).collect();
        changed.sort();
        changed
    }

    /// The files of the checkout that its edits delete or move away.
    pub fn removed(&self) -> Vec<PathBuf> {
        let is_removed =
            |path: &&PathBuf| matches!(self.writes.get(&***path), Some(Write::Removal));
        self.edited.iter().filter(is_removed).cloned().collect()
    }

    /// Whether the run has no edits.
    pub fn is_unedited(&self) -> bool {
        self.edited.is_empty()
    }
}

fn unresolved(saved: &Saved) -> Vec<PathBuf> {
    saved.manifest.unresolved.iter().map(|path| path.to_path_buf()).collect()
}

fn edited(saved: &Saved) -> Vec<PathBuf> {
    saved.manifest.edits.keys().map(|path| path.to_path_buf()).collect()
}

fn edited_earlier(saved: &Saved) -> Vec<PathBuf> {
    let (own, (all, _)) = (&saved.manifest.edits, saved.manifest.shown());
    all.keys().filter(|path| !own.contains_key(*path)).map(|path| path.to_path_buf()).collect()
}

/// Links what is beside the checkout beside `tree` too, so that a path like `../shared` holds.
fn link_siblings(checkout: &Path, tree: &Path) {
    for name in files::names(&checkout.with_file_name("")).take(MAX_SIBLINGS) {
        // The tree itself stands under the checkout's name, so that name is not linked.
        _ = files::make_symlink(&checkout.with_file_name(&name), &tree.with_file_name(&name));
    }
}
