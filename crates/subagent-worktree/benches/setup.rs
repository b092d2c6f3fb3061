//! Making a copy of a dirty checkout, against a plain `git worktree add` of its `HEAD`; and
//! applying ten files to a small checkout and to a large one.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use subagent_core::{CancellationToken, Request, Workspace};
use subagent_worktree::Store;

const ROUNDS: usize = 9;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome {
    println!(" files  git worktree add      ours  ratio");
    for files in [2_000, 20_000] {
        let folder = tempfile::tempdir()?;
        let (checkout, plain) = (folder.path().join("checkout"), folder.path().join("plain"));
        populate(&checkout, files)?;
        let store = Store::at(folder.path().join("store"))?;

        let (mut theirs, mut ours) = (Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            let began = Instant::now();
            git(&checkout, &["worktree", "add", "--detach", "../plain"])?;
            theirs.push(began.elapsed());
            fs::remove_dir_all(&plain)?;
            git(&checkout, &["worktree", "prune"])?;

            let began = Instant::now();
            let _copy = store.isolate(Request::new("", Workspace::open(&checkout)?)).await?;
            ours.push(began.elapsed());
        }
        let (theirs, ours) = (median(theirs), median(ours));
        println!(
            "{files:>6}{:>15} ms{:>7} ms{:>7.2}",
            theirs.as_millis(),
            ours.as_millis(),
            ours.div_duration_f64(theirs)
        );
    }

    let (small, large) = (apply_ten_files(1_000).await?, apply_ten_files(100_000).await?);
    println!(
        "applying ten files: {small:.1?} among 1,000, {large:.1?} among 100,000; ratio {:.2}",
        large.div_duration_f64(small)
    );
    Ok(())
}

/// The median time of an apply in a checkout of `files`.
async fn apply_ten_files(files: usize) -> Outcome<Duration> {
    let folder = tempfile::tempdir()?;
    let checkout = folder.path().join("checkout");
    populate(&checkout, files)?;
    let store = Store::at(folder.path().join("store"))?;
    let (copy, _) = store.isolate(Request::new("", Workspace::open(&checkout)?)).await?;
    for n in (1..files).step_by(files / 10) {
        fs::write(copy.workspace().path().join(format!("{}/{n}.rs", n / 50)), "edited")?;
    }
    let changes = copy.finish().await?;
    // An apply waits for the disk, which would still be busy with all the above.
    Command::new("sync").status()?;

    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        let began = Instant::now();
        changes.apply().await?;
        times.push(began.elapsed());
        changes.undo(&CancellationToken::new()).await?;
    }
    Ok(median(times))
}

/// Files of about 4 KB, fifty to a folder; one in a hundred edited, and as many untracked.
fn populate(checkout: &Path, files: usize) -> Outcome {
    let path = |n: usize| checkout.join(format!("{}/{n}.rs", n / 50));
    for n in 0..files {
        fs::create_dir_all(path(n).with_file_name(""))?;
        fs::write(
            path(n),
            (0..200).map(|line| format!("let v{n} = f({line});\n")).collect::<String>(),
        )?;
    }
    for step in [&["init"][..], &["add", "."], &["commit", "-m", "all"], &["gc"]] {
        git(checkout, step)?;
    }
    for n in (0..files).step_by(100) {
        fs::write(path(n), format!("edited {n}"))?;
        fs::write(path(n).with_extension("new"), format!("new {n}"))?;
    }
    Ok(())
}

fn git(directory: &Path, args: &[&str]) -> Outcome {
    let mut git = Command::new("git");
    git.args(["-c", "user.name=bench", "-c", "user.email=bench@example.com", "-c", "gc.auto=0"]);
    let output = git.args(args).current_dir(directory).output()?;
    if output.status.success() { Ok(()) } else { Err(String::from_utf8(output.stderr)?.into()) }
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}
