//! A whole home as text, with one file or folder a line.
//!
//! git holds no `.git`, empty folder or private mode, so the files cannot be test data as they are.
//! Whatever depends on the home's place is stored as a placeholder.

use std::fs::{self, Permissions};
use std::hash::{DefaultHasher, Hasher};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use subagent_tests::binary;

use crate::project::Project;

#[derive(Serialize, Deserialize)]
struct Entry {
    path: String,
    /// In octal.
    mode: String,
    content: Content,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Content {
    Folder,
    Text(String),
    /// git's objects and indexes, which hold no absolute path.
    Hex(String),
}

pub fn pack(project: &Project) -> String {
    let mut archive = String::new();
    pack_folder(project.home(), project.home(), &mut archive);
    for (placeholder, value) in placeholders(project) {
        archive = archive.replace(&value, placeholder);
    }
    archive
}

fn pack_folder(home: &Path, folder: &Path, archive: &mut String) {
    let mut paths: Vec<_> =
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    for path in paths {
        let metadata = path.symlink_metadata().unwrap();
        assert!(!metadata.is_symlink(), "an archive cannot hold the symlink {path:?}");
        let entry = Entry {
            path: path.strip_prefix(home).unwrap().to_str().unwrap().to_owned(),
            mode: format!("{:o}", metadata.permissions().mode() & 0o777),
            content: if metadata.is_dir() { Content::Folder } else { content_of(&path) },
        };
        *archive += &(serde_json::to_string(&entry).unwrap() + "\n");
        if metadata.is_dir() {
            pack_folder(home, &path, archive);
        }
    }
}

fn content_of(file: &Path) -> Content {
    match String::from_utf8(fs::read(file).unwrap()) {
        Ok(text) => Content::Text(text),
        Err(binary) => {
            Content::Hex(binary.as_bytes().iter().map(|byte| format!("{byte:02x}")).collect())
        }
    }
}

pub fn unpack(archive: &str) -> Project {
    let project = Project::empty();
    let mut archive = archive.to_owned();
    for (placeholder, value) in placeholders(&project) {
        archive = archive.replace(placeholder, &value);
    }
    for line in archive.lines() {
        let Entry { path, mode, content } = serde_json::from_str(line).unwrap();
        let path = project.home().join(path);
        match content {
            Content::Folder => fs::create_dir(&path).unwrap(),
            Content::Text(text) => fs::write(&path, text).unwrap(),
            Content::Hex(digits) => {
                let byte_at = |index| u8::from_str_radix(&digits[index..index + 2], 16).unwrap();
                let bytes: Vec<_> = (0..digits.len()).step_by(2).map(byte_at).collect();
                fs::write(&path, bytes).unwrap();
            }
        }
        let mode = u32::from_str_radix(&mode, 8).unwrap();
        fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
    }
    project
}

/// Each placeholder, with what it stands for in `project`.
fn placeholders(project: &Project) -> [(&'static str, String); 4] {
    [
        ("@HOME@", project.home().to_str().unwrap().to_owned()),
        ("@AGENT@", binary("scripted-app-server").to_str().unwrap().to_owned()),
        ("@INDEX_HASH@", index_hash(&project.checkout())),
        ("@JOURNAL_HASH@", journal_hash(&project.checkout())),
    ]
}

/// What names the index of a checkout's runs. Both hashes are spelt out here as they were released,
/// so that a command which changes one no longer finds its files. They are SipHash-1-3 with a
/// zero key, which is what `DefaultHasher` is in Rust 1.95.
fn index_hash(checkout: &Path) -> String {
    let mut hasher = DefaultHasher::new();
    hasher.write(checkout.as_os_str().as_bytes());
    format!("{:016x}", hasher.finish())
}

/// What names a checkout's lock and journal.
fn journal_hash(checkout: &Path) -> String {
    let mut hasher = DefaultHasher::new();
    let mut lengths = 0_usize;
    for name in checkout.strip_prefix("/").unwrap() {
        lengths = lengths.wrapping_add(name.len()).rotate_right(2);
        hasher.write(name.as_bytes());
    }
    hasher.write(&lengths.to_ne_bytes());
    format!("{:016x}", hasher.finish())
}
