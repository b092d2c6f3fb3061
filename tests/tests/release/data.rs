//! The files in `tests/data/release-*`, and how a new release records its own.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

/// Statements about the command, one line each.
pub type Facts = BTreeSet<String>;

/// Names the folder of a new release, such as `release-2`, for the tests to fill.
const RECORD_VARIABLE: &str = "SUBAGENT_TEST_RECORD";

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("data")
}

/// The file `name` of every release, from the first that has one.
pub fn released(name: &str) -> Vec<PathBuf> {
    let folders = (1..).map(|number| root().join(format!("release-{number}")));
    let files = folders.take_while(|folder| folder.exists()).map(|folder| folder.join(name));
    let files: Vec<_> = files.skip_while(|file| !file.exists()).collect();
    assert!(!files.is_empty(), "no release in {} has {name}", root().display());
    files
}

#[track_caller]
pub fn read(file: &Path) -> String {
    let text = fs::read_to_string(file).unwrap_or_else(|error| panic!("{file:?}: {error}"));
    assert!(!text.is_empty(), "{file:?} is empty");
    text
}

/// Saves a file of the release that is being recorded, if one is. No file is ever replaced, so
/// recording cannot hide a break.
pub fn record(name: &str, content: impl AsRef<[u8]>) {
    let Some(release) = std::env::var_os(RECORD_VARIABLE) else { return };
    let file = root().join(release).join(name);
    if !file.exists() {
        fs::File::create_new(file).unwrap().write_all(content.as_ref()).unwrap();
    }
}

/// Checks that `today` has every line of every release's file `name`.
#[track_caller]
pub fn assert_kept(name: &str, today: &Facts) {
    record(name, today.iter().map(|fact| format!("{fact}\n")).collect::<String>());
    for file in released(name) {
        let text = read(&file);
        let lost: Vec<_> = text.lines().filter(|&fact| !today.contains(fact)).collect();
        let file = file.strip_prefix(root()).unwrap().display();
        assert!(lost.is_empty(), "{file}: released, and no longer true:\n  {}", lost.join("\n  "));
    }
}
