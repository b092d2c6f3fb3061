//! `--detach`: the run gets one more `subagent` process as its owner.
//!
//! That process reads its order from stdin, so that no value of a variable is on a command line or
//! on the disk. It answers with one line on stdout, and is then on its own.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, bail};
use serde::{Deserialize, Serialize};
use serde_json::json;
use subagent_core::Workspace;
use subagent_host::{Limit, Profile, Progress, Setup};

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
    Started(u64),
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
        Ok(Answer::Started(run)) if format == Format::Answer => {
            Ok(describe::print(format!("{run}\n").as_bytes()))
        }
        Ok(Answer::Started(run)) => {
            Ok(describe::print(format!("{}\n", json!({"run": run})).as_bytes()))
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
    let order =
        Order { profile, setup, task, workspace: Workspace::open(workspace)?, record: true };
    let signals = Signals::listen()?;
    let (provider, request) = order.request()?;
    let request = request.with_cancel(signals.first.clone());
    let recording = order.begin_record(&request)?;

    let (mut unanswered, cancel) = (Some(recording.run()), signals.first.clone());
    let delegation = order
        .delegation(provider, request, &signals)?
        .recorded(recording)
        .on_progress(move |progress| {
            if matches!(progress, Progress::Starting | Progress::Answered(_))
                && let Some(run) = unanswered.take()
                && answer(&Answer::Started(run)).is_err()
            {
                // Whoever asked for it has given up, and will never learn its number.
                cancel.cancel();
            }
        });
    delegation.run().await?;
    Ok(())
}

fn answer(answer: &Answer) -> std::io::Result<()> {
    writeln!(std::io::stdout(), "{}", json!(answer))
}
