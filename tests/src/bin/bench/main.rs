//! The figures of `docs/reference/performance.md`. Started by `cargo xtask bench`.

mod checks;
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
    let mut arguments = std::env::args().skip(1);
    let rounds = arguments.next().context("usage: bench ROUNDS [PART]...")?.parse()?;
    let parts: Vec<_> = arguments.collect();
    let is_wanted = |part: &str| parts.is_empty() || parts.iter().any(|wanted| wanted == part);

    // First, while the peak of this process is still its own.
    if is_wanted("volume") {
        volume::deltas().await?;
        volume::long_texts().await?;
    }
    let rig = Rig::unaudited(Fixture::respond(|_| Reply::answer(ANSWER)).await?).await;
    if is_wanted("one") {
        delegations::one_at_a_time(&rig, rounds).await?;
    }
    if is_wanted("clients") {
        delegations::from_other_languages(&rig, rounds).await?;
    }
    if is_wanted("mcp") {
        delegations::with_a_slow_server(&rig, rounds).await?;
    }
    if is_wanted("claude") {
        delegations::claude(&rig, rounds).await?;
    }
    if is_wanted("many") {
        delegations::many_at_once(&rig).await?;
    }
    if is_wanted("records") {
        records::records(&rig, rounds).await?;
    }
    if is_wanted("checks") {
        checks::checks(rounds).await?;
    }
    if is_wanted("memory") {
        memory::hosts().await?;
    }
    Ok(())
}
