//! Runs that get one more process as their owner.
//!
//! That process reads its order from stdin, so that no value of a variable is on a command line or
//! on the disk. It answers with one line on stdout, and is then on its own.

use std::error::Error;
use std::ffi::OsString;
use std::io::{self, Write};
use std::num::NonZeroU8;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use subagent_core::child::error_chain;
use subagent_core::{CancellationToken, Workspace, delegation_depth};
use subagent_worktree::Store;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::{Delegator, Limit, Profile, Progress, Recording, Records, Setup, run_attempts};

/// The time limit of a detached run that has none.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3600);

/// Why a run was not detached. It can name paths, so it is for the operator.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DetachError {
    /// The owner would not begin the run, for this reason.
    #[error("{0}")]
    Refused(String),
    /// The owner could not be started, or ended without a word.
    #[error("cannot start a process for the run: {0}")]
    Io(#[from] io::Error),
}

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
    Started(Vec<u64>),
    Refused(String),
}

/// Leaves a run to `owner`, a program that calls [`own_detached`], and gives its number, or that of
/// each attempt, once any copy is made. Dropping the future before that cancels the run.
///
/// The run is recorded in the user's state directory. Its time limit is one hour by default.
///
/// # Errors
///
/// If the owner cannot be started, or refuses the run.
pub async fn detach(
    mut owner: Command,
    mut setup: Setup,
    task: String,
    workspace: &Workspace,
) -> Result<Vec<u64>, DetachError> {
    setup.options.timeout.get_or_insert(Limit(DEFAULT_TIMEOUT));
    let (env, workspace) = (setup.overrides.env.clone(), workspace.path().to_owned());
    let handover = serde_json::to_vec(&Handover { setup, env, task, workspace });
    let handover = handover.map_err(|error| DetachError::Refused(error.to_string()))?;

    // It will have no ancestors to read its depth from.
    owner.env("SUBAGENT_DEPTH", delegation_depth().to_string());
    owner.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    // Detached from the console, and out of reach of its Ctrl-C.
    #[cfg(windows)]
    std::os::windows::process::CommandExt::creation_flags(&mut owner, 0x0000_0208);
    let mut owner = tokio::process::Command::from(owner).spawn()?;
    let mut line = String::new();
    if let (Some(mut stdin), Some(stdout)) = (owner.stdin.take(), owner.stdout.take()) {
        stdin.write_all(&handover).await?;
        drop(stdin);
        BufReader::new(stdout).read_line(&mut line).await?;
    }
    match serde_json::from_str(&line) {
        Ok(Answer::Started(runs)) => Ok(runs),
        Ok(Answer::Refused(reason)) => {
            owner.wait().await?;
            Err(DetachError::Refused(reason))
        }
        Err(_) => {
            Err(io::Error::other(format!("it ended at once ({})", owner.wait().await?)).into())
        }
    }
}

/// Takes a run from [`detach`] through this process's stdin and stdout, and carries it out. The
/// process should have left its terminal's session by then.
///
/// # Errors
///
/// If the run was refused. The other side has been told why.
pub async fn own_detached(
    cancel: &CancellationToken,
    force_kill: &CancellationToken,
) -> Result<(), DetachError> {
    own(cancel, force_kill).await.map_err(|error| {
        let reason = error_chain(&*error);
        _ = answer(&Answer::Refused(reason.clone()));
        DetachError::Refused(reason)
    })
}

async fn own(
    cancel: &CancellationToken,
    force_kill: &CancellationToken,
) -> Result<(), Box<dyn Error + Send + Sync>> {
    let Handover { mut setup, env, task, workspace } = serde_json::from_reader(io::stdin().lock())?;
    (setup.overrides.env, setup.overrides.single_run) = (env, true);
    let profile = Profile::load(setup.profile.as_deref())?;
    let agent = profile.agent(Some(&setup.provider))?.with_overrides(setup.overrides.clone())?;
    let workspace = Workspace::open(workspace)?;
    let request = setup.request(task, workspace.clone()).with_cancel(cancel.clone());
    let (count, is_review) = (setup.options.several_attempts(), setup.review.is_some());
    let mut delegator = Delegator::of(agent)?.with_setup(setup)?;
    if delegator.find_change(&workspace).await?.is_none() && is_review {
        return Err("the change is gone".into());
    }
    delegator.provider().check(&request)?;

    let records = Records::new(Store::in_user_state()?, profile.retention());
    let recordings =
        (0..count.map_or(1, NonZeroU8::get)).map(|_| delegator.record(&records, &request));
    let recordings = recordings.collect::<Result<Vec<_>, _>>()?;
    let runs: Vec<_> = recordings.iter().map(Recording::run).collect();
    let (mut recordings, unstarted) =
        (recordings.into_iter(), Arc::new(AtomicUsize::new(runs.len())));
    let mut make = |request| {
        let (mut unstarted, runs, cancel) =
            (Some(Arc::clone(&unstarted)), runs.clone(), cancel.clone());
        let delegation = delegator.delegation(request, recordings.next());
        delegation.with_force_kill(force_kill.clone()).on_progress(move |progress| {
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

fn answer(answer: &Answer) -> io::Result<()> {
    writeln!(io::stdout(), "{}", serde_json::json!(answer))
}
