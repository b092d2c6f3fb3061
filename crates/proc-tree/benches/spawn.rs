//! What spawning and stopping a tree costs, against a plain tokio child that is killed.

use std::error::Error;
use std::hint::black_box;
use std::process::Stdio;
use std::time::{Duration, Instant};

use proc_tree::{Command, Containment};

const ROUNDS: usize = 500;
const TARGET: Duration = Duration::from_millis(2);
const PROGRAM: &str = "/bin/cat";

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    // `cargo test --all-targets` runs benchmarks too, without this flag.
    if !std::env::args().any(|arg| arg == "--bench") {
        println!("skipped: run `cargo bench`");
        return Ok(());
    }
    println!("medians of {ROUNDS} interleaved rounds; target: at most {TARGET:?} more");
    let mut worst = Duration::ZERO;
    for (host, resident) in [("small host", 0), ("2 GB host", 2 << 30)] {
        let ballast = black_box(vec![1_u8; resident]);
        let (mut plains, mut trees, mut groups) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            plains.push(time(plain()).await?);
            trees.push(time(tree(Containment::Guardian)).await?);
            groups.push(time(tree(Containment::ProcessGroup)).await?);
        }
        let (plain, tree) = (median(plains), median(trees));
        let extra = tree.saturating_sub(plain);
        println!("{host:<10}  plain {plain:>9.2?}  tree {tree:>9.2?}  extra {extra:>9.2?}");
        // A group has no target: its cost grows with the number of processes on the machine.
        println!("{host:<10}  group {:>9.2?}", median(groups));
        worst = worst.max(extra);
        black_box(ballast);
    }
    if worst > TARGET { Err("the target was missed".into()) } else { Ok(()) }
}

async fn plain() -> Result<()> {
    let mut command = tokio::process::Command::new(PROGRAM);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    Ok(command.spawn()?.kill().await?)
}

async fn tree(containment: Containment) -> Result<()> {
    let (mut tree, _pipes) = Command::new(PROGRAM).containment(containment).spawn().await?;
    tree.stop(Duration::from_secs(3)).await?;
    Ok(())
}

async fn time(round: impl Future<Output = Result<()>>) -> Result<Duration> {
    let start = Instant::now();
    round.await?;
    Ok(start.elapsed())
}

fn median(mut samples: Vec<Duration>) -> Duration {
    samples.sort();
    samples[samples.len() / 2]
}
