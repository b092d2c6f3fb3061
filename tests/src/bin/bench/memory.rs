//! What our own processes keep resident, without Codex's.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};
use fixture_responses::{Fixture, Reply};
use rustix::fs::{Advice, fadvise};
use rustix::process::Signal;
use serde_json::json;
use subagent_tests::binary;
use subagent_tests::processes::{memory_kib, signal};
use subagent_tests::real::Rig;

use crate::TASK;
use crate::stats::at_most;

const FURTHER_RUNS: usize = 32;

pub(crate) async fn hosts() -> Result<()> {
    println!("\nResident memory, in mid-turn");
    let rig = Rig::unaudited(Fixture::respond(|_| Reply::hold()).await?).await;
    drop_from_the_cache(&binary("subagent-under-test"))?;
    let mut command = rig.command().arg(TASK).spawn()?;
    let pid = command.id().context("the command left")?;
    rig.model.wait_for_requests(1).await?;
    at_most("subagent run at its peak, MB", memory_kib(pid, "VmHWM") as f64 * 1024.0 / 1e6, 14.0);
    signal(pid, Signal::TERM);
    command.wait().await?;

    let mut host = rig.serve(&format!("maxRunningJobs = 64\n{}", rig.provider_row())).await;
    let pid = host.server.id().context("the server left")?;
    let mut readings = Vec::new();
    for runs in 1..=1 + FURTHER_RUNS {
        host.call("subagent_codex", json!({"prompt": TASK, "run_in_background": true})).await;
        rig.model.wait_for_requests(1 + runs).await?;
        readings.push(memory_kib(pid, "VmRSS") as f64 * 1024.0 / 1e3);
    }
    let each = (readings[FURTHER_RUNS] - readings[0]) / FURTHER_RUNS as f64;
    at_most("each further run in subagent mcp, KB", each, 256.0);
    host.disconnect().await.success();
    Ok(())
}

/// Has the kernel read `program` from the disk again. It caches a file that was just written in large
/// pages and maps those whole, so the figure would depend on when the program was built.
fn drop_from_the_cache(program: &Path) -> Result<()> {
    let file = File::open(program)?;
    file.sync_all()?;
    Ok(fadvise(&file, 0, None, Advice::DontNeed)?)
}
