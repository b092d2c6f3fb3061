//! Appending two bytes to an untracked file of 1 GB in a copy, and applying that, against a plain
//! copy of the file. The memory is read from `/proc`, so it needs Linux.

use std::fs::{self, File, OpenOptions};
use std::io::{Read, Write};
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use subagent_core::{Request, Workspace};
use subagent_worktree::Store;

const MEGABYTES: usize = 1000;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

static PEAK_KB: AtomicU64 = AtomicU64::new(0);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome {
    let folder = tempfile::tempdir()?;
    let checkout = folder.path().join("checkout");
    Command::new("git").args(["init", "-q"]).arg(&checkout).status()?;
    let (mut file, mut chunk) = (File::create(checkout.join("large"))?, vec![0; 1_000_000]);
    for _ in 0..MEGABYTES {
        fastrand::fill(&mut chunk);
        file.write_all(&chunk)?;
    }
    file.sync_all()?;
    let plain = plain_copy(&checkout.join("large"), &folder.path().join("plain"))?;

    std::thread::spawn(|| {
        loop {
            PEAK_KB.fetch_max(peak_kb_under("self"), Ordering::Relaxed);
            std::thread::sleep(Duration::from_millis(20));
        }
    });
    let (store, began) = (Store::at(folder.path().join("store"))?, Instant::now());
    let (copy, _) = store.isolate(Request::new("", Workspace::open(&checkout)?)).await?;
    let copied = began.elapsed();
    OpenOptions::new()
        .append(true)
        .open(copy.workspace().path().join("large"))?
        .write_all(b"xy")?;
    let changes = copy.finish().await?;
    let collected = began.elapsed();
    changes.apply().await?;
    let all = began.elapsed();

    println!(
        "an edit to 1 GB: copy {copied:.1?}, collect {:.1?}, apply {:.1?}; a plain copy {plain:.1?}; \
         ratio {:.1}; peak memory with git's {} MB",
        collected - copied,
        all - collected,
        all.div_duration_f64(plain),
        PEAK_KB.load(Ordering::Relaxed) * 1024 / 1_000_000
    );
    Ok(())
}

/// The time to read, write and flush a file. `fs::copy` might only make a reflink.
fn plain_copy(from: &Path, to: &Path) -> Outcome<Duration> {
    let (began, mut chunk) = (Instant::now(), vec![0; 1 << 20]);
    let (mut source, mut target) = (File::open(from)?, File::create(to)?);
    while let length @ 1.. = source.read(&mut chunk)? {
        target.write_all(&chunk[..length])?;
    }
    target.sync_all()?;
    let took = began.elapsed();
    fs::remove_file(to)?;
    Ok(took)
}

/// The sum of the resident peaks of a process and of its live descendants.
fn peak_kb_under(process: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
    let peak = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse().ok());
    let threads = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    let children: String =
        threads.flat_map(|thread| fs::read_to_string(thread.path().join("children"))).collect();
    peak.unwrap_or(0) + children.split_whitespace().map(peak_kb_under).sum::<u64>()
}
