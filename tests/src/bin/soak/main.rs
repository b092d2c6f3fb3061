//! Many runs at once, disturbed at random moments. Started by `cargo xtask soak`.

mod gauges;
mod records;
mod trial;

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, stream};

use self::gauges::Gauges;
use self::trial::{Server, Verdict};

const AT_ONCE: usize = 16;
/// The host is measured at rest after each batch. The first ones warm it up.
const BATCHES: u64 = 10;
const WARM_UP: usize = 3;

#[tokio::main]
async fn main() -> Result<()> {
    let numbers: Vec<u64> =
        std::env::args().skip(1).map(|n| n.parse()).collect::<Result<_, _>>()?;
    let [seed, scripted, real] =
        numbers[..].try_into().context("usage: soak SEED SCRIPTED REAL")?;
    let mut seeds = fastrand::Rng::with_seed(seed);
    println!("seed {seed}, {AT_ONCE} runs at a time");
    let scripted = soak(Server::Scripted, scripted, &mut seeds).await;
    let plain = soak(Server::Real, real, &mut seeds).await;
    scripted.and(plain).and(records::soak(real / 2, &mut seeds).await)
}

async fn soak(server: Server, runs: u64, seeds: &mut fastrand::Rng) -> Result<()> {
    println!("\n{server:?}\n  runs completed   hangs survivors   wrong {}", Gauges::HEADINGS);
    let (mut verdicts, mut readings) = (Vec::new(), Vec::new());
    for batch in 1..=BATCHES {
        let trials = (verdicts.len() as u64..runs * batch / BATCHES).map(|_| seeds.u64(..));
        let trials = stream::iter(trials).map(|seed| tokio::spawn(trial::run(server, seed)));
        for verdict in trials.buffer_unordered(AT_ONCE).collect::<Vec<_>>().await {
            verdicts.push(verdict.unwrap_or(Verdict::Wrong));
        }
        let count = |kind| verdicts.iter().filter(|&&verdict| verdict == kind).count();
        let reading = Gauges::at_rest().await?;
        println!(
            "{:>6}{:>10}{:>8}{:>10}{:>8} {reading}",
            verdicts.len(),
            count(Verdict::Completed),
            count(Verdict::Hung),
            count(Verdict::Survivors),
            count(Verdict::Wrong),
        );
        readings.push(reading);
    }
    let sound = |verdict: &Verdict| matches!(verdict, Verdict::Completed | Verdict::Stopped);
    ensure!(verdicts.iter().all(sound), "not every {server:?} run ended as it should");
    ensure!(readings.iter().all(|reading| reading.children == 0), "zombies or children are left");
    let (early, late) = readings.split_at(WARM_UP);
    ensure!(late.last().is_some_and(|last| last.is_level_with(early)), "the host has grown");
    Ok(())
}
