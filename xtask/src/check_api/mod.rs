//! Checking that the libraries still offer all that each release did.

mod generated;
mod library;
mod release;
mod tool;

use std::path::Path;

use anyhow::{Result, ensure};

use self::library::Library;
use self::tool::SemverChecks;

/// The commit of each release, oldest first.
const RELEASES: [&str; 2] = ["988fbed", "dd00f99"];

/// Compares each library of each release with today's, and lists all that broke.
pub(crate) fn run(root: &Path) -> Result<()> {
    // First, so that a missing commit is told before minutes of building.
    let sources = RELEASES.iter().map(|commit| release::unpack(root, commit));
    let sources = sources.collect::<Result<Vec<_>>>()?;
    let checks = SemverChecks::install(root)?;
    let target = root.join("target/api/build");
    let descriptions = root.join("target/api/descriptions");
    let today = library::document(root, &target, &descriptions.join("today"))?;

    let mut breaks = Vec::new();
    for (commit, source) in RELEASES.iter().zip(&sources) {
        let released = library::document(source, &target, &descriptions.join(commit))?;
        ensure!(!released.is_empty(), "{commit} has no library to compare with");
        for old in &released {
            println!("== {} of {commit} ==", old.package);
            for problem in compare(&checks, old, &today)? {
                breaks.push(format!("{} of {commit}: {problem}", old.package));
            }
        }
    }
    ensure!(breaks.is_empty(), "the released API is broken:\n{}", breaks.join("\n"));
    println!("the libraries keep the API released in {}", RELEASES.join(" and "));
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
