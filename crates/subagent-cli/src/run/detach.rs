//! `--detach`: the run gets one more `subagent` process as its owner.
//!
//! That process reads its order from stdin, so that no value of a variable is on a command line or
//! on the disk. It answers with one line on stdout, and is then on its own.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Write};
use std::num::NonZeroU8;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::json;
use subagent_core::Workspace;
use subagent_host::{Limit, Profile, Progress, Recording, Setup, run_attempts};

use super::{Format, Order};
use crate::describe;
use crate::exit::Exit;
use crate::signals::Signals;
use crate::terminal::tell;

/// The time limit of a detached run that has none.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3600);

#[derive(Serialize, Deserialize)]
struct Handover {
    setup: Setup,
    env: Vec<(String, OsString)>,
    task: String,
    workspace: PathBuf,
}

/// The owner's one line.
#[derive(Serialize, Deserialize)]
enum Answer {
    /// The number of the run, or of each attempt.
    Started(Vec<u64>),
    Refused(String),
}

/// Starts the owner, and prints the run's number once any copy is made.
pub(super) fn detach(
    Order { mut setup, task, workspace, .. }: Order,
    format: Format,
) -> anyhow::Result<Exit> {
    setup.options.timeout.get_or_insert(Limit(DEFAULT_TIMEOUT));
    let handover = Handover {
        env: setup.overrides.env.clone(),
        setup,
        task,
        workspace: workspace.path().to_owned(),
    };
    let handover = serde_json::to_vec(&handover).context("this run cannot be detached")?;

    let mut command = Command::new(std::env::current_exe()?);
    command.arg("own").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    // Detached from the console, and out of reach of its Ctrl-C.
    #[cfg(windows)]
    std::os::windows::process::CommandExt::creation_flags(&mut command, 0x0000_0208);
    let mut owner = command.spawn().context("cannot start a process for the run")?;
    owner.stdin.take().context("no stdin")?.write_all(&handover)?;
    let mut line = String::new();
    BufReader::new(owner.stdout.take().context("no stdout")?).read_line(&mut line)?;

    match serde_json::from_str(&line) {
        Ok(Answer::Started(runs)) => {
            let line = |run| {
                if format == Format::Answer {
                    format!("{run}\n")
                } else {
                    format!("{}\n", json!({"run": run}))
                }
            };
            Ok(describe::print(runs.into_iter().map(line).collect::<String>().as_bytes()))
        }
        Ok(Answer::Refused(reason)) => {
            owner.wait()?;
            bail!(reason)
        }
        Err(_) => {
            tell(format_args!("error: the run's process ended at once ({})", owner.wait()?));
            Ok(Exit::Failed)
        }
    }
}

/// The hidden subcommand that owns a detached run.
pub(crate) async fn own() -> Exit {
    // A session of its own keeps the terminal's signals away.
    #[cfg(unix)]
    let _ = rustix::process::setsid();
    match run_the_order().await {
        Ok(()) => Exit::Completed,
        Err(error) => {
            _ = answer(&Answer::Refused(format!("{error:#}")));
            Exit::Usage
        }
    }
}

async fn run_the_order() -> anyhow::Result<()> {
    let Handover { mut setup, env, task, workspace } =
        serde_json::from_reader(std::io::stdin().lock())?;
    (setup.overrides.env, setup.overrides.single_run) = (env, true);
    let profile = Profile::load(setup.profile.as_deref())?;
    let workspace = Workspace::open(workspace)?;
    let mut order = Order { profile, setup, task, workspace, record: true, change: None };
    order.find_change().await?;
    ensure!(order.setup.review.is_none() || order.change.is_some(), "the change is gone");
    let signals = Signals::listen()?;
    let (provider, request) = order.request()?;
    let request = request.with_cancel(signals.first.clone());
    let count = order.setup.options.several_attempts();
    let recordings = (0..count.map_or(1, NonZeroU8::get)).map(|_| order.begin_record(&request));
    let recordings = recordings.collect::<Result<Vec<_>, _>>()?;
    let runs: Vec<_> = recordings.iter().map(Recording::run).collect();

    let (isolation, mut recordings) = (order.isolation()?, recordings.into_iter());
    let unstarted = Arc::new(AtomicUsize::new(runs.len()));
    let mut make = |request| {
        let delegation = order.delegation(
            Arc::clone(&provider),
            request,
            isolation.clone(),
            recordings.next(),
            &signals,
        );
        let (mut unstarted, runs, cancel) =
            (Some(Arc::clone(&unstarted)), runs.clone(), signals.first.clone());
        delegation.on_progress(move |progress| {
            if matches!(progress, Progress::Starting | Progress::Answered(_))
                && unstarted.take().is_some_and(|count| count.fetch_sub(1, Ordering::Relaxed) == 1)
                && answer(&Answer::Started(runs.clone())).is_err()
            {
                // Whoever asked for it has given up, and will never learn its number.
                cancel.cancel();
            }
        })
    };
    match count {
        Some(count) => drop(run_attempts(request, count, make).await?),
        None => drop(make(request).run().await?),
    }
    Ok(())
}

fn answer(answer: &Answer) -> std::io::Result<()> {
    writeln!(std::io::stdout(), "{}", json!(answer))
}
