//! Detached runs in copies, which are left alone, replied to, stopped, or lose their owner.

use std::time::Duration;

use anyhow::{Result, ensure};
use fastrand::Rng;
use fixture_responses::{Fixture, Reply};
use futures_util::{StreamExt, stream};
use rustix::process::{Pid, Signal, kill_process};
use subagent_tests::processes::{OWNER_ARGUMENTS, wait_for_none_in, working_in};
use subagent_tests::real::{Outcome, Rig};
use subagent_tests::repo::{DIRTY, sh};

const AT_ONCE: usize = 4;

pub(crate) async fn soak(runs: u64, seeds: &mut Rng) -> Result<()> {
    let model = Fixture::respond(|request| {
        let task = *request.user_texts().last().unwrap();
        match (request.follows_a_tool_call(), task.ends_with("# hang")) {
            (false, _) => Reply::shell_call(task),
            (true, true) => Reply::hold(),
            (true, false) => Reply::answer("Done."),
        }
    });
    let rig = Rig::unaudited(model.await?).await;
    rig.save_profile(rig.provider_row());
    sh(&rig.workspace(), DIRTY);

    let trials = stream::iter((0..runs).map(|_| seeds.u64(..))).map(|seed| trial(&rig, seed));
    let lost_edits =
        trials.buffer_unordered(AT_ONCE).filter(|&is_kept| async move { !is_kept }).count().await;
    wait_for_none_in(rig.home()).await;
    wait_for_none_in(&rig.folder()).await;
    let list = subagent(&rig, &["list", "--all", "--json"]).await.json();
    let count =
        |state: &str| list.as_array().unwrap().iter().filter(|run| run["state"] == state).count();
    let [completed, aborted, lost, running] =
        ["completed", "aborted", "lost", "running"].map(count);
    println!(
        "\nRecords\n{runs} trials: {completed} completed, {aborted} stopped, {lost} lost, {running} running; {lost_edits} lost edits"
    );
    ensure!(running == 0 && lost_edits == 0, "a run is stuck, or an edit is lost");
    Ok(())
}

async fn subagent(rig: &Rig, args: &[&str]) -> Outcome {
    Outcome::of(rig.subagent().args(args)).await
}

/// Says whether the run's edits hold all that its agent is known to have written.
async fn trial(rig: &Rig, seed: u64) -> bool {
    let mut random = Rng::with_seed(seed);
    let (fate, moment) = (random.u8(..4), Duration::from_secs(3).mul_f64(random.f64().powi(2)));
    // The owner is known by its directory. The agent makes `proof` after its edit.
    let (place, proof) =
        (rig.folder().join(seed.to_string()), rig.folder().join(format!("{seed}.proof")));
    std::fs::create_dir(&place).unwrap();
    let task = format!(
        "echo {seed} > new; touch {} {}",
        proof.display(),
        if fate < 2 { "" } else { "# hang" }
    );
    let mut start = rig.subagent();
    start.current_dir(&place).args([
        "run",
        "--detach",
        "--worktree",
        "--permission-mode=workspace-write",
        "-C",
    ]);
    start.arg(rig.workspace()).args((fate == 1 || random.bool()).then_some("--keep")).arg(task);
    let mut run = Outcome::of(&mut start).await.success().trim().to_owned();

    tokio::time::sleep(moment).await;
    match fate {
        0 => _ = subagent(rig, &["wait", &run]).await.success(),
        1 => {
            subagent(rig, &["wait", &run]).await.success();
            run = subagent(rig, &["reply", &run, "--detach", "touch more"])
                .await
                .success()
                .trim()
                .to_owned();
            subagent(rig, &["wait", &run]).await.success();
        }
        2 => _ = subagent(rig, &["stop", &run]).await.success(),
        _ => {
            let is_owner = |id: &u32| {
                std::fs::read(format!("/proc/{id}/cmdline"))
                    .is_ok_and(|line| line.ends_with(OWNER_ARGUMENTS.as_bytes()))
            };
            for owner in working_in(&place)
                .into_iter()
                .filter(is_owner)
                .filter_map(|id| Pid::from_raw(id.cast_signed()))
            {
                _ = kill_process(owner, Signal::KILL);
            }
        }
    }
    let was_written = proof.exists();
    subagent(rig, &["wait", &run]).await;
    let diff = subagent(rig, &["diff", &run]).await;
    let is_kept = !was_written || diff.success().contains(&format!("+{seed}\n"));
    if !is_kept {
        eprintln!("trial {seed} lost its edit: {diff:?}");
    }
    is_kept
}
