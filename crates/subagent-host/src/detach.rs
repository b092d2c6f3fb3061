//! The owner of a detached run: one more process, which carries out the plan that it is handed.

use std::io;
use std::process::Command;

use subagent_core::child::error_chain;
use subagent_core::{CancellationToken, Workspace};
use subagent_worktree::Store;

use crate::error::DetachError;
use crate::handover::{Answer, Failure, Handover};
use crate::host::{Host, Subject};
use crate::job::Job;
use crate::order::{Order, Preset};
use crate::plan::{Plan, resolve};
use crate::profile::Profile;
use crate::records::Records;
use crate::setup::Setup;

/// Leaves a run to `owner`, a program that calls [`own_detached`], and gives its number, or that of
/// each attempt, once any copy is made. Dropping the future before that cancels the run.
///
/// The run is recorded in the user's state directory. Its time limit is one hour by default. The
/// owner reads the profile as it is then; [`Host::detach`] hands it a plan that is settled.
///
/// # Errors
///
/// If the owner cannot be started, or refuses the run.
pub async fn detach(
    owner: Command,
    setup: Setup,
    task: String,
    workspace: &Workspace,
) -> Result<Vec<u64>, DetachError> {
    let (env, workspace) = (setup.overrides.env.clone(), workspace.path().to_owned());
    Handover { task, workspace, plan: None, setup: Some(setup), env }.send(owner).await
}

/// Takes a run from [`Host::detach`] or [`detach`] through this process's stdin and stdout, and
/// carries it out. The process should have left its terminal's session by then.
///
/// # Errors
///
/// If the run was refused. The other side has been told why.
pub async fn own_detached(
    cancel: &CancellationToken,
    force_kill: &CancellationToken,
) -> Result<(), DetachError> {
    let (host, job) = begin().await.map_err(|error| {
        let reason = error_chain(&*error);
        _ = Answer::Refused(reason.clone()).give();
        DetachError::Refused(reason)
    })?;
    let signalled = async {
        cancel.cancelled().await;
        _ = job.cancel();
        force_kill.cancelled().await;
        _ = job.kill();
        std::future::pending().await
    };
    let working = async {
        if tell_its_numbers(&job).await.is_err() {
            // The starter has gone before it got the run's number, so nobody would ever look for
            // this run.
            _ = job.cancel();
        }
        host.idle().await;
    };
    tokio::select! {
        () = working => Ok(()),
        never = signalled => never,
    }
}

async fn begin() -> Result<(Host, Job), Failure> {
    let (plan, records) = read_plan()?;
    let host = Host::default().with_records(records);
    let change = match Subject::of(&plan).await? {
        Subject::NoReview => None,
        Subject::Settled(_) => return Err("the change is gone".into()),
        Subject::Change(change) => Some(change),
    };
    let job = host.launch(host.prepare(plan, change).await?).await?;
    Ok((host, job))
}

fn read_plan() -> Result<(Plan, Records), Failure> {
    let Handover { task, workspace, plan, setup, env } =
        serde_json::from_reader(io::stdin().lock())?;
    let workspace = Workspace::open(workspace)?;
    let mut setup = match (plan, setup) {
        (Some(plan), _) => return plan.open(task, workspace),
        (None, Some(setup)) => setup,
        (None, None) => return Err("there is neither a plan nor a set-up".into()),
    };
    setup.overrides.env = env;
    let mut profile = Profile::load(setup.profile.as_deref())?;
    profile.records_runs = true;
    let agent = profile.agent(Some(&setup.provider))?.clone();
    let preset = Some(Box::new(Preset { agent, setup, store: None }));
    let order = Order { preset, is_detached: true, ..Order::new(task, workspace) };
    Ok((resolve(&profile, &order)?, Records::new(Store::in_user_state()?, profile.retention())))
}

/// Answers the host once each attempt has its copy, so that the user may change the checkout again.
async fn tell_its_numbers(job: &Job) -> io::Result<()> {
    let Some(live) = job.live() else { return Ok(()) };
    let count = live.runs.len();
    live.wait_for(|state| (state.begun.len() == count || state.is_over()).then_some(())).await;
    Answer::Started(live.runs.iter().flatten().copied().collect()).give()
}
