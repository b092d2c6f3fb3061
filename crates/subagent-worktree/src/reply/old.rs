//! The old files of a kept copy, while it is made anew or after it was dropped.
//!
//! They are the folder `old`. As long as that is there and the copy is at rest, `files` and `git` hold
//! nothing of anyone's but what was moved out of it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::collect::{self, Survey, leftovers};
use crate::copy::Snapshot;
use crate::error::{At, Error};
use crate::files::{self, folders_above, is_behind_symlink};
use crate::saved::{Blob, HashKind, Name};

const OLD: &str = "old";
const LIST: &str = ".subagent-left.json";

/// What the last run left in a copy.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Left {
    /// Its sources, from its root.
    pub(super) files: BTreeMap<Name, Blob>,
    /// What the set-up made, from its root.
    pub(super) prepared: Vec<Name>,
    /// The name of the root.
    root: Name,
    /// All else that the agent made, from the folder above the root.
    own: Vec<Name>,
    /// Whether only its small ignored files are left, which are saved too.
    pub(crate) is_dropped: bool,
}

impl Left {
    /// What a kept copy holds. `skipped` are its files that git cannot take.
    pub(crate) async fn of(snapshot: &Snapshot, skipped: Vec<PathBuf>) -> Result<Self, Error> {
        let (root, above) = (&snapshot.root, snapshot.root.with_file_name(""));
        let Survey { small, large, caches } = Survey::of(snapshot, &skipped).await?;
        let repositories = collect::repositories(root).await?.into_iter().map(|it| it.join(".git"));
        let own = [small, large, caches, skipped].into_iter().flatten().chain(repositories);
        let mut own: BTreeSet<_> = own.map(|path| root.join(path)).collect();
        own.extend(leftovers::strays(root));
        own.extend(leftovers::needs_its_repository(root).then(|| root.join(".git")));
        let outermost = own.iter().filter(|path| !folders_above(path).any(|it| own.contains(it)));
        let own = outermost.filter_map(|path| path.strip_prefix(&above).ok());
        Ok(Self {
            files: snapshot.files().await?,
            prepared: snapshot.prepared.clone(),
            root: Path::new(root.file_name().unwrap_or_default()).into(),
            own: own.filter(|path| *path != Path::new(LIST)).map(Name::from).collect(),
            is_dropped: false,
        })
    }

    /// What the agent made below the root, from there.
    pub(super) fn own_in_root(&self) -> Vec<Name> {
        self.own
            .iter()
            .filter_map(|path| path.strip_prefix(&self.root).ok())
            .map(Name::from)
            .collect()
    }

    /// Makes the copy in `folder` the old one, in one step.
    pub(crate) fn set_aside(&self, folder: &Path) -> Result<(), Error> {
        files::make_private_folder(&folder.join("files"))?;
        files::write_json(&folder.join("files").join(LIST), self)?;
        files::rename(&folder.join("files"), &folder.join(OLD))?;
        files::remove(&folder.join("git"))
    }

    /// Sets the copy aside, and deletes all of it but `small` files.
    pub(crate) fn drop_all_but(mut self, small: &[PathBuf], folder: &Path) -> Result<(), Error> {
        self.prepared.clear();
        self.is_dropped = true;
        self.own = small.iter().map(|path| self.root.join(path).into()).collect();
        self.set_aside(folder)?;
        let kept: BTreeSet<_> = self.own.iter().flat_map(|path| path.ancestors()).collect();
        let mut unseen = vec![self.root.to_path_buf()];
        while let Some(path) = unseen.pop() {
            let place = folder.join(OLD).join(&path);
            if !kept.contains(&*path) {
                files::remove(&place)?;
            } else if !place.is_symlink() {
                unseen.extend(files::names(&place).map(|name| path.join(name)));
            }
        }
        files::remove(&folder.join("scratch"))
    }

    pub(crate) fn is_aside(folder: &Path) -> bool {
        folder.join(OLD).exists()
    }

    pub(crate) fn read(folder: &Path) -> Result<Self, Error> {
        files::read_json(&folder.join(OLD).join(LIST))
    }

    /// Takes back what a start that was cut short has moved, and removes the rest of that.
    pub(crate) fn start_over(&self, folder: &Path) -> Result<(), Error> {
        for path in
            self.own_paths().filter(|it| folder.join(OLD).join(it).symlink_metadata().is_err())
        {
            leftovers::move_out(&folder.join("files"), &path, &folder.join(OLD))?;
        }
        files::remove(&folder.join("files"))?;
        files::remove(&folder.join("git"))
    }

    /// Moves all but its sources into the new copy. The agent's own replace what is there, unless that
    /// is among the `new_sources`: the user may have begun to track a path that was ignored.
    pub(super) fn move_in(
        &self,
        folder: &Path,
        new_sources: &BTreeMap<PathBuf, Blob>,
        hash: HashKind,
    ) -> Result<(), Error> {
        let (old, new) = (folder.join(OLD), folder.join("files"));
        let exists = |path: &Path| path.symlink_metadata().is_ok();
        let make_room = |path: &Path| {
            !is_behind_symlink(&new, path)
                && fs::create_dir_all(new.join(path).with_file_name("")).is_ok()
        };

        let prepared = self.prepared.iter().map(|path| self.root.join(path));
        for path in prepared.filter(|path| exists(&old.join(path)) && !exists(&new.join(path))) {
            if make_room(&path) {
                fs::rename(old.join(&path), new.join(&path)).at(&path)?;
            }
        }
        for path in self.own_paths().filter(|path| exists(&old.join(path))) {
            let (source, target) = (old.join(&path), new.join(&path));
            let in_the_way = new_sources.range(target.clone()..).next();
            match in_the_way.filter(|(first, _)| first.starts_with(&target)) {
                // The user has taken the agent's file as it is.
                Some((first, blob))
                    if *first == target && hash.id_at(&source).as_ref() == Some(&blob.id) => {}
                None if make_room(&path) => {
                    files::remove(&target)?;
                    fs::rename(&source, &target).at(&source)?;
                }
                _ => leftovers::move_out(&old, &path, &old.join(self.displaced()))?,
            }
        }
        Ok(())
    }

    /// The folder for those of the agent's files that have lost their place. It is beside the root,
    /// and is kept like anything else that the agent puts there.
    fn displaced(&self) -> PathBuf {
        let mut name = self.root.as_os_str().to_owned();
        name.push("-displaced");
        name.into()
    }

    /// All that the agent made. The displaced files come last, as the others can add to them.
    fn own_paths(&self) -> impl Iterator<Item = PathBuf> {
        let own = self.own.iter().map(|path| path.to_path_buf());
        own.filter(|path| *path != self.displaced()).chain([self.displaced()])
    }

    pub(crate) fn remove(folder: &Path) -> Result<(), Error> {
        files::remove(&folder.join(OLD))
    }
}
