//! The figures of `docs/performance.md`. Started by `cargo xtask bench`.

mod delegations;
mod floor;
mod memory;
mod records;
mod sdk;
mod stats;
mod volume;

use anyhow::{Context, Result};
use fixture_responses::{Fixture, Reply};
use subagent_tests::real::Rig;

const TASK: &str = "Go.";
const ANSWER: &str = "Done.";

#[tokio::main]
async fn main() -> Result<()> {
    let rounds = std::env::args().nth(1).context("usage: bench ROUNDS [records]")?.parse()?;
    if std::env::args().nth(2).is_some_and(|only| only == "records") {
        let rig = Rig::unaudited(Fixture::respond(|_| Reply::answer(ANSWER)).await?).await;
        return records::records(&rig, rounds).await;
    }
    // First, while the peak of this process is still its own.
    volume::deltas().await?;
    let rig = Rig::unaudited(Fixture::respond(|_| Reply::answer(ANSWER)).await?).await;
    delegations::one_at_a_time(&rig, rounds).await?;
    delegations::many_at_once(&rig).await?;
    records::records(&rig, rounds).await?;
    volume::long_texts().await?;
    memory::hosts().await
}
