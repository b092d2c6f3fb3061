//! What recording costs a run, and what many records cost `list` and a new run.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use subagent_core::{FakeProvider, RunResult};
use subagent_host::{Delegator, Records, Retention};
use subagent_tests::real::Rig;
use subagent_worktree::Store;
use tokio::process::Command;

use crate::{ANSWER, TASK};

pub(crate) async fn records(rig: &Rig, rounds: usize) -> Result<()> {
    let [few, many] = ["few", "many"].map(|name| rig.folder().join(name));
    fill(rig, &few, 100).await?;
    fill(rig, &many, 10_000).await?;
    let command = |state: &Path, args: &[&str]| {
        let mut command = if args == ["list"] { rig.subagent() } else { rig.command() };
        command.env("XDG_STATE_HOME", state).args(args);
        command
    };
    println!("\nRecords, medians of {rounds} interleaved rounds");
    for (what, one, other) in [
        (
            "a run, unrecorded and recorded",
            command(&few, &["--no-record", TASK]),
            command(&few, &[TASK]),
        ),
        ("a run, with 100 and 10,000 records", command(&few, &[TASK]), command(&many, &[TASK])),
        ("list, with 100 and 10,000 records", command(&few, &["list"]), command(&many, &["list"])),
    ] {
        let [one, other] = medians([one, other], rounds).await?;
        println!("{what}: {one:.1?} and {other:.1?}; ratio {:.3}", other.div_duration_f64(one));
    }
    Ok(())
}

async fn fill(rig: &Rig, state: &Path, count: usize) -> Result<()> {
    let records = Records::new(Store::at(state.join("subagent"))?, Retention::default());
    let delegator = Delegator::new(Arc::new(FakeProvider::always(RunResult::completed(ANSWER))));
    for _ in 0..count {
        let request = rig.request(TASK);
        let recording = delegator.record(&records, &request)?;
        delegator.delegation(request, Some(recording)).run().await?;
    }
    Ok(())
}

async fn medians(mut commands: [Command; 2], rounds: usize) -> Result<[Duration; 2]> {
    let mut times = [Vec::new(), Vec::new()];
    for round in 0..rounds {
        for which in [round % 2, 1 - round % 2] {
            let began = Instant::now();
            ensure!(commands[which].output().await?.status.success(), "a command failed");
            times[which].push(began.elapsed());
        }
    }
    Ok(times.map(|mut times| {
        times.sort();
        times[times.len() / 2]
    }))
}
