//! Checking that the libraries still offer all that the latest release did.

mod generated;
mod library;
mod release;
mod tool;

use std::path::Path;

use anyhow::{Result, ensure};

use self::library::Library;
use self::tool::SemverChecks;

/// The commit of the latest release. It kept the API of those before it.
const RELEASE: &str = "988fbed";

/// Compares each library of the release with today's, and lists all that broke.
pub(crate) fn run(root: &Path) -> Result<()> {
    // First, so that a missing commit is told before minutes of building.
    let source = release::unpack(root, RELEASE)?;
    let checks = SemverChecks::install(root)?;
    let released = library::document(&source, &source.join("target"))?;
    ensure!(!released.is_empty(), "{RELEASE} has no library to compare with");
    let today = library::document(root, &root.join("target/api/today"))?;

    let mut breaks = Vec::new();
    for old in &released {
        println!("== {} ==", old.package);
        for problem in compare(&checks, old, &today)? {
            breaks.push(format!("{}: {problem}", old.package));
        }
    }
    ensure!(breaks.is_empty(), "the API released in {RELEASE} is broken:\n{}", breaks.join("\n"));
    println!("all {} libraries keep the API released in {RELEASE}", released.len());
    Ok(())
}

/// What a user of `old` would miss today. cargo-semver-checks sees no manifests here, so the
/// names of the library and of its features are compared beside it.
fn compare(checks: &SemverChecks, old: &Library, today: &[Library]) -> Result<Vec<String>> {
    let Some(new) = today.iter().find(|new| new.package == old.package && new.name == old.name)
    else {
        return Ok(vec![format!("the library `{}` is gone", old.name)]);
    };
    let lost = old.features.iter().filter(|feature| !new.features.contains(feature));
    let mut problems: Vec<_> = lost.map(|name| format!("the feature `{name}` is gone")).collect();
    if !checks.passes(&generated::exempt(&old.rustdoc)?, &new.rustdoc)? {
        problems.push("cargo-semver-checks failed; its report is above".to_owned());
    }
    Ok(problems)
}
