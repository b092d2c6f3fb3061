//! What our own processes keep resident, without Codex's.

use anyhow::{Context, Result};
use fixture_responses::{Fixture, Reply};
use rustix::process::Signal;
use serde_json::json;
use subagent_tests::processes::{memory_kib, signal};
use subagent_tests::real::Rig;

use crate::TASK;
use crate::stats::at_most;

const FURTHER_RUNS: usize = 32;

pub(crate) async fn hosts() -> Result<()> {
    println!("\nResident memory, in mid-turn");
    let rig = Rig::unaudited(Fixture::respond(|_| Reply::hold()).await?).await;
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
