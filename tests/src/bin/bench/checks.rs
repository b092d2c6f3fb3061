//! What a check in a view costs, against the same command in the checkout.

use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use fixture_responses::{Fixture, Reply};
use futures_util::FutureExt;
use serde_json::Value;
use subagent_tests::checks::model;
use subagent_tests::real::Rig;
use subagent_tests::repo::sh;
use tokio::process::Command;

use crate::stats::{at_most, race, timed};

const MAX_ROUNDS: usize = 9;
/// The file that the agent edits, and that the user's own run finds changed.
const EDITED: &str = "src/lib.rs";
const A_CRATE: &str = "cargo init -q --lib --name calc --vcs none; echo target > .gitignore";

pub(crate) async fn checks(rounds: usize) -> Result<()> {
    let rounds = rounds.min(MAX_ROUNDS);
    compare("An incremental `cargo test`", 0, "cargo test -q --lib", rounds).await?;
    compare("Reading 100,000 files", 100_000, "! grep -rq absent many", rounds).await?;
    compare("Doing nothing with 100,000 files", 100_000, "true", rounds).await
}

async fn compare(title: &str, files: usize, line: &str, rounds: usize) -> Result<()> {
    let rig = Rig::unaudited(Fixture::respond(model(|line| Reply::shell_call(line))).await?).await;
    rig.save_profile(rig.provider_row() + "permissionMode = 'workspace-write'");
    let checkout = rig.workspace();
    for number in 0..files {
        let folder = checkout.join(format!("many/{}", number / 100));
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(number.to_string()), "a line\n")?;
    }
    // The toolchain's own folder, since rustup finds none from another home.
    let cargo = Path::new(env!("CARGO")).with_file_name("");
    let path = format!("{}:{}", cargo.display(), std::env::var("PATH")?);
    let run = async |mut command: Command, arguments: &[&str]| {
        let output = command.env("PATH", &path).current_dir(&checkout).args(arguments).output();
        let output = output.await?;
        ensure!(output.status.success(), "{output:?}");
        Ok(output.stdout)
    };
    let shell = async |line| run(subagent_tests::isolated("sh", rig.home()), &["-ec", line]).await;
    shell(A_CRATE).await?;
    sh(&checkout, "git init -q; git add -A; git -c gc.auto=0 commit -qm first");
    let (check, task) = (format!("--check={line}"), format!("echo >> {EDITED} THEN true"));
    run(rig.subagent(), &["run", "--worktree", &check, &task]).await?;

    let plain = || {
        let changed = async {
            fs::File::open(checkout.join(EDITED))?.set_modified(SystemTime::now())?;
            timed(shell(line)).await
        };
        changed.boxed_local()
    };
    let status = || timed(shell("git status --ignored")).boxed_local();
    let round = || {
        let reported = async {
            let report = run(rig.subagent(), &["check", "1", "--json"]).await?;
            let report: Value = serde_json::from_slice(&report)?;
            Ok(Duration::from_millis(report["check"]["milliseconds"].as_u64().context("no round")?))
        };
        reported.boxed_local()
    };
    let whole = || timed(run(rig.subagent(), &["check", "1"])).boxed_local();
    let [plain, status, round, _] = race(
        title,
        rounds,
        Duration::from_millis(100),
        [
            ("the command in the checkout", &plain),
            ("git status --ignored", &status),
            ("a round in a view", &round),
            ("the whole `subagent check` process", &whole),
        ],
    )
    .await?;
    at_most("a round / (2.5 commands + 3 git status)", round / (2.5 * plain + 3.0 * status), 1.0);
    Ok(())
}
