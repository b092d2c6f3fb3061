//! Timing contenders in turns, and printing how they compare.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::LocalBoxFuture;

/// A name, and one measurement.
pub(crate) type Contender<'a> = (&'a str, &'a dyn Fn() -> LocalBoxFuture<'a, Result<Duration>>);

/// Gives each contender's median in milliseconds. Their order changes with each round, and a first
/// round is not counted. `pause` lets what one of them does in the background end before the next.
pub(crate) async fn race<const N: usize>(
    title: &str,
    rounds: usize,
    pause: Duration,
    contenders: [Contender<'_>; N],
) -> Result<[f64; N]> {
    let mut times = [(); N].map(|()| Vec::new());
    let (mut order, mut random) = (Vec::from_iter(0..N), fastrand::Rng::with_seed(1));
    for _ in 0..=rounds {
        random.shuffle(&mut order);
        for &index in &order {
            tokio::time::sleep(pause).await;
            times[index].push(contenders[index].1().await?.as_secs_f64() * 1000.0);
        }
    }
    println!("\n{title}: median ms (quartiles) of {rounds}");
    Ok(std::array::from_fn(|index| {
        let times = &mut times[index][1..];
        times.sort_by(f64::total_cmp);
        let [low, median, high] = [1, 2, 3].map(|quarter| times[(rounds - 1) * quarter / 4]);
        println!("  {:<44}{median:>8.1} ({low:.1} to {high:.1})", contenders[index].0);
        median
    }))
}

pub(crate) async fn timed<T>(work: impl Future<Output = Result<T>>) -> Result<Duration> {
    let began = Instant::now();
    work.await.map(|_| began.elapsed())
}

pub(crate) fn at_most(name: &str, figure: f64, target: f64) {
    verdict(name, figure, &format!("at most {target}"), figure <= target);
}

pub(crate) fn at_least(name: &str, figure: f64, target: f64) {
    verdict(name, figure, &format!("at least {target}"), figure >= target);
}

fn verdict(name: &str, figure: f64, target: &str, met: bool) {
    println!("  {name:<44}{figure:>8.2}  {target}: {}", if met { "met" } else { "MISSED" });
}
