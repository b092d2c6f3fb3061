//! The test matrix: each tier is one or two calls of `cargo test`.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use crate::shell;
use crate::upgrade::offer;

/// Asks for the tests that wait out a host's time-out. They are `#[ignore]`d, so that a run without
/// them names each and does not count it as passed.
const SLOW: &str = "SUBAGENT_TEST_SLOW";

/// The longest tests of the target `worktree`, which are a tier of their own.
const EXHAUSTIVE: [&str; 2] = ["at_every_step_of_collecting", "holds_for_an_ordinary_user"];

const THREADS: &str = "RUST_TEST_THREADS";

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Tier {
    /// Logic without processes, property tests, and the examples in the docs
    Unit,
    /// The generated types and our frames against Codex's schema
    Schema,
    /// The provider and the command against a scripted app-server
    Wire,
    /// Real process trees
    Process,
    /// Copies and patches, with real git
    Worktree,
    /// What each release offered, against a scripted app-server
    Release,
    /// The pinned Codex against a scripted model
    Product,
    /// Collecting a copy with a failure at every step, and the worktree tier without root
    Exhaustive,
    /// Checks on projects with pytest, npm, pnpm and cargo; needs Python, make and git-lfs
    Projects,
    /// The product tier on the newest Codex that is on offer
    Newest,
    /// Real ACP agents against a scripted model
    Acp,
    /// The pinned Claude Code against a scripted model; needs bubblewrap and socat
    Claude,
    /// `subagent acp` with its Python and TypeScript clients, on both agents
    Clients,
    /// Real MCP hosts with scripted models; SUBAGENT_TEST_SLOW=1 also waits out their time-outs
    Hosts,
    /// A real model; needs SUBAGENT_LIVE_URL, SUBAGENT_LIVE_MODEL and SUBAGENT_LIVE_KEY
    Live,
}

impl Tier {
    /// Every tier that needs no key.
    pub(crate) fn keyless() -> Vec<Self> {
        Self::value_variants().iter().copied().filter(|&tier| tier != Self::Live).collect()
    }

    /// Whether it is exhaustive, or downloads and runs more than the pinned Codex.
    pub(crate) fn is_slow(self) -> bool {
        use Tier::{Acp, Claude, Clients, Exhaustive, Hosts, Newest, Projects};
        matches!(self, Exhaustive | Projects | Newest | Acp | Claude | Clients | Hosts)
    }

    /// The targets of each call. Cargo cannot run doctests together with others.
    fn calls(self) -> &'static [&'static [&'static str]] {
        match self {
            Self::Unit => &[
                // `--lib` would build the generated types once more, for a crate with no unit tests.
                &["--lib", "--exclude=codex-appserver-proto", "--bin=xtask", "--test=guardian"],
                &["--test=protocol"],
                &["--doc"],
            ],
            Self::Schema => &[&["--test=schema"]],
            Self::Wire => &[&["--test=wire"]],
            Self::Process => &[&["--test=process"]],
            Self::Worktree | Self::Exhaustive => &[&["--test=worktree"]],
            Self::Release => &[&["--test=release"]],
            Self::Product | Self::Newest => &[&["--test=product"]],
            Self::Projects => &[&["--test=projects"]],
            Self::Acp => &[&["--test=acp"]],
            Self::Claude => &[&["--test=claude"]],
            Self::Clients => &[&["--test=clients"]],
            Self::Hosts => &[&["--test=hosts"]],
            Self::Live => &[&["--test=live"]],
        }
    }

    /// The arguments that choose among the tests of its targets.
    fn selection(self) -> Vec<&'static str> {
        match self {
            Self::Worktree => EXHAUSTIVE.into_iter().flat_map(|name| ["--skip", name]).collect(),
            Self::Exhaustive => EXHAUSTIVE.to_vec(),
            Self::Hosts if std::env::var_os(SLOW).is_some_and(|value| value == "1") => {
                vec!["--include-ignored"]
            }
            _ => Vec::new(),
        }
    }

    /// Whether its tests mostly wait for an agent, so that one for each core leaves cores idle.
    fn mostly_waits(self) -> bool {
        matches!(self, Self::Wire | Self::Product | Self::Newest | Self::Claude)
    }

    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

#[derive(Debug, Default, PartialEq)]
struct Tally {
    passed: u32,
    failed: u32,
    /// Cargo failed, perhaps before any test could.
    broken: bool,
}

impl Tally {
    fn read(&mut self, line: &str) {
        let Some(summary) = line.strip_prefix("test result: ") else { return };
        let count = |label| {
            let part = summary.split(';').find_map(|part| part.strip_suffix(label))?;
            part.rsplit(' ').next()?.parse::<u32>().ok()
        };
        self.passed += count(" passed").unwrap_or(0);
        self.failed += count(" failed").unwrap_or(0);
    }

