//! Code generation, upgrades, the test matrix, benchmarks and the files of a release.

mod check_api;
mod codegen;
mod dist;
mod pin;
mod shell;
mod targets;
mod tiers;
mod upgrade;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Parser;

use crate::tiers::Tier;

/// Maintenance tasks of this workspace.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Regenerate the protocol types from the schema in schemas/.
    Codegen {
        /// Write nothing, and fail if the committed code differs.
        #[arg(long)]
        check: bool,
    },
    /// Run tiers of tests; by default, all that need no key.
    Test {
        tiers: Vec<Tier>,
        /// Leave out the exhaustive tier, and those that download more than the pinned Codex.
        #[arg(long, conflicts_with = "tiers")]
        quick: bool,
        /// Run the product and live tiers on this Codex, without regenerating.
        #[arg(long, value_name = "VERSION")]
        codex: Option<String>,
    },
    /// Move the pin to another Codex, regenerate, and run the tests.
    Upgrade {
        version: semver::Version,
        /// Change nothing; report what differs, and fail if it breaks the provider.
        #[arg(long)]
        dry_run: bool,
    },
    /// Let users select another Codex beside the default, pinned by its hashes.
    Offer { version: semver::Version },
    /// Disturb many runs at random moments, and look for hangs and leaks.
    Soak {
        #[arg(long, default_value_t = 1)]
        seed: u64,
        /// Runs against the scripted app-server.
        #[arg(long, default_value_t = 2000)]
        scripted: u64,
        /// Runs against real Codex.
        #[arg(long, default_value_t = 200)]
        real: u64,
    },
    /// Measure a release build against the other ways to drive Codex.
    Bench {
        /// How often each contender is timed.
        #[arg(long, default_value_t = 31, value_parser = clap::value_parser!(u16).range(1..))]
        rounds: u16,
        /// What to measure; by default, all.
        #[arg(value_parser = ["volume", "one", "clients", "mcp", "claude", "many", "records", "checks", "memory"])]
        parts: Vec<String>,
    },
    /// Build an archive, a wheel and an npm package into target/dist, and install each to try it.
    Dist {
        /// Run each one's demo, which downloads Codex once.
        #[arg(long)]
        demo: bool,
    },
    /// Type-check and lint the workspace for macOS and Windows.
    CheckTargets,
    /// Fail if a library breaks the API of the latest release.
    CheckApi,
}

fn main() -> Result<()> {
    let task = Task::parse();
    let root = workspace_root()?;
    match task {
        Task::Codegen { check } => {
            let mode = if check { codegen::Mode::Check } else { codegen::Mode::Write };
            codegen::run(&root, mode)
        }
        Task::Test { tiers, quick, codex } => {
            let mut tiers = if tiers.is_empty() { Tier::keyless() } else { tiers };
            if quick {
                tiers.retain(|tier| !tier.is_slow());
            }
            tiers::run(&root, &tiers, codex.as_deref())
        }
        Task::Upgrade { version, dry_run } => upgrade::run(&root, &version, dry_run),
        Task::Offer { version } => upgrade::offer::run(&root, &version),
        Task::Soak { seed, scripted, real } => {
            let numbers = [seed, scripted, real].map(|number| number.to_string());
            shell::run_driver(&root, "soak", "dev", &numbers)
        }
        Task::Bench { rounds, mut parts } => {
            parts.insert(0, rounds.to_string());
            shell::run_driver(&root, "bench", "release", &parts)
        }
        Task::Dist { demo } => dist::run(&root, demo),
        Task::CheckTargets => targets::check(&root),
        Task::CheckApi => check_api::run(&root),
    }
}

/// Read at run time, so that a binary in a shared target directory acts on the calling checkout.
fn workspace_root() -> Result<PathBuf> {
    let xtask = std::env::var_os("CARGO_MANIFEST_DIR").context("run this as `cargo xtask`")?;
    let mut root = PathBuf::from(xtask);
    root.pop();
    Ok(root)
}
