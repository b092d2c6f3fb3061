//! Writing and removing files in the store, which only its owner may read.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

use crate::error::{At, Cause, Error};

/// The version of every JSON file in the store.
const FORMAT_VERSION: u64 = 1;

#[derive(serde::Serialize, serde::Deserialize)]
struct Versioned<T> {
    version: u64,
    #[serde(flatten)]
    content: T,
}

/// Makes a folder, and any above it, for the owner alone.
pub(crate) fn make_private_folder(path: &Path) -> Result<(), Error> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path).at(path)
}

/// Makes `path` a private file with all of `content`, on the disk, or leaves it as it was.
pub(crate) fn write_whole(path: &Path, mut content: impl Read) -> Result<(), Error> {
    let folder = path.parent().unwrap_or(path);
    let mut file = NamedTempFile::new_in(folder).at(folder)?;
    io::copy(&mut content, file.as_file_mut()).at(path)?;
    file.as_file().sync_all().at(path)?;
    file.persist(path).map_err(|failed| failed.error).at(path)?;
    sync_folder(folder)
}

pub(crate) fn write_json(path: &Path, content: &impl Serialize) -> Result<(), Error> {
    write_whole(path, &json(content).at(path)?[..])
}

/// Like [`write_json`] without waiting for the disk, which after a copy has much else to write.
pub(crate) fn write_json_lazily(path: &Path, content: &impl Serialize) -> Result<(), Error> {
    let partial = path.with_extension("partial");
    json(content).and_then(|json| fs::write(&partial, json)).at(path)?;
    fs::rename(&partial, path).at(path)
}

fn json(content: &impl Serialize) -> io::Result<Vec<u8>> {
    Ok(serde_json::to_vec_pretty(&Versioned { version: FORMAT_VERSION, content })?)
}

/// Reads what [`write_json`] wrote. A later version is refused by its number.
pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    let json = fs::read(path).at(path)?;
    let header: Versioned<()> = serde_json::from_slice(&json).map_err(io::Error::from).at(path)?;
    if header.version != FORMAT_VERSION {
        return Err(Cause::LaterFormat { path: path.to_owned(), version: header.version }.into());
    }
    serde_json::from_slice(&json).map_err(io::Error::from).at(path)
}

/// Renames, and returns once that is on the disk. It needs no free space.
pub(crate) fn rename(from: &Path, to: &Path) -> Result<(), Error> {
    fs::rename(from, to).at(to)?;
    sync_folder(to.parent().unwrap_or(to))
}

/// Puts a folder's list of names on the disk. Windows cannot open a folder for that.
pub(crate) fn sync_folder(folder: &Path) -> Result<(), Error> {
    if cfg!(unix) {
        File::open(folder).and_then(|folder| folder.sync_all()).at(folder)?;
    }
    Ok(())
}

/// Removes a file, or a folder with all in it, if it is there.
pub(crate) fn remove(path: &Path) -> Result<(), Error> {
    match path.symlink_metadata() {
        Err(error) if is_absence(&error) => Ok(()),
        Ok(found) if found.is_dir() => fs::remove_dir_all(path)
            .or_else(|_| open_up(path).and_then(|()| fs::remove_dir_all(path))),
        _ => fs::remove_file(path),
    }
    .at(path)
}

/// Makes `folder` and those in it writable, since builds and agents make read-only ones.
pub(crate) fn open_up(folder: &Path) -> io::Result<()> {
    let mut folders = vec![folder.to_owned()];
    while let Some(folder) = folders.pop() {
        #[cfg(unix)]
        fs::set_permissions(&folder, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                folders.push(entry.path());
            }
        }
    }
    Ok(())
}

/// The paths in `folder`. There are none if it cannot be listed.
pub(crate) fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The names in `folder`. There are none if it cannot be listed.
pub(crate) fn names(folder: &Path) -> impl Iterator<Item = OsString> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name())
}

/// The bytes of a file, or of all in a folder.
pub(crate) fn size(path: &Path) -> u64 {
    let (mut total, mut unseen) = (0, vec![path.to_owned()]);
    while let Some(path) = unseen.pop() {
        match path.symlink_metadata() {
            Ok(found) if found.is_dir() => unseen.extend(entries(&path)),
            Ok(found) => total += found.len(),
            Err(_) => {}
        }
    }
    total
}

pub(crate) fn make_symlink(target: &Path, link: &Path) -> io::Result<()> {
    cfg_select! {
        windows => std::os::windows::fs::symlink_file(target, link),
        _ => std::os::unix::fs::symlink(target, link),
    }
}

/// Whether a folder above `path` is a symlink, so that `path` is not really under `root`.
pub(crate) fn is_behind_symlink(root: &Path, path: &Path) -> bool {
    folders_above(path).any(|folder| root.join(folder).is_symlink())
}

/// The folders between a relative path and its root, the nearest first.
pub(crate) fn folders_above(path: &Path) -> impl Iterator<Item = &Path> {
    path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty())
}

pub(crate) fn is_absence(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// Does `work` off the runtime's threads. It goes on if the future is dropped.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(|_| Cause::CutShort)?
}