    /// A tier in which nothing ran has not passed.
    fn is_ok(&self) -> bool {
        !self.broken && self.failed == 0 && self.passed > 0
    }
}

/// Runs all of `tiers` whatever fails, and closes with a table. `codex` replaces the pinned one.
pub(crate) fn run(root: &Path, tiers: &[Tier], codex: Option<&str>) -> Result<()> {
    let mut table = format!("\n{:<11}{:>7}{:>7}{:>9}\n", "tier", "passed", "failed", "seconds");
    let (mut all_ok, newest) = (true, offer::newest(root)?);
    // Built together, the tiers use every core. A failure shows again in the tier that it breaks.
    let targets = tiers.iter().flat_map(|tier| tier.calls()[0]);
    cargo_test(root).arg("--no-run").args(targets).status().context("cannot run cargo")?;
    for &tier in Tier::value_variants() {
        if !tiers.contains(&tier) {
            table += &format!("{:<11}{:>7}{:>7}{:>9}  not run\n", tier.name(), "-", "-", "-");
            continue;
        }
        let began = Instant::now();
        let codex = match tier {
            Tier::Newest => Some(&*newest),
            Tier::Product | Tier::Live => codex,
            _ => None,
        };
        let tally = run_tier(root, tier, codex)?;
        all_ok &= tally.is_ok();
        table += &format!(
            "{:<11}{:>7}{:>7}{:>9}  {}{}\n",
            tier.name(),
            tally.passed,
            tally.failed,
            began.elapsed().as_secs(),
            if tally.is_ok() { "ok" } else { "FAILED" },
            codex.map(|version| format!(" on Codex {version}")).unwrap_or_default(),
        );
    }
    print!("{table}");
    ensure!(all_ok, "not every tier passed");
    Ok(())
}

/// Always for the whole workspace, so that all tiers share one build.
fn cargo_test(root: &Path) -> Command {
    let mut cargo = shell::cargo(root);
    cargo.args(["test", "--workspace"]);
    if !cfg!(target_os = "linux") {
        // Its tiers look at processes through `/proc`.
        cargo.arg("--exclude=subagent-tests");
    }
    cargo
}

fn run_tier(root: &Path, tier: Tier, codex: Option<&str>) -> Result<Tally> {
    println!("== {} ==", tier.name());
    let mut tally = Tally::default();
    for targets in tier.calls() {
        let mut cargo = cargo_test(root);
        cargo.arg("--no-fail-fast").args(*targets);
        cargo.arg("--").args(tier.selection());
        if tier.mostly_waits() && std::env::var_os(THREADS).is_none() {
            cargo.env(THREADS, (2 * std::thread::available_parallelism()?.get()).to_string());
        }
        cargo.env_remove("SUBAGENT_TEST_CODEX").envs(codex.map(|v| ("SUBAGENT_TEST_CODEX", v)));
        let mut child = cargo.stdout(Stdio::piped()).spawn().context("cannot run cargo")?;
        for line in BufReader::new(child.stdout.take().context("no stdout")?).split(b'\n') {
            let line = String::from_utf8_lossy(&line?).into_owned();
            tally.read(&line);
            println!("{line}");
        }
        tally.broken |= !child.wait()?.success();
    }
    Ok(tally)
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn summaries_add_up_and_an_empty_tier_fails() {
        let mut tally = Tally::default();
        tally.read("test result: ok. 0 passed; 0 failed; 0 ignored");
        assert!(!tally.is_ok());
        tally.read("test result: ok. 12 passed; 0 failed; 0 ignored");
        assert!(tally.is_ok());
        tally.read("test result: FAILED. 3 passed; 2 failed; 0 ignored");
        assert_eq!(tally, Tally { passed: 15, failed: 2, broken: false });
    }

    #[test]
    fn every_test_target_is_in_a_tier() -> Result<()> {
        let mut cargo = shell::cargo(&crate::workspace_root()?);
        let output = cargo.args(["metadata", "--no-deps", "--format-version=1"]).output()?;
        let metadata: Value = serde_json::from_slice(&output.stdout)?;
        let packages = metadata["packages"].as_array().context("no packages")?;
        let flags: Vec<_> =
            Tier::value_variants().iter().flat_map(|t| t.calls().concat()).collect();
        for target in packages.iter().filter_map(|package| package["targets"].as_array()).flatten()
        {
            if let (Some("test"), Some(name)) =
                (target["kind"][0].as_str(), target["name"].as_str())
            {
                assert!(flags.contains(&format!("--test={name}").as_str()), "{name} is in no tier");
            }
        }
        Ok(())
    }
}
