//! Moving the pin to another release of Codex.

pub(crate) mod offer;
mod release;
mod report;
mod usage;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use semver::Version;

use self::report::Report;
use self::usage::{SOURCE_DIR, Usage, Words};
use crate::codegen::{self, Outline, SCHEMA_FILE, outline};
use crate::pin;
use crate::tiers::{self, Tier};

const LIVE_SETTINGS: [&str; 3] = ["SUBAGENT_LIVE_URL", "SUBAGENT_LIVE_MODEL", "SUBAGENT_LIVE_KEY"];

pub(crate) fn run(root: &Path, version: &Version, dry_run: bool) -> Result<()> {
    // All that can fail for want of a download or of a rule in the generator comes before a write.
    let pinned = pin::version(root)?;
    let release = release::fetch(version)?;
    let mut files = codegen::generate(root, &release.schema, &version.to_string())
        .with_context(|| format!("cannot generate the types of Codex {version}"))?;
    let before = outline(&fs::read_to_string(root.join(SCHEMA_FILE))?)?;
    let report = compare(root, &before, &outline(&release.schema)?)?;

    println!("Codex {pinned} -> {version}\n{report}");
    if dry_run {
        ensure!(!report.breaks_us(), "Codex {version} breaks something that the provider uses");
        return Ok(());
    }
    files.extend([(offer::FILE.into(), offer::list_with(root, version, &release)?)]);
    files.extend([(SCHEMA_FILE.into(), release.schema), (pin::LOCK_FILE.into(), release.lock)]);
    codegen::write_all(root, files)?;

    let live = LIVE_SETTINGS.iter().all(|name| std::env::var_os(name).is_some());
    let matrix: Vec<_> = Tier::keyless().into_iter().chain(live.then_some(Tier::Live)).collect();
    let tested = tiers::run(root, &matrix, None);
    if !live {
        let settings = LIVE_SETTINGS.join(", ");
        println!("\nThe live tier is still owed: set {settings}, and run `cargo xtask test live`.");
    }
    tested.with_context(|| format!("the pin has moved to {version}, and the tests need attention"))
}

fn compare(root: &Path, old: &Outline, new: &Outline) -> Result<Report> {
    let mut words = Words::default();
    words.read_dir(&root.join(SOURCE_DIR))?;
    Ok(Report::new(old, new, &Usage::new(old, words)))
}
